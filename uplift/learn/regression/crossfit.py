"""The cross-fitting core: every model of outcome, propensity or effect is fitted here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from uplift.arrays import Array, evenly_spaced
from uplift.errors import UpliftError
from uplift.learn.features import CELLS, Feature
from uplift.learn.regression.basis import Basis, Kind, Term, feature_terms, level_table
from uplift.learn.regression.products import fit_products
from uplift.learn.regression.shapes import Shapes
from uplift.learn.regression.smooth import Smooth, fit_smooth
from uplift.learn.regression.target import Target, to_margin
from uplift.learn.regression.terms import Search, Terms
from uplift.learn.regression.trees import LARGE, Boosting, Trees
from uplift.threads import parallel_map


@dataclass(frozen=True)
class Rows:
    """Encoded features of some customers."""

    codes: Array
    dense: Array | None = None
    """Unbinned numbers and indicators, present only for a user's own base models."""

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Array | slice) -> Rows:
        codes = self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        return Rows(codes, None if self.dense is None else self.dense[rows])

    def plus(self, codes: Array) -> Rows:
        return Rows(np.vstack([self.codes, codes.astype(np.uint16)]), self.dense)


@dataclass(frozen=True)
class Design:
    """Training rows, sorted by fold, with the columns that the smooth model may use."""

    rows: Rows
    basis: Basis
    bounds: Array
    size: int
    seed: int
    shapes: Shapes | None = None
    """None on large data, where trees do as well in less time."""

    @property
    def folds(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.bounds)]

    @property
    def favourites(self) -> list[int]:
        """The features most linked to the outcome, and the two added last."""
        leading = dict.fromkeys(int(term.feature) for term in self.basis.terms)
        return [*list(leading)[:12], *range(len(self.rows.codes))[-2:]]

    def folds_of(self, rows: Array) -> list[slice]:
        """The folds, as slices of the ascending `rows`."""
        return [slice(*pair) for pair in pairwise(np.searchsorted(rows, self.bounds))]

    def plus(self, feature: Feature, codes: Array) -> Design:
        """This design with one more feature."""
        terms = feature_terms(len(self.rows.codes), feature, np.bincount(codes, minlength=CELLS), 4)
        basis = replace(self.basis, terms=self.basis.terms + terms)
        return replace(self, rows=self.rows.plus(codes), basis=basis)


@dataclass(frozen=True)
class Regression:
    """The smooth model, plus the mean of some boosters, and that of some sums of terms."""

    smooth: Smooth
    trees: list[Trees] = field(default_factory=list)
    terms: list[Terms] = field(default_factory=list)

    def margin(self, rows: Rows) -> Array:
        margin = self.smooth.margin(rows.codes)
        for models in (self.trees, self.terms):
            for model in models:
                margin += model.margin(rows.codes) / len(models)
        return margin


@dataclass(frozen=True)
class BaseModel:
    """A user's fitted scikit-learn estimator; a classifier gives probabilities, never labels."""

    estimator: Any

    def margin(self, rows: Rows) -> Array:
        if not is_classifier(self.estimator):
            return np.asarray(self.estimator.predict(rows.dense), float)
        return self.estimator.predict_proba(rows.dense) @ self.estimator.classes_.astype(float)


Predictor = Regression | BaseModel


@dataclass(frozen=True)
class CrossFit:
    """Predictions that never saw their own row, and the model to use for new rows."""

    held_out: Array
    refit: Callable[[], Predictor]
    intercepts: list[Array] = field(default_factory=list)

    def plus(self, terms: CrossFit) -> CrossFit:
        """With what `cross_fit_terms` found, which this was fitted beside."""

        def refit() -> Predictor:
            own, other = self.refit(), terms.refit()
            assert isinstance(own, Regression)
            assert isinstance(other, Regression)
            return replace(own, terms=other.terms)

        return CrossFit(self.held_out + terms.held_out, refit, self.intercepts)


def cross_fit(
    design: Design,
    target: Target,
    *,
    smooth: bool = True,
    trees: bool = True,
    products: bool = False,
    factors: tuple[Array, ...] = (),
    tree_rows: int | None = None,
) -> CrossFit:
    """Fit `target` once per fold and predict every row of the design, less any offset.

    Each of `factors` (integer codes, such as the arm) gets free intercepts, which are returned
    apart and are not in the predictions. Trees see at most `tree_rows` rows. With `products`, each
    fold finds its own interactions in place of the design's.
    """
    folds = design.folds_of(target.rows)
    rows = design.rows if len(target.rows) == len(design.rows) else design.rows.take(target.rows)
    target = replace(target, weight=target.weight / target.weight.mean())
    start = target.start()
    intercepts: list[Array] = []
    if smooth:
        extra = [len(rows.codes) + i for i in range(len(factors))]
        sizes = [int(factor.max()) + 1 for factor in factors]
        fixed = [
            Term(index, Kind.FIXED, level_table(np.arange(size), size))
            for index, size in zip(extra, sizes, strict=True)
        ]
        codes = rows.plus(np.array(factors)[:, target.rows]).codes if factors else rows.codes
        basis = replace(design.basis, terms=design.basis.terms + fixed)
        whole, parts = (fit_products if products else fit_smooth)(basis, codes, target, folds)
        whole, intercepts = whole.without(extra)
        parts = [_recentre(part, extra, intercepts, factors) for part in parts]
        for table, factor in zip(intercepts, factors, strict=True):
            start = start + table[factor[target.rows]]
    else:
        mean = float(np.average(target.y, weights=target.weight))
        whole = Smooth(to_margin(mean, target.link) - float(start.mean()), [], [])
        parts = [whole] * len(folds)
    boosted: list[Trees] = []
    size = len(rows) * design.size // len(design.rows)
    if trees and len(rows) >= 20 and all(f.stop - f.start < len(rows) for f in folds):
        part = evenly_spaced(len(rows), tree_rows or len(rows))
        codes, start, sample = rows.codes[:, part], start[part], target.take(part)
        boosting = Boosting(codes, sample, size, design.favourites, design.seed)
        starts = parallel_map(lambda model: start + model.margin(codes), parts)
        boosted = boosting.cross_fit(design.folds_of(sample.rows), starts)

    def predict(index: int, fold: slice) -> Array:
        return Regression(parts[index], boosted[index : index + 1]).margin(design.rows.take(fold))

    @cache
    def refit() -> Regression:
        if boosted and size < LARGE:
            return Regression(whole, [boosting.refit(start + whole.margin(codes))])
        # On large data the mean of the folds' trees is about as good, and is already there.
        return Regression(whole, boosted)

    held_out = np.concatenate(parallel_map(predict, range(len(parts)), design.folds))
    return CrossFit(held_out, refit, intercepts)


def cross_fit_terms(design: Design, target: Target, roots: Array, appeal: Array) -> list[CrossFit]:
    """A sum of terms under each of `roots`, on the outcome's own scale.

    New rows get the mean of the folds' sums and the whole's: each search is one draw of many.
    """
    assert design.shapes is not None
    shapes = design.shapes.of_rows(target.rows)

    def search(seed: int, fold: slice) -> list[Terms]:
        weight = target.weight.copy()
        weight[fold] = 0
        return Search(shapes, target.y, weight, roots, appeal, design.seed + seed).run()

    folds = [*design.folds_of(target.rows), slice(0, 0)]
    fits = []
    for sums in zip(*parallel_map(search, range(len(folds)), folds), strict=True):
        held_out = [
            t.margin(design.rows.codes[:, f]) for t, f in zip(sums, design.folds, strict=False)
        ]
        model = Regression(Smooth(0.0, [], []), terms=list(sums))
        fits.append(CrossFit(np.concatenate(held_out), partial(replace, model)))
    return fits


def cross_fit_estimator(design: Design, target: Target, estimator: Any) -> CrossFit:
    """`cross_fit` for a user's estimator, on the scale of the outcome."""
    held_out = np.empty(len(design.rows))
    n = len(target.rows)
    for fold, own in zip(design.folds, design.folds_of(target.rows), strict=True):
        if fold.stop > fold.start:
            model = fit_estimator(design, target, estimator, np.r_[: own.start, own.stop : n])
            held_out[fold] = model.margin(design.rows.take(fold))
    return CrossFit(held_out, cache(lambda: fit_estimator(design, target, estimator, slice(None))))


def fit_estimator(design: Design, target: Target, estimator: Any, part: Array | slice) -> BaseModel:
    """A clone of `estimator`, fitted on part of the target's rows."""
    y, weight = target.y[part], target.weight[part]
    if is_classifier(estimator):
        if not ((y == 0) | (y == 1)).all():
            raise UpliftError(
                f"{type(estimator).__name__} is a classifier, but its target is not yes/no. "
                "Use a regressor."
            )
        y = y.astype(int)
    weighted = np.ptp(weight) > 0 and has_fit_parameter(estimator, "sample_weight")
    extra = {"sample_weight": weight} if weighted else {}
    return BaseModel(clone(estimator).fit(design.rows.take(target.rows[part]).dense, y, **extra))


def _recentre(
    model: Smooth, features: list[int], intercepts: list[Array], factors: tuple[Array, ...]
) -> Smooth:
    """A fold's model less its factors, at the level that the shared intercepts assume."""
    model, own = model.without(features)
    gaps = zip(own, intercepts, factors, strict=True)
    return replace(model, intercept=model.intercept + sum((a - b)[f].mean() for a, b, f in gaps))
