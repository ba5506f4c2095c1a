"""Randomizing a policy: exact counts within blocks, and the true probability of every arm."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uplift.arrays import Array, scramble
from uplift.decide.economics import Economics, first_best, pick
from uplift.decide.policy import Policy, Units
from uplift.program.settings import CampaignSettings

_MOST_BLOCKS = 10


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
class _Block:
    units: Array
    counts: Array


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
    blocks: list[_Block]
    ranked: Array


def plan(
    unit: Array,
    baseline: Array,
    uplift: Array,
    economics: Economics,
    settings: CampaignSettings,
    salt: tuple[object, ...],
    key: Array | None = None,
    allowed: Array | None = None,
) -> Plan:
    """Share out the budget. `unit` keys each customer's cluster; `key` tells its members apart.

    `uplift` is NaN for arms that no model knows. The result depends on keys and salt, never on
    the order of the rows.
    """
    draw = scramble(unit, *salt)
    order = np.argsort(draw) if key is None else np.lexsort((key, draw))
    member_of = None
    if key is not None:
        draw = draw[order]
        member_of = np.cumsum(np.append(False, draw[1:] != draw[:-1]))
    del draw
    baseline, uplift = baseline[order], uplift[order]
    profit = economics.profit(baseline, uplift)
    units = Units.of(
        profit,
        economics.cost(baseline, uplift),
        member_of,
        None if allowed is None else allowed[order],
    )
    return Plan(order, member_of, profit, units, *_fit_limits(Policy(units, economics, settings)))


def randomize(plan: Plan, salt: tuple[object, ...]) -> Decisions:
    """Draw each block's arms."""
    recommended, blocks, ranked = plan.recommended, plan.blocks, plan.ranked
    rng = np.random.default_rng(scramble(np.zeros(1), *salt, "draw"))
    arm, block = np.zeros(len(recommended), np.int8), np.zeros(len(recommended), np.int32)
    for index, part in enumerate(blocks):
        drawn = np.repeat(np.arange(len(part.counts), dtype=np.int8), part.counts)
        arm[part.units], block[part.units] = rng.permutation(drawn), index
    if (member_of := plan.member_of) is not None:
        arm, recommended, block = arm[member_of], recommended[member_of], block[member_of]
        ranked = by_profit(plan.profit, recommended)
    back = np.empty(len(plan.order), np.int32)
    back[plan.order] = np.arange(len(back), dtype=np.int32)
    predicted = not np.isnan(plan.profit[1:, 0]).all()
    return Decisions(
        arm[back],
        recommended[back],
        block[back],
        np.array([part.counts / len(part.units) for part in blocks]),
        ranks(ranked)[back],
        _expected(plan.units.cost, blocks),
        _expected(np.nan_to_num(plan.units.profit), blocks) if predicted else np.nan,
    )


def predicted_arm(profit: Array, recommended: Array) -> Array:
    """The recommended arm, else the best one that is not control."""
    return np.where(recommended > 0, recommended, first_best(profit[1:]) + np.int8(1))


def by_profit(profit: Array, recommended: Array) -> Array:
    """Positions from best to worst: recommended first, then by profit, then as given."""
    score = np.nan_to_num(pick(profit, predicted_arm(profit, recommended)))
    # Sorting one packed integer is several times faster than a stable sort of floats.
    bits = (-score).astype(np.float32, copy=False).view(np.uint32)
    bits = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31))
    packed = bits.astype(np.uint64) << np.uint64(31)
    packed |= (recommended == 0).astype(np.uint64) << np.uint64(63)
    packed |= np.arange(len(bits), dtype=np.uint64)
    packed.sort()
    return (packed & np.uint64(2**31 - 1)).astype(np.int32)


def ranks(ranked: Array) -> Array:
    rank = np.empty(len(ranked), np.int32)
    rank[ranked] = np.arange(1, len(ranked) + 1, dtype=np.int32)
    return rank


def _fit_limits(policy: Policy) -> tuple[Array, list[_Block], Array]:
    """Allocate, and tighten the limits until even the costliest draw keeps them."""
    problem, chances, units = policy.problem(), policy.chances.copy(), policy.units
    limited = np.isfinite(policy.capacity)
    limits = np.append(policy.budget, policy.capacity[limited])
    nothing = problem.totals(np.zeros(len(problem), np.int8))[1:] * (1 + 1e-9)
    extra = 0.0
    for attempt in range(200):
        recommended = policy.recommend(problem, extra)
        ranked = by_profit(units.profit, recommended)
        groups = recommended[ranked]
        blocks = [
            block
            for arm in range(len(chances))
            for block in _blocks_by_rule(ranked[groups == arm], arm, chances[arm], units.allowed)
        ]
        contact, seats = _costliest(blocks, units.size, policy.economics.contact)
        # Expected costs are summed from single precision; contact costs are exact.
        spend = max(contact * (1 - 1e-12), _expected(units.cost, blocks) * (1 - 1e-6))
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
    return recommended, blocks, ranked


def _short_of_minimum(blocks: list[_Block], size: Array, economics: Economics) -> float:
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


def _blocks_by_rule(
    units: Array, recommended: int, chances: Array, allowed: Array | None
) -> list[_Block]:
    """Those who may not get an arm are not explored on it, and are drawn apart."""
    if allowed is None:
        return _blocks(units, recommended, chances)
    blocks, masks = [], allowed[units]
    for mask in pd.unique(masks):
        own = chances * (mask >> np.arange(len(chances)) & 1)
        own[recommended] += 1 - own.sum()
        blocks += _blocks(units[masks == mask], recommended, own)
    return blocks


def _blocks(units: Array, recommended: int, chances: Array) -> list[_Block]:
    """Equal blocks of neighbours in score, large enough that rounding costs an arm little."""
    if not len(units):
        return []
    count = int(np.clip(len(units) * chances[chances > 0].min() // 10, 1, _MOST_BLOCKS))
    blocks = []
    for part in np.array_split(units, count):
        counts = np.floor(len(part) * chances + 1e-9).astype(int)
        # What rounding leaves goes to control, the arm that no limit forbids.
        counts[0 if chances[0] else recommended] += len(part) - counts.sum()
        blocks.append(_Block(np.sort(part), counts))
    return blocks


def _expected(amounts: Array, blocks: list[_Block]) -> float:
    return float(
        sum(
            row[block.units].sum(dtype=np.float64) * count / len(block.units)
            for block in blocks
            for row, count in zip(amounts, block.counts, strict=True)
            if count
        )
    )


def _costliest(blocks: list[_Block], size: Array, contact: Array) -> tuple[float, Array]:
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
