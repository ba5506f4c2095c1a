"""The most profitable option for each unit, under a budget and capacities.

This multiple-choice knapsack has few constraints and millions of units, so it is solved through
shadow prices (Dantzig-Wolfe): each round prices the resources, lets every unit choose alone, and
mixes the rounds so far in a tiny linear program. Unlike a greedy walk it handles capacities, and
unlike adjusting one price at a time it does not stall when many units tie.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from uplift.arrays import Array, blocks, evenly_spaced, scramble
from uplift.decide.economics import first_best, pick

_GAP = 2e-5
_SAMPLE = 50_000
_EXACT = 120


class Priceable(Protocol):
    """A problem whose units can each choose alone, once its resources have prices."""

    @property
    def limits(self) -> Array: ...
    def __len__(self) -> int: ...
    def take(self, units: slice) -> Priceable: ...
    def within(self, limits: Array) -> Priceable: ...
    def nothing(self) -> Array: ...
    def choose(self, prices: Array) -> Array: ...
    def totals(self, choice: Array) -> Array: ...


@dataclass(frozen=True)
class Problem:
    """Units come in random order, which breaks ties. Option 0 for everyone must be feasible."""

    profit: Array
    """Options by units; -inf where a unit may not have an option."""
    cost: Array
    size: Array
    """Customers per unit."""
    seats: Array
    """Capacities by options: what one customer on the option uses."""
    limits: Array
    """The budget, then the capacities; inf where there is none."""

    def __len__(self) -> int:
        return len(self.size)

    def take(self, units: Array | slice) -> Problem:
        profit, cost = self.profit[:, units], self.cost[:, units]
        return replace(self, profit=profit, cost=cost, size=self.size[units])

    def nothing(self) -> Array:
        return np.zeros(len(self), np.int8)

    def within(self, limits: Array) -> Problem:
        return replace(self, limits=limits)

    def values(self, prices: Array) -> Array:
        fees = prices[1:] @ self.seats
        values = self.profit - prices[0] * self.cost
        return values - fees[:, None] * self.size if fees.any() else values

    def choose(self, prices: Array) -> Array:
        parts = blocks(len(self), 32_768)
        return np.concatenate([first_best(self.take(part).values(prices)) for part in parts])

    def totals(self, choice: Array) -> Array:
        """Profit, then the use of each resource."""
        total = np.zeros(2 + len(self.seats))
        for part in blocks(len(self), 32_768):
            chosen = choice[part].astype(np.intp)
            total[0] += pick(self.profit[:, part], chosen).sum(dtype=np.float64)
            total[1] += pick(self.cost[:, part], chosen).sum(dtype=np.float64)
            if len(self.seats):
                total[2:] += self.seats @ np.bincount(chosen, self.size[part], len(self.profit))
        return total

    def use(self, choice: Array) -> Array:
        """Resources by units."""
        return np.vstack([pick(self.cost, choice), self.seats[:, choice] * self.size])


@dataclass(frozen=True)
class Mixture:
    """The relaxed optimum: shares of units that choose under each set of prices."""

    shares: Array
    prices: list[Array | None]
    """None stands for option 0."""
    totals: Array
    shadow: Array

    def choice(self, problem: Priceable) -> Array:
        """With a stretch of the units for each share, which keeps the limits only roughly."""
        choice = problem.nothing()
        edges = np.round(np.cumsum([0, *self.shares]) * len(problem)).astype(int)
        for prices, start, end in zip(self.prices, edges, edges[1:], strict=False):
            if prices is not None and end > start:
                choice[..., start:end] = problem.take(slice(start, end)).choose(prices)
        return choice


def allocate(problem: Problem) -> Array:
    """Each unit's option."""
    mixture = relax(problem)
    if len(mixture.shares) == 1 and mixture.prices[0] is not None:
        return problem.choose(mixture.prices[0])
    options = np.array(
        [
            np.zeros(len(problem), np.int8) if p is None else problem.choose(p)
            for p in mixture.prices
        ]
    )
    choice = options[0].copy()
    contested = np.flatnonzero((options != choice).any(axis=0))
    # Units that are torn between the same options are shared out together, so that none is over.
    pattern = scramble(np.arange(len(options))) @ options[:, contested].astype(np.uint64)
    order = np.argsort(pattern, kind="stable")
    _, first, count = np.unique(pattern[order], return_index=True, return_counts=True)
    place = (np.arange(len(order)) - np.repeat(first, count) + 0.5) / np.repeat(count, count)
    chosen = np.searchsorted(np.cumsum(mixture.shares)[:-1], place)
    choice[contested[order]] = options[chosen, contested[order]]
    # Rounding is mended on the contested units and a random sample of the rest.
    some = np.union1d(contested[:_SAMPLE], np.arange(min(len(problem), _SAMPLE)))
    part, totals = problem.take(some), problem.totals(choice)
    room = problem.limits - totals[1:] + part.totals(choice[some])[1:]
    choice[some] = _polish(replace(part, limits=room), choice[some], mixture.shadow, totals[0])
    return choice


def relax(problem: Priceable) -> Mixture:
    """Solve the problem as if units could be split."""
    limited = np.isfinite(problem.limits)
    shadow = np.zeros(len(limited))
    tried: list[Array | None] = [shadow]
    columns = [problem.totals(problem.choose(shadow))]
    if (columns[0][1:] <= problem.limits).all():
        return Mixture(np.ones(1), tried, columns[0], shadow)
    tried.append(None)
    columns.append(problem.totals(problem.nothing()))
    if len(problem) > 2 * _SAMPLE:
        sample = problem.take(evenly_spaced(len(problem), _SAMPLE))
        spare = (problem.limits - columns[1][1:]) * len(sample) / len(problem)
        floor = sample.totals(sample.nothing())[1:]
        guess = relax(sample.within(floor + spare)).shadow
        for prices in (0.97 * guess, 1.03 * guess):
            tried.append(prices)
            columns.append(problem.totals(problem.choose(prices)))
    bound, centre = columns[0][0], shadow
    unit = np.maximum(np.abs(np.array(columns)).max(axis=0), 1e-12)
    limits = np.where(limited, problem.limits, 0)
    while True:
        scaled = (np.array(columns) / unit).T
        best = linprog(
            -scaled[0],
            A_ub=scaled[1:][limited],
            b_ub=(limits / unit[1:])[limited],
            A_eq=np.ones((1, len(columns))),
            b_eq=[1],
        )
        reached = -best.fun * unit[0]
        shadow = np.zeros(len(limited))
        shadow[limited] = np.maximum(-best.ineqlin.marginals, 0) * unit[0] / unit[1:][limited]
        if bound - reached <= _GAP * reached + 1e-7 * unit[0] or len(columns) > 600:
            used = np.flatnonzero(best.x > 1e-9)
            totals = best.x @ np.array(columns)
            return Mixture(best.x[used], [tried[i] for i in used], totals, shadow)
        # With several prices, leaning toward the best so far damps their swings.
        steady = limited.sum() > 1 and len(columns) % 4
        prices = 0.6 * centre + 0.4 * shadow if steady else shadow
        tried.append(prices)
        columns.append(column := problem.totals(problem.choose(prices)))
        if (value := column[0] + prices @ (limits - column[1:])) < bound:
            bound, centre = value, prices


def _polish(problem: Problem, choice: Array, shadow: Array, profit: float) -> Array:
    """Make a rounded choice feasible, then solve exactly for the units nearest to indifference."""
    values = problem.values(shadow)
    held = pick(values, choice)
    totals = problem.totals(choice)
    dropped = np.zeros(len(choice), bool)
    while (over := totals[1:] - problem.limits).max() > 0 and choice.any():
        resource, units = int(over.argmax()), np.flatnonzero(choice)
        part = problem.take(units)
        saved = (part.use(choice[units]) - part.use(np.zeros_like(units)))[resource]
        units, saved = units[saved > 0], saved[saved > 0]
        if not len(units):
            break
        order = np.argsort((held[units] - values[0, units]) / saved, kind="stable")
        count = np.searchsorted(np.cumsum(saved[order]), over[resource]) + 1
        choice[units[order[:count]]], dropped[units[order[:count]]] = 0, True
        totals = problem.totals(choice)
    np.put_along_axis(values, choice[None, :], -np.inf, axis=0)
    margin = np.where(dropped, -np.inf, held - values.max(axis=0))
    count = min(_EXACT, len(margin))
    free = np.flatnonzero(margin <= np.partition(margin, count - 1)[count - 1])
    free = free[np.argsort(margin[free], kind="stable")[:count]]
    part = problem.take(free)
    before = part.totals(choice[free])
    room = problem.limits - totals[1:] + before[1:]
    better = _exact(replace(part, limits=room), 2e-4 * abs(profit))
    if better is not None and (after := part.totals(better))[0] > before[0]:
        choice[free] = better if (after[1:] <= room).all() else choice[free]
    return choice


def _exact(problem: Problem, tolerance: float) -> Array | None:
    k, n = problem.profit.shape
    allowed = np.isfinite(problem.profit).ravel()
    profit = np.where(allowed, problem.profit.ravel(), 0).astype(np.float64)
    use = np.hstack([problem.use(np.full(n, option)) for option in range(k)])
    unit = np.maximum(np.abs(use).max(axis=1), 1e-12)
    result = milp(
        -profit / (scale := np.abs(profit).max() or 1),
        constraints=[
            LinearConstraint(sparse.hstack([sparse.eye(n)] * k), 1, 1),
            LinearConstraint(use / unit[:, None], ub=problem.limits / unit),
        ],
        integrality=1,
        bounds=Bounds(0, allowed),
        options={"mip_rel_gap": tolerance / (scale * n), "node_limit": 200},
    )
    return None if result.x is None else result.x.reshape(k, n).argmax(axis=0).astype(np.int8)
