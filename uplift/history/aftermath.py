"""Whether a column has been moved by what happened after the decisions that it is joined to.

Age predicts orders, and orders say a little about age, before a decision as after it. A lifetime
total is different in kind: it is made of the later orders. So the test is of size, not of
significance: how much of what earlier events leave unexplained do later ones explain?
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.linalg import cho_factor, cho_solve

from uplift.arrays import Array

ROWS = 12_000
_MOVED = 0.25
_SETTLED = 1e-4
"""A column that earlier events explain this well has nothing left to be moved."""
_ROWS_PER_COLUMN, _MOST_BINS, _TEXT_VALUES = 15, 30, 6


def moved(columns: pa.Table, before: Array, since: Array) -> list[str]:
    """`before` holds summaries of events as of each row's decision, and `since` as of today."""
    n = len(columns)
    bins = min(n // (_ROWS_PER_COLUMN * 2 * len(before)), _MOST_BINS)
    if bins < 2:
        return []
    earlier = np.vstack([np.ones((1, n)), *(_basis(values, bins) for values in before)])
    design = np.vstack([earlier, *(_basis(values, bins) for values in since)])
    targets = {name: _targets(columns[name]) for name in columns.column_names}
    y, gram = np.vstack([np.zeros((0, n)), *targets.values()]), design @ design.T
    cross = design @ y.T

    def unexplained(k: int) -> Array:
        factor = cho_factor(gram[:k, :k] + 1e-6 * np.eye(k))
        return ((y**2).sum(axis=1) - (cross[:k] * cho_solve(factor, cross[:k])).sum(axis=0)) / (
            n - k
        )

    then, now = unexplained(len(earlier)), unexplained(len(design))
    found = (then > _SETTLED) & (now < (1 - _MOVED) * then)
    owners = np.repeat(list(targets), [len(rows) for rows in targets.values()])
    return list(dict.fromkeys(owners[found].tolist()))


def _basis(values: Array, bins: int) -> Array:
    """A line, and an indicator for each bin and for being unknown."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros((0, len(values)))
    edges = np.unique(np.quantile(values[known], np.arange(1, bins) / bins))
    codes = np.where(known, np.searchsorted(edges, values), -1)
    return np.vstack([_standard(np.where(known, values, 0)), codes == np.unique(codes)[1:, None]])


def _targets(column: pa.ChunkedArray) -> Array:
    """A number as it is and as ranks; text as its commonest values; either's being empty."""
    values = column.to_pandas()
    flags = [values.isna()]
    rows = []
    if pa.types.is_string(column.type):
        flags += [values == value for value in values.value_counts().index[:_TEXT_VALUES]]
    else:
        finite = values.where(np.isfinite(values)).astype(float)
        rows = [each.fillna(each.median()).fillna(0) for each in (finite, finite.rank())]
    rows += [flag for flag in flags if min(flag.sum(), (~flag).sum()) >= 30]
    scaled = [_standard(pd.Series(row).to_numpy(float)) for row in rows]
    # Where a handful of rows hold the variance, one chance match would explain it.
    return np.array([row for row in scaled if np.mean(row**4) < len(row) / 30]).reshape(
        -1, len(values)
    )


def _standard(values: Array) -> Array:
    centred = values.astype(float) - values.mean(dtype=float)
    return centred / (centred.std() or 1)
