"""Each program's last scores, and how its audience last looked."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from uplift_db.database import Connection
from uplift_db.store import partitions
from uplift_db.store.tables import campaigns, next_id, score_runs


@dataclass(frozen=True)
class StoredOutlook:
    payload: bytes
    made_at: datetime


def new_id(connection: Connection) -> int:
    return next_id(connection, score_runs.c.run_id)


def replace(
    connection: Connection,
    run_id: int,
    program: str,
    model_id: int,
    arms: list[str],
    outlook: bytes,
) -> None:
    """Show the run's filled partition in place of the last. The caller holds the program's lock."""
    connection.execute(score_runs.delete().filter_by(program=program))
    connection.execute(
        score_runs.insert().values(
            run_id=run_id, program=program, model_id=model_id, arms=arms, payload=outlook
        )
    )
    partitions.attach(connection, "_scores", run_id)


def latest_outlook(connection: Connection, program: str) -> StoredOutlook | None:
    """From the last `score` or `target`; failing those, from a recorded campaign."""
    made = sa.union_all(
        sa.select(
            score_runs.c.payload, score_runs.c.scored_at.label("made_at"), sa.true().label("plans")
        ).filter_by(program=program),
        sa.select(
            campaigns.c.payload, campaigns.c.created_at, campaigns.c.origin == "target"
        ).filter_by(program=program),
    )
    row = connection.execute(made.order_by(sa.desc("plans"), sa.desc("made_at")).limit(1)).first()
    return StoredOutlook(row.payload, row.made_at) if row else None


def last_scored(connection: Connection, program: str) -> datetime | None:
    return connection.scalar(sa.select(score_runs.c.scored_at).filter_by(program=program))
