"""`status`: where each program stands."""

from datetime import datetime

from uplift.report.results.status import OpenList, ProgramStatus, Status
from uplift_db.store import campaigns, lists, programs, views
from uplift_flows.context import Context


def status(context: Context, name: str | None = None) -> Status:
    with context.database.begin() as connection:
        names = [name] if name else programs.names(connection)
    now = context.database.now()
    return Status([_status(context, each, now) for each in names])


def _status(context: Context, name: str, now: datetime) -> ProgramStatus:
    with context.database.reading() as connection:
        applied, past = programs.get(connection, name), campaigns.of_program(connection, name)
        return ProgramStatus(
            applied.program,
            applied.version,
            next((row for row in views.rows(connection, "models", name) if row["live"]), None),
            [
                OpenList(c, c.starts_at <= now, lists.closed_because(connection, c))
                for c in past
                if c.unexpired(now)
            ],
            not lists.is_live(connection, name),
            past,
            views.rows(connection, "campaigns", name),
            views.rows(connection, "reviews", name),
            next(iter(views.rows(connection, "impact", name)), None),
        )
