"""The policy: a recommended arm per unit, leaving room for holdout and exploration."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.decide.allocate import Problem, allocate, relax
from uplift.decide.economics import Economics, pick
from uplift.decide.experiment import Placement, Sizing
from uplift.decide.forecast import Doubt, Units
from uplift.errors import UpliftError
from uplift.program.settings import CampaignSettings

EXPLORATION_SHARE = 0.2
"""The most of a budget or a capacity that exploration may use once there is a model."""
COLD_START_MOST = 100_000
"""Customers on each arm of a first experiment, with `explore = "auto"`."""
_COLD_HOLDOUT = 0.1
_MOST_AWAY = 0.7
"""The greatest chance of not getting the recommended arm, under `auto`."""
_SIZED_ON = 20_000


def need_affordable(control: str, cost: float, budget: float | None) -> None:
    if budget is not None and cost > budget * (1 + 1e-6):
        raise UpliftError(
            f"Giving everyone the control {control!r} costs {cost:,.2f}, above the budget of "
            f"{budget:,.2f}. Raise the budget or narrow the audience."
        )


@dataclass(frozen=True)
class Design:
    """The experiment: its planned probabilities, and how they lean within each recommendation."""

    chances: Array
    """Recommended arms by assigned arms."""
    placement: Placement | None = None
    placed: Array | None = None
    """Per assigned arm, whether its chances follow `placement`."""


@dataclass(frozen=True)
class Policy:
    units: Units
    economics: Economics
    settings: CampaignSettings
    scale: float = 1.0
    """The share of the audience that `units` is a sample of."""
    doubt: Doubt = field(default_factory=Doubt)
    planned: Design | None = None
    """The design, where it was settled on other units or under another budget."""

    @property
    def budget(self) -> float:
        return np.inf if self.settings.budget is None else self.settings.budget * self.scale

    @property
    def capacity(self) -> Array:
        return self.economics.capacity * self.scale

    @property
    def chances(self) -> Array:
        return self.design.chances

    @cached_property
    def design(self) -> Design:
        if self.planned is not None:
            return self.planned
        k, units, settings = len(self.economics.labels), self.units, self.settings
        control = units.cost[0].sum(dtype=np.float64)
        need_affordable(self.economics.labels[0], control / self.scale, settings.budget)
        others = np.ones((k, k)) - np.eye(k)
        others[:, 0] = 0
        holdout, explore = settings.fixed_shares
        if not units.predicted:
            most = COLD_START_MOST * self.scale / units.size.sum(dtype=np.float64)
            away = others * min(1 / k, most if settings.explore == "auto" else 1)
            away[1:, 0] = _COLD_HOLDOUT if settings.holdout == "auto" else holdout
            return Design(self._affordable(away, 1.0))
        away = others * explore / np.maximum(others.sum(axis=1, keepdims=True), 1)
        away[1:, 0] = holdout
        design = Design(self._affordable(away, EXPLORATION_SHARE))
        placed = np.array([settings.holdout, *[settings.explore] * (k - 1)], object) == "auto"
        # Twice where a limit binds, since the experiment moves the prices that it is placed by.
        for _ in range(2 if placed.any() else 0):
            design = self._sized(design, away, placed)
            if not np.isfinite([self.budget, *self.capacity]).any():
                break
        return design

    def _sized(self, before: Design, fixed: Array, placed: Array) -> Design:
        units = self.units.take(evenly_spaced(len(self.units), _SIZED_ON))
        share = units.size.sum(dtype=np.float64) / self.units.size.sum(dtype=np.float64)
        sample = replace(self, units=units, scale=self.scale * share, planned=before)
        try:
            recommended, prices = sample.roughly()
        except UpliftError:  # The whole audience decides whether a minimum can be met.
            recommended, prices = replace(
                sample, economics=replace(self.economics, minimum={})
            ).roughly()
        fees = np.zeros(len(placed))
        fees[np.isfinite(self.capacity)] = prices[1:]
        sizing = Sizing(units, recommended, sample.scale, self.economics.value, self.doubt)
        placement = sizing.placement(prices[0], fees)
        away = np.zeros_like(fixed)
        for arm, row in enumerate(away):
            # An arm that is recommended to nobody in the sample may be to a few of the rest.
            own = recommended == arm if (recommended == arm).any() else recommended >= 0
            part = units.take(own)
            chances = placement.chances(part, np.full(len(part), arm))
            row[:] = np.average(chances, axis=1, weights=part.size) * placed
            if placed[0] and not recommended.any():
                row[0] = _MOST_AWAY
            row[arm] = 0
            room = max(_MOST_AWAY - fixed[arm].sum(), (1 - fixed[arm].sum()) / 10)
            row *= min(1, room / max(row.sum(), 1e-12))
        away = self._affordable(away + fixed, EXPLORATION_SHARE, recommended)
        return Design(away, placement, placed)

    def _affordable(self, away: Array, room: float, recommended: Array | None = None) -> Array:
        """The chances, with exploration within `room` of the budget and of each capacity."""
        k, units = len(away), self.units
        customers = units.size.sum(dtype=np.float64)
        total = np.array([self._cost(0, arm).sum(dtype=np.float64) for arm in range(k)])
        mean = away.max(axis=0)
        if recommended is not None:
            mean = np.bincount(recommended, minlength=k) @ away / len(recommended)
        most = np.minimum(mean, room * self.capacity / customers)
        if (spend := most @ np.maximum(total - total[0], 0)) > 0:
            most *= min(1, room * max(self.budget - total[0], 0) / spend)
        kept = np.divide(most, mean, out=np.zeros(k), where=mean > 0)
        away = away * np.append(1, kept[1:])
        return away + np.diag(1 - away.sum(axis=1))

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

    def roughly(self) -> tuple[Array, Array]:
        """`recommend`, to within a few units of the limits, in half the time; and their prices."""
        mixture = relax(problem := self.problem())
        choice = self.recommend(problem) if self.economics.minimum else mixture.choice(problem)
        return choice, mixture.shadow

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
