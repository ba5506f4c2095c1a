"""Can the history be trusted: overlap, balance, and the average effect three ways."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.errors import quoted
from uplift.estimate import Estimate, effective_size, total_se
from uplift.learn.effects.candidates import Nuisances
from uplift.learn.features import CELLS, Number
from uplift.learn.training import Training
from uplift.observed import own

POOR_OVERLAP = 0.05
_WHOLE_TEST = 0.05
"""The share of the rows from which a test with overlap throughout is enough to learn from."""
_PROPENSITY_BINS = 20
_ERRORS_PER_SE = 5
"""For a learner with no blend: its effects have about the square of this in parameters."""


@dataclass(frozen=True)
class Balance:
    """A feature's standardized difference between an arm and control."""

    feature: str
    before: float
    after: float


@dataclass(frozen=True)
class ArmDiagnostics:
    """One arm against control. `ipw` and `doubly_robust` leave out rows without overlap."""

    arm: str
    naive: Estimate
    ipw: Estimate
    doubly_robust: Estimate
    n_without_overlap: int
    share_without_overlap: float
    overlap_feature: str | None
    """The feature that most sets the rows without overlap apart."""
    effective_treated: float
    effective_control: float
    treated_histogram: list[int]
    control_histogram: list[int]
    balance: list[Balance]
    typical_error: float | None = None
    """None for a model of the first release."""

    @property
    def error(self) -> float:
        """About how far a customer's predicted uplift is off."""
        if self.typical_error is None:
            return _ERRORS_PER_SE * self.doubly_robust.se
        return self.typical_error

    @property
    def warning(self) -> str | None:
        if self.share_without_overlap < POOR_OVERLAP:
            return None
        apart = f", set apart most by {self.overlap_feature!r}" if self.overlap_feature else ""
        return (
            f"Poor overlap for {quoted(self.arm)}: {self.share_without_overlap:.0%} of rows "
            f"({self.n_without_overlap:,}{apart}) always or never got it, or nearly so. They are "
            "left out of the average effect, and predictions for customers like them are guesses."
        )

    @property
    def imbalance(self) -> str | None:
        worst = max(self.balance, key=lambda balance: balance.after)
        chance = (1 / max(self.effective_treated, 1) + 1 / max(self.effective_control, 1)) ** 0.5
        if worst.after < max(0.2, 6 * chance):
            return None
        return (
            f"Even after weighting, those who got {quoted(self.arm)} differ from control in "
            f"{worst.feature!r}. If the arms were declared random, or their probabilities "
            "logged, that is probably wrong."
        )


def diagnose(
    training: Training, nuisances: Nuisances, arm: int, error: float | None
) -> ArmDiagnostics:
    observed, propensity = training.observed, nuisances.propensity
    y, weight = observed.y, 1 / propensity.own
    treated, control = observed.arm == arm, observed.arm == 0
    tried = np.isin(observed.experiment, np.unique(observed.experiment[treated]))
    inside = propensity.pair(arm)
    outside = tried & ~inside
    sizes, gaps_in = (np.bincount(observed.experiment, rows) for rows in (tried, outside))
    if ((gaps_in == 0) & (sizes >= _WHOLE_TEST * tried.sum())).any():
        # It speaks for those to whom another gave no chance on purpose, as under a cap.
        outside &= np.isnan(observed.logged[:, arm])
    w1, w0 = weight * (treated & inside), weight * (control & inside)
    worth = observed.worth(w1 + w0, inside)
    w1, w0, groups = w1 * worth, w0 * worth, observed.clusters()

    robust = Estimate()
    if w1.any() and w0.any():
        mu1, mu0 = nuisances.means[:, arm], nuisances.means[:, 0]
        fitted = np.average(mu1 - mu0, weights=worth * inside)
        scores = inside.sum() * (w1 * (y - mu1) / w1.sum() - w0 * (y - mu0) / w0.sum())
        scores += fitted + worth * (mu1 - mu0 - fitted)
        robust = Estimate.mean(scores[inside], observed.clusters(inside))

    sample = evenly_spaced(len(y), 100_000)
    contrasts = [(treated, control), (w1, w0), (outside, inside)]
    gaps = _differences(training, sample, [(a[sample], b[sample]) for a, b in contrasts])
    names = [feature.name for feature in training.features]
    e = propensity.matrix[:, arm] / np.maximum(propensity.matrix[:, [0, arm]].sum(axis=1), 1e-300)
    bins = np.minimum(e * _PROPENSITY_BINS, _PROPENSITY_BINS - 1).astype(np.intp)
    if error is None and (gap := (treated - e) * (treated | control)).any():
        noise = total_se(gap * (y - own(nuisances.means, observed.arm)), groups)
        error = _ERRORS_PER_SE * noise / float(gap @ gap)
    return ArmDiagnostics(
        arm=str(observed.labels[arm]),
        naive=_difference(y, treated.astype(float), control.astype(float), groups),
        ipw=_difference(y, w1, w0, groups),
        doubly_robust=robust,
        n_without_overlap=int(outside.sum()),
        share_without_overlap=float(outside.sum() / tried.sum()),
        overlap_feature=names[gaps[:, 2].argmax()] if gaps[:, 2].any() else None,
        effective_treated=effective_size(w1),
        effective_control=effective_size(w0),
        treated_histogram=np.bincount(bins[treated], minlength=_PROPENSITY_BINS).tolist(),
        control_histogram=np.bincount(bins[control], minlength=_PROPENSITY_BINS).tolist(),
        balance=[Balance(n, float(g[0]), float(g[1])) for n, g in zip(names, gaps, strict=True)],
        typical_error=error,
    )


def _difference(y: Array, w1: Array, w0: Array, groups: Array | None) -> Estimate:
    if not (w1.any() and w0.any()):
        return Estimate()
    w1, w0 = w1 / w1.sum(), w0 / w0.sum()
    m1, m0 = w1 @ y, w0 @ y
    return Estimate.normal(m1 - m0, total_se(w1 * (y - m1) - w0 * (y - m0), groups))


def _differences(training: Training, sample: slice, contrasts: list[tuple[Array, Array]]) -> Array:
    """Features by contrasts: absolute standardized differences; for text, the largest level's."""
    gaps = np.zeros((len(training.features), len(contrasts)))
    weights = [
        a / a.sum() - b / b.sum() if a.any() and b.any() else np.zeros(len(a)) for a, b in contrasts
    ]
    for row, feature, codes in zip(gaps, training.features, training.rows.codes, strict=True):
        codes = codes[sample].astype(np.intp)
        share = np.bincount(codes, minlength=CELLS) / len(codes)
        shifts = np.array([np.bincount(codes, w, minlength=CELLS) for w in weights])
        levels = np.abs(shifts) / np.sqrt(np.maximum(share * (1 - share), 0.01))
        row[:] = levels.max(axis=1)
        if isinstance(feature, Number):
            values = feature.values()
            values[0] = feature.centre
            spread = np.sqrt(share @ (values - share @ values) ** 2)
            row[:] = np.maximum(levels[:, 0], np.abs(shifts @ values) / spread if spread else 0)
    return gaps
