"""The share of a lift that follows after its window: negative if borrowed, positive if a habit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array
from uplift.estimate import total_se

_SHARES = np.linspace(-1.5, 1.5, 301)
_PRIOR = np.exp(-((_SHARES / 0.5) ** 2) / 2) * np.where(_SHARES < 0, 1, 0.2)
_PRIOR = 0.25 * _PRIOR / _PRIOR.sum() + 0.75 * (np.abs(_SHARES) < 1e-9)
"""Before any follow-up: mostly nothing follows, and borrowing is commoner than a habit."""
_SETTLED_SE, _MOST_FOLLOW_UPS = 0.1, 8
"""The holdout is enlarged until the share is known this well, or so many have been made."""
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Share:
    """Of one arm, from `n` follow-ups."""

    share: float
    se: float
    n: int = 1

    @property
    def priced(self) -> float:
        """Shrunk toward none, so that noise moves no decision."""
        distance = ((_SHARES - self.share) / self.se) ** 2 / 2
        belief = _PRIOR * np.exp(distance.min() - distance)
        return max(float(np.average(_SHARES, weights=belief)), -1.0)


def settled(shares: Mapping[str, Share]) -> bool:
    return any(s.se <= _SETTLED_SE or s.n >= _MOST_FOLLOW_UPS for s in shares.values())


def attrition(later: Array, kept: Array) -> Array:
    """For an event to avoid: what those who were kept would lose afterwards, at everyone's rate.

    The value of a kept customer already allows for that. Only leaving beyond it is borrowing.
    """
    return kept * np.nansum(later) / max(kept @ np.isfinite(later), 1)


def overlap(start: Array | float, days: float, first: float, last: float) -> Array:
    """The part of `days` from `start` that lies between `first` and `last`."""
    return np.maximum(np.minimum(start + days, last) - np.maximum(start, first), 0) / max(
        days, 1e-9
    )


def measured_share(
    treated: Array,
    chance: Array,
    baseline: Array,
    uplift: Array,
    cause: Array,
    later: Array,
    groups: Array | None,
) -> Share | None:
    """For customers on one arm or on control, who had `chance` of the arm.

    `later` is their outcome after the window, less the predicted effects of later contacts. `cause`
    is what it is a share of: the outcome in the window, and those effects as far as their own
    follow-up falls in ours. The draw is the instrument for both, and counts most where the
    predicted uplift is high and the noise low.
    """
    if min(np.count_nonzero(treated), np.count_nonzero(~treated)) < _FEWEST_ROWS or not np.ptp(
        later
    ):
        return None
    baseline = np.nan_to_num(baseline).astype(np.float64)
    expected = np.maximum(np.nan_to_num(uplift, nan=1), 0).astype(np.float64)
    noise = 0.2 + 0.8 * np.abs(baseline) / (np.abs(baseline).mean() or 1)
    instrument = (treated - chance) * expected / noise
    known = np.column_stack([np.ones(len(later)), baseline, expected, chance * expected])
    both = np.column_stack([cause, later])
    cause, later = (both - known @ np.linalg.lstsq(known, both)[0]).T
    effect, se = float(instrument @ cause), total_se(instrument * later, groups)
    if not (effect and se):
        return None
    return Share(float(instrument @ later) / effect, se / math.fabs(effect))
