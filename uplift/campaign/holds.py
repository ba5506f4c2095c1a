"""Whether a campaign's inputs depart so sharply from the last ones that a person should look.

Each check returns a reason in plain words. `benchmarks/holds.py` measures their false alarms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uplift.campaign.inputs import FeatureSummary, Inputs

RECENT = 6
"""Size and spend are judged by the range of this many campaigns, so a swinging audience passes."""
_OPT_OUTS_KEPT, _FEWEST_LOST = 0.9, 10
"""People opt back in a few at a time; a tenth at once is a broken load."""
_ODD_SHARE, _FEWEST_ODD = 0.05, 5
"""Fewer opt-outs than this in a strange spelling are junk rows."""
_GROWTH, _SHRINKAGE = 1.6, 0.5
_SPEND_GROWTH = 2.0
_SHARE_JUMP = 0.3
"""The rise in empty values, or the share moved between text values, that is no season's doing."""
_RESCALED = 3.0
"""A holiday peak can double a feature; cents for dollars, or hours for days, do more."""
_RESCALED_FROM_TRAINING = 10.0
"""An audience may be a narrow part of the history, so more is allowed at a first campaign."""
_DISTANCE = 0.6
"""The Kolmogorov distance at which a feature has little in common with what it was."""
_FEWEST_ROWS = 100


@dataclass(frozen=True)
class Spend:
    cost: float
    customers: int


def opt_outs_shrank(now: int, before: int) -> str | None:
    if (before and not now) or (now < _OPT_OUTS_KEPT * before and before - now >= _FEWEST_LOST):
        return f"The opt-outs fell from {before:,} to {now:,}."
    return None


def opt_outs_misspelled(now: Inputs, last: Inputs | None) -> str | None:
    """A share that was accepted before, such as another brand's ids, passes."""
    excess = now.odd_opt_outs - (last.odd_opt_outs if last else 0)
    many = excess >= _ODD_SHARE and excess * now.n_opt_outs >= _FEWEST_ODD
    if many or excess == 1:
        return (
            f"{now.odd_opt_outs:.0%} of the opt-outs are spelled unlike the audience's ids, so "
            "they leave nobody out."
        )
    return None


def ids_respelled(ids: Sequence[str], last: Inputs) -> str | None:
    if (share := last.spelling.strangers(ids)) > _SHARE_JUMP:
        return (
            f"{share:.0%} of the audience's ids are spelled unlike those of a campaign that is "
            "still open, so its customers could be contacted twice."
        )
    return None


def audience_jumped(now: int, before: Sequence[int]) -> str | None:
    if not before or max(now, *before) < _FEWEST_ROWS:
        return None
    if now > _GROWTH * max(before) or now < _SHRINKAGE * min(before):
        return f"The audience went from {before[-1]:,} customers to {now:,}."
    return None


def spend_jumped(now: Spend, before: Sequence[Spend]) -> str | None:
    """Both in all and per customer: a campaign of the few who were left over sets no standard."""
    total = max((spend.cost for spend in before), default=0)
    rate = max((spend.cost / spend.customers for spend in before), default=0)
    if now.cost > _SPEND_GROWTH * max(total, rate * now.customers) > 0:
        return f"The expected cost went from {before[-1].cost:,.0f} to {now.cost:,.0f}."
    return None


def features_broke(
    now: Inputs, before: Sequence[FeatureSummary], from_training: bool
) -> str | None:
    """`before` holds the features that the model leans on, as they last were."""
    if now.n_customers < _FEWEST_ROWS:
        return None
    current = {summary.name: summary for summary in now.features}
    changes = [
        f"The feature {old.name!r} {change}."
        for old in before
        if (change := _feature_change(old, current[old.name], from_training))
    ]
    return " ".join(changes[:3]) or None


def _feature_change(old: FeatureSummary, new: FeatureSummary, from_training: bool) -> str | None:
    if new.missing - old.missing > _SHARE_JUMP:
        return f"is empty for {new.missing:.0%} of the audience, up from {old.missing:.0%}"
    if old.shares:
        was, now = dict(old.shares), dict(new.shares)
        if from_training:  # A narrower audience drops values, but brings no new ones.
            moved = sum(share for value, share in now.items() if value not in was)
        else:
            moved = sum(max(share - now.get(value, 0), 0) for value, share in was.items())
        return f"has other values for {moved:.0%} of the audience" if moved > _SHARE_JUMP else None
    if not (old.quantiles and new.quantiles):
        return None
    limit = _RESCALED_FROM_TRAINING if from_training else _RESCALED
    if min(old.magnitude, new.magnitude) * limit <= max(old.magnitude, new.magnitude) > 0 and (
        new.magnitude or not from_training
    ):
        return f"is typically {new.magnitude:,.4g}, where it was {old.magnitude:,.4g}"
    if not from_training and _distance(old.quantiles, new.quantiles) >= _DISTANCE:
        return f"ranges from {_range(new)}, where it ranged from {_range(old)}"
    if not from_training and np.ptp(new.quantiles) == 0 < np.ptp(old.quantiles[4:-4]):
        return f"is {new.quantiles[0]:,.4g} for nearly everyone"
    return None


def _distance(a: list[float], b: list[float]) -> float:
    below = [np.searchsorted(side, a + b, "right") / len(side) for side in (a, b)]
    return float(np.abs(below[0] - below[1]).max())


def _range(summary: FeatureSummary) -> str:
    return f"{summary.quantiles[0]:,.4g} to {summary.quantiles[-1]:,.4g}"
