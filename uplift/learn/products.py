"""Effects that depend on two features at once, found by testing every product of two columns.

Trees reach such an effect through one of its features, so they miss it if neither matters alone.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logsumexp

from uplift.arrays import Array, blocks
from uplift.learn.basis import Basis, Joint, Kind
from uplift.learn.features import CELLS
from uplift.learn.smooth import Smooth, fit_smooth
from uplift.learn.target import Target
from uplift.threads import each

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
    products, n = Products(basis, codes), len(target.y)

    def extend(model: Smooth, fold: slice) -> Smooth:
        rows = np.r_[: fold.start, fold.stop : n]
        return products.added_to(model, codes.take(rows, axis=1), target.take(rows))

    whole, *parts = each(extend, [whole, *parts], [slice(0, 0), *folds])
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
            for table in tables:
                centred = table - share @ table
                if (spread := np.sqrt(share @ centred**2)) > 1e-6:
                    found.append((term.feature, centred / spread, share))
        self.features = np.array([feature for feature, _, _ in found], np.intp)
        self.tables = np.array([table for _, table, _ in found], np.float32)
        self.shares = {feature: share for feature, _, share in found}

    def added_to(self, model: Smooth, codes: Array, target: Target) -> Smooth:
        """`model` and the products that explain its residuals, each shrunk by its doubt."""
        if len(self.shares) < 2 or len(target.y) < 100:
            return model
        weight, residual = target.weight, target.y - model.margin(codes)
        appeal = self._appeal(model)
        used = np.argsort(-appeal, kind="stable")[:_MOST_COLUMNS]
        features, tables, appeal = self.features[used], self.tables[used], appeal[used]
        pairs = np.argwhere(np.triu(features[:, None] != features))
        if not len(pairs):
            return model
        z2 = _squared_scores(features, tables, codes, weight * residual)[*pairs.T]
        chance = _chance_of_being_real(z2, appeal[pairs].prod(axis=1))
        best = np.argsort(-z2 * chance, kind="stable")[:_MOST_PRODUCTS]
        if not len(best := best[chance[best] > 0.01]):
            return model
        share = chance[best] * (1 - 1 / np.maximum(z2[best], 5))

        members, pairs = np.unique(pairs[best], return_inverse=True)
        none = np.zeros((0, len(members)))
        joint = Joint(features[members], tables[members], pairs.reshape(-1, 2), none, np.zeros(0))
        columns = joint.columns(codes, np.float32)
        means = columns @ weight / weight.sum()
        columns -= means[:, None]
        gram = (columns * weight) @ columns.T
        penalty = (gram.diagonal() + 1e-9) * (1 / np.clip(share, 1e-9, 0.9999) - 1)
        coef = np.linalg.solve(gram + np.diag(penalty), columns @ (weight * residual))
        intercept = float(model.intercept - coef @ means)
        return replace(model, intercept=intercept, joint=joint, joint_coef=coef)

    def _appeal(self, model: Smooth) -> Array:
        """A feature that matters alone is likelier to matter with another."""
        spread = dict.fromkeys(self.shares, 0.0)
        for feature, table in zip(model.features, model.tables, strict=True):
            if (share := self.shares.get(feature)) is not None:
                spread[feature] = float(np.sqrt(share @ (table - share @ table) ** 2))
        alone = np.array([spread[feature] for feature in self.features])
        return 1 / len(spread) + alone / max(sum(spread.values()), 1e-300)


def _chance_of_being_real(z2: Array, appeal: Array) -> Array:
    evidence = (z2[:, None] * _SIZES / (1 + _SIZES) - np.log1p(_SIZES)) / 2
    prior = np.minimum(_EXPECTED * appeal / appeal.sum(), 0.3)
    return expit(logsumexp(evidence, axis=1, b=1 / len(_SIZES)) + np.log(prior))


def _squared_scores(features: Array, tables: Array, codes: Array, gradient: Array) -> Array:
    """For every product of two columns, its sum with the gradient in standard errors, squared."""
    moments = np.zeros((2, len(features), len(features)))
    gradient = (gradient / max(np.abs(gradient).max(), 1e-300)).astype(np.float32)
    for rows in blocks(len(gradient), 4096):
        z = np.array([t.take(codes[j, rows]) for j, t in zip(features, tables, strict=True)])
        scaled = z * gradient[rows]
        moments[0] += scaled @ z.T
        moments[1] += np.square(scaled) @ np.square(z).T
    return moments[0] ** 2 / np.maximum(moments[1], 1e-300)
