"""Events, written in the transaction that causes them and kept until Prefect has them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from uplift.events import Event
from uplift_db.database import Connection
from uplift_db.store.lineage import Lineage
from uplift_db.store.tables import outbox

_BATCH = 50


@dataclass(frozen=True)
class Pending:
    event_id: str
    name: str
    program: str
    payload: dict[str, Any]
    occurred_at: datetime
    flow_run_id: str | None
    sent_ago: timedelta | None


def add(connection: Connection, events: Iterable[Event], lineage: Lineage) -> None:
    for event in events:
        connection.execute(
            outbox.insert().values(
                name=event.name,
                program=event.program,
                payload=event.payload,
                flow_run_id=lineage.flow_run_id,
            )
        )


def take(connection: Connection) -> list[Pending]:
    """Unsent ones first, locked against other relays until the transaction ends."""
    columns = outbox.c["event_id", "name", "program", "payload", "occurred_at", "flow_run_id"]
    query = sa.select(*columns, (sa.func.now() - outbox.c.sent_at).label("sent_ago"))
    query = query.order_by(outbox.c.sent_at.nulls_first(), outbox.c.occurred_at).limit(_BATCH)
    return [
        Pending(**row._asdict())
        for row in connection.execute(query.with_for_update(skip_locked=True))
    ]


def settle(connection: Connection, sent: Collection[str], arrived: Collection[str]) -> None:
    connection.execute(
        outbox.update().where(outbox.c.event_id.in_(sent)).values(sent_at=sa.func.now())
    )
    connection.execute(outbox.delete().where(outbox.c.event_id.in_(arrived)))
