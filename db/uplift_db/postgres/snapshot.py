"""One read-only snapshot of a database, streamed as Arrow through binary COPY."""

import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
from psycopg2.extensions import make_dsn

from uplift.errors import Interrupted
from uplift_db.postgres.server import UNHURRIED, Server, explained
from uplift_db.postgres.sql import literal

LOCK_TIMEOUT = "SET LOCAL lock_timeout = '10s'"
"""A table that someone else has locked fails this run, and leaves the runner to the others."""
_BATCH_BYTES = 16 << 20
_TRANSIENT = re.compile("conflict with recovery|lock timeout|deadlock|terminating connection")
"""The driver drops the SQLSTATE of an error that comes while rows are being read."""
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

    def __init__(self, connection: adbc.AdbcConnection, streams: ExitStack) -> None:
        self._connection, self._streams = connection, streams

    def stream(self, sql: str) -> Iterator[pa.Table]:
        """At least one table, which may be empty."""
        return self._streams.enter_context(closing(self._batches(sql)))

    def _batches(self, sql: str) -> Generator[pa.Table]:
        with _translated(), adbc.AdbcStatement(self._connection) as statement:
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
        with _translated(), adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An error inside leaves the snapshot usable. Locks are kept, for `_REWRITTEN` to see."""
        self.execute("SAVEPOINT inside")
        try:
            yield
        except Interrupted:
            raise
        except Exception:
            self.execute("ROLLBACK TO inside")
            raise
        self.execute("RELEASE inside")


@contextmanager
def snapshot(server: Server, timezone: str | None = None) -> Iterator[Snapshot]:
    """Dates and zone-less timestamps are read in `timezone`."""
    with server.connect() as probe:
        # The two drivers bundle different libpq builds, whose default socket folders differ.
        info = probe.connection.driver_connection.info  # type: ignore[union-attr]
        found = {"host": info.host, "port": info.port, "user": info.user, "dbname": info.dbname}
    with ExitStack() as stack:
        with _translated():
            driver = adbc_driver_postgresql.connect(make_dsn(**server.options | found))
            connection = stack.enter_context(adbc.AdbcConnection(stack.enter_context(driver)))
        reader = Snapshot(connection, streams := stack.enter_context(ExitStack()))
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        reader.execute(UNHURRIED)
        reader.execute(LOCK_TIMEOUT)
        reader.execute(f"SET LOCAL timezone = {literal(timezone or 'UTC')}")
        # Compiling costs more than it saves on a single pass.
        reader.execute("SET LOCAL jit = off")
        yield reader
        streams.close()
        if rewritten := reader.row(_REWRITTEN):
            raise Interrupted(f"{rewritten['name']} was reloaded while it was being read.")
        reader.execute("COMMIT")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (adbc.Error, pa.ArrowException, OSError) as error:
        text = str(error)
        refused = "ERROR:" in text
        message = text.split("ERROR:" if refused else "[libpq]")[-1].strip().splitlines()[0]
        lasting = refused and not _TRANSIENT.search(message)
        code = getattr(error, "sqlstate", None) or ("42" if lasting else "08")
        raise explained(code, message) from None
