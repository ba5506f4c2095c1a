"""Connections to the store and to the user's tables."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote as escape
from urllib.parse import urlencode

import psycopg2
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from uplift.errors import UpliftError
from uplift_db import migrate
from uplift_db.settings import home

Connection = sa.Connection
Row = sa.Row[*tuple[Any, ...]]
_RETRYABLE = ("08", "40", "53300", "55P03", "57P")


class Interrupted(UpliftError):
    """A lost connection or a lock not granted: the only errors worth a retry."""


class Database:
    """The store, which holds the schema `uplift`, and the source, which holds the user's tables."""

    def __init__(self, url: str, source_url: str | None = None) -> None:
        self.engine = _engine(url)
        self.source = _engine(source_url) if source_url else self.engine

    @classmethod
    def from_environment(cls) -> "Database":
        url = os.environ.get("UPLIFT_DATABASE_URL")
        if not url:
            from uplift_db import embedded

            url = embedded.start(home())
        return cls(url, os.environ.get("UPLIFT_SOURCE_URL"))

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """One transaction on the store, whose schema is created on first use."""
        with connect(self._checked) as connection, connection.begin():
            yield connection

    def now(self) -> datetime:
        """The store's clock, which also decides when a list may be sent."""
        with self.begin() as connection:
            return run(connection, "SELECT now()").scalar_one()

    @cached_property
    def _checked(self) -> sa.Engine:
        with connect(self.engine) as connection:
            migrate.check(connection)
        return self.engine


@contextmanager
def connect(engine: sa.Engine) -> Iterator[Connection]:
    """A connection whose errors reach the user as one message."""
    url = engine.url
    place = f"{url.host or url.query.get('host', 'localhost')}:{url.port or 5432}/{url.database}"
    try:
        connection = engine.connect()
    except DBAPIError as error:
        raise Interrupted(f"Cannot reach Postgres at {place}: {_brief(error.orig)}") from None
    try:
        with connection:
            yield connection
    except (DBAPIError, psycopg2.Error) as error:
        cause = getattr(error, "orig", error)
        lost = isinstance(cause, psycopg2.OperationalError | psycopg2.InterfaceError)
        code = getattr(cause, "pgcode", None)
        if code is None and (lost or type(cause) is psycopg2.DatabaseError):
            code = "08"
        raise explained(code, _brief(cause)) from None


def explained(code: str | None, message: str) -> UpliftError:
    """The error for a SQLSTATE."""
    if code and code.startswith(_RETRYABLE):
        return Interrupted(f"Postgres interrupted the work: {message}")
    return UpliftError(f"Postgres refused: {message}")


def run(connection: Connection, sql: str, /, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
    """Run the project's own SQL, with bound values."""
    return connection.execute(sa.text(sql), values)


def verbatim(connection: Connection, sql: str) -> sa.CursorResult[*tuple[Any, ...]]:
    """Run SQL that holds a user's text, in which colons and percent signs are just text."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def insert(connection: Connection, table: str, rows: list[dict[str, Any]]) -> None:
    """Insert into a table of the store; NaN is stored as NULL."""
    if rows:
        target = sa.table(table, *map(sa.column, rows[0]), schema="uplift")
        connection.execute(target.insert(), [{k: _plain(v) for k, v in r.items()} for r in rows])


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)  # psycopg2 cannot spell NumPy's
    return value


def next_id(connection: Connection, table: str, column: str) -> int:
    sql = "SELECT nextval(pg_get_serial_sequence(:table, :column))"
    return int(run(connection, sql, table=f"uplift.{table}", column=column).scalar_one())


def lock_program(connection: Connection, program: str) -> None:
    """Wait to be the program's only writer, until the transaction ends."""
    run(connection, "SELECT pg_advisory_xact_lock(hashtext('uplift'), hashtext(:p))", p=program)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def libpq_url(engine: sa.Engine) -> str:
    """The URL, password included, in the form that libpq accepts."""
    url = engine.url
    user = escape(url.username or "", safe="")
    user += f":{escape(str(url.password), safe='')}" if url.password else ""
    place = sa.URL.create("postgresql", host=url.host, port=url.port).render_as_string()
    query = f"?{urlencode(url.query, doseq=True, quote_via=escape)}" if url.query else ""
    return (
        place.replace("://", f"://{user}@" if user else "://")
        + f"/{escape(url.database or '')}{query}"
    )


@cache
def _engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # The text is never repeated: a stray '@' would put part of the password in the host.
    if (
        url is None
        or not url.drivername.startswith("postgres")
        or "@" in f"{url.host}{url.database}{list(url.query)}"
    ):
        raise UpliftError(
            "A database URL looks like postgresql://user:password@host:5432/database, with any "
            "special characters in the password percent-encoded."
        )
    defaults = {"connect_timeout": "10", "application_name": "uplift", "client_encoding": "utf8"}
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg2"),
        poolclass=sa.NullPool,
        hide_parameters=True,
        connect_args={key: value for key, value in defaults.items() if key not in url.query},
    )


def _brief(error: BaseException | None) -> str:
    primary = getattr(getattr(error, "diag", None), "message_primary", None)
    return primary or next(iter(str(error).strip().splitlines()), "no reason given")
