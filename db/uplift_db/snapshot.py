"""Reading a user's tables: one read-only snapshot, streamed as Arrow through binary COPY."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
import sqlalchemy as sa
from psycopg2.extensions import make_dsn

from uplift_db.catalog import Source, describe
from uplift_db.database import Connection, Interrupted, connect, explained, literal, verbatim

_BATCH_BYTES = 16 << 20
# TRUNCATE and table rewrites show older snapshots an empty table: an empty opt-out list, say.
_REWRITTEN = """
SELECT c.oid::regclass::text AS name
FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
WHERE l.pid = pg_backend_pid() AND c.relkind IN ('r', 'm') AND c.relfilenode <> 0
    AND c.relfilenode <> pg_relation_filenode(c.oid)
UNION ALL
SELECT l.relation::regclass::text FROM pg_locks l
WHERE l.pid = pg_backend_pid() AND l.relation NOT IN (SELECT oid FROM pg_class)
"""


class Snapshot:
    """One repeatable-read, read-only transaction."""

    def __init__(self, catalog: Connection, bulk: adbc.AdbcConnection, streams: ExitStack) -> None:
        self._catalog, self._bulk, self._streams = catalog, bulk, streams
        self._sources: dict[str, Source] = {}

    def source(self, text: str) -> Source:
        if text not in self._sources:
            # A transaction of its own: its locks, if kept, could block the bulk connection.
            with self._catalog.begin():
                verbatim(self._catalog, "SET TRANSACTION READ ONLY")
                self._sources[text] = describe(self._catalog, text)
                self._catalog.rollback()
        return self._sources[text]

    def stream(self, sql: str) -> Iterator[pa.Table]:
        """At least one table, which may be empty."""
        return self._streams.enter_context(closing(self._batches(sql)))

    def _batches(self, sql: str) -> Generator[pa.Table, None, None]:
        with _translated(), adbc.AdbcStatement(self._bulk) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            statement.set_sql_query(sql)
            handle, _ = statement.execute_query()
            with pa.RecordBatchReader.from_stream(handle) as reader:
                empty = True
                for batch in reader:
                    empty = False
                    yield pa.Table.from_batches([batch])
                if empty:
                    yield reader.schema.empty_table()

    def table(self, sql: str) -> pa.Table:
        return pa.concat_tables(self.stream(sql))

    def row(self, sql: str) -> dict[str, Any] | None:
        return next(iter(self.table(sql).to_pylist()), None)

    def execute(self, sql: str) -> None:
        with _translated(), adbc.AdbcStatement(self._bulk) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()


@contextmanager
def snapshot(engine: sa.Engine, timezone: str | None = None) -> Iterator[Snapshot]:
    """Dates and zone-less timestamps are read in `timezone`."""
    with connect(engine) as catalog:
        info = catalog.connection.driver_connection.info  # type: ignore[union-attr]
        # The two drivers bundle different libpq builds, whose default socket folders differ.
        options = dict(engine.dialect.create_connect_args(engine.url)[1])
        options |= {"host": info.host, "port": info.port, "user": info.user, "dbname": info.dbname}
        dsn = make_dsn(**{"connect_timeout": 10, "application_name": "uplift", **options})
        with _translated():
            database = adbc_driver_postgresql.connect(f"{dsn} client_encoding=utf8")
        with database, _translated(), adbc.AdbcConnection(database) as bulk, ExitStack() as streams:
            reader = Snapshot(catalog, bulk, streams)
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            reader.execute(f"SET LOCAL timezone = {literal(timezone or 'UTC')}")
            # Compiling costs more than it saves on a single pass.
            reader.execute("SET LOCAL jit = off")
            yield reader
            streams.close()
            if rewritten := reader.row(_REWRITTEN):
                raise Interrupted(f"{rewritten['name']} was reloaded while it was being read.")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (adbc.Error, pa.ArrowException, OSError) as error:
        text = str(error)
        refused = "ERROR:" in text
        message = text.split("ERROR:" if refused else "[libpq]")[-1].strip().splitlines()[0]
        code = getattr(error, "sqlstate", None) or ("42" if refused else "08")
        raise explained(code, message) from None
