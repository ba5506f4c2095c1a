"""What a column is for, by its name and its values."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tomlkit

from uplift.errors import UpliftError, listing
from uplift_db.sources.catalog import ID_NAME, Column, Source

_HOUSEHOLD = r"household|family|^hh|^home$|^account$|世帯"


def groups_customers(column: Column, values: pa.ChunkedArray) -> bool:
    """By its name, or as a counter that a few customers share each value of."""
    counts = pc.value_counts(values.drop_null()).field("counts").to_numpy()
    if len(counts) < 50 or column.kind not in ("integer", "text"):
        return False
    if re.search(_HOUSEHOLD, column.name, re.I):
        return True
    if column.kind != "integer" or not 1.1 <= counts.mean() <= 6 or counts.max() > 20:
        return False
    return bool(len(counts) > 0.9 * np.ptp(values.drop_null().to_numpy()))


def useless(column: Column, values: pa.ChunkedArray) -> str | None:
    different = len(values.unique())
    if different < 2:
        return "it has only one value"
    unique = different > max(0.9 * (len(values) - values.null_count), 50)
    id_like = re.search(ID_NAME, column.name) and column.kind == "integer" and different > 50
    if column.kind == "uuid" or id_like or (unique and column.kind == "text"):
        return "it looks like an id"
    return None


def choose(
    source: Source, named: str | None, options: Sequence[Column], patterns: list[str], role: str
) -> Column:
    """The named column, else the only one that the first fitting pattern finds."""
    if named:
        return source.column(named)
    for pattern in patterns:
        if found := [
            c for c in options if re.search(pattern, c.name, 0 if pattern is ID_NAME else re.I)
        ]:
            if len(found) == 1:
                return found[0]
            options = found
            break
    names = listing(column.name for column in options or source.columns)
    raise UpliftError(f"Which column is the {role}? Name it with --{role}: perhaps {names}.")


def reasons(left_out: dict[str, str]) -> str:
    return "; ".join(f"{name!r}: {why}" for name, why in left_out.items()) or "there are no others"


def toml(value: str | None) -> str:
    return tomlkit.string(value or "").as_string()
