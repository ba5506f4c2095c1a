"""Training data in a canonical order, so that no result depends on the order of the rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array, scramble
from uplift.errors import UpliftError
from uplift.learn.features import Feature, Number, column_for, encode, is_text, profile
from uplift.learn.regression import basis
from uplift.learn.regression.crossfit import Design, Rows
from uplift.learn.regression.shapes import Shapes
from uplift.observed import Observed

MIN_ARM_ROWS = 10
_DENSE_LEVELS = 100
_MOST_SEARCHED_ROWS, _SEARCHED_CELLS = 90_000, 1_500_000
"""Terms are searched for on data up to this size, among the features most linked to the outcome."""


@dataclass(frozen=True)
class Training:
    """Encoded rows, sorted by `draw`, a random number that a whole cluster shares."""

    features: list[Feature]
    rows: Rows
    observed: Observed
    draw: Array
    table: pa.Table
    source: Array
    """Each row's position in `table`, the input."""
    seed: int
    size: int
    """The rows that the fit is sized for: all of them, even in a part."""

    def __len__(self) -> int:
        return len(self.draw)

    def take(self, rows: Array) -> Training:
        return Training(
            self.features,
            self.rows.take(rows),
            self.observed.take(rows),
            self.draw[rows],
            self.table,
            self.source[rows],
            self.seed,
            self.size,
        )

    def cut(self, position: int) -> int:
        """The nearest row at or before `position` that splits no cluster."""
        return int(np.searchsorted(self.draw, self.draw[position]))

    def design(self) -> Design:
        n = len(self)
        k = 5 if self.size <= 30_000 else 3 if self.size <= 150_000 else 2
        bounds = np.unique([*(self.cut(n * fold // k) for fold in range(k)), n])
        columns = basis.build(self.features, self.rows.codes, self.observed.y, self.size)
        leading = [*dict.fromkeys(int(term.feature) for term in columns.terms)]
        shapes = None
        if leading and self.size <= _MOST_SEARCHED_ROWS:
            used = np.array(leading[: np.clip(_SEARCHED_CELLS // self.size, 16, 100)])
            shapes = Shapes.of(self.features, self.rows.codes, used)
        return Design(self.rows, columns, bounds, self.size, self.seed, shapes)


def prepare(table: pa.Table, observed: Observed, seed: int, dense: bool = False) -> Training:
    counts = np.bincount(observed.arm, minlength=len(observed.labels))
    if counts.min() < MIN_ARM_ROWS:
        raise UpliftError(
            f"Every arm needs at least {MIN_ARM_ROWS} rows, but "
            f"{observed.labels[int(counts.argmin())]!r} has {counts.min()}. Drop or merge it."
        )
    order, draw = _shuffle(table, observed, seed)
    if np.count_nonzero(np.diff(draw)) + 1 < MIN_ARM_ROWS:
        raise UpliftError(f"Fitting needs at least {MIN_ARM_ROWS} customers or clusters.")
    features = profile(table, order)
    rows = encode_rows(features, table, dense).take(order)
    return Training(features, rows, observed.take(order), draw, table, order, seed, len(order))


def encode_rows(features: list[Feature], table: pa.Table, dense: bool) -> Rows:
    codes = encode(features, table)
    if not dense:
        return Rows(codes)
    columns = []
    for feature, code in zip(features, codes, strict=True):
        if isinstance(feature, Number):
            values = column_for(feature, table)
            columns.append(
                np.nan_to_num(values, nan=feature.centre, posinf=feature.high, neginf=feature.low)
            )
            columns += [code == 0] * feature.nullable
        else:
            columns += [code == i for i in range(min(len(feature.levels), _DENSE_LEVELS) + 2)]
    return Rows(codes, np.column_stack(columns).astype(np.float64))


def _shuffle(table: pa.Table, observed: Observed, seed: int) -> tuple[Array, Array]:
    """A random order that depends only on the rows' content."""
    content = _fingerprint(table) + observed.arm.astype(np.uint64)
    content = scramble(content + observed.experiment.astype(np.uint64) * np.uint64(64), seed)
    if observed.group is not None:
        draw = scramble(observed.group, seed, "fold")
        order = _argsort(draw, observed.y, content)
        return order, draw[order]
    # Identical rows are numbered, so that they fall into different folds.
    order = _argsort(content, observed.y)
    content = content[order]
    position = np.arange(len(order))
    first = np.maximum.accumulate(position * np.r_[True, content[1:] != content[:-1]])
    draw = scramble(content + (position - first).astype(np.uint64), seed, "fold")
    again = np.argsort(draw)
    return order[again], draw[again]


def _argsort(key: Array, *ties: Array) -> Array:
    order = np.argsort(key)
    ordered = key[order]
    return np.lexsort((*ties, key)) if (ordered[1:] == ordered[:-1]).any() else order


def _fingerprint(table: pa.Table) -> Array:
    mixed = np.zeros(len(table), np.uint64)
    for column in table.columns:
        if is_text(column):
            levels = column.unique().drop_null().sort()
            values = pc.index_in(column, levels).fill_null(-1).to_numpy()
        else:
            values = column.to_numpy()
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed += values.astype(np.float32).view(np.uint32)
    return mixed
