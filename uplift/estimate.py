"""An estimate with its uncertainty, and the standard errors behind it."""

import math
from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array

Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval; all NaN where it is not estimable."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def normal(cls, estimate: float, se: float) -> Estimate:
        return cls(float(estimate), float(estimate - Z * se), float(estimate + Z * se))

    @classmethod
    def mean(cls, values: Array, groups: Array | None = None) -> Estimate:
        if len(values) < 2:
            return cls()
        centre = values.mean()
        return cls.normal(centre, total_se(values - centre, groups) / len(values))

    @property
    def se(self) -> float:
        return (self.high - self.low) / (2 * Z)

    @property
    def estimable(self) -> bool:
        return math.isfinite(self.estimate)

    def widened(self, times: float) -> Estimate:
        centre = self.estimate
        return Estimate(centre, *(centre + times * (end - centre) for end in (self.low, self.high)))

    @property
    def plain(self) -> str:
        """A format with no exponent, and decimals enough for two digits of the interval's width."""
        width = self.high - self.low
        return f"z,.{max(0, 1 - math.floor(math.log10(width))) if width > 1e-12 else 4}f"

    def __format__(self, spec: str) -> str:
        if not self.estimable:
            return "not estimable"
        spec = spec or self.plain
        return f"{self.estimate:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def total_se(influence: Array, groups: Array | None = None) -> float:
    """Standard error of a sum of centred terms, clustered by the integer codes `groups`."""
    if groups is not None:
        influence = np.bincount(groups, influence)
    return math.sqrt(np.square(influence, dtype=np.float64).sum())


def effective_size(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0
