"""The user's tables, as one snapshot shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from uplift_db.postgres.server import Server
from uplift_db.postgres.snapshot import LOCK_TIMEOUT, Snapshot, snapshot
from uplift_db.postgres.sql import literal, verbatim
from uplift_db.sources.catalog import AS_OF_SETTING, Source, describe


class Tables:
    def __init__(self, server: Server, reader: Snapshot, as_of: datetime) -> None:
        self.server, self.snapshot, self.as_of = server, reader, as_of
        self._found: dict[str, Source] = {}

    def source(self, text: str, name: str | None = None) -> Source:
        """`name` is what errors call it."""
        if text not in self._found:
            # A transaction of its own: its locks, if kept, could block the snapshot's connection.
            with self.server.begin("READ ONLY") as connection:
                verbatim(connection, LOCK_TIMEOUT)
                self._found[text] = describe(connection, text, name)
        return self._found[text]


@contextmanager
def read_tables(
    server: Server, timezone: str | None = None, as_of: datetime | None = None
) -> Iterator[Tables]:
    """`as_of` is the time of the run, by default the source's own."""
    with snapshot(server, timezone) as reader:
        as_of = as_of or reader.table("SELECT now()")["now"][0].as_py()
        reader.execute(f"SET LOCAL {AS_OF_SETTING} = {literal(as_of.isoformat())}")
        yield Tables(server, reader, as_of)
