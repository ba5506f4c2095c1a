"""Connections to a Postgres server, and its errors as messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psycopg2
import sqlalchemy as sa
from psycopg2.extensions import parse_dsn
from sqlalchemy.exc import DBAPIError

from uplift.errors import Interrupted, UpliftError

Connection = sa.Connection
_RETRYABLE = ("08", "40", "53300", "55P03", "57P")
_DEFAULTS = {"connect_timeout": "10", "application_name": "uplift"}
UNHURRIED = """
SELECT set_config(name, '0', true) FROM unnest(ARRAY[
    'statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout'
]) name WHERE current_setting(name, true) <> '0'
"""
"""Lifts a server's limits for one transaction, so that nothing stays on a pooled connection."""
SERVER_IDENTITY = (
    "extract(epoch FROM pg_postmaster_start_time())::text || ' ' || current_database()"
)
"""Equal on two connections only if they reach one database; a replica or a clone is another."""


class Server:
    """One database, reached by a URL as libpq reads it."""

    def __init__(self, url: str) -> None:
        self.url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url.strip())
        self.options = _DEFAULTS | _parse(self.url) | {"client_encoding": "utf8"}
        self.engine = sa.create_engine(
            "postgresql+psycopg2://",
            creator=lambda: psycopg2.connect(**self.options),
            # A step makes many short transactions, and a login takes longer than most of them.
            pool_size=2,
            max_overflow=-1,
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
            # Whatever the server's default: a writer must see what it waited for a lock to see.
            isolation_level="READ COMMITTED",
        )

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection whose errors reach the user as one message."""
        try:
            connection = self.engine.connect()
        except DBAPIError as error:
            host, port = self.options.get("host", "localhost"), self.options.get("port", 5432)
            place = f"{host}:{port}/{self.options.get('dbname', '')}"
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

    @contextmanager
    def begin(self, mode: str = "") -> Iterator[Connection]:
        """One transaction; `mode` is what `SET TRANSACTION` takes."""
        with self.connect() as connection, connection.begin():
            connection.exec_driver_sql(
                f"SET TRANSACTION {mode}; {UNHURRIED}" if mode else UNHURRIED
            )
            yield connection


server = cache(Server)


def explained(code: str | None, message: str) -> UpliftError:
    """The error for a SQLSTATE."""
    if code and code.startswith(_RETRYABLE):
        return Interrupted(f"Postgres interrupted the work: {message}")
    return UpliftError(f"Postgres refused: {message}")


def _parse(url: str) -> dict[str, str]:
    # The text is never repeated: a stray '@' or '/' would put part of the password in the host.
    rule = (
        "A database URL looks like postgresql://user:password@host:5432/database, with any "
        "special characters in the password percent-encoded"
    )
    if not re.fullmatch(r"postgres(ql)?://([^@/]*@)?[^@?]*(\?.*)?", url):
        raise UpliftError(f"{rule}.")
    try:
        options: dict[str, str] = parse_dsn(url)
    except psycopg2.ProgrammingError as error:
        unknown = re.search(r'invalid URI query parameter: ("\w+")', str(error))
        cause = f"Postgres knows no URL parameter {unknown[1]}." if unknown else f"{rule}."
        raise UpliftError(cause) from None
    return options


def _brief(error: BaseException | None) -> str:
    primary = getattr(getattr(error, "diag", None), "message_primary", None)
    return primary or next(iter(str(error).strip().splitlines()), "no reason given")
