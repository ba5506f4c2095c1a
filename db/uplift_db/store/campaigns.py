"""Stored campaigns."""

from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from uplift.campaign import series
from uplift.campaign.lifecycle import Campaign, Finding, Origin, State
from uplift.errors import UpliftError, listing, suggestion
from uplift_db.database import Connection
from uplift_db.store import programs
from uplift_db.store.lineage import Lineage
from uplift_db.store.tables import campaigns, next_id, reviews

_LIFTS = ("predicted_lift", "realized_lift", "lift_high")
_COLUMNS = [field.name for field in fields(Campaign) if field.name not in ("name", "finding")]


def of_program(connection: Connection, program: str) -> list[Campaign]:
    """Oldest first."""
    query = (
        sa.select(
            *(campaigns.c[name] for name in _COLUMNS),
            campaigns.c.campaign,
            *reviews.c["review_id", "verdict", "shifted", "sent_share", "maybe_unsent", "followed"],
            *reviews.c[_LIFTS],
        )
        .outerjoin_from(campaigns, reviews, campaigns.c.campaign_id == reviews.c.campaign_id)
        .where(campaigns.c.program == program)
        .order_by(campaigns.c.starts_at, campaigns.c.campaign_id)
    )
    return [_typed(row) for row in connection.execute(query)]


def find(connection: Connection, program: str, name: str) -> Campaign | None:
    return next((c for c in of_program(connection, program) if c.name == name.strip()), None)


def get(connection: Connection, program: str, name: str) -> Campaign:
    if campaign := find(connection, program, name):
        return campaign
    known = [campaign.name for campaign in reversed(of_program(connection, program))]
    others = f" It has {listing(known, 6)}." if known else ""
    raise UpliftError(f"{program!r} has no campaign {name!r}.{suggestion(name, known) or others}")


def for_update(connection: Connection, program: str, name: str) -> Campaign:
    """`get`, under the program's lock."""
    programs.lock(connection, program)
    return get(connection, program, name)


def new_id(connection: Connection) -> int:
    return next_id(connection, campaigns.c.campaign_id)


def insert(
    connection: Connection,
    campaign: Campaign,
    outlook: bytes,
    inputs: bytes | None,
    lineage: Lineage,
) -> None:
    connection.execute(
        campaigns.insert().values(
            **_values(campaign), **asdict(lineage), payload=outlook, inputs=inputs
        )
    )


def save(connection: Connection, campaign: Campaign) -> None:
    """Store a move, and what follows from it for the views. The caller holds the program's lock."""
    this = campaigns.c.campaign_id == campaign.campaign_id
    connection.execute(campaigns.update().where(this).values(_values(campaign)))
    every = of_program(connection, campaign.program)
    learnable = campaigns.c.campaign_id.in_([c.campaign_id for c in series.learnable(every)])
    connection.execute(
        campaigns.update()
        .where(campaigns.c.program == campaign.program, campaigns.c.learnable != learnable)
        .values(learnable=learnable)
    )


def inputs(connection: Connection, campaign: Campaign) -> bytes | None:
    """None for a campaign that was recorded, or made by the first release."""
    this = campaigns.c.campaign_id == campaign.campaign_id
    return connection.execute(sa.select(campaigns.c.inputs).where(this)).scalar_one()


def _values(campaign: Campaign) -> dict[str, Any]:
    values = {name: getattr(campaign, name) for name in _COLUMNS}
    return values | {"campaign": campaign.name, "counts": campaign.counts}


def _typed(row: sa.Row[*tuple[Any, ...]]) -> Campaign:
    finding = None
    if row.review_id is not None:
        logged = row.sent_share is not None
        lifts = (getattr(row, name) for name in _LIFTS)
        finding = Finding(
            row.review_id, row.verdict, row.shifted, logged, row.maybe_unsent, row.followed, *lifts
        )
    values = {name: getattr(row, name) for name in _COLUMNS}
    values |= {"state": State(row.state), "origin": Origin(row.origin)}
    return Campaign(**values, name=row.campaign, finding=finding)
