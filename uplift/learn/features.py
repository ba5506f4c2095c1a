"""Features as they come, binned once into small integer codes that every model shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from uplift.arrays import Array, blocks, evenly_spaced
from uplift.errors import UpliftError, listing

CELLS = 1024
"""Codes lie below this. Code 0 is NULL; for text, code 1 is any rare or new value."""
MAX_LEVELS = 500
MAX_FEATURES = 1000
_PROFILE_ROWS = 100_000
_HALF = (CELLS - 2) / 2


@dataclass(frozen=True)
class Number:
    """A numeric feature, on a grid that is fine near its centre and coarse in its tails."""

    name: str
    centre: float
    scale: float
    low: float
    high: float
    nullable: bool

    @classmethod
    def profile(cls, name: str, values: Array) -> Number:
        finite = values[np.isfinite(values)].astype(np.float64)
        if not len(finite):
            return cls(name, 0.0, 1.0, 0.0, 0.0, True)
        centre = float(np.median(finite))
        away = np.abs(finite - centre)
        scale = 3 * float(np.median(away[away > 0])) if away.any() else 1.0
        nullable = bool(np.isnan(values).any())
        return cls(name, centre, scale, float(finite.min()), float(finite.max()), nullable)

    def encode(self, values: Array) -> Array:
        # Clipping to the range seen in training also keeps models from extrapolating.
        x = np.clip(values, self.low, self.high, dtype=np.float64)
        x -= self.centre
        x /= np.abs(x) + self.scale
        x *= _HALF
        x += _HALF + 1.5
        return np.fmax(x, 0, out=x).astype(np.uint16)

    def values(self) -> Array:
        """The value that each code stands for."""
        t = np.clip((np.arange(CELLS) - _HALF - 1) / _HALF, -0.9999, 0.9999)
        return np.clip(self.centre + self.scale * t / (1 - np.abs(t)), self.low, self.high)


@dataclass(frozen=True)
class Text:
    """A text feature: its commonest values, commonest first."""

    name: str
    levels: list[str]

    @classmethod
    def profile(cls, name: str, values: pa.ChunkedArray) -> Text:
        counts = pc.value_counts(values.drop_null()).to_pylist()
        counts.sort(key=lambda row: (-row["counts"], row["values"]))
        return cls(name, [row["values"] for row in counts[:MAX_LEVELS] if row["counts"] >= 3])

    def encode(self, values: pa.ChunkedArray) -> Array:
        found = pc.index_in(values, pa.array(self.levels, values.type))
        codes = (found.fill_null(-1).to_numpy() + 2).astype(np.uint16)
        if values.null_count:
            codes[values.is_null().to_numpy()] = 0
        return codes


Feature = Number | Text


def as_table(features: Any) -> pa.Table:
    """An array, or any frame by its column names, as a table of float and string columns."""
    if hasattr(features, "__arrow_c_stream__") and not isinstance(
        features, pd.DataFrame | pd.Series
    ):
        features = pa.table(features)
        columns = list(zip(features.column_names, features.columns, strict=True))
    else:
        features = features.toarray() if sparse.issparse(features) else features
        frame = features if isinstance(features, pd.DataFrame) else _frame(np.asarray(features))
        columns = [(str(name), _from_pandas(str(name), col)) for name, col in frame.items()]
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise UpliftError(f"Feature names must differ; {listing(repeated)} repeats.")
    if not 1 <= len(names) <= MAX_FEATURES:
        raise UpliftError(f"A model takes 1 to {MAX_FEATURES:,} features, not {len(names):,}.")
    return pa.table({name: _plain(name, column) for name, column in columns})


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def profile(table: pa.Table, rows: Array) -> list[Feature]:
    """Describe each column from a sample of `rows`."""
    sample = table.take(rows[evenly_spaced(len(rows), _PROFILE_ROWS)])
    return [
        Text.profile(name, column) if is_text(column) else Number.profile(name, column.to_numpy())
        for name, column in zip(sample.column_names, sample.columns, strict=True)
    ]


def column_for(feature: Feature, table: pa.Table) -> Any:
    """The feature's column, in the form that its `encode` takes."""
    if feature.name not in table.schema.names:
        raise UpliftError(f"The model needs the feature {feature.name!r}, which is missing.")
    column = table[feature.name]
    text = isinstance(feature, Text)
    if column.null_count == len(column):
        column = pa.chunked_array([pa.nulls(len(column), pa.string() if text else pa.float32())])
    empty_in_training = isinstance(feature, Number) and feature.low == feature.high
    if is_text(column) != text and not empty_in_training:
        was, now = ("text", "a number") if text else ("a number", "text")
        raise UpliftError(f"The feature {feature.name!r} was {was} in training but is {now} now.")
    if text:
        return column
    return np.zeros(len(column)) if is_text(column) else column.to_numpy()


def encode(features: list[Feature], table: pa.Table) -> Array:
    """Codes, features by rows."""
    codes = np.empty((len(features), len(table)), np.uint16)
    for row, feature in zip(codes, features, strict=True):
        row[:] = feature.encode(column_for(feature, table))
    return codes


def quantile_bins(counts: Array, most: int) -> Array:
    """Map the codes of a number to at most `most` bins of about equal size; NULL is bin 0."""
    before = np.cumsum(counts[1:]) - counts[1:]
    bins = np.minimum(before * most // max(counts[1:].sum(), 1), most - 1)
    return np.concatenate([[0], 1 + bins]).astype(np.intp)


def _frame(rows: Array) -> pd.DataFrame:
    if rows.ndim != 2:
        raise UpliftError(f"Features are a table of rows by columns, not of shape {rows.shape}.")
    # In blocks that fit the cache, turning rows into columns is several times faster.
    columns = np.empty_like(rows, order="F")
    for part in blocks(len(rows), 2048):
        columns[part] = rows[part]
    return pd.DataFrame(columns, copy=False)


def _from_pandas(name: str, column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "O":
        column = column.cat.rename_categories(str)  # Such as the intervals of `pd.cut`.
    try:
        return pa.chunked_array(pa.table({name: pa.array(column, from_pandas=True)})[name])
    except pa.ArrowException:
        raise UpliftError(f"The feature {name!r} mixes types; make it text or numbers.") from None


def _plain(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind, types = column.type, pa.types
    if is_text(column) or kind in (pa.float32(), pa.float64()):
        return column
    if types.is_dictionary(kind):
        parts = [part.dictionary.cast(pa.string()).take(part.indices) for part in column.chunks]
        return pa.chunked_array(parts, pa.string())
    if types.is_string_view(kind):
        return column.cast(pa.string())
    if types.is_date(kind) or types.is_timestamp(kind) or types.is_duration(kind):
        unit = pa.duration("s") if types.is_duration(kind) else pa.timestamp("s")
        return pc.divide(column.cast(unit, safe=False).cast(pa.int64()), 86400.0)
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    if types.is_null(kind) or any(check(kind) for check in numeric):
        return column.cast(pa.float64(), safe=False)
    raise UpliftError(f"The feature {name!r} has the type {kind}; use numbers, text or dates.")
