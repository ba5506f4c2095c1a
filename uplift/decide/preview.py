"""What a campaign would earn at each budget, and what its holdout could detect."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.decide.economics import Economics, pick
from uplift.decide.policy import Policy, Units
from uplift.errors import UpliftError
from uplift.estimate import Estimate, Z, effective_size
from uplift.learn.evidence.drift import Drift
from uplift.program.settings import CampaignSettings

SAMPLE_ROWS = 60_000
_BUDGET_SHARES = (0, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8)
_POWER = Z + 0.8416


@dataclass(frozen=True)
class Power:
    """What a review would find four times in five."""

    detectable_lift: float
    predicted_lift: float
    n_holdout: int
    holdout_needed: int | None
    """The holdout that would detect the predicted lift; None if no share of these would."""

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


@dataclass(frozen=True)
class Outlook:
    """How an audience looked when it was scored."""

    drift: list[Drift]
    preview: Preview | None = None
    customers: pd.DataFrame | None = None
    """`baseline`, `uplift` and `segment` of a few random customers, without their ids."""
    segment_shares: list[float] | None = None


def preview(
    baseline: Array,
    uplift: Array,
    member_of: Array | None,
    n_audience: int,
    economics: Economics,
    settings: CampaignSettings,
    variance: Array,
    allowed: Array | None = None,
    baselines: Mapping[str, Array] | None = None,
    effect_se: float = 0.0,
) -> Preview:
    """From a random sample of whole units, in random order, that stands for `n_audience`.

    `baselines` gives each one's arm per customer. `effect_se` is that of the average effect.
    """
    scale = len(baseline) / n_audience
    units = Units.of(
        economics.profit(baseline, uplift), economics.cost(baseline, uplift), member_of, allowed
    )
    policy = Policy(units, economics, settings, scale)
    choice, cost, profit = _planned(policy)
    points = [(cost, profit), *_at_other_budgets(policy)]
    best = max(points, key=lambda point: point[1])
    everyone = np.nan_to_num(units.profit.sum(axis=1, dtype=np.float64), nan=-np.inf) / scale
    single = int(everyone[1:].argmax()) + 1
    counts = np.bincount(choice, units.size, len(economics.labels)) / scale
    recommended = choice if member_of is None else choice[member_of]
    treated = np.flatnonzero(recommended)
    sizes = units.size[choice > 0].astype(np.float64)
    return Preview(
        n_audience=n_audience,
        budget=settings.budget,
        expected_cost=cost,
        predicted_profit=profit,
        best_budget=best[0],
        best_profit=best[1],
        recommended={k: round(n) for k, n in zip(economics.labels, counts, strict=True)},
        single_arm=economics.labels[single],
        single_arm_cost=float(units.cost[single].sum(dtype=np.float64) / scale),
        single_arm_profit=float(everyone[single]),
        power=_power(
            uplift[treated, recommended[treated] - 1],
            variance[treated],
            float(sizes.sum() / scale),
            # Members of a cluster are taken to be half alike.
            (1 + sizes.sum() / effective_size(sizes)) / 2 if len(sizes) else 1,
            settings.holdout,
        ),
        curve=pd.DataFrame(sorted(set(points)), columns=["budget", "profit"]),
        rule_costs={
            key: max(_earned(freer) - _earned(policy), 0)
            for key, freer in _without_each_rule(policy)
        },
        baselines={
            name: _gain(economics, baseline, uplift, recommended, theirs, scale, effect_se)
            for name, theirs in (baselines or {}).items()
        },
    )


def _planned(policy: Policy) -> tuple[Array, float, float]:
    """Each unit's recommended arm, and the expected cost and profit with the experiment's."""
    choice = policy.recommend(problem := policy.problem())
    earned = pick(policy.chances @ np.nan_to_num(policy.units.profit), choice).sum()
    return choice, problem.totals(choice)[1] / policy.scale, float(earned / policy.scale)


def _at_other_budgets(policy: Policy) -> Iterator[tuple[float, float]]:
    """Each is planned afresh, as `target` would, since a budget also sizes exploration."""

    def at(budget: float | None) -> tuple[float, float]:
        settings = policy.settings.model_copy(update={"budget": budget})
        return _planned(replace(policy, settings=settings))[1:]

    yield (most := at(None))
    least = float(policy.units.cost[0].sum(dtype=np.float64)) / policy.scale
    for share in _BUDGET_SHARES if most[0] > least else ():
        with suppress(UpliftError):  # Too little for a minimum.
            yield at(least + share * (most[0] - least))


def _earned(policy: Policy) -> float:
    choice = policy.recommend(policy.problem())
    return float(
        pick(np.nan_to_num(policy.units.profit), choice)
        @ policy.chances.diagonal()[choice]
        / policy.scale
    )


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


def _gain(
    economics: Economics,
    baseline: Array,
    uplift: Array,
    ours: Array,
    theirs: Array,
    scale: float,
    effect_se: float,
) -> Estimate:
    """The model's doubt about the customers on whom the two differ, as if they were a sample."""
    profit = np.nan_to_num(economics.profit(baseline, uplift))
    gain = (pick(profit, ours) - pick(profit, theirs)).sum(dtype=np.float64) / scale
    differ = np.mean((ours != theirs) * ((ours > 0).astype(int) + (theirs > 0)))
    return Estimate.normal(
        gain, economics.value * effect_se * math.sqrt(differ) * len(ours) / scale
    )


def _power(uplift: Array, variance: Array, n: float, clustering: float, holdout: float) -> Power:
    if not len(uplift):
        return Power(math.nan, math.nan, 0, None)
    lift = float(uplift.mean())
    spread = _POWER**2 * float(variance.mean()) * clustering / n
    detectable = math.sqrt(spread / (holdout * (1 - holdout))) if holdout else math.inf
    room = 1 - 4 * spread / lift**2 if lift else -1
    needed = math.ceil(n * (1 - math.sqrt(room)) / 2) if room >= 0 else None
    return Power(detectable, lift, round(n * holdout), needed)
