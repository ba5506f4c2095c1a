"""The shapes that one feature can take in a rule: steps, hinges, lines, bumps and text values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from uplift.arrays import Array
from uplift.learn.features import CELLS, Feature, Number, quantile_bins
from uplift.learn.regression.selection import log_bayes

BINS = 40
_KNOTS = 9
_SHAPES = BINS + 3 * _KNOTS + 2
_PRIOR = {"step": 0.4, "line": 0.25, "hinge": 0.15, "bend": 0.1, "bump": 0.1}


@dataclass(frozen=True)
class Shapes:
    """For some features of some rows. Each feature's values fall in `BINS` bins."""

    features: Array
    bin_of: Array
    """Features by codes."""
    bins: Array
    """Features by rows."""
    tables: Array
    """Features by bins by shapes."""
    log_prior: Array
    """Features by shapes; it sums to 1 for each feature that varies."""

    @classmethod
    def of(cls, features: list[Feature], codes: Array, used: Array) -> Shapes:
        found = [_of_feature(features[j], np.bincount(codes[j], minlength=CELLS)) for j in used]
        bin_of, tables, prior = (np.array(part) for part in zip(*found, strict=True))
        bins = np.take_along_axis(bin_of, codes[used].astype(np.intp), axis=1)
        return cls(used, bin_of, bins, tables.astype("f4"), np.log(prior + 1e-300).astype("f4"))

    def appeal(self, leading: int) -> Array:
        """Each feature's prior share of the factors, with half for so many leading ones."""
        first = np.arange(len(self.features)) < (leading or len(self.features))
        return (1 / len(first) + first / first.sum()) / 2

    def of_rows(self, rows: Array) -> Shapes:
        return (
            self
            if len(rows) == self.bins.shape[1]
            else replace(self, bins=self.bins.take(rows, axis=1))
        )

    @cached_property
    def indicators(self) -> sparse.csc_array:
        """Every feature's bins by rows."""
        p, n = self.bins.shape
        places = (self.bins.T + BINS * np.arange(p)).ravel().astype(np.int32)
        starts = np.arange(n + 1, dtype=np.int32) * p
        return sparse.csc_array((np.ones(n * p, np.float32), places, starts), (p * BINS, n))

    def sums(self, values: Array) -> Array:
        """Features by columns by bins: the totals of `values`, which is columns by rows."""
        totals = self.indicators @ np.ascontiguousarray(values.T)
        return totals.reshape(len(self.bins), BINS, -1).transpose(0, 2, 1)

    def scores(self, columns: Array, targets: Array, residual: Array, noise: float) -> Scores:
        """How well each column times each shape explains that column's target."""
        sums = self.sums(np.vstack([columns * targets, columns**2, (columns * residual) ** 2]))
        pull, mass, squares = np.split(sums, 3, axis=1)
        return Scores(self, pull, mass, squares, noise)


class Scores:
    """Arrays are features by columns by bins, or by shapes."""

    def __init__(
        self, shapes: Shapes, pull: Array, mass: Array, squares: Array, noise: float
    ) -> None:
        self.shapes, self.sums, self.noise = shapes, (pull, mass, squares), noise
        self.coef, evidence = self._fit(shapes.tables, pull, mass, squares)
        posterior = evidence + shapes.log_prior[:, None]
        top = posterior.max(axis=2, keepdims=True)
        self.belief = np.exp(np.maximum(posterior - top, -60))
        self.marginal = top[..., 0] + np.log(self.belief.sum(axis=2))

    def shape(self, feature: int, column: int) -> tuple[Array, float]:
        """The posterior mean shape, and how much of its evidence is due to that fitting."""
        table = self.shapes.tables[feature] @ (
            self.belief[feature, column] * self.coef[feature, column]
        )
        table /= np.ptp(table) or 1
        evidence = self._fit(table[:, None], *(each[feature, column] for each in self.sums))[1]
        return table, max(float(evidence[0] - self.marginal[feature, column]), 0)

    def _fit(self, tables: Array, pull: Array, mass: Array, squares: Array) -> tuple[Array, Array]:
        """The noise is the greater of the overall one and that of the rows in question."""
        total, pulled, squared = (
            each.sum(axis=-1, keepdims=True) for each in (mass, pull, squares)
        )
        mean, second = mass @ tables / (total + np.float32(1e-12)), tables**2
        spread = np.maximum(mass @ second - total * mean**2, 1e-4 * total + np.float32(1e-12))
        slope = pull @ tables - mean * pulled
        robust = squares @ second - 2 * mean * (squares @ tables) + mean**2 * squared
        return slope / spread, log_bayes(slope**2 / np.maximum(spread * self.noise, robust))


def _of_feature(feature: Feature, counts: Array) -> tuple[Array, Array, Array]:
    if isinstance(feature, Number):
        bin_of = quantile_bins(counts, BINS - 1)
        if np.count_nonzero(counts[1:]) < BINS:  # Each value its own, however rare.
            bin_of = np.append(0, np.cumsum(counts[1:] > 0).clip(1))
    else:
        bin_of = np.minimum(np.arange(CELLS), BINS - 1)
    size = np.bincount(bin_of, counts, BINS)
    if isinstance(feature, Number):
        value = np.bincount(bin_of, counts * feature.values(), BINS) / size.clip(1)
        kinds = _of_number(value, size / size.sum())
    else:
        kinds = {"step": np.eye(BINS)[size > 0]}
    tables, prior, at = np.zeros((BINS, _SHAPES)), np.zeros(_SHAPES), 0
    for kind, rows in kinds.items():
        rows = rows[np.ptp(rows[:, size > 0], axis=1) > 0]
        tables[:, at : at + len(rows)] = rows.T
        prior[at : (at := at + len(rows))] = _PRIOR[kind] / max(len(rows), 1)
    return bin_of, tables, prior / (prior.sum() or 1)


def _of_number(value: Array, share: Array) -> dict[str, Array]:
    """NULL is bin 0. It has a step of its own, and elsewhere stands at the mean."""
    seen, place = np.flatnonzero(share), np.arange(BINS)
    kinds = {"step": (place > seen[:-1, None]) * 1.0}
    present = share * (place > 0)
    if np.count_nonzero(present) > 2:
        present /= present.sum()
        z = value - present @ value
        z = np.clip(z / np.sqrt(present @ z**2), -4, 4) * (place > 0)
        knots = z[np.searchsorted(np.cumsum(present), np.linspace(0.1, 0.9, _KNOTS)), None]
        width = max(np.ptp(knots) / 2.5, 0.3)
        kinds |= {
            "line": z[None],
            "hinge": np.vstack([np.maximum(z - knots[::2], 0), np.minimum(z - knots[::2], 0)]),
            "bend": np.vstack(
                [np.tanh(1.5 * (z - knots[1::2]) / width), (z - knots[2::2][:3]) ** 2]
            ),
            "bump": np.exp(-(((z - knots) / width) ** 2)),
        }
    return kinds
