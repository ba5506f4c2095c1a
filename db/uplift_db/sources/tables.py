"""The user's tables, as one snapshot shows them."""

from collections.abc import Iterator
from contextlib import contextmanager

from uplift_db.postgres.server import Server
from uplift_db.postgres.snapshot import LOCK_TIMEOUT, Snapshot, snapshot
from uplift_db.postgres.sql import verbatim
from uplift_db.sources.catalog import Source, describe


class Tables:
    def __init__(self, server: Server, reader: Snapshot) -> None:
        self.server, self.snapshot = server, reader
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
def read_tables(server: Server, timezone: str | None = None) -> Iterator[Tables]:
    with snapshot(server, timezone) as reader:
        yield Tables(server, reader)
