"""What a campaign would earn at each budget, and what its holdout could detect."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.decide.allocate import allocate
from uplift.decide.economics import Economics, pick
from uplift.decide.policy import Policy, Units
from uplift.estimate import Z, effective_size
from uplift.learn.evidence.drift import Drift
from uplift.program.settings import CampaignSettings

SAMPLE_ROWS = 60_000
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
) -> Preview:
    """From a random sample of whole units, in random order, that stands for `n_audience`."""
    scale = len(baseline) / n_audience
    units = Units.of(
        economics.profit(baseline, uplift), economics.cost(baseline, uplift), member_of
    )
    policy = Policy(units, economics, settings, scale)
    problem, chances = policy.problem(), policy.chances
    earned = chances @ np.nan_to_num(units.profit)

    def totals(choice: Array) -> tuple[float, float]:
        return problem.totals(choice)[1] / scale, float(pick(earned, choice).sum() / scale)

    choice = allocate(problem)
    # Charging a price per unit of cost, with no budget, traces the frontier.
    unlimited = replace(problem, limits=np.append(np.inf, problem.limits[1:]))
    extra = problem.cost - problem.cost[0]
    ratios = (problem.profit / np.where(extra > 0, extra, np.nan))[problem.profit > 0]
    ratios = ratios[np.isfinite(ratios)]
    steps = 6 if len(problem.seats) else 24
    levels = np.arange(1, steps + 1) / steps
    prices = np.quantile(ratios, levels) * 1.0001 if len(ratios) else ratios
    points = [
        totals(allocate(replace(unlimited, profit=problem.profit - np.float32(price) * extra)))
        for price in (0, *np.unique(prices))
    ]
    cost, profit = totals(choice)
    best = max(points, key=lambda point: point[1])
    everyone = np.nan_to_num(units.profit.sum(axis=1, dtype=np.float64), nan=-np.inf) / scale
    single = int(everyone[1:].argmax()) + 1
    counts = np.bincount(choice, units.size, len(chances)) / scale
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
        curve=pd.DataFrame(sorted({*points, (cost, profit)}), columns=["budget", "profit"]),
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
