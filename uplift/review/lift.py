"""Realized lift with an interval that holds for rare and skewed outcomes."""

import math
from dataclasses import dataclass

from uplift.arrays import Array
from uplift.estimate import Estimate, Z, effective_size, total_se


@dataclass(frozen=True)
class Sample:
    """The customers of one arm, weighted by their inverse probability."""

    y: Array
    weight: Array
    baseline: Array
    groups: Array | None

    def mean(self, values: Array) -> float:
        return float(self.weight @ values / self.weight.sum())


def realized_lift(treated: Sample, control: Sample) -> Estimate:
    """The difference of means, adjusted for chance imbalance in the frozen baseline.

    Each arm gets a score interval, whose variance follows the hypothesised mean and not the
    observed one, and Newcombe's method joins the two.
    """
    arms = (treated, control)
    if min(len(arm.y) for arm in arms) < 2:
        return Estimate()
    raw = [arm.mean(arm.y) for arm in arms]
    level = [arm.mean(arm.baseline) for arm in arms]
    ys = [arm.y - mean for arm, mean in zip(arms, raw, strict=True)]
    xs = [arm.baseline - mean for arm, mean in zip(arms, level, strict=True)]
    spread = sum(x @ x for x in xs)
    fitted = spread > 1e-12 * sum(map(len, xs)) and min(map(len, xs)) >= 30
    coefficient = sum(x @ y for x, y in zip(xs, ys, strict=True)) / spread if fitted else 0.0
    residuals = [y - coefficient * x for x, y in zip(xs, ys, strict=True)]
    lift = float(raw[0] - raw[1] - coefficient * (level[0] - level[1]))

    errors = [
        total_se(arm.weight * residual, arm.groups) / arm.weight.sum()
        for arm, residual in zip(arms, residuals, strict=True)
    ]
    total, square = sum(arm.y.sum() for arm in arms), sum(arm.y @ arm.y for arm in arms)
    zeros = sum((arm.y == 0).sum() for arm in arms) / sum(map(len, ys))
    binary = all(((arm.y == 0) | (arm.y == 1)).all() for arm in arms)
    phi = 1.0 if binary else square / total if total > 0 else 0.0
    if not binary and (zeros < 0.5 or min(raw) < 0 or phi <= max(raw)):
        return Estimate.normal(lift, math.hypot(*errors))
    # What weights, clusters and the adjustment do to the variance, pooled so that it is steady.
    sizes = [effective_size(arm.weight) for arm in arms]
    plain = sum(len(y) * a.mean(y**2) for a, y in zip(arms, ys, strict=True))
    actual = sum(len(y) * n * e**2 for y, n, e in zip(ys, sizes, errors, strict=True))
    design = actual / plain if plain and actual else 1.0
    (down1, up1), (down0, up0) = (
        _reach(mean, n / design, phi) for mean, n in zip(raw, sizes, strict=True)
    )
    return Estimate(lift, lift - math.hypot(down1, up0), lift + math.hypot(up1, down0))


def _reach(mean: float, n: float, phi: float) -> tuple[float, float]:
    """Distances down and up to the roots of (mean - m)^2 = Z^2 (phi m - m^2) / n."""
    k = Z**2 / n
    centre = (mean + k * phi / 2) / (1 + k)
    half = math.sqrt(max(centre**2 - mean**2 / (1 + k), 0))
    return mean - centre + half, centre + half - mean
