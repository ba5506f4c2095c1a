"""Bulk transfers: COPY from Arrow, and partitions that appear whole or not at all."""

import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO

from uplift.errors import UpliftError
from uplift_db.database import Connection, Database, connect, literal, quote, run
from uplift_db.wire import Encoded

_OWNERS = {"_assignments": ("campaign_id", "_campaigns"), "_scores": ("run_id", "_score_runs")}


def copy(connection: Connection, table: str, rows: Encoded, freeze: bool = False) -> None:
    options = f"FORMAT {rows.format}{', FREEZE' if freeze else ''}"
    sql = f"COPY {table} ({', '.join(map(quote, rows.columns))}) FROM STDIN ({options})"
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.copy_expert(sql, io.BytesIO(rows.data), 1 << 20)


def export_list(connection: Connection, program: str, output: IO[bytes]) -> int:
    """Write who is to be contacted now, as CSV whose cells no spreadsheet takes for formulas."""
    columns = ", ".join(
        rf"regexp_replace({name}, '^(?!-[0-9]+$)(?=[-=+@\t\r])', '''') AS {name}"
        for name in ("campaign", "customer_id", "arm")
    )
    rows = f"SELECT {columns} FROM uplift.targeting WHERE program = {literal(program)} AND send"
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.copy_expert(f"COPY ({rows} ORDER BY rank) TO STDOUT (FORMAT csv, HEADER)", output)
        return int(cursor.rowcount)


def fill_partition(connection: Connection, parent: str, owner: int, rows: Iterable[Encoded]) -> str:
    """Create and fill a table that nobody can see yet."""
    key, table = _OWNERS[parent][0], f"uplift.{parent}_{owner}"
    # The check spares ATTACH a scan.
    run(
        connection,
        f"CREATE TABLE {table} (LIKE uplift.{parent} INCLUDING CONSTRAINTS, "
        f"CHECK ({key} = {owner}));"
        f"ALTER TABLE {table} ALTER {key} SET DEFAULT {owner}",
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


@contextmanager
def indexing(connection: Connection, table: str) -> Iterator[None]:
    """`index`, while the caller does work that needs no connection."""
    with ThreadPoolExecutor(1) as background:
        built = background.submit(index, connection, table)
        yield
        built.result()


def attach_partition(connection: Connection, parent: str, owner: int) -> None:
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
    with suppress(UpliftError), connect(database.engine) as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        if not (found := orphans(connection, parent)):
            return
        run(connection, "SET lock_timeout = '1s'")
        try:
            for name, pending in found:
                if pending is not None:
                    mode = "FINALIZE" if pending else "CONCURRENTLY"
                    run(
                        connection,
                        f"ALTER TABLE uplift.{parent} DETACH PARTITION uplift.{name} {mode}",
                    )
                run(connection, f"DROP TABLE IF EXISTS uplift.{name}")
        finally:
            run(connection, "RESET lock_timeout")
