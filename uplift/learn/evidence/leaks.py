"""Finding features that give away the outcome or the arm."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.errors import UpliftError
from uplift.learn.features import CELLS, Number, quantile_bins
from uplift.learn.training import Training


@dataclass(frozen=True)
class Leak:
    feature: str
    reason: str
    certain: bool
    """Certain leaks stop a fit; the others are only left out of a drafted program."""


def find_leaks(training: Training) -> list[Leak]:
    sample = training.take(np.arange(len(training))[evenly_spaced(len(training), 50_000)])
    observed = sample.observed
    y, n = observed.y, len(sample)
    event = (y != 0).astype(float)
    # Each probe: what is recorded, its values, and the variance left if a feature records it.
    probes = [("the outcome", event, 0.1 * event.var())]
    if not observed.binary:
        ranks = np.searchsorted(np.sort(y), y).astype(float)
        probes.append(("the outcome", ranks, min(0.002 + (8 / n) ** 2 * 4, 0.02) * ranks.var()))
    for arm in range(len(observed.labels) == 2, len(observed.labels)):
        got, chance = (observed.arm == arm).astype(float), observed.logged[:, arm]
        # A logged policy may lean on one feature; only the chance it left must not be explained.
        left = got.var() if np.isnan(chance).any() else np.mean(chance * (1 - chance))
        probes.append(("the arm", got, 0.1 * left))
    leaks = []
    for feature, codes in zip(sample.features, sample.rows.codes, strict=True):
        if isinstance(feature, Number):
            codes = quantile_bins(np.bincount(codes, minlength=CELLS), max(n // 8, 2))[codes]
        codes = codes.astype(np.intp)
        size = np.bincount(codes)
        told = [what for what, values, limit in probes if _left(codes, size, values) < limit]
        if told:
            leaks.append(Leak(feature.name, f"it gives away {told[0]}", True))
        elif _decides_event(codes, size, event):
            leaks.append(Leak(feature.name, "some of its values settle the outcome", False))
    return leaks


def refuse_leaks(training: Training) -> None:
    if found := [leak for leak in find_leaks(training) if leak.certain]:
        named = "; ".join(f"{leak.feature!r}: {leak.reason}" for leak in found)
        raise UpliftError(f"A feature must be known before the arm is chosen. Remove {named}.")


def _left(codes: Array, size: Array, values: Array) -> float:
    """The variance of `values` within a feature's bins."""
    freedom = len(codes) - np.count_nonzero(size)
    if freedom < len(codes) / 2 or min(np.count_nonzero(values), np.ptp(values) * 10) < 10:
        return np.inf
    explained = (np.bincount(codes, values) ** 2 / np.maximum(size, 1)).sum()
    return float(max(values @ values - explained, 0) / freedom)


def _decides_event(codes: Array, size: Array, event: Array) -> bool:
    """Whether some value always comes with the event, or never, far beyond chance."""
    rate = event.mean()
    if not 0 < rate < 1:
        return False
    events = np.bincount(codes, event)
    always, never = size[events == size].sum(), size[events == 0].max(initial=0)
    return bool((rate < 0.5 and always >= 50) or (never * rate > 30 and never > len(codes) / 2))
