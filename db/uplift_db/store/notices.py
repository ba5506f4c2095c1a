"""The last word of a run on a subject, such as a campaign or a flow, for the report."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from uplift_db.database import Connection
from uplift_db.store.tables import notices


def put(connection: Connection, name: str, subject: str, message: str | None) -> None:
    """`name` is a program's or a portfolio's. With no message, the last one is withdrawn."""
    if not message:
        connection.execute(notices.delete().filter_by(name=name, subject=subject))
        return
    row = insert(notices).values(name=name, subject=subject, message=message)
    connection.execute(
        row.on_conflict_do_update(index_elements=["name", "subject"], set_={"message": message})
    )


def of(connection: Connection, name: str) -> dict[str, str]:
    query = sa.select(notices.c.subject, notices.c.message).filter_by(name=name).order_by("subject")
    return {row.subject: row.message for row in connection.execute(query)}
