"""Counts, sums and recency of each customer's events, strictly before each decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.history.clock import DAY, shifted


def record_type(amounts: int) -> np.dtype[np.void]:
    """An event. `value` is its place among the values that are split out, or -1."""
    return np.dtype([("key", "i8"), ("time", "i8"), ("amounts", "f8", (amounts,)), ("value", "i1")])


class Timelines:
    """Some customers' events, by customer and then by time, to be asked about rows of `key`."""

    def __init__(self, events: Array, key: Array) -> None:
        row_customer, customers = pd.factorize(key)
        customer = pd.Index(customers).get_indexer(np.ascontiguousarray(events["key"]))
        kept = np.flatnonzero(customer >= 0)
        by_time = kept[np.argsort(events["time"][kept])]
        self._clock = events["time"][by_time]
        # One sorted integer per event, so that one search finds a customer and a time.
        self._places = np.sort(customer[by_time] << 32 | np.arange(len(by_time)))
        order = by_time[self._places & 0xFFFFFFFF]
        # One more of each, which a stretch with no events may point at.
        self.times = np.append(events["time"][order], 0)
        self._amounts = [np.append(column, 0) for column in events["amounts"][order].T]
        self._rows = row_customer << 32
        self.first = np.searchsorted(self._places, self._rows)

    def until(self, times: Array) -> Array:
        """Per row, the place after its customer's last event before that time."""
        return np.searchsorted(self._places, self._rows | np.searchsorted(self._clock, times))

    def totals(self, start: Array, end: Array) -> list[Array]:
        """The count between two places, then each amount's sum.

        Each is summed alone, not as a difference of running totals, so that no other event can
        move it by a rounding.
        """
        edges = np.column_stack([start, end]).ravel()
        sums = (np.add.reduceat(amounts, edges)[::2] for amounts in self._amounts)
        return [end - start, *(np.where(end > start, each, 0) for each in sums)]


@dataclass(frozen=True)
class Lookback:
    """One definition, for a history's rows and an audience alike."""

    days: Sequence[int]
    n_values: int
    zone: tzinfo
    by_date: bool
    """Events with only a date count from the day after."""
    began: float
    """The log's first time. A look-back that reaches before it is unknown."""

    def features(self, events: Array, key: Array, times: Array) -> Array:
        """Features by rows, in the order of `Events.names`. Fastest if `key` is sorted."""
        end = shifted(times, 0, self.zone, midnight=self.by_date)
        starts = [shifted(end, -days, self.zone) for days in self.days]
        columns = []
        for value in range(-1, self.n_values):
            lines = Timelines(events if value < 0 else events[events["value"] == value], key)
            last = lines.until(end)
            for start in starts:
                totals = lines.totals(lines.until(start), last)
                columns += [np.where(start < self.began, np.nan, total) for total in totals]
            for place in (last - 1, lines.first):
                days = np.where(last > lines.first, (end - lines.times[place]) / DAY, np.nan)
                columns.append(days.round() if self.by_date else days)
        return np.array(columns, np.float32)
