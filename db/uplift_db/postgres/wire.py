"""Writing Arrow tables with COPY. Encoding needs no connection, so any thread can do it.

pgpq writes the same binary bytes as fast, but its current releases have no wheel for Linux on Arm.
"""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from uplift_db.postgres.sql import quote

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_NULL = b"\xff" * 4
_TRAILER = b"\xff\xff"


@dataclass(frozen=True)
class Encoded:
    columns: list[str]
    format: Literal["csv", "binary"]
    data: bytes


def copy(connection: sa.Connection, table: str, rows: Encoded, freeze: bool = False) -> None:
    options = f"FORMAT {rows.format}{', FREEZE' if freeze else ''}"
    sql = f"COPY {table} ({', '.join(map(quote, rows.columns))}) FROM STDIN ({options})"
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.copy_expert(sql, io.BytesIO(rows.data), 1 << 20)


def as_csv(table: pa.Table) -> Encoded:
    """For any table; the server converts the types."""
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False, batch_size=8192))
    return Encoded(table.column_names, "csv", sink.getvalue().to_pybytes())


def as_binary(table: pa.Table) -> Encoded:
    """At a fraction of CSV's cost on both ends.

    Numbers must have the width of their column. A column that is NULL throughout is left out.
    """
    names = [name for name in table.column_names if table[name].null_count < max(len(table), 1)]
    if not names:
        return as_csv(table)
    fields = [_field(table[name].combine_chunks()) for name in names]
    count = pa.scalar(len(names).to_bytes(2, "big"), pa.large_binary())
    nothing = pa.scalar(b"", pa.large_binary())
    rows = pc.binary_join_element_wise(
        count, *(part for field in fields for part in field), nothing
    )
    size = int(np.frombuffer(rows.buffers()[1], np.int64)[len(rows)])
    return Encoded(names, "binary", b"".join([_HEADER, rows.buffers()[2][:size], _TRAILER]))


def _field(column: pa.Array) -> list[pa.Array]:
    """Each value's length, then its bytes."""
    if column.null_count:
        present, nothing = column.is_valid(), pa.scalar(b"", pa.large_binary())
        first, *rest = _field(column.fill_null(column.drop_null()[0]))
        null = pa.scalar(_NULL, pa.large_binary())
        return [pc.if_else(present, first, null), *(pc.if_else(present, p, nothing) for p in rest)]
    if not pa.types.is_primitive(column.type):
        lengths = pc.binary_length(column).to_numpy().astype(">i4")
        return [_as_bytes(lengths), column.cast(pa.large_binary())]
    values = column.to_numpy()
    field = np.empty(len(values), [("length", ">i4"), ("value", values.dtype.newbyteorder(">"))])
    field["length"], field["value"] = values.itemsize, values
    return [_as_bytes(field)]


def _as_bytes(values: np.ndarray) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int64) * values.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)
