"""The policy: a recommended arm per unit, leaving room for holdout and exploration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uplift.arrays import Array
from uplift.decide.allocate import Problem
from uplift.decide.economics import Economics
from uplift.errors import UpliftError
from uplift.program.settings import CampaignSettings

EXPLORATION_SHARE = 0.2
"""The most of a budget or a capacity that exploration may use once there is a model."""


@dataclass(frozen=True)
class Units:
    """Customers or clusters, which are assigned whole. Profit and cost are arms by units."""

    profit: Array
    cost: Array
    size: Array

    @classmethod
    def of(cls, profit: Array, cost: Array, member_of: Array | None) -> "Units":
        if member_of is None:
            return cls(profit, cost, np.ones(profit.shape[1], np.float32))
        profit, cost = (
            np.array([np.bincount(member_of, row) for row in rows], "f4") for rows in (profit, cost)
        )
        return cls(profit, cost, np.bincount(member_of).astype(np.float32))


@dataclass(frozen=True)
class Policy:
    units: Units
    economics: Economics
    settings: CampaignSettings
    scale: float = 1.0
    """The share of the audience that `units` is a sample of."""

    @property
    def budget(self) -> float:
        return np.inf if self.settings.budget is None else self.settings.budget * self.scale

    @property
    def capacity(self) -> Array:
        return self.economics.capacity * self.scale

    @cached_property
    def chances(self) -> Array:
        """Recommended arms by assigned arms: the planned probabilities."""
        k, units = len(self.economics.labels), self.units
        customers = units.size.sum(dtype=np.float64)
        total = units.cost.sum(axis=1, dtype=np.float64)
        if total[0] > self.budget * (1 + 1e-6):
            raise UpliftError(
                f"Giving everyone the control {self.economics.labels[0]!r} costs "
                f"{total[0] / self.scale:,.2f}, above the budget of {self.settings.budget:,.2f}. "
                "Raise the budget or narrow the audience."
            )
        explore = np.ones((k, k)) - np.eye(k)
        explore[:, 0] = 0
        if np.isnan(units.profit[1:, 0]).all():
            explore, room = explore / k, 1.0
        else:
            explore *= self.settings.explore / np.maximum(explore.sum(axis=1, keepdims=True), 1)
            room = EXPLORATION_SHARE
        most = np.minimum(explore.max(axis=0), room * self.capacity / customers)
        if (spend := most @ np.maximum(total - total[0], 0)) > 0:
            most *= min(1, room * max(self.budget - total[0], 0) / spend)
        explore = np.minimum(explore, most)
        explore[1:, 0] = self.settings.holdout
        return explore + np.diag(1 - explore.sum(axis=1))

    def problem(self) -> Problem:
        """The allocation, with each option's cost and seats as expected under `chances`."""
        profit = np.where(self.units.profit > 0, self.units.profit, np.float32(-np.inf))
        profit[0] = 0
        limited = np.isfinite(self.capacity)
        cost = np.zeros_like(self.units.cost)
        for recommended, arm in zip(*np.nonzero(self.chances), strict=True):
            cost[recommended] += np.float32(self.chances[recommended, arm]) * self.units.cost[arm]
        seats = self.chances.T[limited]
        limits = np.append(self.budget, self.capacity[limited])
        floor = np.append(
            cost[0].sum(dtype=np.float64), seats[:, 0] * self.units.size.sum(dtype=np.float64)
        )
        # Rounding must not make "recommend nothing" infeasible.
        return Problem(profit, cost, self.units.size, seats, np.maximum(limits, floor * (1 + 1e-9)))
