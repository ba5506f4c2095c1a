"""How fast earlier campaigns stop telling about today's effects."""

from dataclasses import replace

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.learn.regression import shrinkage
from uplift.learn.regression.basis import Basis
from uplift.learn.regression.crossfit import Design, cross_fit
from uplift.learn.regression.smooth import cross_products
from uplift.learn.regression.target import Target
from uplift.observed import Observed

_KEPT = np.array([1, 0.8, 0.6, 0.4])
"""The share of its weight that a row may keep from one era to the next."""
_DOUBT = np.array([0, 4, 4, 4])
"""The log-likelihood that forgetting must gain, which chance seldom gives it."""
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-3, 3
_FORETOLD = 6
_FEATURES, _COLUMNS_EACH, _ROWS = 12, 8, 300_000


def recency(design: Design, observed: Observed, residual: Array) -> Array:
    """Each row's weight. `residual` is what the outcome model of its arm leaves unexplained.

    Under each rate of forgetting, a smooth model foretells the treated rows' residuals in each
    recent era from the earlier ones. Without a drift, they hold nothing to foretell.
    """
    if observed.era is None:
        return np.ones(len(observed))
    age, basis, codes = observed.era.max() - observed.era, design.basis, design.rows.codes
    leading = list(dict.fromkeys(t.feature for t in basis.terms if t.feature < len(codes)))
    terms = [term for term in basis.terms if term.feature in leading[:_FEATURES]]
    basis = Basis([replace(term, table=term.table[:_COLUMNS_EACH]) for term in terms])
    sample = np.arange(len(observed))[evenly_spaced(len(observed), _ROWS)]
    loss = np.zeros(len(_KEPT))
    for arm in range(1, len(observed.labels)):
        rows = sample[observed.arm[sample] == arm]
        eras = {}
        for each in np.unique(age[rows]):
            own = rows[age[rows] == each]
            target = Target(own, residual[own], np.ones(len(own)))
            eras[int(each)] = cross_products(basis, codes.take(own, axis=1), target)
        if len(eras) > 2 and (noise := residual[rows].var()) > 0:
            loss += np.array([_loss(basis, eras, kept) for kept in _KEPT]) / (2 * noise)
    if (kept := _KEPT[np.argmin(loss + _DOUBT)]) == 1:
        return np.ones(len(observed))
    return _among_the_alike(design, observed, np.maximum(kept**age, _LEAST_WEIGHT))


def _among_the_alike(design: Design, observed: Observed, weight: Array) -> Array:
    """Relative to treated customers like each one: where none is newer, old rows keep their say."""
    rows = np.flatnonzero(observed.arm > 0)
    target = Target(rows, weight[rows], np.ones(len(rows)))
    usual = cross_fit(design, target, smooth=False, tree_rows=_ROWS).held_out
    return np.minimum(weight / usual.clip(weight.min(), 1), _MOST_WEIGHT)


def _loss(basis: Basis, eras: dict[int, Array], kept: float) -> float:
    """The squared error in the latest eras. `eras` has the cross-products of each age."""
    total = 0.0
    for age in sorted(eras)[:-1][:_FORETOLD]:
        last = min(older for older in eras if older > age)
        past = np.sum([kept ** (older - last) * eras[older] for older in eras if older > age], 0)
        coef = shrinkage.solve(past, int(past[0, 0]), basis.layout(), "identity")[0]
        total += float(np.append(coef, -1) @ eras[age] @ np.append(coef, -1))
    return total
