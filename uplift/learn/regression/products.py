"""Effects that depend on two features at once, found by testing every product of two columns.

Trees reach such an effect through one of its features, so they miss it if neither matters alone.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logsumexp

from uplift.arrays import Array, blocks, evenly_spaced
from uplift.learn.features import CELLS
from uplift.learn.regression.basis import Basis, Joint, Kind, standard
from uplift.learn.regression.smooth import BLOCK, Smooth, fit_smooth
from uplift.learn.regression.target import Target
from uplift.threads import parallel_map

_TESTED_ROWS = 200_000
_MOST_COLUMNS = 80
_MOST_PRODUCTS = 16
_EXPECTED = 2.0
"""How many real products are expected before the data are seen."""
_SIZES = 4.0 ** np.arange(1, 6)
"""A real product's variance, in units of its squared standard error."""


def fit_products(
    basis: Basis, codes: Array, target: Target, folds: list[slice]
) -> tuple[Smooth, list[Smooth]]:
    """`fit_smooth` on the outcome's own scale, each model with the products that its rows show."""
    whole, parts = fit_smooth(replace(basis, joint=None), codes, target, folds)
    products = Products(basis, codes[:, evenly_spaced(len(target.y), _TESTED_ROWS)])

    def extend(model: Smooth, fold: slice) -> Smooth:
        weight = target.weight.copy()
        weight[fold] = 0
        return products.added_to(model, codes, target.y, weight)

    whole, *parts = parallel_map(extend, [whole, *parts], [slice(0, 0), *folds])
    return whole, parts


class Products:
    """The columns that may be multiplied: lines, ranks, flags and common text values."""

    def __init__(self, basis: Basis, codes: Array) -> None:
        found = []
        for term in basis.terms:
            share = np.bincount(codes[term.feature], minlength=CELLS) / codes.shape[1]
            if term.kind == Kind.CURVE:
                rank = np.cumsum(share) - share / 2
                tables = [np.append(share[1:] @ rank[1:] / max(1 - share[0], 1e-9), rank[1:])]
            elif term.kind == Kind.LEVELS:
                tables = [table for table in term.table if share[table.argmax()] >= 0.05]
            else:
                tables = [np.clip(term.table[0], -3, 3)]
            scaled = (standard(table, share) for table in tables)
            found += [(term.feature, table, share) for table in scaled if table is not None]
        self.features = np.array([feature for feature, _, _ in found], np.intp)
        self.tables = np.array([table for _, table, _ in found], np.float32)
        self.shares = {feature: share for feature, _, share in found}

    def added_to(self, model: Smooth, codes: Array, y: Array, weight: Array) -> Smooth:
        """`model` and the products that explain its residuals, each shrunk by its doubt."""
        rows = np.flatnonzero(weight)
        if len(self.shares) < 2 or len(rows) < 100:
            return model
        rows, gradient = (
            rows[evenly_spaced(len(rows), _TESTED_ROWS)],
            weight * (y - model.margin(codes)),
        )
        appeal = self._appeal(model)
        used = np.argsort(-appeal, kind="stable")[:_MOST_COLUMNS]
        features, tables, appeal = self.features[used], self.tables[used], appeal[used]
        pairs = np.argwhere(np.triu(features[:, None] != features))
        if not len(pairs):
            return model
        z2 = _squared_scores(features, tables, codes, gradient, rows)[*pairs.T]
        chance = _chance_of_being_real(z2, appeal[pairs].prod(axis=1))
        best = np.argsort(-z2 * chance, kind="stable")[:_MOST_PRODUCTS]
        if not len(best := best[chance[best] > 0.01]):
            return model
        share = chance[best] * (1 - 1 / np.maximum(z2[best], 5))

        members, pairs = np.unique(pairs[best], return_inverse=True)
        joint = Joint.of(features[members], tables[members], pairs.reshape(-1, 2))
        return _with_joint(model, joint, share, codes, weight, gradient)

    def _appeal(self, model: Smooth) -> Array:
        """A feature that matters alone is likelier to matter with another."""
        spread = dict.fromkeys(self.shares, 0.0)
        for feature, table in zip(model.features, model.tables, strict=True):
            if (share := self.shares.get(feature)) is not None:
                spread[feature] = float(np.sqrt(share @ (table - share @ table) ** 2))
        alone = np.array([spread[feature] for feature in self.features.tolist()])
        return 1 / len(spread) + alone / max(sum(spread.values()), 1e-300)


def _with_joint(
    model: Smooth, joint: Joint, share: Array, codes: Array, weight: Array, gradient: Array
) -> Smooth:
    """Regress the residuals on the products, keeping `share` of what each would get alone."""
    gram, sums = np.zeros((len(joint), len(joint))), np.zeros((2, len(joint)))
    for part in blocks(len(weight), BLOCK):
        if weight[part].any():
            columns = joint.columns(codes[:, part], np.float64)
            gram += (columns * weight[part]) @ columns.T
            sums += columns @ weight[part], columns @ gradient[part]
    means = sums[0] / weight.sum()
    gram -= np.outer(means, sums[0])
    penalty = (gram.diagonal() + 1e-9) * (1 / np.minimum(share, 0.9999) - 1)
    coef = np.linalg.solve(gram + np.diag(penalty), sums[1] - means * gradient.sum())
    intercept = float(model.intercept - coef @ means)
    return replace(model, intercept=intercept, joint=joint, joint_coef=coef)


def _chance_of_being_real(z2: Array, appeal: Array) -> Array:
    evidence = (z2[:, None] * _SIZES / (1 + _SIZES) - np.log1p(_SIZES)) / 2
    prior = np.minimum(_EXPECTED * appeal / appeal.sum(), 0.3)
    return expit(logsumexp(evidence, axis=1, b=1 / len(_SIZES)) + np.log(prior))


def _squared_scores(
    features: Array, tables: Array, codes: Array, gradient: Array, rows: Array
) -> Array:
    """For every product of two columns, its sum with the gradient in standard errors, squared."""
    moments = np.zeros((2, len(features), len(features)))
    gradient = (gradient / max(np.abs(gradient).max(), 1e-300)).astype(np.float32)
    for part in blocks(len(rows), BLOCK):
        block = codes.take(rows[part], axis=1)
        z = np.array([t.take(block[j]) for j, t in zip(features, tables, strict=True)])
        scaled = z * gradient[rows[part]]
        moments[0] += scaled @ z.T
        moments[1] += np.square(scaled) @ np.square(z).T
    return moments[0] ** 2 / np.maximum(moments[1], 1e-300)
