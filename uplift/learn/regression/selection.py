"""Which of some columns belong in a regression: a random walk among the likely sets."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array

_STEPS = 25
"""A step that climbs counts as a fifth of one that wanders."""
_TEMPERATURE = 2
"""Above 1, since the columns are themselves only a sample of those that might belong."""
_MOST_CHOSEN = 80
_CLEAR_GAIN = 3


@dataclass(frozen=True)
class Selection:
    chosen: Array
    """The best set that was met."""
    coef: Array
    gain: float
    """In log posterior, over the first set."""
    mean: Array
    """Every column's coefficient, averaged over the sets."""


def log_bayes(z2: Array) -> Array:
    """The evidence for a coefficient of unknown scale, from its squared standard score."""
    return (z2 - np.log1p(z2)) / 2 - 1


def walk(
    columns: Array,
    y: Array,
    n: int,
    cost: Array,
    trust: Array,
    first: int,
    rng: np.random.Generator,
) -> Selection:
    """From the `first` columns. `cost` is minus each one's log prior; `trust` scales its score."""
    both = np.vstack([columns, y])
    matrix = (both @ both.T).astype(np.float64)
    size = np.sqrt(matrix.diagonal()) + 1e-12
    matrix /= np.outer(size, size)
    matrix[np.diag_indices(len(cost))] += 1e-5
    inside = np.zeros(len(cost), bool)

    def flip(k: int) -> None:
        """The sweep operator, after which the last row holds the coefficients of those inside."""
        pivot, row = matrix[k, k], matrix[k].copy()
        matrix[...] -= np.outer(row / pivot, row)
        matrix[k] = matrix[:, k] = row / abs(pivot)
        matrix[k, k], inside[k] = -1 / pivot, not inside[k]

    for k in range(first):
        flip(k)
    level, met = 0.0, {inside.tobytes(): (0.0, inside.copy(), matrix[-1, :-1] * inside)}
    wandered = 0.0
    while wandered < _STEPS:
        pivots = np.abs(matrix.diagonal()[:-1]) + 1e-12
        change = matrix[-1, :-1] ** 2 / pivots / max(matrix[-1, -1], 1e-7)
        z2 = np.where(inside, np.log1p(change), -np.log1p(-np.minimum(change, 0.999999)))
        gain = (log_bayes(z2 * trust * max(n - inside.sum(), 1)) - cost) * np.where(inside, -1, 1)
        gain[~inside & ((pivots < 1e-3) | (inside.sum() >= _MOST_CHOSEN))] = -np.inf
        if gain.max() < -30:
            break
        # It climbs while it clearly can, and then takes Barker's informed steps.
        odds = gain if gain.max() > _CLEAR_GAIN else -np.logaddexp(0, -gain / _TEMPERATURE)
        wandered += 1 if gain.max() <= _CLEAR_GAIN else 0.2
        k = int((odds + rng.gumbel(size=len(cost))).argmax())
        level += gain[k]
        flip(k)
        met.setdefault(inside.tobytes(), (level, inside.copy(), matrix[-1, :-1] * inside))
    levels, sets, coefs = (np.array(part) for part in zip(*met.values(), strict=True))
    coefs *= size[-1] / size[:-1]
    best, mean = (
        levels.argmax(),
        np.average(coefs, 0, np.exp((levels - levels.max()) / _TEMPERATURE)),
    )
    return Selection(np.flatnonzero(sets[best]), coefs[best, sets[best]], levels[best], mean)
