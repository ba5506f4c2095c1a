"""Outcomes day by day, and how an effect builds and fades."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uplift.amounts import Cap, bounded
from uplift.arrays import Array, evenly_spaced
from uplift.program.settings import Outcome
from uplift.review.lift import Sample, realized_lift
from uplift.review.measure import Measure

_MOST_POINTS = 60
_MOST_ROWS = 100_000
"""Of each side. It is the holdout that limits the precision."""


@dataclass(frozen=True)
class Daily:
    """What each day of a campaign added to a customer's outcome. Days count from 0."""

    n: int
    place: Array
    day: Array
    added: Array
    start: float = 0.0

    @classmethod
    def of(cls, n: int, place: Array, day: Array, total: Array, outcome: Outcome) -> Daily:
        """A yes counts once in each window's length; an event to avoid, once in all."""
        if outcome.amount:
            return cls(n, place, day, total)
        stretch = day * 0 if outcome.avoid else day // (outcome.window_days or 1)
        order = np.argsort(day, kind="stable")
        first = order[~pd.Index((stretch * np.int64(n) + place)[order]).duplicated()]
        added = np.full(len(first), -1.0 if outcome.avoid else 1.0)
        return cls(n, place[first], day[first], added, float(outcome.avoid))

    def before(self, day: float) -> Array:
        """Each customer's outcome up to the start of that day."""
        return self.start + np.bincount(self.place, self.added * (self.day < day), self.n)

    def within(self, cap: Cap, window_days: int) -> Daily:
        """With large amounts bounded, in the window and after it."""
        added = self.added.copy()
        for part in (self.day < window_days, self.day >= window_days):
            total = np.bincount(self.place[part], added[part], self.n)
            kept = np.divide(bounded(total, cap)[0], total, out=np.ones(self.n), where=total != 0)
            added[part] *= kept[self.place[part]]
        return replace(self, added=added)

    def of_rows(self, rows: Array) -> Daily:
        place = np.full(self.n, -1)
        place[rows] = np.arange(len(rows))
        keep = place[self.place] >= 0
        return Daily(
            len(rows), place[self.place[keep]], self.day[keep], self.added[keep], self.start
        )


def course(
    measure: Measure, daily: Daily, days: int, others: Callable[[int, Array], Array] | None = None
) -> pd.DataFrame:
    """The lift so far at the end of each `day`, less what `others` added for those rows by then."""
    frozen = measure.frozen
    sides = [
        rows[evenly_spaced(len(rows), _MOST_ROWS)] for rows in measure.sides(*measure.population())
    ]
    own, points = [daily.of_rows(rows) for rows in sides], []
    for day in np.unique(np.linspace(1, days, min(days, _MOST_POINTS)).round().astype(int)):
        treated, control = (
            Sample(
                each.before(day) - (others(day, rows) if others else 0),
                frozen.weight[rows],
                measure.baseline[rows].astype(float),
                None if frozen.groups is None else frozen.groups[rows],
            )
            for each, rows in zip(own, sides, strict=True)
        )
        lift = realized_lift(treated, control)
        points.append((day, lift.estimate, lift.low, lift.high))
    return pd.DataFrame(points, columns=["day", "lift", "low", "high"])
