"""Signs that an outcome feed cannot be trusted, each as a reason in plain words.

`benchmarks/false_alarms.py` measures how often they show on ordinary data.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.campaign.ids import IdSpelling

USUAL_WEEKS = 8
"""How far back the feed's usual rhythm is read."""
_WEEK = 168
_SPANS = {24: 0.3, 48: 0.35, 72: 0.4, 120: 0.45, _WEEK: 0.5}
"""Hours, and the share of the usual volume under which so long a stretch is short of rows."""
_SHORTFALL_Z = 5
_FEWEST_REPEATS = 20
_REPEAT_RISE = 0.05
"""Rows that are alike by nature, such as order lines, keep a steadier share than this."""
_DOUBLED_DAY = 0.9
_STRANGER_RISE = 0.1
_AGAIN = "then review this campaign again by name"


@dataclass(frozen=True)
class Volume:
    """Events per hour on the local clock, from `first` to the feed's last event."""

    first: datetime
    counts: Array

    def between(self, start: datetime, end: datetime) -> Volume:
        first = max(self.hour_of(start), 0)
        return Volume(self.first + timedelta(hours=first), self.counts[first : self.hour_of(end)])

    def hour_of(self, local: datetime) -> int:
        return int((local.replace(tzinfo=None) - self.first) / timedelta(hours=1))


@dataclass(frozen=True)
class Shortfall:
    reason: str
    resumed: bool
    """Whether the feed came back. If not, it has stalled, whatever stray rows lie further on."""


def shortfall(
    volume: Volume, start: datetime, end: datetime, closed: Collection[date] = ()
) -> Shortfall | None:
    """The worst stretch of the window, given in local time, that is far short of rows."""
    first, last = volume.hour_of(start), volume.hour_of(end)
    counts = volume.counts.astype(float)
    counts[: (counts > 0).argmax()] = np.nan  # Before the feed began.
    for day in closed:
        hour = volume.hour_of(datetime.combine(day, datetime.min.time()))
        counts[max(hour, 0) : max(hour + 24, 0)] = np.nan
    stretches, resumed = [], True
    for span, share in _SPANS.items():
        sums = pd.Series(counts).rolling(span).sum().to_numpy()[span - 1 :]
        if not np.isfinite(sums).any():
            break
        usual, hours = _usual(sums), np.arange(len(sums))
        short = (sums < share * usual) & (usual - sums > _SHORTFALL_Z * np.sqrt(usual))
        inside = np.minimum(hours + span, last) - np.maximum(hours, first)
        resumed &= not (span <= 72 and short[-1])
        if (found := short & (inside >= min(max(span - 12, 12), last - first))).any():
            # Of the stretches that lack most, the one that is emptiest.
            lack = np.where(found, (usual - sums) * (1 - sums / np.maximum(usual, 1)) ** 3, 0)
            at = int(lack.argmax())
            stretches.append((lack[at], at, span, sums[at], usual[at]))
    if not stretches:
        return None
    _, at, span, seen, expected = max(stretches)
    days = f"{span // 24} days" if span > 24 else "day"
    reason = (
        f"The outcome feed is missing rows: it has {seen:,.0f} events in the {days} from "
        f"{volume.first + timedelta(hours=at):%Y-%m-%d %H:00}, where {expected:,.0f} or more are "
        f"usual. Load them, or list days without business under outcome.closed; {_AGAIN}."
    )
    return Shortfall(reason, resumed)


def _usual(sums: Array) -> Array:
    """For each stretch, a low figure for the same hours of other weeks; 0 with none to go by.

    The lower quartile passes over a holiday peak, and the overall median over a weekly spike.
    """
    weeks = np.append(sums, np.full(-len(sums) % _WEEK, np.nan)).reshape(-1, _WEEK)
    # For each week, the others' figures in order, unknown ones last.
    others = np.sort(np.where(np.eye(len(weeks), dtype=bool)[:, :, None], np.nan, weeks), axis=1)
    place = (np.isfinite(others).sum(axis=1, keepdims=True) - 1).clip(0) / 4
    low, high = (np.take_along_axis(others, f(place).astype(int), 1) for f in (np.floor, np.ceil))
    quartile = low + (high - low) * (place % 1)
    return np.minimum(np.nan_to_num(quartile.ravel()[: len(sums)]), np.nanmedian(sums))


@dataclass(frozen=True)
class Repeats:
    """Per day: distinct events, and those of them that occur an even number of times."""

    days: list[date]
    distinct: Array
    doubled: Array

    @property
    def doubled_days(self) -> list[date]:
        whole = self.doubled >= np.maximum(_DOUBLED_DAY * self.distinct, _FEWEST_REPEATS)
        return [day for day, found in zip(self.days, whole, strict=True) if found]


def repeated(inside: Repeats, before: Repeats) -> str | None:
    """Whether rows were loaded twice: nearly all of a day's, or more than before the window."""
    doubled, distinct = inside.doubled.sum(), max(inside.distinct.sum(), 1)
    rose = False
    if (earlier := before.distinct.sum()) >= _FEWEST_REPEATS:
        usual = before.doubled.sum() / earlier
        noise = np.sqrt(usual * (1 - usual) * (1 / earlier + 1 / distinct))
        rose = doubled / distinct - usual > max(_REPEAT_RISE, 5 * noise)
    if inside.doubled_days or (rose and doubled >= _FEWEST_REPEATS):
        return (
            f"The outcome feed holds {doubled:,.0f} of the window's {distinct:,.0f} events twice, "
            f"as if a file was loaded again. Remove the copies, or set outcome.key; {_AGAIN}."
        )
    return None


def unmatched(customers: int, with_events: int, matched: int) -> str | None:
    if not with_events:
        return f"The outcome feed has no event at all in the window. Load its rows, {_AGAIN}."
    if matched or customers < 200 or with_events < 50:
        return None
    return (
        "The outcome feed has events in the window, and none is of a customer in "
        f"this campaign. Check that both spell ids alike, {_AGAIN}."
    )


def respelled(
    campaign: IdSpelling, inside: Sequence[str], before: Sequence[str], audience: Sequence[str]
) -> str | None:
    """Whether ids in the feed have come to differ from the campaign's; each is a sample of ids.

    A feed may always have held other ids, such as guests'. That is no excuse once the audience
    itself is respelled.
    """
    odd = campaign.strangers(inside)
    usual = campaign.strangers(before) if before else odd
    if campaign.strangers(audience) > 0.5:
        usual = 0
    noise = np.sqrt(0.25 / max(len(inside), 1) + 0.25 / (len(before) or np.inf))
    if odd - usual > max(_STRANGER_RISE, 4 * noise):
        return (
            f"{odd:.0%} of the ids in the outcome feed are spelled unlike this campaign's. Make "
            f"the two spell ids alike, {_AGAIN}."
        )
    return None
