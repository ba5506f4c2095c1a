"""What a campaign was made from, in brief, so that the next one can be compared with it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.campaign.ids import IdSpelling

_LEVELS = np.linspace(0.025, 0.975, 20)
_COMMON_SHARE = 0.01
"""Rarer text values are not kept: they would say little, and might name a customer."""


@dataclass(frozen=True)
class FeatureSummary:
    name: str
    missing: float
    quantiles: list[float]
    """Of a number, at `_LEVELS`; empty for text."""
    magnitude: float
    """The median size of a number's values other than 0."""
    shares: list[tuple[str, float]]
    """A text's common values."""

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray) -> FeatureSummary:
        if not pa.types.is_string(column.type):
            return cls.of_numbers(name, column.to_numpy(), np.ones(len(column)))
        counts = pc.value_counts(column.drop_null()).to_pylist()
        rows = len(column)
        fewest = max(_COMMON_SHARE * rows, 10)
        shares = [
            (row["values"], row["counts"] / rows) for row in counts if row["counts"] >= fewest
        ]
        return cls(name, column.null_count / rows, [], 0.0, shares)

    @classmethod
    def of_numbers(cls, name: str, values: Array, counts: Array) -> FeatureSummary:
        def quantiles(of: Array, rows: Array, levels: Array) -> list[float]:
            if not (rows := rows & (counts > 0)).any():
                return []
            found = np.quantile(of[rows], levels, weights=counts[rows], method="inverted_cdf")
            return found.tolist()

        finite = np.isfinite(values)
        middle = quantiles(np.abs(values), finite & (values != 0), np.array([0.5]))
        missing = float(counts[np.isnan(values)].sum() / counts.sum())
        return cls(name, missing, quantiles(values, finite, _LEVELS), sum(middle), [])


@dataclass(frozen=True)
class Inputs:
    """Of the whole audience, eligible or not."""

    n_customers: int
    spelling: IdSpelling
    features: list[FeatureSummary]
    n_opt_outs: int
    odd_opt_outs: float
    """The share of them that is spelled unlike the audience."""
