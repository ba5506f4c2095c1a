"""A portfolio's calendar: periods, the pace of its budget, and when two contacts share a cap."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import islice, takewhile

from uplift.campaign.lifecycle import Campaign
from uplift.campaign.windows import JITTER, Window
from uplift.program.portfolio import Period, Portfolio

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def period_of(moment: datetime, period: Period, zone: tzinfo) -> Window:
    """Weeks start on Monday."""
    day = moment.astimezone(zone).date()
    if period == "week":
        first = day - timedelta(days=day.weekday())
        days = first, first + timedelta(days=7)
    else:
        month = (day.year * 12 + day.month - 1) // _MONTHS[period] * _MONTHS[period]
        days = _first_of(month), _first_of(month + _MONTHS[period])
    return Window(*(datetime.combine(each, time(), zone).astimezone(UTC) for each in days))


def within_days(a: Window, b: Window, days: int, zone: tzinfo) -> bool:
    """Whether a moment of each can fall in one run of so many days.

    By the calendar, so that a weekly run is a week after the last, though a minute early.
    """

    def gap(earlier: Window, later: Window) -> int:
        last = max(earlier.start, earlier.end - timedelta.resolution)
        return (later.start.astimezone(zone).date() - last.astimezone(zone).date()).days

    return max(gap(a, b), gap(b, a)) < days


def spent(campaigns: Sequence[Campaign], during: Window) -> float:
    return sum(
        c.expected_cost
        for c in campaigns
        if c.takes_room and during.start <= c.starts_at < during.end
    )


def remaining(portfolio: Portfolio, campaigns: Sequence[Campaign], starts_at: datetime) -> float:
    if portfolio.budget is None:
        return math.inf
    period = period_of(starts_at, portfolio.period, portfolio.zone)
    return max(portfolio.budget.amount - spent(campaigns, period), 0)


def paced(
    portfolio: Portfolio,
    campaigns: Sequence[Campaign],
    starts_at: datetime,
    running: Sequence[str],
    later: Callable[[datetime], Iterator[datetime]],
) -> float:
    """An equal part of the period's remainder for each round still to come.

    `later` gives the starts of the rounds after a time, without end. Members that run apart
    share their round's part by number, less what was already spent of it.
    """
    if (left := remaining(portfolio, campaigns, starts_at)) == math.inf:
        return left
    period = period_of(starts_at, portfolio.period, portfolio.zone)
    first, second = islice(later(starts_at), 2)
    cadence = second - first
    this_round = Window(max(period.start, starts_at - cadence + JITTER), starts_at + JITTER)
    ran = [
        c for c in campaigns if c.takes_room and this_round.start <= c.starts_at < this_round.end
    ]
    ran = [c for c in ran if c.program not in running]
    began, used = min([starts_at, *(c.starts_at for c in ran)]), spent(ran, this_round)
    rounds = 1 + sum(1 for _ in takewhile(lambda start: start < period.end, later(began)))
    waiting = set(portfolio.programs) - {c.program for c in ran}
    return max((left + used) / rounds - used, 0) * len(running) / len(waiting)


def _first_of(month: int) -> date:
    return date(month // 12, month % 12 + 1, 1)
