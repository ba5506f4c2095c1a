"""The policy: a recommended arm per unit, leaving room for holdout and exploration."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uplift.arrays import Array
from uplift.decide.allocate import Problem, allocate, relax
from uplift.decide.conditions import has
from uplift.decide.economics import Economics, pick
from uplift.errors import UpliftError
from uplift.program.settings import CampaignSettings

EXPLORATION_SHARE = 0.2
"""The most of a budget or a capacity that exploration may use once there is a model."""


def need_affordable(control: str, cost: float, budget: float | None) -> None:
    if budget is not None and cost > budget * (1 + 1e-6):
        raise UpliftError(
            f"Giving everyone the control {control!r} costs {cost:,.2f}, above the budget of "
            f"{budget:,.2f}. Raise the budget or narrow the audience."
        )


@dataclass(frozen=True)
class Units:
    """Customers or clusters, which are assigned whole. Profit and cost are arms by units."""

    profit: Array
    cost: Array
    size: Array
    allowed: Array | None = None
    """A bit for each arm that the unit may get; None where all may get any."""

    @classmethod
    def of(
        cls, profit: Array, cost: Array, member_of: Array | None, allowed: Array | None = None
    ) -> "Units":
        allowed = None if allowed is None else allowed & (2 ** len(profit) - 1)
        if member_of is None:
            return cls(profit, cost, np.ones(profit.shape[1], np.float32), allowed)
        profit, cost = (
            np.array([np.bincount(member_of, row) for row in rows], "f4") for rows in (profit, cost)
        )
        if allowed is not None:  # What one member may not get, the cluster may not.
            members, allowed = allowed, np.full(profit.shape[1], -1)
            np.bitwise_and.at(allowed, member_of, members)
        return cls(profit, cost, np.bincount(member_of).astype(np.float32), allowed)

    def may_get(self, arm: int) -> Array:
        return np.ones(len(self.size), bool) if self.allowed is None else has(self.allowed, arm)


@dataclass(frozen=True)
class Policy:
    units: Units
    economics: Economics
    settings: CampaignSettings
    scale: float = 1.0
    """The share of the audience that `units` is a sample of."""
    planned: Array | None = None
    """`chances`, where they were settled under another budget."""

    @property
    def budget(self) -> float:
        return np.inf if self.settings.budget is None else self.settings.budget * self.scale

    @property
    def capacity(self) -> Array:
        return self.economics.capacity * self.scale

    @cached_property
    def chances(self) -> Array:
        """Recommended arms by assigned arms: the planned probabilities."""
        if self.planned is not None:
            return self.planned
        k, units = len(self.economics.labels), self.units
        customers = units.size.sum(dtype=np.float64)
        total = np.array([self._cost(0, arm).sum(dtype=np.float64) for arm in range(k)])
        need_affordable(self.economics.labels[0], total[0] / self.scale, self.settings.budget)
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
        for arm in range(1, len(profit)) if self.units.allowed is not None else ():
            profit[arm, ~self.units.may_get(arm)] = -np.inf
        limited = np.isfinite(self.capacity)
        cost = np.zeros_like(self.units.cost)
        for recommended, arm in zip(*np.nonzero(self.chances), strict=True):
            chance = np.float32(self.chances[recommended, arm])
            cost[recommended] += chance * self._cost(recommended, arm)
        seats = self.chances.T[limited]
        limits = np.append(self.budget, self.capacity[limited])
        floor = np.append(
            cost[0].sum(dtype=np.float64), seats[:, 0] * self.units.size.sum(dtype=np.float64)
        )
        # Rounding must not make "recommend nothing" infeasible.
        return Problem(profit, cost, self.units.size, seats, np.maximum(limits, floor * (1 + 1e-9)))

    def _cost(self, recommended: int, arm: int) -> Array:
        """Of drawing the arm. Those who may not get it stay on the recommended one."""
        cost = self.units.cost
        if self.units.allowed is None or arm in (0, recommended):
            return cost[arm]
        return np.where(self.units.may_get(arm), cost[arm], cost[recommended])

    def recommend(self, problem: Problem, extra: float = 0) -> Array:
        """Each unit's arm. A minimum that is not met anyway is given the units that lose least.

        `extra` is the share by which to aim above it, to make up for rounding.
        """
        choice, forced = allocate(problem), np.zeros(len(problem), np.int8)
        wanted = {
            arm: least * (1 + extra) * self.scale / self.chances[arm, arm]
            for arm, least in self.economics.minimum.items()
        }
        size = self.units.size
        while short := [
            a for a, n in wanted.items() if size[choice == a].sum() < n and a not in forced
        ]:
            arm, prices = short[0], relax(problem).shadow
            own = replace(problem, profit=np.nan_to_num(self.units.profit)).values(prices)
            regret = (pick(own, choice) - own[arm]) / size
            free = np.flatnonzero(self.units.may_get(arm) & (forced == 0))
            free = free[np.argsort(regret[free], kind="stable")]
            count = np.searchsorted(np.cumsum(size[free], dtype=np.float64), wanted[arm]) + 1
            if count > len(free):
                raise self.unmet(
                    arm, f"the {size[free].sum() / self.scale:,.0f} customers who may get it"
                )
            forced[free[:count]] = arm
            rest = np.flatnonzero(forced == 0)
            others = problem.take(rest)
            spare = problem.limits - problem.totals(forced)[1:]
            if (spare < 0).any():
                raise self.unmet(arm, self.limit_names[int(spare.argmin())])
            choice = forced.copy()
            if len(rest):
                floor = others.totals(others.nothing())[1:] * (1 + 1e-9)
                choice[rest] = allocate(replace(others, limits=floor + spare))
        return choice

    @property
    def limit_names(self) -> list[str]:
        limited = np.flatnonzero(np.isfinite(self.capacity))
        capacities = [f"the capacity of {self.economics.labels[arm]!r}" for arm in limited]
        return [f"the budget of {self.budget / self.scale:,.2f}", *capacities]

    def unmet(self, arm: int, limit: str) -> UpliftError:
        return UpliftError(
            f"The minimum of {self.economics.minimum[arm]:,} on {self.economics.labels[arm]!r}, "
            f"with its holdout, cannot be met within {limit}. Relax one of them."
        )
