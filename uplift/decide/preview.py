"""What a campaign would earn at each budget, and what its holdout could detect."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.decide import experiment
from uplift.decide.blocks import Block, blocks_of, expected
from uplift.decide.economics import Economics, pick
from uplift.decide.forecast import Doubt, Units
from uplift.decide.policy import Policy
from uplift.errors import UpliftError
from uplift.estimate import Estimate
from uplift.learn.evidence.drift import Drift
from uplift.learn.evidence.rules import Leaning
from uplift.program.settings import CampaignSettings

SAMPLE_ROWS = 60_000
_BUDGET_SHARES = (0, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Power:
    """What a review would find four times in five."""

    detectable_lift: float
    predicted_lift: float
    n_holdout: int
    holdout_needed: int | None
    """The holdout that would detect the predicted lift; None if no share of these would."""
    at_bound: bool = False
    """Whether `auto` wanted a larger holdout than it may pay for."""

    @property
    def enough(self) -> bool:
        return self.detectable_lift <= abs(self.predicted_lift)


@dataclass(frozen=True)
class Preview:
    """Expected totals for one campaign, holdout and exploration included."""

    n_audience: int
    budget: float | None
    expected_cost: float
    predicted_profit: float
    best_budget: float
    best_profit: float
    recommended: dict[str, int]
    single_arm: str
    single_arm_cost: float
    single_arm_profit: float
    power: Power
    curve: pd.DataFrame
    rule_costs: dict[str, float] = field(default_factory=dict)
    """The profit that each of the arms' rules gives up, by its key in the program file."""
    baselines: dict[str, Estimate] = field(default_factory=dict)
    """The policy's profit less each baseline's, both with no holdout or exploration."""
    policy_profit: float | None = None
    """Under the same limits, with no holdout or exploration."""
    profit_se: float = 0.0
    n_explored: int = 0
    best_se: float = 0.0

    @property
    def pays(self) -> bool:
        """At some budget, after the experiment's price."""
        return self.best_profit > 0

    @property
    def wants_more(self) -> bool:
        """Whether its budget holds it back."""
        gain = self.best_profit - self.predicted_profit
        return self.best_budget > self.expected_cost and gain > 0.01 * abs(self.best_profit)

    @property
    def experiment_price(self) -> float | None:
        if self.policy_profit is None:
            return None
        return max(self.policy_profit - self.predicted_profit, 0)


@dataclass(frozen=True)
class Outlook:
    """How an audience looked when it was scored."""

    drift: list[Drift]
    preview: Preview | None = None
    customers: pd.DataFrame | None = None
    """`baseline`, `uplift` and `segment` of a few random customers, without their ids."""
    segment_shares: list[float] | None = None
    leanings: dict[str, Leaning] = field(default_factory=dict)
    """Who gets each arm."""
    basis: str | None = None
    """What the plan rests on; see `series.basis`."""


@dataclass(frozen=True)
class _Planned:
    """For the whole audience, with the experiment."""

    recommended: Array
    blocks: list[Block]
    cost: float
    profit: float

    @classmethod
    def of(cls, policy: Policy, **settings: object) -> _Planned:
        """As `target` plans, but for its rounding."""
        if settings:
            policy = replace(policy, settings=policy.settings.model_copy(update=settings))
        recommended, units = policy.roughly()[0], policy.units
        blocks = blocks_of(policy, policy.chances, recommended)
        cost, profit = (
            expected(amounts, blocks, lambda block: block.chances) / policy.scale
            for amounts in (units.cost, np.nan_to_num(units.profit))
        )
        return cls(recommended, blocks, min(cost, policy.budget / policy.scale), profit)


def preview(
    customers: Units,
    member_of: Array | None,
    n_audience: int,
    economics: Economics,
    settings: CampaignSettings,
    doubt: Doubt,
    baselines: Mapping[str, Array] | None = None,
    effect_se: float = 0.0,
) -> tuple[Preview, Array]:
    """From a random sample of whole units, in random order, that stands for `n_audience`.

    `baselines` gives each one's arm per customer. `effect_se` is that of the average effect.
    Also returns each customer's recommended arm.
    """
    scale, units = len(customers) / n_audience, customers.clustered(member_of)
    policy = Policy(units, economics, settings, scale, doubt)
    chosen = _Planned.of(policy)
    plans = [chosen, *_at_other_budgets(policy)]
    points, best = [(p.cost, p.profit) for p in plans], max(plans, key=lambda p: p.profit)
    everyone = np.nan_to_num(units.profit.sum(axis=1, dtype=np.float64), nan=-np.inf) / scale
    single = int(everyone[1:].argmax()) + 1
    counts = np.bincount(chosen.recommended, units.size, len(economics.labels)) / scale
    recommended, at_best = (
        p.recommended[slice(None) if member_of is None else member_of] for p in (chosen, best)
    )

    def gain_over(theirs: Array, ours: Array = recommended) -> Estimate:
        return _gain(customers, ours, theirs, scale, economics.value * effect_se)

    found = Preview(
        n_audience=n_audience,
        budget=settings.budget,
        expected_cost=chosen.cost,
        predicted_profit=chosen.profit,
        best_budget=best.cost,
        best_profit=best.profit,
        recommended={k: round(n) for k, n in zip(economics.labels, counts, strict=True)},
        single_arm=economics.labels[single],
        single_arm_cost=float(units.cost[single].sum(dtype=np.float64) / scale),
        single_arm_profit=float(everyone[single]),
        power=_power(policy, chosen),
        curve=pd.DataFrame(sorted(set(points)), columns=["budget", "profit"]),
        baselines={name: gain_over(theirs) for name, theirs in (baselines or {}).items()},
        policy_profit=(bare := _earned(policy)),
        rule_costs={
            key: max(_earned(freer) - bare, 0) for key, freer in _without_each_rule(policy)
        },
        profit_se=gain_over(np.zeros_like(recommended)).se,
        best_se=gain_over(np.zeros_like(recommended), at_best).se,
        n_explored=round(
            sum(
                units.size[b.units].sum() * np.delete(b.chances, [0, b.recommended]).sum()
                for b in chosen.blocks
            )
            / scale
        ),
    )
    return found, recommended


def _at_other_budgets(policy: Policy) -> Iterator[_Planned]:
    """Each is planned afresh, since a budget also sizes and places the experiment."""
    yield (most := _Planned.of(policy, budget=None))
    least = float(policy.units.cost[0].sum(dtype=np.float64)) / policy.scale
    for share in _BUDGET_SHARES if most.cost > least else ():
        with suppress(UpliftError):  # Too little for a minimum.
            yield _Planned.of(policy, budget=least + share * (most.cost - least))


def _earned(policy: Policy) -> float:
    """With the experiment's price left out, which a rule changes by chance."""
    return _Planned.of(policy, holdout=0, explore=0).profit


def _without_each_rule(policy: Policy) -> Iterator[tuple[str, Policy]]:
    units, economics = policy.units, policy.economics
    for arm, label in enumerate(economics.labels):
        if units.allowed is not None and not units.may_get(arm).all():
            yield (
                f"arms.{label}.eligible",
                replace(policy, units=replace(units, allowed=units.allowed | 1 << arm)),
            )
        if arm in economics.minimum:
            others = {other: least for other, least in economics.minimum.items() if other != arm}
            yield (
                f"arms.{label}.minimum",
                replace(policy, economics=replace(economics, minimum=others)),
            )


def _gain(customers: Units, ours: Array, theirs: Array, scale: float, se: float) -> Estimate:
    """The model's doubt about the customers on whom the two differ, as if they were a sample."""
    profit = np.nan_to_num(customers.profit)
    gain = (pick(profit, ours) - pick(profit, theirs)).sum(dtype=np.float64) / scale
    differ = np.mean((ours != theirs) * ((ours > 0).astype(int) + (theirs > 0)))
    return Estimate.normal(gain, se * math.sqrt(differ) * len(ours) / scale)


def _power(policy: Policy, planned: _Planned) -> Power:
    if not (blocks := [block for block in planned.blocks if block.recommended]):
        return Power(math.nan, math.nan, 0, None)
    rows = np.concatenate([block.units for block in blocks])
    held_out = np.concatenate([np.full(len(block.units), block.chances[0]) for block in blocks])
    units, scale = policy.units.take(rows), policy.scale
    lift = experiment.mean_lift(units, planned.recommended[rows])
    found, at_half = (
        experiment.standard_error(units, chances, policy.doubt, scale)
        for chances in (held_out, np.full(len(rows), 0.5))
    )
    room = 1 - (experiment.detectable(at_half) / lift) ** 2 if lift else -1
    n = units.size.sum(dtype=np.float64) / scale
    return Power(
        experiment.detectable(found),
        lift,
        round(held_out @ units.size / scale),
        math.ceil(n * (1 - math.sqrt(room)) / 2) if room >= 0 else None,
        at_bound=policy.settings.holdout == "auto"
        and found > 1.2 * experiment.PRECISION * abs(lift),
    )
