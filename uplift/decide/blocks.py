"""Blocks of like units, within which each arm is drawn an exact number of times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uplift.arrays import Array, evenly_spaced
from uplift.decide.conditions import has
from uplift.decide.economics import first_best, pick
from uplift.decide.policy import Policy

_MOST_BLOCKS = 10
_LEAST_KEPT = 0.1
"""The chance of the recommended arm that placement leaves any block."""


@dataclass(frozen=True)
class Block:
    units: Array
    recommended: int
    chances: Array
    """As planned, before rounding."""
    counts: Array

    @property
    def drawn(self) -> Array:
        """The true probabilities."""
        return self.counts / len(self.units)


def blocks_of(policy: Policy, chances: Array, recommended: Array) -> list[Block]:
    """`chances` are the policy's, or lower ones."""
    units, placement = policy.units, policy.design.placement
    ranked = by_profit(placement.gains(units) if placement else units.profit, recommended)
    groups, blocks = recommended[ranked], []
    for arm, planned in enumerate(chances):
        owed = np.zeros(len(planned))
        parts = list(_parts(ranked[groups == arm], planned, units.allowed))
        for (members, mask), lean in zip(parts, _leans(policy, parts, arm), strict=True):
            # Those who may not get an arm are not explored on it.
            away = planned * lean * has(mask, np.arange(len(planned)))
            away[arm] = 0
            away *= min(1, (1 - min(planned[arm], _LEAST_KEPT)) / max(away.sum(), 1e-300))
            away[arm] = 1 - away.sum()
            blocks.append(Block(members, arm, away, _counts(len(members), away, arm, owed)))
    return blocks


def expected(
    amounts: Array, blocks: list[Block], chances: Callable[[Block], Array] = lambda b: b.drawn
) -> float:
    """The total of `amounts`, which is arms by units."""
    return float(
        sum(
            row[block.units].sum(dtype=np.float64) * chance
            for block in blocks
            for row, chance in zip(amounts, chances(block), strict=True)
            if chance
        )
    )


def _counts(size: int, chances: Array, recommended: int, owed: Array) -> Array:
    """The fractions in `owed` are carried from block to block, where that leaves a holdout."""
    wanted = size * chances
    carried = owed.clip(max=0.999) * (chances > 0) * (wanted[0] >= len(wanted))
    counts = np.floor(wanted + carried + 1e-9).astype(int)
    owed += wanted - counts
    # What rounding leaves goes to control, the arm that no limit forbids.
    rest = 0 if chances[0] else recommended
    counts[rest], owed[rest] = counts[rest] + size - counts.sum(), 0
    return counts


def _parts(ranked: Array, chances: Array, allowed: Array | None) -> Iterator[tuple[Array, int]]:
    """Neighbours who may get the same arms, in parts so large that rounding costs an arm little."""
    masks = None if allowed is None else allowed[ranked]
    kinds: list[int] = [-1] if masks is None else pd.unique(masks).tolist()
    for mask in kinds:
        if len(own := ranked if masks is None else ranked[masks == mask]):
            open_ = chances * has(mask, np.arange(len(chances)))
            count = int(
                np.clip(len(own) * open_.min(where=open_ > 0, initial=1) // 10, 1, _MOST_BLOCKS)
            )
            yield from ((np.sort(part), mask) for part in np.array_split(own, count))


def _leans(policy: Policy, parts: list[tuple[Array, int]], recommended: int) -> Array:
    """Parts by arms: how many times the mean chance each gets."""
    design, lean = policy.design, np.ones((len(parts), len(policy.chances)))
    if design.placement is None or design.placed is None or len(parts) < 2:
        return lean
    for row, (members, _) in zip(lean, parts, strict=True):
        some = policy.units.take(members[evenly_spaced(len(members), 2000)])
        row[:] = design.placement.chances(some, np.full(len(some), recommended)).mean(axis=1)
    mean = np.average(lean, axis=0, weights=[len(members) for members, _ in parts])
    return np.divide(lean, mean, out=np.ones_like(lean), where=design.placed & (mean > 0))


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
