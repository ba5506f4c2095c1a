"""An uplift tree: a few readable rules, grown on some rows and measured on others."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.estimate import Estimate
from uplift.evaluation.ranking import Comparison
from uplift.learn.features import CELLS, Feature, Number, Text

_DEPTH = 3
_MOST_RULES = 6
_SMALLEST = 0.06


@dataclass(frozen=True)
class Condition:
    feature: str
    operator: Literal["<", ">=", "in", "not in", "is null", "is not null"]
    value: float | list[str] | None
    nulls: bool
    """Whether NULL meets the condition."""
    seen_null: bool = True
    """Whether the rows that it was grown on had any."""
    yes_no: bool = False
    """Whether the feature is only ever 0 or 1."""

    def holds(self, table: pa.Table) -> Array:
        column = table[self.feature]
        null = column.is_null(nan_is_null=True).to_numpy()
        if self.value is None:
            return null == self.nulls
        if isinstance(self.value, list):
            met = pc.is_in(column, pa.array(self.value, column.type)).to_numpy()
        else:
            met = column.to_numpy() < self.value
        return np.where(null, self.nulls, met == (self.operator in ("<", "in")))


@dataclass(frozen=True)
class Rule:
    """Customers who meet all `conditions`. The rules of a model do not overlap and miss nobody."""

    conditions: list[Condition]
    n: int
    share: float
    lift: Estimate


@dataclass(frozen=True)
class _Split:
    gain: float
    feature: int
    left: Array
    """Whether each code goes left."""
    sides: tuple[Condition, Condition]


@dataclass(frozen=True)
class _Leaf:
    conditions: list[Condition]
    grown: Array
    measured: Array


def grow_rules(
    features: list[Feature], codes: Array, score: Array, held_out: pa.Table, comparison: Comparison
) -> list[Rule]:
    """Split on the predicted `score`, then measure each leaf's real lift on `held_out` rows."""
    score = score.astype(np.float64) - score.mean(dtype=np.float64)
    smallest, worth = _SMALLEST * len(score), max(0.02 * score @ score, 1e-12)

    def best_split(leaf: _Leaf) -> _Split | None:
        if len(leaf.conditions) == _DEPTH:
            return None
        values = score[leaf.grown] - score[leaf.grown].mean()
        splits = [
            _split(j, feature, codes[j, leaf.grown], values, smallest)
            for j, feature in enumerate(features)
        ]
        return max((s for s in splits if s and s.gain > worth), key=lambda s: s.gain, default=None)

    root = _Leaf([], np.arange(len(score)), np.arange(len(held_out)))
    leaves = [(root, best_split(root))]
    while len(leaves) < _MOST_RULES:
        index = int(np.argmax([split.gain if split else 0 for _, split in leaves]))
        leaf, split = leaves[index]
        if split is None:
            break
        del leaves[index]
        for goes, condition in zip((split.left, ~split.left), split.sides, strict=True):
            child = _Leaf(
                [*leaf.conditions, condition],
                leaf.grown[goes[codes[split.feature, leaf.grown]]],
                leaf.measured[condition.holds(held_out)[leaf.measured]],
            )
            leaves.append((child, best_split(child)))
    ordered = sorted((leaf for leaf, _ in leaves), key=lambda leaf: -score[leaf.grown].mean())
    groups = comparison.groups
    return [
        Rule(
            _needed(leaf.conditions),
            len(rows := leaf.measured),
            len(rows) / len(held_out),
            Estimate.mean(comparison.effects[rows], None if groups is None else groups[rows]),
        )
        for leaf in ordered
    ]


@dataclass(frozen=True)
class Leaning:
    """The one condition that best tells who gets an arm, and the share who do, with it and not."""

    condition: Condition
    with_it: float
    without: float


def leaning(features: list[Feature], codes: Array, chosen: Array) -> Leaning | None:
    values, smallest = chosen - chosen.mean(), max(0.02 * len(chosen), 20)
    splits = (_split(j, each, codes[j], values, smallest) for j, each in enumerate(features))
    best = max(filter(None, splits), key=lambda split: split.gain, default=None)
    if best is None or best.gain <= max(0.05, 20 / len(values)) * (values @ values):
        return None
    left = best.left[codes[best.feature]]
    if left.all() or not left.any():
        return None
    sides = zip(best.sides, (left, ~left), strict=True)
    found = (Leaning(side, chosen[rows].mean(), chosen[~rows].mean()) for side, rows in sides)
    return max(found, key=lambda each: each.with_it)


def _needed(conditions: list[Condition]) -> list[Condition]:
    """Less each bound that a later, tighter one implies."""
    return [
        first
        for index, first in enumerate(conditions)
        if not any(
            (first.feature, first.operator) == (later.feature, later.operator)
            and first.operator in ("<", ">=")
            and first.nulls >= later.nulls
            for later in conditions[index + 1 :]
        )
    ]


def _split(j: int, feature: Feature, codes: Array, values: Array, smallest: float) -> _Split | None:
    size, total = np.bincount(codes, minlength=CELLS), np.bincount(codes, values, minlength=CELLS)
    if isinstance(feature, Number):
        orders = [np.arange(CELLS), np.roll(np.arange(CELLS), -1)]  # NULLs first, or last
    else:
        seen = np.flatnonzero(size >= 20)
        seen = seen[seen != 1]
        ranked = seen[np.argsort(total[seen] / size[seen], kind="stable")]
        orders = [ranked[:8], ranked[::-1][:8]]
    best = None
    for order in orders:
        n, running = np.cumsum(size[order]), np.cumsum(total[order])
        allowed = (n >= smallest) & (len(codes) - n >= smallest)
        if not allowed.any():
            continue
        gains = allowed * running**2 * len(codes) / np.maximum(n * (len(codes) - n), 1)
        if best is None or gains.max() > best[0]:
            best = float(gains.max()), order[: gains.argmax() + 1]
    if best is None:
        return None
    left = np.isin(np.arange(CELLS), best[1])
    if isinstance(feature, Text):
        levels = [feature.levels[code - 2] for code in best[1] if code]
        return _Split(best[0], j, left, _sides(feature.name, levels or None, left, size))
    below, above = np.flatnonzero(left[1:] & (size[1:] > 0)), np.flatnonzero(~left[1:] * size[1:])
    if not (len(below) and len(above)):
        return _Split(best[0], j, np.arange(CELLS) == 0, _sides(feature.name, None, left, size))
    threshold = _round_between(*feature.values()[[below[-1] + 1, above[0] + 1]])
    left[1:] = feature.values()[1:] < threshold
    yes_no = (feature.low, feature.high) == (0, 1) and len(below) + len(above) == 2
    under, over = (
        replace(side, yes_no=yes_no) for side in _sides(feature.name, threshold, left, size)
    )
    return _Split(best[0], j, left, (under, over))


def _sides(
    name: str, value: float | list[str] | None, left: Array, size: Array
) -> tuple[Condition, Condition]:
    nulls, seen = bool(left[0]), bool(size[0])
    if value is None:
        return Condition(name, "is null", None, True), Condition(name, "is not null", None, False)
    if isinstance(value, list):
        return Condition(name, "in", value, nulls, seen), Condition(
            name, "not in", value, not nulls, seen
        )
    return Condition(name, "<", value, nulls, seen), Condition(name, ">=", value, not nulls, seen)


def _round_between(low: float, high: float) -> float:
    """A short number in the middle half of the gap, clear of the grid's rounding at both ends."""
    middle, quarter = (low + high) / 2, (high - low) / 4
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if abs(value - middle) <= quarter)
