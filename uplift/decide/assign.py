"""Randomizing a policy: exact counts within blocks, and the true probability of every arm."""

from dataclasses import dataclass, replace

import numpy as np

from uplift.arrays import Array, scramble
from uplift.decide.blocks import Block, blocks_of, by_profit, expected
from uplift.decide.economics import Economics
from uplift.decide.forecast import Doubt, Forecast, Units
from uplift.decide.policy import Policy
from uplift.program.settings import CampaignSettings


@dataclass(frozen=True)
class Decisions:
    """A campaign's decisions; arrays follow the customers as they were given."""

    arm: Array
    recommended: Array
    block: Array
    chances: Array
    """Blocks by arms: the count drawn over the size of the block."""
    rank: Array
    """1 for the highest expected profit, counting recommended customers first."""
    expected_cost: float
    predicted_profit: float


@dataclass(frozen=True)
class Plan:
    """Each unit's recommended arm, and how many of each block get each arm. Nothing is drawn yet.

    Units are in the random `order` of the customers, which breaks ties.
    """

    order: Array
    member_of: Array | None
    profit: Array
    """Arms by customers."""
    units: Units
    recommended: Array
    blocks: list[Block]


def plan(
    unit: Array,
    forecast: Forecast,
    economics: Economics,
    settings: CampaignSettings,
    salt: tuple[object, ...],
    key: Array | None = None,
    allowed: Array | None = None,
    doubt: Doubt | None = None,
) -> Plan:
    """Share out the budget. `unit` keys each customer's cluster; `key` tells its members apart.

    The result depends on keys and salt, never on the order of the rows.
    """
    draw = scramble(unit, *salt)
    order = np.argsort(draw) if key is None else np.lexsort((key, draw))
    member_of = None
    if key is not None:
        draw = draw[order]
        member_of = np.cumsum(np.append(False, draw[1:] != draw[:-1]))
    del draw
    customers = Units.of(
        forecast.take(order), economics, None if allowed is None else allowed[order]
    )
    policy = Policy(customers.clustered(member_of), economics, settings, doubt=doubt or Doubt())
    return Plan(order, member_of, customers.profit, policy.units, *_fit_limits(policy))


def randomize(plan: Plan, salt: tuple[object, ...]) -> Decisions:
    """Draw each block's arms."""
    recommended, blocks = plan.recommended, plan.blocks
    rng = np.random.default_rng(scramble(np.zeros(1), *salt, "draw"))
    arm, block = np.zeros(len(recommended), np.int8), np.zeros(len(recommended), np.int32)
    for index, part in enumerate(blocks):
        drawn = np.repeat(np.arange(len(part.counts), dtype=np.int8), part.counts)
        arm[part.units], block[part.units] = rng.permutation(drawn), index
    if (member_of := plan.member_of) is not None:
        arm, recommended, block = arm[member_of], recommended[member_of], block[member_of]
    back = np.empty(len(plan.order), np.int32)
    back[plan.order] = np.arange(len(back), dtype=np.int32)
    return Decisions(
        arm[back],
        recommended[back],
        block[back],
        np.array([part.drawn for part in blocks]),
        ranks(by_profit(plan.profit, recommended))[back],
        expected(plan.units.cost, blocks),
        expected(np.nan_to_num(plan.units.profit), blocks) if plan.units.predicted else np.nan,
    )


def ranks(ranked: Array) -> Array:
    rank = np.empty(len(ranked), np.int32)
    rank[ranked] = np.arange(1, len(ranked) + 1, dtype=np.int32)
    return rank


def _fit_limits(policy: Policy) -> tuple[Array, list[Block]]:
    """Allocate, and tighten the limits until even the costliest draw keeps them."""
    problem, chances, units = policy.problem(), policy.chances.copy(), policy.units
    limited = np.isfinite(policy.capacity)
    limits = np.append(policy.budget, policy.capacity[limited])
    nothing = problem.totals(np.zeros(len(problem), np.int8))[1:] * (1 + 1e-9)
    extra = 0.0
    for attempt in range(200):
        recommended = policy.recommend(problem, extra)
        blocks = blocks_of(policy, chances, recommended)
        contact, seats = _costliest(blocks, units.size, policy.economics.contact)
        # Expected costs are summed from single precision; contact costs are exact.
        spend = max(contact * (1 - 1e-12), expected(units.cost, blocks) * (1 - 1e-6))
        over = np.append(spend, seats[limited]) - limits
        if short := _short_of_minimum(blocks, units.size, policy.economics):
            extra += short
            if over.max() <= 0:
                continue
        if over.max() <= 0 or not any(block.counts[1:].any() for block in blocks):
            break
        tighter = problem.limits - np.maximum(over, 0) * 1.3**attempt
        if (tighter < nothing).any():
            # Recommending less is not enough: exploration alone is over.
            explored = (1 - np.eye(len(chances))) * chances * 0.04 * 1.05**attempt
            explored[:, 0] = 0
            explored = np.minimum(explored, chances)
            chances += np.diag(explored.sum(axis=1)) - explored
        problem = replace(problem, limits=np.maximum(tighter, nothing))
    return recommended, blocks


def _short_of_minimum(blocks: list[Block], size: Array, economics: Economics) -> float:
    """The most by which an arm could miss its minimum, as a share, if small clusters drew it."""
    shares = [
        1
        - sum(
            np.sort(size[block.units])[: block.counts[arm]].sum(dtype=np.float64)
            for block in blocks
        )
        / least
        for arm, least in economics.minimum.items()
    ]
    return float(max([0, *shares]))


def _costliest(blocks: list[Block], size: Array, contact: Array) -> tuple[float, Array]:
    """Contact cost, and customers per arm, if the largest clusters drew the worst arms."""
    spend, seats = 0.0, np.zeros(len(contact))
    dearest, single = np.argsort(-contact), size.max() == 1
    for block in blocks:
        if single:
            spend, seats = spend + block.counts @ contact, seats + block.counts
            continue
        running = np.append(0, np.cumsum(np.sort(size[block.units])[::-1], dtype=np.float64))
        seats += running[block.counts]
        spend += np.diff(running[np.cumsum(block.counts[dearest])], prepend=0) @ contact[dearest]
    return float(spend), seats
