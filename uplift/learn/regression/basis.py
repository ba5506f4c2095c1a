"""The columns of the smooth model: lines, curves, levels and a few interactions.

A one-feature column is a table from code to value, so a fitted sum of them collapses into one
look-up per feature.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.learn.features import CELLS, Feature, Number, quantile_bins


class Kind(IntEnum):
    """Columns of one kind share a prior on their size."""

    FIXED = 0
    LINE = 1
    CURVE = 2
    LEVELS = 3
    PAIR = 4


@dataclass(frozen=True)
class Term:
    """Columns of one feature that are shrunk together; `table` is columns by codes."""

    feature: int
    kind: Kind
    table: Array


@dataclass(frozen=True)
class Joint:
    """Products of two features. Models of the first release also have folds along `directions`."""

    features: Array
    tables: Array
    pairs: Array
    directions: Array
    offsets: Array

    @classmethod
    def of(cls, features: Array, tables: Array, pairs: Array) -> Joint:
        return cls(features, tables, pairs, np.zeros((0, len(features))), np.zeros(0))

    def __len__(self) -> int:
        return len(self.pairs) + len(self.offsets)

    def columns(self, codes: Array, dtype: type) -> Array:
        z: Array = np.array(
            [table.take(codes[j]) for j, table in zip(self.features, self.tables, strict=True)],
            dtype,
        )
        out: Array = np.empty((len(self), z.shape[1]), dtype)
        products, ridges = out[: len(self.pairs)], out[len(self.pairs) :]
        np.multiply(z[self.pairs[:, 0]], z[self.pairs[:, 1]], out=products)
        np.matmul(self.directions.astype(dtype), z, out=ridges)
        ridges += self.offsets.astype(dtype)[:, None]
        np.abs(ridges, out=ridges)
        return out

    def select(self, keep: Array) -> Joint:
        return replace(self, pairs=self.pairs[keep])


@dataclass(frozen=True)
class Basis:
    """An intercept, then the terms, then the interactions."""

    terms: list[Term]
    joint: Joint | None = None

    def layout(self) -> tuple[Array, Array]:
        """Each column's group, and each group's kind."""
        kinds = [Kind.FIXED, *(term.kind for term in self.terms)]
        sizes = [1, *(len(term.table) for term in self.terms)]
        if self.joint:
            kinds += [Kind.PAIR] * len(self.joint)
            sizes += [1] * len(self.joint)
        return np.repeat(np.arange(len(kinds)), sizes), np.array(kinds)

    def fill(self, codes: Array, out: Array) -> None:
        """Write the columns for these rows into `out`, columns by rows."""
        out[0], at = 1, 1
        for term in self.terms:
            size = len(term.table)
            term.table.take(codes[term.feature], axis=1, out=out[at : at + size], mode="clip")
            at += size
        if self.joint:
            out[at:] = self.joint.columns(codes, np.float32)


def build(features: list[Feature], codes: Array, y: Array, n: int) -> Basis:
    """Give every number a line, then spend a column budget in order of link to the outcome.

    The budget suits a fit on `n` rows.
    """
    rows = evenly_spaced(len(y), 200_000)
    codes, y = codes[:, rows], y[rows]
    counts = [np.bincount(column, minlength=CELLS) for column in codes]
    strength = np.array(
        [_strength(f, c, column, y) for f, c, column in zip(features, counts, codes, strict=True)]
    )
    order = np.argsort(-strength, kind="stable").tolist()
    large = n > 300_000
    terms = [feature_terms(j, features[j], counts[j], 3 if large else 6) for j in order]
    chosen = [term for own in terms for term in own if term.kind == Kind.LINE]
    budget = int(np.clip(np.sqrt(2e10 / n), 100, 400))
    for place, (j, own) in enumerate(zip(order, terms, strict=True)):
        # Weak features get more than a line only while columns are cheap.
        wanted = strength[j] >= 2 or (not large and place < 30)
        for term in own:
            if term.kind == Kind.LINE or budget <= 0 or not wanted:
                continue
            chosen.append(replace(term, table=term.table[:budget]))
            budget -= len(term.table)
    lines = {term.feature: term.table[0] for term in reversed(chosen) if term.kind == Kind.LINE}
    leading = [j for j in order if j in lines and strength[j] > 2.5][:8]
    if len(leading) < 2:
        return Basis(chosen)
    pairs = np.column_stack(np.triu_indices(len(leading), 1))
    return Basis(
        chosen, Joint.of(np.array(leading), np.clip([lines[j] for j in leading], -3, 3), pairs)
    )


def feature_terms(index: int, feature: Feature, counts: Array, waves: int = 6) -> list[Term]:
    """The columns of one feature, standardized over the rows behind `counts`."""
    share = counts / counts.sum()
    if not isinstance(feature, Number):
        seen = np.flatnonzero(counts)
        if len(seen) <= 2:
            return _lines(index, [np.arange(CELLS) == seen[0]], share)
        table = level_table(seen[np.argsort(-counts[seen], kind="stable")], CELLS)
        return [Term(index, Kind.LEVELS, (table - (table @ share)[:, None]).astype(np.float32))]
    present = share.copy()
    present[0] = 0
    if not present.any():
        return []
    present /= present.sum()
    rank = np.cumsum(present) - present / 2
    values = feature.values()
    line = standard(values, present)
    if line is not None:
        line = standard(np.clip(line, -5, 5), present)
    columns = [np.arange(CELLS) == 0]
    if line is None:
        return _lines(index, columns, share)
    line[0] = 0
    terms = _lines(index, [line, *columns], share)
    curves = []
    for wave in range(1, min(waves + 1, int(np.count_nonzero(present)) - 1)):
        curve = np.cos(np.pi * wave * rank) * np.sqrt(2)
        curve -= present @ curve + line * (present @ (curve * line))
        curve[0] = 0
        # Faster waves are expected to be smaller.
        curves.append(curve / max(wave - 1, 1))
    if curves:
        terms.append(Term(index, Kind.CURVE, np.array(curves, np.float32)))
    return terms


def level_table(levels: Array, size: int) -> Array:
    """One indicator column per level."""
    return (levels[:, None] == np.arange(size)).astype(np.float32)


def standard(values: Array, share: Array) -> Array | None:
    """A table at mean 0 and variance 1 over codes with these shares; None if it is constant."""
    centred = values - share @ values
    spread = np.sqrt(share @ centred**2)
    return centred / spread if np.ptp(values[share > 0].astype(float)) > 0 else None


def _lines(index: int, columns: list[Array], share: Array) -> list[Term]:
    scaled = (standard(column, share) for column in columns)
    return [
        # A rare flag would otherwise be scaled up without bound.
        Term(index, Kind.LINE, (c / max(1, np.abs(c[share > 0]).max() / 6))[None].astype("f4"))
        for c in scaled
        if c is not None
    ]


def _strength(feature: Feature, counts: Array, codes: Array, y: Array) -> float:
    """How far the outcome differs between a feature's bins, in standard deviations of chance."""
    bins = quantile_bins(counts, 5) if isinstance(feature, Number) else np.arange(CELLS)
    size = np.bincount(bins, counts)
    total = np.bincount(bins, np.bincount(codes, y - y.mean(), minlength=CELLS))
    freedom = np.count_nonzero(size) - 1
    if not freedom or not y.var():
        return 0.0
    chi2 = (total**2 / np.maximum(size, 1)).sum() / y.var()
    return float((chi2 - freedom) / np.sqrt(2 * freedom))
