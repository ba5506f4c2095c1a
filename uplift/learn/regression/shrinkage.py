"""Empirical-Bayes regression from sufficient statistics.

Each group of columns draws its variance from a grid, with odds that are learned per kind of
column. Useless features then cost almost nothing, and many small effects are still kept.
"""

import numpy as np
from scipy.linalg import lapack

from uplift.arrays import Array
from uplift.learn.regression.basis import Kind
from uplift.learn.regression.target import Link

_GRID = np.concatenate([[0], 4.0 ** np.arange(0, 11)])
"""Prior variances, in units of the squared standard error of an overall mean."""
_ODDS = np.concatenate([[2.0], 0.5 * 0.7 ** np.arange(11)])
"""Imaginary groups at each variance, which steady the odds where there are few real ones."""
_FLOOR = 1e-4


def solve(
    moments: Array,
    n: int,
    layout: tuple[Array, Array],
    link: Link,
    start: Array | None = None,
) -> tuple[Array, Array]:
    """Posterior mean coefficients, and the prior variances, which can start the next solve.

    `moments` is the weighted cross-product of the columns and, last, the response.
    """
    group, kinds = layout
    total = moments[0, 0]
    gram, cross, square = moments[:-1, :-1] / total, moments[:-1, -1] / total, moments[-1, -1]
    free = kinds[group] == Kind.FIXED
    variance = np.where(kinds[group] == Kind.LINE, 30.0, 3.0) if start is None else start
    # Intercepts are all but free; the bound keeps an arm with no events finite.
    variance = np.where(free, 4 * total if link == "logit" else 1e6, variance)
    first = np.flatnonzero(np.diff(group, prepend=-1))
    member = (kinds == np.arange(len(Kind))[:, None]).astype(float)
    odds = np.tile(_ODDS / _ODDS.sum(), (len(Kind), 1))
    for step in range(13 if start is None else 6):
        coef, spread = _posterior(gram, cross, variance)
        if step == (12 if start is None else 5):
            break
        used = (1 - spread / variance).sum()
        residual = square - total * (2 * coef @ cross - coef @ gram @ coef)
        noise = max(residual, 1e-6 * square, 1e-200) / max(n - used, 1) if link != "logit" else 1
        # What the data say about each coefficient with its own prior taken out.
        precision = np.maximum(1 / spread - 1 / variance, 1e-9)
        z2 = (coef / spread) ** 2 / precision * total / noise
        ratio = precision[:, None] * _GRID
        kept = ratio / (1 + ratio)
        evidence = np.add.reduceat((z2[:, None] * kept - np.log1p(ratio)) / 2, first)
        evidence = np.exp(evidence - evidence.max(axis=1, keepdims=True))
        for _ in range(4):
            belief = evidence * odds[kinds]
            belief /= belief.sum(axis=1, keepdims=True)
            odds = member @ belief + _ODDS
            odds /= odds.sum(axis=1, keepdims=True)
        share = (belief[group] * kept).sum(axis=1)
        wanted = np.clip(share / np.maximum(1 - share, 1e-9) / precision, _FLOOR, _GRID[-1])
        if link != "identity":
            # Where a feature separates the outcomes, its coefficient would grow without end.
            wanted = np.minimum(wanted, max(4 * total / noise, _FLOOR))
        # Half steps, because collinear columns all move at once.
        variance = np.where(free, variance, np.sqrt(variance * wanted))
    return coef, variance


def _posterior(gram: Array, cross: Array, variance: Array) -> tuple[Array, Array]:
    # The moments are summed in single precision, which can leave them slightly indefinite.
    for slack in (1e-6, 1e-4, 1e-2):
        factor, failed = lapack.dpotrf(gram + np.diag(1 / variance + slack * gram.diagonal()))
        if not failed:
            break
    inverse = lapack.dtrtri(factor)[0]
    return inverse @ (inverse.T @ cross), np.square(inverse).sum(axis=1)
