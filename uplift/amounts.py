"""Bounding the few amounts that would otherwise decide a model or a review."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, pdtrc

from uplift.arrays import Array
from uplift.errors import UpliftError

Cap = float | Literal["auto", "none"]

_FEWEST_AMOUNTS = 20
_TOP_OF_AMOUNTS, _TOP_OF_CUSTOMERS = 0.02, 0.003
"""Only so many of the largest can be set apart; the tail is fitted on those below them."""
_LEAST_SPREAD = 0.4
"""On the log scale. A price list has less, and its dearest item is no outlier."""
_CHANCE = 0.05
_EXCESS = 2
"""Amounts are set apart down to where there are this many times more than the tail foresees."""
_LEAST_RATIO = 3
"""To the largest amount that the tail is fitted on."""
_LEAST_VARIANCE = 0.1
"""Amounts that hold less of the variance than this decide nothing, and are left alone."""


@dataclass(frozen=True)
class LargeAmounts:
    n: int
    smallest: float
    largest: float
    counted_as: float

    @property
    def sentence(self) -> str:
        counted = f"as {self.counted_as:,.0f}, so that"
        if self.n == 1:
            return (
                f"One amount of {self.largest:,.0f} counts {counted} it cannot decide the result."
            )
        return (
            f"{self.n:,} amounts from {self.smallest:,.0f} to {self.largest:,.0f} count {counted} "
            "they cannot decide the result."
        )


def bounded(y: Array, cap: Cap = "auto") -> tuple[Array, LargeAmounts | None]:
    """`y` with its large amounts, of either sign, replaced; and what was replaced.

    A number is a plain ceiling. "auto" extends a lognormal tail from the upper half of the
    amounts, and sets apart those that it cannot account for. They count as a large ordinary
    amount: left at the edge of the tail, a few dozen would still double the variance.
    """
    size = np.abs(y)
    if cap == "none" or not len(y):
        return y, None
    if cap == "auto":
        limit, ordinary = _limit(size[size > 0], y)
    elif isinstance(cap, str) or not cap > 0:
        raise UpliftError(f"cap is 'auto', 'none' or an amount above 0, not {cap!r}.")
    else:
        limit = ordinary = float(cap)
    large = size > limit
    if not large.any():
        return y, None
    found = LargeAmounts(int(large.sum()), float(size[large].min()), float(size.max()), ordinary)
    return np.where(large, np.sign(y) * ordinary, y), found


def _limit(amounts: Array, y: Array) -> tuple[float, float]:
    """The largest ordinary amount, and what larger ones count as."""
    m = len(amounts)
    if m < _FEWEST_AMOUNTS or np.ptp(amounts) == 0:
        return np.inf, np.inf
    top = int(min(max(_TOP_OF_AMOUNTS * m, _TOP_OF_CUSTOMERS * len(y), 3), m / 6))
    ordered = np.sort(amounts)[::-1]
    anchor, z = float(ordered[top]), ndtri(1 - (top + 0.5) / m)
    spread = max(np.log(anchor / ordered[m // 2]) / z, _LEAST_SPREAD)
    count = np.arange(1, top + 1)
    foreseen = m * ndtr(-z - np.log(ordered[:top] / anchor) / spread)
    beyond = (pdtrc(count - 1, _EXCESS * foreseen) < _EXCESS * _CHANCE / count) & (
        ordered[:top] > _LEAST_RATIO * anchor
    )
    if not beyond.any():
        return np.inf, np.inf
    n = int(np.where(beyond, count - _EXCESS * foreseen, -np.inf).argmax()) + 1
    if np.square(ordered[:n]).sum() < _LEAST_VARIANCE * len(y) * y.var():
        return np.inf, np.inf
    return float(np.nextafter(ordered[n - 1], 0)), anchor
