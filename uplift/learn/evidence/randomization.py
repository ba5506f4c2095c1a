"""Whether arms were really given with the probabilities that are claimed for them."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from uplift.arrays import Array, evenly_spaced
from uplift.learn.features import CELLS, Number, quantile_bins
from uplift.learn.training import Training

_CHANCE = 1e-3
"""Of doubting a true claim, which only costs a little precision."""
_ROWS, _BINS = 200_000, 6
_FEWEST = 5
"""A bin with less binomial variance than this is too small for a chi-squared test."""


def without_false_claims(training: Training) -> tuple[Training, str | None]:
    """Forget the probabilities of each experiment whose arms a feature predicts beyond them.

    They are then estimated like any others. Also returns the feature that shows it most.
    """
    observed = training.observed
    # One row of each cluster, whose members are assigned together.
    rows = np.flatnonzero(np.append(True, np.diff(training.draw) != 0))
    rows = rows[evenly_spaced(len(rows), _ROWS)]
    logged, experiment = observed.logged[rows], observed.experiment[rows]
    arms = [
        a for a in range(logged.shape[1] == 2, logged.shape[1]) if np.isfinite(logged[:, a]).any()
    ]
    if not arms:
        return training, None
    tests = observed.experiment.max() + 1
    excess = [np.nan_to_num((observed.arm[rows] == arm) - logged[:, arm]) for arm in arms]
    variance = [np.nan_to_num(logged[:, arm] * (1 - logged[:, arm])) for arm in arms]
    chances = np.ones((len(training.features), tests))
    for chance, feature, codes in zip(chances, training.features, training.rows.codes, strict=True):
        codes = codes[rows]
        bins = np.minimum(np.arange(CELLS), 2 * _BINS)
        if isinstance(feature, Number):
            bins = quantile_bins(np.bincount(codes, minlength=CELLS), _BINS)
        cell = experiment * (2 * _BINS + 1) + bins[codes]
        for terms in zip(excess, variance, strict=True):
            sums = (np.bincount(cell, t, tests * (2 * _BINS + 1)).reshape(tests, -1) for t in terms)
            np.minimum(chance, _chance_of(*sums), out=chance)
    false = chances.min(axis=0) < _CHANCE / (chances.size * len(arms))
    if not false.any():
        return training, None
    forgotten = np.where(false[observed.experiment, None], np.nan, observed.logged)
    feature = training.features[int(chances.min(axis=1).argmin())]
    return replace(training, observed=replace(observed, logged=forgotten)), feature.name


def _chance_of(excess: Array, variance: Array) -> Array:
    """Per experiment, of its bins differing so much from each other in their excess of an arm."""
    usable = variance >= _FEWEST
    excess, variance = excess * usable, variance * usable
    overall = excess.sum(axis=1) ** 2 / np.maximum(variance.sum(axis=1), _FEWEST)
    statistic = (excess**2 / np.maximum(variance, _FEWEST)).sum(axis=1) - overall
    freedom = usable.sum(axis=1) - 1
    return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1)
