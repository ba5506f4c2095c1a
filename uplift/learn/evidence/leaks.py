"""Finding features that give away the outcome or the arm."""

import re
from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.errors import UpliftError
from uplift.learn.features import CELLS, Number, quantile_bins
from uplift.learn.training import Training
from uplift.observed import Observed

_RESPONSE = re.compile(
    "deliver|open|click|bounce|sent|receiv|redeem|redempt|viewed|impression|配信|開封|クリック",
    re.I,
)
_MOVED = "it varies only among the treated, as if the arm had set it"
_MOST_OF_THE_TREATED = 0.5
"""A segment that always got the arm looks like one that the arm made, but is seldom so large."""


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
        moved = _moved_by_arm(feature.name, codes, observed)
        if isinstance(feature, Number):
            codes = quantile_bins(np.bincount(codes, minlength=CELLS), max(n // 8, 2))[codes]
        codes = codes.astype(np.intp)
        size = np.bincount(codes)
        told = [what for what, values, limit in probes if _left(codes, size, values) < limit]
        if told:
            leaks.append(Leak(feature.name, f"it gives away {told[0]}", True))
        elif moved:
            leaks.append(moved)
        elif _decides_event(codes, size, event):
            leaks.append(Leak(feature.name, "some of its values settle the outcome", False))
    return leaks


def refuse_leaks(training: Training) -> None:
    if found := [leak for leak in find_leaks(training) if leak.certain]:
        named = "; ".join(f"{leak.feature!r}: {leak.reason}" for leak in found)
        raise UpliftError(f"A feature must be known before the arm is chosen. Remove {named}.")


def _moved_by_arm(name: str, codes: Array, observed: Observed) -> Leak | None:
    """A feature that is the same for all controls, and not for the treated: `opened`, say."""
    control = observed.arm == 0
    counts = np.bincount(codes[control], minlength=CELLS)
    other = codes != counts.argmax()
    share = other[~control].mean()
    if share * control.sum() < 20 or other[control].mean() > 0.02 * share:
        return None
    # Logged probabilities tell whether those rows could have had control.
    chance = observed.logged[other & ~control, 0]
    if not np.isnan(chance).all():
        return (
            Leak(name, _MOVED, True) if np.nansum(chance) >= 10 + 5 * other[control].sum() else None
        )
    return Leak(name, _MOVED, bool(share >= _MOST_OF_THE_TREATED or _RESPONSE.search(name)))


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
