"""Rows in order of a score, with running estimates of each arm's rate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from uplift.arrays import Array
from uplift.estimate import Estimate, total_se


@dataclass(frozen=True)
class Side:
    """One side of the comparison, treated or control."""

    weight: Array
    """1 / probability for the rows on this side, else 0."""
    fitted: Array
    """A held-out model's expected outcome on this side; a constant gives plain IPW."""

    @classmethod
    def of(cls, member: Array, probability: Array, y: Array, fitted: Array | None) -> Side:
        weight = member / probability
        if weight.any():
            weight /= weight.mean()
        return cls(weight, np.full(len(y), weight @ y / len(y)) if fitted is None else fitted)

    def scores(self, y: Array) -> Array:
        return self.fitted + self.weight * (y - self.fitted)


@dataclass(frozen=True)
class Comparison:
    """Rows of an experiment, each an unbiased and very noisy measurement of its own effect."""

    y: Array
    treated: Side
    control: Side
    groups: Array | None

    @cached_property
    def effects(self) -> Array:
        return self.treated.scores(self.y) - self.control.scores(self.y)

    def weighted(self, worth: Array) -> Comparison:
        """With each row's departure from the mean scaled by `worth`, whose mean is 1."""
        y, sides = self.y.astype(np.float64), []
        for side in (self.treated, self.control):
            level = np.mean(worth * side.scores(self.y))
            sides.append(Side(side.weight * worth, level + worth * (side.fitted - level)))
            y += (side.weight > 0) * (sides[-1].fitted - side.fitted)
        return Comparison(y, sides[0], sides[1], self.groups)

    def area(self, weights: Array) -> Estimate:
        """The mean of the effects under weights that sum to zero."""
        terms = (self.effects - self.effects.mean()) * weights
        return Estimate.normal(terms.mean(), self._se(terms - terms.mean(), weights))

    def slope(self, predicted: Array, worth: Array | None = None) -> Estimate:
        """Calibration: the effects regressed on their predictions."""
        if len(predicted) < 3 or not np.ptp(predicted) > 1e-7 * np.abs(predicted).max():
            return Estimate()
        worth = np.ones(len(predicted)) if worth is None else worth
        spread, centred = (v - np.average(v, weights=worth) for v in (predicted, self.effects))
        weights = worth * spread / np.mean(worth * spread**2)
        fitted = np.mean(centred * weights)
        return Estimate.normal(fitted, self._se((centred - fitted * spread) * weights, weights))

    def _se(self, influence: Array, weights: Array) -> float:
        # Scaling each side's weights to a mean of 1 takes out some of the noise.
        for sign, side in ((1, self.treated), (-1, self.control)):
            carried = np.mean(weights * side.weight * (self.y - side.fitted))
            influence = influence - sign * carried * (side.weight - 1)
        return total_se(influence, self.groups) / len(influence)


class Ranking:
    """Best score first. Scores that differ only by rounding are one tie, and move as one."""

    def __init__(self, score: Array) -> None:
        self.n = len(score)
        self.order = np.argsort(-score)
        self.sorted = score[self.order]
        size = np.abs(self.sorted)
        distinct = -np.diff(self.sorted) > 1e-12 * (size[1:] + size.mean())
        self.ends = np.append(np.flatnonzero(distinct) + 1, self.n)
        self.edges = np.append(0, self.ends) / self.n

    def running(self, values: Array) -> Array:
        """The sum over all rows down to the end of each tie."""
        return np.cumsum(values[self.order], dtype=np.float64)[self.ends - 1]

    def spread(self, per_tie: Array) -> Array:
        """One value per tie, back on the rows in their own order."""
        out = np.empty(self.n, per_tie.dtype)
        out[self.order] = np.repeat(per_tie, np.diff(self.ends, prepend=0))
        return out

    @cached_property
    def middle(self) -> Array:
        """Each row's share of rows above it, counting half of its tie."""
        return self.spread((self.edges[1:] + self.edges[:-1]) / 2)

    def qini_weights(self) -> Array:
        return 0.5 - self.middle

    def autoc_weights(self) -> Array:
        """The mean of -log(q) - 1 over each tie."""
        return self.spread(-np.diff(xlogy(self.edges, self.edges)) / np.diff(self.edges))

    def deciles(self) -> Array:
        """0 for the best tenth; a tie goes whole to the decile of its middle."""
        return (self.middle * 10).astype(np.intp)
