"""Stored campaigns and their reviews."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from uplift.errors import UpliftError, listing, near
from uplift.review.window import JITTER
from uplift_db.database import Connection, Row, insert, run


def of_program(connection: Connection, program: str) -> list[Row]:
    """Oldest first, with each one's verdict if it has one."""
    return list(
        run(
            connection,
            "SELECT c.*, verdict, shifted FROM uplift._campaigns c "
            "LEFT JOIN uplift._reviews USING (campaign_id) WHERE program = :program "
            "ORDER BY starts_at, campaign_id",
            program=program,
        )
    )


def find(connection: Connection, program: str, name: str) -> Row | None:
    return next((row for row in of_program(connection, program) if row.campaign == name), None)


def get(connection: Connection, program: str, name: str) -> Row:
    if row := find(connection, program, name):
        return row
    known = [row.campaign for row in reversed(of_program(connection, program))]
    others = f" It has {listing(known, 6)}." if known else ""
    raise UpliftError(f"{program!r} has no campaign {name!r}.{near(name, known) or others}")


def overlapping(rows: Iterable[Row], start: datetime, end: datetime) -> list[Row]:
    """Campaigns whose customers cannot be in another that runs from `start` to `end`."""
    return [
        row
        for row in rows
        if row.busy_until > row.starts_at
        and row.starts_at < end - JITTER
        and row.busy_until > start + JITTER
    ]


def shown(connection: Connection, program: str) -> int | None:
    """The id of the campaign that `uplift.targeting` is about."""
    sql = "SELECT campaign_id FROM uplift._latest WHERE program = :program"
    return run(connection, sql, program=program).scalar()


def unexpired(connection: Connection, program: str) -> list[Row]:
    """Published lists whose time to be sent has not passed."""
    sql = (
        "SELECT * FROM uplift._campaigns "
        "WHERE program = :program AND status = 'published' AND now() < send_until"
    )
    return list(run(connection, sql, program=program))


def learnable(rows: Iterable[Row]) -> set[int]:
    """The ids of those whose review can be trusted."""
    return {row.campaign_id for row in rows if row.verdict not in (None, "invalid")}


def update(connection: Connection, campaign_id: int, **values: Any) -> None:
    changes = ", ".join(f"{name} = :{name}" for name in values)
    sql = f"UPDATE uplift._campaigns SET {changes} WHERE campaign_id = :campaign_id"
    run(connection, sql, campaign_id=campaign_id, **values)


def opt_out(connection: Connection, campaign_id: int, customers: list[str]) -> int:
    """Take customers off a list for good; returns how many were still on it."""
    return run(
        connection,
        "INSERT INTO uplift._opt_outs SELECT campaign_id, customer_id FROM uplift._assignments "
        "WHERE campaign_id = :id AND customer_id = ANY(:customers) ON CONFLICT DO NOTHING",
        id=campaign_id,
        customers=customers,
    ).rowcount


def store_review(
    connection: Connection,
    campaign_id: int,
    review: dict[str, Any],
    groups: list[dict[str, Any]],
    policies: list[dict[str, Any]],
) -> None:
    identity = {"campaign_id": campaign_id}
    run(connection, "DELETE FROM uplift._reviews WHERE campaign_id = :campaign_id", **identity)
    tables = {"_reviews": [review], "_review_groups": groups, "_review_policies": policies}
    for table, rows in tables.items():
        insert(connection, table, [row | identity for row in rows])
    update(connection, campaign_id, status="reviewed", held=[])


def view(connection: Connection, name: str, program: str, order: str = "1") -> list[dict[str, Any]]:
    """A program's rows of one of the small views."""
    sql = f"SELECT * FROM uplift.{name} WHERE program = :program ORDER BY {order}"
    return [dict(row) for row in run(connection, sql, program=program).mappings()]
