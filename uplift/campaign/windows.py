"""When a campaign may be sent, and when its outcomes count."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program

SEND_DAYS = 3
_LEAST_SENDING = timedelta(hours=2)
MOST_DAYS_AHEAD = 366
"""A campaign further off than this is a mistyped year."""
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


def next_midnight(moment: datetime, zone: tzinfo) -> datetime:
    day = moment.astimezone(zone).date() + timedelta(days=1)
    return datetime.combine(day, time(), zone).astimezone(UTC)


def outcome_window(starts_at: datetime, days: int, zone: tzinfo, dates: bool) -> Window:
    """Where events have only a date, the start day is left out: its events may precede contact."""
    if dates:
        starts_at = next_midnight(starts_at, zone)
    return Window(starts_at, days_after(starts_at, days, zone))


@dataclass(frozen=True)
class Dates:
    starts_at: datetime
    ends_at: datetime
    busy_until: datetime
    """Its customers are in no other campaign before this."""
    send_until: datetime

    @classmethod
    def of(
        cls,
        program: Program,
        starts_at: datetime,
        by_date: bool,
        portfolio: Portfolio | None = None,
    ) -> Dates:
        """`by_date` says that the outcome's events have no time of day."""
        days, zone, send_days = program.need_window(), program.zone, program.campaign.send_days
        send_until = days_after(starts_at, send_days or SEND_DAYS, zone)
        if portfolio and portfolio.caps and send_days is None:
            # A cap counts a contact on every day that it might go out.
            send_until = next_midnight(starts_at + _LEAST_SENDING, portfolio.zone)
        return cls(
            starts_at,
            outcome_window(starts_at, days, zone, by_date).end,
            days_after(starts_at, days, zone),
            # Never into the time when its customers may be in another campaign.
            min(send_until, days_after(starts_at, days, zone) - JITTER),
        )

    @property
    def sending(self) -> Window:
        return Window(self.starts_at, self.send_until)


def in_zone(as_of: datetime, program: Program | Portfolio) -> datetime:
    return as_of if as_of.tzinfo else as_of.replace(tzinfo=program.zone)


def decision_time(as_of: datetime | None, now: datetime, program: Program | Portfolio) -> datetime:
    """When a campaign is made: `as_of`, in the program's zone if it has none; else now."""
    if as_of is None:
        return now
    moment = in_zone(as_of, program)
    if moment.year < 1970 or moment > now + timedelta(days=MOST_DAYS_AHEAD):
        raise UpliftError(
            f"A campaign's time is from 1970 to {MOST_DAYS_AHEAD} days ahead, not "
            f"{moment.date().isoformat()}. Check the year."
        )
    return moment


def default_name(moment: datetime, program: Program | Portfolio) -> str:
    return moment.astimezone(program.zone).date().isoformat()
