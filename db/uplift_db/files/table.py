"""Writing rows into one of the user's tables, in one transaction."""

from collections.abc import Iterator
from contextlib import closing
from typing import Literal

import numpy as np
import pyarrow as pa

from uplift.errors import UpliftError, listing
from uplift.threads import pipeline
from uplift_db.postgres.server import Connection, Server
from uplift_db.postgres.sql import quote, run, verbatim
from uplift_db.postgres.wire import as_binary, as_csv, copy
from uplift_db.sources.catalog import split_name

Mode = Literal["create", "replace", "append"]
Repeats = Literal["refuse", "skip", "keep"]
"""What to do with appended rows that the table already has."""
_STAGE = "pg_temp.uplift_load"
_AS_STORED = {pa.int64(), pa.float64(), pa.string()}
_CHANCE_REPEATS = 0.01
"""Up to this share of rows may equal earlier ones by chance."""


def write_table(
    server: Server,
    name: str,
    rows: pa.RecordBatchReader,
    mode: Mode,
    add_id: str | None = None,
    repeats: Repeats = "keep",
) -> int:
    """The number of rows written. `add_id` numbers them from 1, or on from those in the table."""
    parts = split_name(name)
    if not 1 <= len(parts) <= 2 or any(len(part.encode()) > 63 for part in parts):
        raise UpliftError(f"{name!r} is not a table name such as orders or crm.orders.")
    types = {field.name: sql_type(field) for field in rows.schema}
    if add_id:
        if add_id.casefold() in map(str.casefold, types):
            raise UpliftError(f"The file already has a column {add_id!r}.")
        types = {add_id: "bigint"} | types
    with server.begin() as connection:
        schema = parts[0] if len(parts) == 2 else _default_schema(connection)
        if schema == "uplift":
            raise UpliftError("The schema uplift is not for your tables; choose another.")
        table = f"{quote(schema)}.{quote(parts[-1])}"
        if run(connection, "SELECT to_regnamespace(:s)", s=quote(schema)).scalar() is None:
            verbatim(connection, f"CREATE SCHEMA {quote(schema)}")
        _make_room(connection, name, table, types, mode)
        first = 1
        if add_id and mode == "append":
            last = verbatim(connection, f"SELECT max({quote(add_id)}) FROM {table}").scalar()
            first += last or 0
        # A list of ids, such as opt-outs, is none the worse for a repeat, and must not be held up.
        staged = (
            mode == "append" and repeats != "keep" and (len(rows.schema) > 1 or repeats == "skip")
        )
        if staged:
            names = ", ".join(map(quote, types))
            verbatim(
                connection,
                f"CREATE TEMP TABLE {_STAGE} ON COMMIT DROP AS SELECT {names} FROM {table} LIMIT 0",
            )
        # An existing table may have other types, to which only text is converted.
        encode = as_binary if mode != "append" and {*rows.schema.types} <= _AS_STORED else as_csv
        count = 0
        batches = pipeline(_numbered(rows, add_id, first), lambda part: (len(part), encode(part)))
        with closing(batches):
            for size, encoded in batches:
                copy(connection, _STAGE if staged else table, encoded)
                count += size
        if not count:
            raise UpliftError("The file has no rows.")
        if staged:
            count = _append_new(connection, table, list(types), rows.schema.names, count, repeats)
        # Rough figures serve the planner until autovacuum comes; full ones are slow on wide rows.
        verbatim(connection, f"SET LOCAL default_statistics_target = 10; ANALYZE {table}")
    return count


def _append_new(
    connection: Connection,
    table: str,
    columns: list[str],
    compared: list[str],
    count: int,
    repeats: Repeats,
) -> int:
    """Move the staged rows into the table, and return how many went in."""
    new, old = (f"ROW({', '.join(f'{side}.{quote(c)}' for c in compared)})::text" for side in "no")
    seen = f"EXISTS (SELECT FROM {table} o WHERE {old} = {new})"
    if repeats == "refuse":
        again = verbatim(connection, f"SELECT count(*) FROM {_STAGE} n WHERE {seen}").scalar_one()
        if again > _CHANCE_REPEATS * count:
            raise UpliftError(
                f"{again:,} of the file's {count:,} rows are already in {table}, as if it was "
                "loaded before. Pass --repeats skip to leave them out, or --repeats keep."
            )
    names, only = ", ".join(map(quote, columns)), f"WHERE NOT {seen}" if repeats == "skip" else ""
    return verbatim(
        connection, f"INSERT INTO {table} ({names}) SELECT * FROM {_STAGE} n {only}"
    ).rowcount


def _numbered(rows: pa.RecordBatchReader, add_id: str | None, first: int) -> Iterator[pa.Table]:
    for batch in rows:
        part = pa.table(list(map(_plain, batch.columns)), names=batch.schema.names)
        yield part.add_column(0, add_id, [np.arange(len(part)) + first]) if add_id else part
        first += len(part)


def _default_schema(connection: Connection) -> str:
    # For a role named uplift, the search path begins with the store's own schema.
    schemas = run(connection, "SELECT current_schemas(false)::text[]").scalar_one()
    return next((schema for schema in schemas if schema != "uplift"), "public")


def _make_room(
    connection: Connection, name: str, table: str, types: dict[str, str], mode: Mode
) -> None:
    found = run(
        connection,
        "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute "
        "WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped",
        table=table,
    )
    existing = {column: kind for column, kind in found}  # noqa: C416
    if existing and mode == "create":
        raise UpliftError(
            f"The table {name} exists. Pass --replace or --append, or choose another."
        )
    if existing and mode == "append":
        if unknown := [column for column in types if column not in existing]:
            raise UpliftError(f"The table {name} has no column {listing(unknown)}.")
        for column in (c for c in types if (types[c], existing[c]) == ("bigint", "text")):
            sql = f"SELECT {quote(column)} FROM {table} WHERE {quote(column)} ~ '^0[0-9]+$' LIMIT 1"
            if padded := verbatim(connection, sql).scalar():
                raise UpliftError(
                    f"{name} holds {column!r} with leading zeros, such as {padded!r}, and the file "
                    f"has none. If they were not lost in a spreadsheet, pass --text {column!r}."
                )
    elif existing == types:
        # Not TRUNCATE or DROP, which show readers an empty table or lose grants and views.
        verbatim(connection, f"DELETE FROM {table}")
    else:
        columns = ", ".join(f"{quote(column)} {kind}" for column, kind in types.items())
        verbatim(connection, f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
        # With no key, a table in a publication could not be deleted from.
        verbatim(connection, f"ALTER TABLE {table} REPLICA IDENTITY FULL")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return column.cast(pa.timestamp("us", "UTC"), safe=False)
    if isinstance(column.type, pa.UuidType):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    return column


def sql_type(field: pa.Field) -> str:
    kind, types = field.type, pa.types
    kind = kind.value_type if types.is_dictionary(kind) else kind
    zoned = types.is_timestamp(kind) and kind.tz
    matches = {
        "boolean": types.is_boolean(kind),
        "numeric": types.is_decimal(kind) or kind == pa.uint64(),
        "bigint": types.is_integer(kind),
        "double precision": types.is_floating(kind),
        "date": types.is_date(kind),
        "timestamp with time zone": zoned,
        "timestamp without time zone": types.is_timestamp(kind),
        "time without time zone": types.is_time(kind),
        "uuid": isinstance(kind, pa.UuidType),
        "text": kind in (pa.string(), pa.large_string(), pa.null()),
    }
    if found := next((sql for sql, match in matches.items() if match), None):
        return found
    raise UpliftError(f"The column {field.name!r} has the type {kind}, which cannot be loaded.")
