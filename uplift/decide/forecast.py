"""What a model expects of some customers, and how far that can be trusted."""

from dataclasses import dataclass, field, replace

import numpy as np

from uplift.arrays import Array
from uplift.decide.conditions import has
from uplift.decide.economics import Economics


@dataclass(frozen=True)
class Doubt:
    """What the experiment is sized by."""

    error: dict[int, float] = field(default_factory=dict)
    """The typical error in a customer's uplift, by the position of each known arm."""
    variance: float | None = None
    """Of an amount; None for a yes/no outcome."""
    mean: float = 0.0
    surprised: bool = False
    """Whether the last review found the effects moved."""
    unsettled: bool = False
    """Whether a follow-up or a side effect is still to be measured."""

    def noise(self, expected: Array) -> Array:
        """The variance of the outcome of customers with these expectations."""
        if self.variance is None:
            return np.clip(expected * (1 - expected), 1e-4, None)
        return self.variance * np.clip(expected / self.mean if self.mean > 0 else 1, 0.2, 5)

    def events(self, expected: Array) -> Array:
        """About the chance of the rarer result."""
        noise = self.noise(expected)
        return noise if self.variance is None else expected**2 / (expected**2 + noise + 1e-12)


@dataclass(frozen=True)
class Forecast:
    """`uplift` is customers by arms other than control, and NaN for arms that no model knows."""

    baseline: Array
    uplift: Array
    side: Array | None = None
    """Like `uplift`: what the side effects are worth."""

    def take(self, rows: Array | slice) -> Forecast:
        side = None if self.side is None else self.side[rows]
        return Forecast(self.baseline[rows], self.uplift[rows], side)

    def profit(self, economics: Economics) -> Array:
        """Arms by customers."""
        profit = economics.profit(self.baseline, self.uplift)
        if self.side is not None:
            profit[1:] += self.side.T
        return profit


@dataclass(frozen=True)
class Units:
    """Customers or clusters, which are assigned whole. Matrices are arms by units, of totals."""

    profit: Array
    cost: Array
    outcome: Array
    size: Array
    allowed: Array | None = None
    """A bit for each arm that the unit may get; None where all may get any."""

    @classmethod
    def of(cls, forecast: Forecast, economics: Economics, allowed: Array | None = None) -> Units:
        """Single customers."""
        baseline, uplift = forecast.baseline, forecast.uplift
        return cls(
            forecast.profit(economics),
            economics.cost(baseline, uplift),
            np.vstack([baseline, uplift.T + baseline], dtype=np.float32),
            np.ones(len(baseline), np.float32),
            None if allowed is None else allowed & (2 ** len(economics.labels) - 1),
        )

    def __len__(self) -> int:
        return len(self.size)

    def clustered(self, member_of: Array | None) -> Units:
        if member_of is None:
            return self
        profit, cost, outcome = (
            np.array([np.bincount(member_of, row) for row in rows], "f4")
            for rows in (self.profit, self.cost, self.outcome)
        )
        allowed = None
        if self.allowed is not None:  # What one member may not get, the cluster may not.
            np.bitwise_and.at(allowed := np.full(profit.shape[1], -1), member_of, self.allowed)
        return Units(profit, cost, outcome, np.bincount(member_of).astype(np.float32), allowed)

    def take(self, units: Array | slice) -> Units:
        matrices = (each[:, units] for each in (self.profit, self.cost, self.outcome))
        profit, cost, outcome = matrices
        allowed = None if self.allowed is None else self.allowed[units]
        return Units(profit, cost, outcome, self.size[units], allowed)

    def per_customer(self) -> Units:
        profit, cost, outcome = (m / self.size for m in (self.profit, self.cost, self.outcome))
        return replace(self, profit=profit, cost=cost, outcome=outcome, size=self.size / self.size)

    def may_get(self, arm: int) -> Array:
        return np.ones(len(self), bool) if self.allowed is None else has(self.allowed, arm)

    @property
    def predicted(self) -> bool:
        """Whether a model knows any arm."""
        return not np.isnan(self.profit[1:, 0]).all()
