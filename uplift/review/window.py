"""When a campaign's outcomes count."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

JITTER = timedelta(hours=6)
"""Windows may overlap by this much, so that a late or early run does not lose its audience."""


@dataclass(frozen=True)
class Window:
    """From `start` up to, but not including, `end`."""

    start: datetime
    end: datetime


def days_after(moment: datetime, days: int, zone: tzinfo) -> datetime:
    """The same local time of day, `days` later."""
    return (moment.astimezone(zone) + timedelta(days=days)).astimezone(UTC) if days else moment


def outcome_window(starts_at: datetime, days: int, zone: tzinfo, dates: bool) -> Window:
    """Where events have only a date, the start day is left out: its events may precede contact."""
    if dates:
        day = starts_at.astimezone(zone).date() + timedelta(days=1)
        starts_at = datetime.combine(day, time(), zone).astimezone(UTC)
    return Window(starts_at, days_after(starts_at, days, zone))
