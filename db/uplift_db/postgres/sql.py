"""Running SQL text, and quoting into it."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

Rows = sa.CursorResult[*tuple[Any, ...]]


def run(connection: sa.Connection, sql: str, /, **values: Any) -> Rows:
    """Run the project's own SQL, with bound values."""
    return connection.execute(sa.text(sql), values)


def verbatim(connection: sa.Connection, sql: str) -> Rows:
    """Run SQL that holds a user's text, in which colons and percent signs are just text."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def timestamp(moment: datetime) -> str:
    return f"{literal(moment.isoformat())}::timestamptz"
