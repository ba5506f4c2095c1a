"""After the window: the same randomized groups, with later campaigns taken out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array
from uplift.later import Share, attrition, measured_share, overlap
from uplift.review.course import Daily, course
from uplift.review.measure import Measure
from uplift.review.result import FollowUp, Frozen

FOLLOW_UP = "follow_up"


@dataclass(frozen=True)
class LaterCampaign:
    """Its times are in days from the start of the followed campaign's window."""

    effect: Array
    """The frozen prediction for what it gave each of the followed campaign's customers."""
    start: float
    days: float


def follow_up(
    frozen: Frozen,
    daily: Daily,
    since: Sequence[LaterCampaign],
    labels: list[str],
    value: float,
    window_days: int,
    follow_days: int,
    priced: Sequence[float],
) -> FollowUp:
    """`priced` is each arm's later share, as the decision took it."""
    end, y = window_days + follow_days, daily.before(window_days)
    usual = attrition(daily.before(end) - y, y) if daily.start else np.zeros(len(y))

    def of_others(day: float, rows: Array | slice, share: float, direct: int = 1) -> Array:
        """What later campaigns, and ordinary attrition, added after our window and before `day`."""
        total = direct * usual[rows] * overlap(window_days, follow_days, 0, day)
        for each in since:
            during = overlap(each.start, each.days, window_days, day)
            after = overlap(each.start + each.days, follow_days, window_days, day)
            total += direct * during * each.effect[rows]
            total += share * after * np.maximum(each.effect[rows], 0)
        return total

    everyone = slice(None)
    later = daily.before(end) - y - of_others(end, everyone, 0)
    carried = of_others(end, everyone, 1, direct=0)
    shares: dict[str, Share] = {}
    for arm, label in enumerate(labels[1:], 1):
        mine = (frozen.predicted_arm == arm) | np.isnan(frozen.uplift)
        pair = frozen.chances[[0, arm]].astype(np.float64)
        rows = np.flatnonzero(mine & (pair > 0).all(axis=0) & np.isin(frozen.arm, [0, arm]))
        found = measured_share(
            frozen.arm[rows] == arm,
            pair[1, rows] / pair[:, rows].sum(axis=0),
            frozen.baseline[rows],
            frozen.uplift[rows],
            (y + carried)[rows],
            later[rows],
            None if frozen.groups is None else frozen.groups[rows],
        )
        shares |= {label: found} if found else {}
    precision = sum(1 / s.se**2 for s in shares.values())
    share = sum(s.share / s.se**2 for s in shares.values()) / (1 + precision)
    foreseen = np.append(priced, np.zeros(len(labels)))[frozen.predicted_arm]
    window = Measure(frozen, y)
    return FollowUp(
        window.other(
            FOLLOW_UP, later - share * carried, foreseen * np.maximum(frozen.uplift, 0), value
        ),
        shares,
        window.worth_by_arm(labels, value),
        course(window, daily, end, lambda day, rows: of_others(day, rows, share)),
    )
