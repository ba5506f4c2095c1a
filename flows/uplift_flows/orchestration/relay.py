"""Carrying events from the outbox to Prefect, at least once."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from prefect import get_client
from prefect.events import Event

from uplift.events import Event as Happening
from uplift_db.database import Database
from uplift_db.store import outbox

_PATIENCE = timedelta(minutes=1)
"""Prefect stores events a few seconds after it takes them. One not there by now was lost."""


def relay(database: Database) -> None:
    """Send what is new, and drop what Prefect is seen to have stored."""
    with database.begin() as connection:
        if not (pending := outbox.take(connection)):
            return
        with get_client(sync_client=True) as client:
            arrived: set[str] = set()
            if sent := [event.event_id for event in pending if event.sent_ago is not None]:
                query = {"filter": {"id": {"id": sent}}, "limit": len(sent)}
                found = client.request("POST", "/events/filter", json=query).json()["events"]
                arrived = {event["id"] for event in found}
            due = [
                event
                for event in pending
                if event.event_id not in arrived
                and (event.sent_ago is None or event.sent_ago > _PATIENCE)
            ]
            if due:
                # Not `emit_event`, which returns before the server has the event.
                client.request("POST", "/events", json=[_document(event) for event in due])
        outbox.settle(connection, [event.event_id for event in due], arrived)


def send_directly(events: Iterable[Happening], flow_run_id: str | None) -> None:
    """For a run that failed for want of the store."""
    now = datetime.now(UTC)
    pending = [
        outbox.Pending(str(uuid4()), e.name, e.program, e.payload, now, flow_run_id, None)
        for e in events
    ]
    with get_client(sync_client=True) as client:
        client.request("POST", "/events", json=[_document(event) for event in pending])


def _document(event: outbox.Pending) -> dict[str, object]:
    resource = {
        "prefect.resource.id": f"uplift.program.{event.program}",
        "prefect.resource.name": event.program,
    }
    # Automations pass over events that are dated long before they come.
    return Event.model_validate(
        {
            "id": event.event_id,
            "occurred": datetime.now(UTC),
            "event": f"uplift.{event.name}",
            "resource": resource,
            "related": _related(event),
            "payload": event.payload | {"occurred_at": event.occurred_at.isoformat()},
        }
    ).model_dump(mode="json")


def _related(event: outbox.Pending) -> list[dict[str, str]]:
    if event.flow_run_id is None:
        return []
    run = f"prefect.flow-run.{event.flow_run_id}"
    return [{"prefect.resource.id": run, "prefect.resource.role": "flow-run"}]
