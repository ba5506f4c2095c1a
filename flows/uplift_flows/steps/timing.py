"""A campaign's dates."""

from datetime import datetime

from uplift.review.window import days_after, outcome_window
from uplift_db.sources import Sources


def dates(sources: Sources, starts_at: datetime) -> dict[str, datetime]:
    """The columns that follow from the start, under the program's window."""
    program = sources.program
    days, by_date = program.need_window(), sources.outcome_time().type == "date"
    return {
        "starts_at": starts_at,
        "ends_at": outcome_window(starts_at, days, program.zone, by_date).end,
        "busy_until": days_after(starts_at, days, program.zone),
        # Never past the window, when its customers may be in another campaign.
        "send_until": days_after(starts_at, min(days, program.campaign.send_days), program.zone),
    }
