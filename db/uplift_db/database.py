"""The store, which holds the schema `uplift`, and the source, which holds the user's tables."""

import os
from contextlib import AbstractContextManager
from datetime import datetime
from functools import cached_property

from uplift_db import migrate
from uplift_db.postgres.server import Connection, Server, server
from uplift_db.postgres.sql import literal, run, verbatim
from uplift_db.settings import home

# The first migration, which can never be edited, imports the last three from here.
__all__ = ["Connection", "Database", "clock", "literal", "run", "verbatim"]


class Database:
    def __init__(self, url: str, source_url: str | None = None) -> None:
        self.store, self.source = server(url), server(source_url or url)

    @classmethod
    def from_environment(cls) -> Database:
        url = os.environ.get("UPLIFT_DATABASE_URL")
        if not url:
            from uplift_db.postgres import embedded

            url = embedded.start(home())
        return cls(url, os.environ.get("UPLIFT_SOURCE_URL"))

    def begin(self) -> AbstractContextManager[Connection]:
        """One transaction on the store, whose schema is created on first use."""
        return self._checked.begin()

    def reading(self) -> AbstractContextManager[Connection]:
        """One unchanging view of the store."""
        return self._checked.begin("ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def now(self) -> datetime:
        with self.begin() as connection:
            return clock(connection)

    @cached_property
    def _checked(self) -> Server:
        migrate.check(self.store)
        return self.store


def clock(connection: Connection) -> datetime:
    """The store's time, which also decides when a list may be sent."""
    return run(connection, "SELECT clock_timestamp()").scalar_one()
