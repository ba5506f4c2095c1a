"""Which program gets which of a customer's contact slots, and how much of a shared budget.

Everything shared gets a price, as in `allocate`, and each customer's slots go to the contacts that
earn most at those prices. The result is what each program may do; it then decides and randomizes
on its own, so its probabilities are true and its limits exact.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uplift.arrays import Array, blocks
from uplift.decide.allocate import relax
from uplift.decide.economics import first_best
from uplift.decide.policy import Policy

MOST_OFFERS = 127
"""Arms in all of a portfolio's programs."""
_BLOCK = 32_768
_MINIMUM_MARGIN = 1.05


@dataclass(frozen=True)
class Bid:
    """One program's side. Its policy's units are single customers, in any order."""

    policy: Policy
    customer: Array
    """Each one's place among all of the portfolio's customers, who are in random order."""
    uses: Array
    """Caps by arms: the slots that an arm takes beyond control's."""
    cluster: Array | None = None


@dataclass(frozen=True)
class Grant:
    allowed: Array
    """Per customer of the bid, a bit for each arm that they may get."""
    budget: float


def arbitrate(bids: Sequence[Bid], room: Array, budget: float) -> list[Grant]:
    """`room` is caps by customers. A program with no model gets an equal part, and spare slots."""
    control = [float(bid.policy.units.cost[0].sum(dtype=np.float64)) for bid in bids]
    part = max(budget - sum(control), 0) / len(bids)
    bids = [_exploring_within(bid, own + part) for bid, own in zip(bids, control, strict=True)]
    joint = Joint.of(bids, room, budget)
    mixture = relax(joint)
    spend = mixture.totals[2 : 2 + len(bids)]
    budgets = spend + (budget - spend.sum()) / len(bids)
    masks = _with_spare_slots(bids, joint, mixture.choice(joint))
    return [Grant(mask, float(amount)) for mask, amount in zip(masks, budgets, strict=True)]


@dataclass(frozen=True)
class Joint:
    """An offer is one program's arm. A choice is offers by customers, and says which are made."""

    program: Array
    arm: Array
    profit: Array
    """Offers by customers; -inf where it cannot be made."""
    cost: Array
    """Beyond recommending nothing."""
    uses: Array
    """Caps by offers."""
    room: Array
    per_cost: Array
    """Resources by offers. They are the shared budget, each program's own, and the capacities."""
    per_head: Array
    floor: Array
    """Resources by customers: the use of recommending nothing."""
    limits: Array

    @classmethod
    def of(cls, bids: Sequence[Bid], room: Array, budget: float) -> Joint:
        problems, n = [bid.policy.problem() for bid in bids], room.shape[1]
        offers = [
            (p, arm) for p, problem in enumerate(problems) for arm in range(1, len(problem.profit))
        ]
        profit = np.full((len(offers), n), -np.inf, np.float32)
        cost = np.zeros((len(offers), n), np.float32)
        first_seat = np.cumsum([1 + len(bids), *(len(problem.seats) for problem in problems)])
        per_cost, per_head = np.zeros((2, first_seat[-1], len(offers)))
        floor = np.zeros(first_seat[-1])
        for offer, (p, arm) in enumerate(offers):
            bid, problem, seats = bids[p], problems[p], slice(first_seat[p], first_seat[p + 1])
            chance = np.float32(bid.policy.chances[arm, arm])
            profit[offer, bid.customer] = problem.profit[arm] * chance
            cost[offer, bid.customer] = problem.cost[arm] - problem.cost[0]
            per_cost[[0, 1 + p], offer] = 1
            per_head[seats, offer] = problem.seats[:, arm] - problem.seats[:, 0]
            floor[seats] = problem.seats[:, 0] * len(problem)
            floor[1 + p] = problem.cost[0].sum(dtype=np.float64)
        outbid = 100 * profit.max(initial=1)
        for (p, arm), customers in _for_minimums(bids, room):
            profit[offers.index((p, arm)), customers] = outbid
        floor[0] = floor[1 : 1 + len(bids)].sum()
        limits = np.concatenate(
            [[budget], [bid.policy.budget for bid in bids], *(p.limits[1:] for p in problems)]
        )
        program, arm_of = np.array(offers).T
        uses = np.hstack([bid.uses[:, 1:] for bid in bids])
        limits = np.maximum(limits, floor * (1 + 1e-9))
        return cls(program, arm_of, profit, cost, uses, room, per_cost, per_head, floor / n, limits)

    def __len__(self) -> int:
        return int(self.room.shape[1])

    def take(self, units: slice) -> Joint:
        return replace(
            self, profit=self.profit[:, units], cost=self.cost[:, units], room=self.room[:, units]
        )

    def within(self, limits: Array) -> Joint:
        return replace(self, limits=limits)

    def nothing(self) -> Array:
        return np.zeros(self.profit.shape, bool)

    def choose(self, prices: Array) -> Array:
        """Best offer first, while slots last: the optimum, if no program spans capped channels."""
        choice = self.nothing()
        rate, fee = (
            (prices @ per).astype(np.float32)[:, None] for per in (self.per_cost, self.per_head)
        )
        rivals = self.program[:, None] == self.program
        for part in blocks(len(self), _BLOCK):
            value, room = (
                self.profit[:, part] - rate * self.cost[:, part] - fee,
                self.room[:, part].copy(),
            )
            for _ in range(self.program[-1] + 1):
                for uses, left in zip(self.uses, room, strict=True):
                    np.copyto(value, -np.inf, where=(uses[:, None] > 0) & (left <= 0))
                best, pays = first_best(value), value.max(axis=0) > 0
                if not pays.any():
                    break
                choice[:, part] |= (np.arange(len(value), dtype=np.int8)[:, None] == best) & pays
                room -= self.uses.take(best, axis=1) * pays
                np.copyto(value, -np.inf, where=rivals.take(best, axis=1))
        return choice

    def totals(self, choice: Array) -> Array:
        profit = np.where(choice, self.profit, 0).sum(dtype=np.float64)
        cost = (self.cost * choice).sum(axis=1, dtype=np.float64)
        use = self.per_cost @ cost + self.per_head @ np.count_nonzero(choice, axis=1)
        return np.append(profit, use + self.floor * len(self))


def _exploring_within(bid: Bid, part: float) -> Bid:
    """Exploration is sized as if the program had an equal part of the shared budget."""
    policy = bid.policy
    if part >= policy.budget:
        return bid
    smaller = policy.settings.model_copy(update={"budget": part})
    return replace(bid, policy=replace(policy, planned=replace(policy, settings=smaller).design))


def _for_minimums(bids: Sequence[Bid], room: Array) -> Iterator[tuple[tuple[int, int], Array]]:
    """Each offer that has a minimum, with the customers who meet it best and still have a slot."""
    room = room.copy()
    for p, bid in enumerate(bids):
        policy, free = bid.policy, np.ones(len(bid.customer), bool)
        for arm, least in policy.economics.minimum.items():
            uses, profit = bid.uses[:, arm, None], np.nan_to_num(policy.units.profit[arm])
            fits = (room[:, bid.customer] >= uses).all(axis=0)
            able = np.flatnonzero(free & fits & policy.units.may_get(arm))
            count = int(_MINIMUM_MARGIN * least / policy.chances[arm, arm]) + 10
            chosen = able[np.argsort(-profit[able], kind="stable")[:count]]
            free[chosen] = False
            room[:, bid.customer[chosen]] -= uses
            yield (p, arm), bid.customer[chosen]


def _with_spare_slots(bids: Sequence[Bid], joint: Joint, choice: Array) -> list[Array]:
    """Beside its chosen arm, a program may use those that need no more than is left.

    That is where it explores. The programs take turns, starting from one that differs by customer.
    Those with clusters go first in a turn, since they can use only whole ones.
    """
    room = joint.room - joint.uses @ choice.astype(np.int8)
    masks = [np.ones(len(bid.customer), np.int64) for bid in bids]
    for turn in range(len(bids)):
        for p in sorted(range(len(bids)), key=lambda p: bids[p].cluster is None):
            bid, mask = bids[p], masks[p]
            unit = bid.customer if bid.cluster is None else bid.cluster
            rows = np.flatnonzero((unit + p) % len(bids) == turn)
            who, own = bid.customer[rows], joint.program == p
            held = joint.uses[:, own] @ choice[own][:, who].astype(np.int8)
            available = room[:, who] + held
            for arm in range(1, bid.uses.shape[1]):
                uses = bid.uses[:, arm, None]
                fits = (available >= uses).all(axis=0) & bid.policy.units.may_get(arm)[rows]
                if bid.cluster is not None:
                    fits = np.bincount(unit[rows], ~fits)[unit[rows]] == 0
                mask[rows] |= fits.astype(np.int64) << arm
                held = np.maximum(held, uses * fits)
            room[:, who] = available - held
    return masks
