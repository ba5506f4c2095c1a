"""Each row's chance of each arm: as logged, else fitted out of fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift.arrays import Array
from uplift.learn.effects.outcomes import NUISANCE_ROWS
from uplift.learn.features import MAX_LEVELS, Text
from uplift.learn.regression.crossfit import Design, cross_fit, cross_fit_estimator
from uplift.learn.regression.target import Target, to_mean
from uplift.observed import Observed, own

_FLOOR = 1e-4


@dataclass(frozen=True)
class Propensity:
    matrix: Array
    """Rows by arms. Where only the row's own arm was logged, the row is a working model."""
    own: Array
    """The probability of the arm that the row got; logged values are untouched."""
    comparable: Array
    """Rows by arms: whether customers like this one could get the arm."""

    def pair(self, arm: int) -> Array:
        """Whether each row could have had both this arm and control."""
        return self.comparable[:, 0] & self.comparable[:, arm]


def fit_propensity(design: Design, observed: Observed, estimator: Any = None) -> Propensity:
    """Fill in what was not logged. The design holds the held-out outcome as a feature."""
    matrix, logged = observed.logged.copy(), own(observed.logged, observed.arm)
    open_rows = np.isnan(matrix.sum(axis=1))
    _fill_constant(matrix, open_rows, logged, observed)
    rows = np.flatnonzero(np.isnan(matrix).any(axis=1))
    comparable = matrix > 0
    if len(rows):
        matrix[rows] = _estimate(design, observed, rows, estimator)
        share = np.bincount(observed.arm[rows], minlength=matrix.shape[1]) / len(rows)
        comparable[rows] = (matrix[rows] > np.minimum(0.02, share / 8)) & (share > 0)
    return Propensity(
        matrix, np.where(np.isnan(logged), own(matrix, observed.arm), logged), comparable
    )


def _fill_constant(matrix: Array, open_rows: Array, logged: Array, observed: Observed) -> None:
    """Where each arm of an experiment logged one value, those values are the whole design."""
    for experiment in np.unique(observed.experiment[open_rows]):
        rows = open_rows & (observed.experiment == experiment)
        values = np.zeros(matrix.shape[1])
        values[observed.arm[rows]] = logged[rows]
        if (values[observed.arm[rows]] == logged[rows]).all():
            matrix[rows] = values / values.sum()


def _estimate(design: Design, observed: Observed, rows: Array, estimator: Any) -> Array:
    arm, experiment = observed.arm[rows], observed.experiment
    arms = np.unique(arm)
    fitted = np.zeros((len(rows), len(observed.labels)))
    if np.ptp(experiment[rows]):
        codes = (np.minimum(experiment, MAX_LEVELS) + 2).astype(np.uint16)
        design = design.plus(Text("experiment", []), codes)
    for index in arms[1:] if len(arms) <= 2 else arms:
        target = Target(rows, (arm == index).astype(float), np.ones(len(rows)), "logit")
        if estimator is None:
            fit = cross_fit(design, target, tree_rows=NUISANCE_ROWS)
            fitted[:, index] = to_mean(fit.held_out[rows], "logit")
        else:
            fitted[:, index] = cross_fit_estimator(design, target, estimator).held_out[rows]
    if len(arms) <= 2:
        fitted[:, arms[0]] = 1 - fitted.sum(axis=1)
    fitted[:, arms] = np.maximum(fitted[:, arms], _FLOOR)
    # An arm that an experiment never used had no chance there.
    used = np.zeros((experiment.max() + 1, fitted.shape[1]), bool)
    used[experiment[rows], arm] = True
    fitted *= used[experiment[rows]]
    return fitted / fitted.sum(axis=1, keepdims=True)
