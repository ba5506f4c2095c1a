"""A campaign's frozen features, decisions and outcomes, as Parquet chunks in Postgres."""

from collections.abc import Iterable, Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from uplift_db.database import Connection, Database
from uplift_db.postgres.snapshot import snapshot
from uplift_db.postgres.wire import as_binary, copy
from uplift_db.store.tables import chunks

Kind = Literal["features", "decisions", "outcomes"]


def pack(table: pa.Table) -> bytes:
    """Floats with few values get a dictionary; the others compress better split by byte."""
    head = table.slice(0, 2000)
    few = [name for name in table.column_names if len(head[name].unique()) <= len(head) // 4]
    split = [f.name for f in table.schema if pa.types.is_floating(f.type) and f.name not in few]
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=few,
        use_byte_stream_split=split,
        write_statistics=False,
    )
    return bytes(sink.getvalue())


def unpack(data: bytes | pa.Buffer, columns: list[str] | None = None) -> pa.Table:
    table = pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
    return table.select(columns or table.column_names).combine_chunks()


def write(connection: Connection, campaign: int, kind: Kind, parts: Iterable[bytes]) -> None:
    """Replace a campaign's chunks of one kind."""
    connection.execute(chunks.delete().filter_by(campaign_id=campaign, kind=kind))
    for position, data in enumerate(parts):
        put(connection, campaign, kind, position, data)


def put(connection: Connection, campaign: int, kind: str, position: int, data: bytes) -> None:
    # Through COPY, since a bound parameter would travel as hex, at twice the size.
    numbers = {"campaign_id": [campaign], "position": [position]}
    row = {name: pa.array(value, pa.int32()) for name, value in numbers.items()}
    copy(connection, "uplift._chunks", as_binary(pa.table(row | {"kind": [kind], "data": [data]})))


def read(
    database: Database,
    campaign: int,
    kind: Kind,
    columns: list[str] | None = None,
    position: int | None = None,
) -> Iterator[pa.Table]:
    only = "" if position is None else f"AND position = {position:d}"
    with snapshot(database.store) as store:
        for rows in store.stream(
            f"SELECT data FROM uplift._chunks WHERE campaign_id = {campaign:d} "
            f"AND kind = '{kind}' {only} ORDER BY position"
        ):
            for value in rows["data"]:
                yield unpack(value.as_buffer(), columns)
