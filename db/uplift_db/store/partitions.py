"""Partitions of assignments and scores, which appear whole or not at all."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from uplift.errors import UpliftError
from uplift_db.database import Connection, Database
from uplift_db.postgres.sql import run
from uplift_db.postgres.wire import Encoded, copy

_PATIENCE_SECONDS = 1
_OWNERS = {"_assignments": ("campaign_id", "_campaigns"), "_scores": ("run_id", "_score_runs")}


def fill(connection: Connection, parent: str, owner: int, rows: Iterable[Encoded]) -> str:
    """Create and fill a table that nobody can see yet."""
    key, table = _OWNERS[parent][0], f"uplift.{parent}_{owner}"
    # The check spares ATTACH a scan.
    run(
        connection,
        f"CREATE TABLE {table} (LIKE uplift.{parent} INCLUDING CONSTRAINTS, "
        f"CHECK ({key} = {owner}));"
        f"ALTER TABLE {table} ALTER {key} SET DEFAULT {owner}, REPLICA IDENTITY FULL",
    )
    for part in rows:
        copy(connection, table, part, freeze=True)
    return table


def index(connection: Connection, table: str) -> None:
    """After the load, which is several times faster than during it."""
    run(
        connection,
        "SET LOCAL maintenance_work_mem = '512MB'; SET LOCAL default_statistics_target = 10;"
        f"CREATE INDEX ON {table} (customer_id) WITH (fillfactor = 100); ANALYZE {table}",
    )


def index_unclaimed(connection: Connection, table: str, control_is_contact: bool) -> None:
    """What `uplift.claim` walks. Its condition on the arm must be the same."""
    first = int(not control_is_contact)
    run(connection, f"CREATE INDEX ON {table} (rank) WHERE claimed_at IS NULL AND arm >= {first}")


@contextmanager
def indexing(connection: Connection, table: str) -> Iterator[None]:
    """`index`, while the caller does work that needs no connection."""
    with ThreadPoolExecutor(1) as background:
        built = background.submit(index, connection, table)
        yield
        built.result()


def attach(connection: Connection, parent: str, owner: int) -> None:
    """Unlike creating a partition in place, this does not wait for readers."""
    run(
        connection,
        f"ALTER TABLE uplift.{parent} ATTACH PARTITION uplift.{parent}_{owner} "
        f"FOR VALUES IN ({owner})",
    )


def orphans(connection: Connection, parent: str) -> list[tuple[str, bool | None]]:
    """Partitions that nothing refers to, and whether each is half detached (None: detached)."""
    key, owners = _OWNERS[parent]
    wanted = "AND NOT pruned" if owners == "_campaigns" else ""
    rows = run(
        connection,
        f"""
        SELECT relname, inhdetachpending FROM pg_class c LEFT JOIN pg_inherits ON inhrelid = c.oid
        WHERE relnamespace = 'uplift'::regnamespace AND relkind = 'r'
            AND relname ~ '^{parent}_[0-9]+$'
            AND NOT EXISTS (
                SELECT FROM uplift.{owners} WHERE relname = '{parent}_' || {key} {wanted}
            )
        ORDER BY inhdetachpending DESC NULLS LAST
        """,
    )
    return [(name, pending) for name, pending in rows]


def sweep(database: Database, parent: str) -> None:
    """Drop orphaned partitions without making readers wait.

    One that a reader or another run's sweep holds is left for next time.
    """
    with suppress(UpliftError), database.store.connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        for name, pending in orphans(connection, parent):
            if pending is not None:
                mode = "FINALIZE" if pending else "CONCURRENTLY"
                _briefly(
                    connection, f"ALTER TABLE uplift.{parent} DETACH PARTITION uplift.{name} {mode}"
                )
            patience = f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'"
            run(connection, f"{patience}; DROP TABLE IF EXISTS uplift.{name}")


def _briefly(connection: Connection, sql: str) -> None:
    """Outside a transaction a `lock_timeout` would stay on a pooled connection, so we cancel."""
    timer = threading.Timer(_PATIENCE_SECONDS, connection.connection.cancel)
    timer.start()
    try:
        run(connection, sql)
    finally:
        timer.cancel()
        timer.join()
