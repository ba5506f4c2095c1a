"""A campaign's frozen decisions: their layout as chunks, and reading them back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.observed import cluster_codes
from uplift.review.result import Frozen
from uplift_db import chunks
from uplift_db.database import Database, Row

_SHOWN = ("arm", "recommended_arm", "shown", "probability", "baseline", "uplift", "segment")


@dataclass(frozen=True)
class Stored:
    key: Array
    sizes: list[int]
    """Rows in each chunk."""
    frozen: Frozen


def chance_columns(row: Row) -> list[str]:
    """Each arm's probability: 0 if it was impossible, NaN if only that much is known."""
    return [f"chance_{arm}" for arm in range(len(row.arms))]


def column(database: Database, row: Row, names: list[str]) -> pa.Table:
    """Columns of the decisions, a chunk per stored one. `loose` and `unit` need `key` too."""
    table = pa.concat_tables(chunks.read(database, row.campaign_id, "decisions", names))
    for name in {"loose", "unit"}.intersection(names):  # NULL where it equals the key
        table = table.set_column(names.index(name), name, pc.coalesce(table[name], table["key"]))
    return table


def load(database: Database, row: Row) -> Stored:
    chances = chance_columns(row)
    table = column(database, row, ["key", "unit", *_SHOWN, *chances])
    key, unit = table["key"].to_numpy(), table["unit"].to_numpy()
    arm, recommended, shown, probability, baseline, uplift, segment = (
        table[name].to_numpy() for name in _SHOWN
    )
    frozen = Frozen(
        arm=arm,
        recommended=recommended,
        shown=shown,
        probability=probability,
        possible=np.array([table[name].to_numpy() != 0 for name in chances]),
        baseline=baseline,
        uplift=uplift,
        segment=segment,
        groups=None if (key == unit).all() else cluster_codes(unit),
        prediction_se=row.prediction_se or 0.0,
        estimated=row.estimated,
    )
    return Stored(key, [len(part) for part in table["key"].chunks], frozen)


def outcome_chunks(y: Array, sizes: list[int]) -> list[bytes]:
    return [chunks.pack(pa.table({"y": part})) for part in np.split(y, np.cumsum(sizes)[:-1])]


def outcomes(database: Database, row: Row) -> Array:
    return pa.concat_tables(chunks.read(database, row.campaign_id, "outcomes"))["y"].to_numpy()
