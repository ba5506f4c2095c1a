"""Models of the outcome under each arm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.learn.features import Number
from uplift.learn.regression.crossfit import (
    CrossFit,
    Design,
    Predictor,
    Rows,
    cross_fit,
    cross_fit_estimator,
    cross_fit_terms,
    fit_estimator,
)
from uplift.learn.regression.target import Link, Target, choose_link, to_mean
from uplift.observed import Observed, own

NUISANCE_ROWS = 250_000
"""Errors in outcome and propensity models reach the effect only at second order."""


@dataclass(frozen=True)
class Scored:
    """Rows as effect models see them: with the shared margin, which is also their last feature."""

    rows: Rows
    margin: Array


@dataclass(frozen=True)
class Outcomes:
    """One model that all arms share, an intercept per arm, and a correction per arm."""

    link: Link
    shared: Predictor
    as_feature: Number
    intercepts: Array
    corrections: list[Predictor]
    now: int | None = None
    """The code of the latest era, where training had several. It is a feature too."""

    def score(self, rows: Rows) -> Scored:
        margin = self.shared.margin(rows)
        if self.now is not None:
            rows = rows.plus(np.full(len(rows), self.now))
        return Scored(rows.plus(self.as_feature.encode(margin)), margin)

    def mean(self, scored: Scored, arm: int) -> Array:
        margin = scored.margin + self.intercepts[arm] + self.corrections[arm].margin(scored.rows)
        return to_mean(margin, self.link)


@dataclass(frozen=True)
class OwnOutcomes:
    """A user's base model: one per arm, or one for all with the arm among its inputs."""

    models: list[Predictor]
    extra: Array
    """Arms by columns: the inputs that follow the features."""

    def score(self, rows: Rows) -> Scored:
        return Scored(rows, np.zeros(len(rows)))

    def mean(self, scored: Scored, arm: int) -> Array:
        extra = np.tile(self.extra[arm], (len(scored.rows), 1))
        return self.models[arm].margin(_widen(scored.rows, extra))


class OutcomeFit:
    """Cross-fitted outcomes. The experiment has intercepts here, which effect models never see."""

    def __init__(self, design: Design, observed: Observed) -> None:
        self.observed, self.link = observed, choose_link(observed.y)
        everyone = Target(np.arange(len(observed)), observed.y, np.ones(len(observed)), self.link)
        self.terms = self._terms(design, everyone)
        if self.terms:
            sums = np.array([fit.held_out for fit in self.terms])
            everyone = replace(
                everyone, offset=sums[0] + own(sums.T, observed.arm) * (observed.arm > 0)
            )
        self.shared = cross_fit(
            design, everyone, factors=(observed.arm, observed.experiment), tree_rows=NUISANCE_ROWS
        )
        if self.terms:
            self.shared = self.shared.plus(self.terms[0])
        self.by_arm, by_experiment = self.shared.intercepts
        # New customers are scored at the base rate of the current experiments.
        tests, first = observed.experiment, observed.current_from
        current = tests[tests >= min(tests.max(), np.inf if first is None else first)]
        self.intercepts = self.by_arm + np.average(by_experiment, weights=np.bincount(current))
        margin = self.shared.held_out
        self.level = margin + by_experiment[observed.experiment]
        self.as_feature = Number.profile("baseline", margin[evenly_spaced(len(margin), 50_000)])
        self.now, self.design, dated = None, design, design
        if (era := observed.era) is not None:
            # Every arm's outcome may drift by era. Effect models see each row as of the latest:
            # they would take who was treated lately for a change in time, and apply it to everyone.
            time = Number.profile("era", np.unique(era))
            dated = design.plus(time, codes := time.encode(era))
            self.now = int(codes.max())
            self.design = replace(design, rows=design.rows.plus(np.full(len(era), self.now)))
        baseline = self.as_feature, self.as_feature.encode(margin)
        self.design = self.design.plus(*baseline)
        dated = self.design if era is None else dated.plus(*baseline)
        self.corrections = [self._correct(dated, arm) for arm in range(len(observed.labels))]

    def held_out(self) -> Array:
        """Rows by arms."""
        margins = np.column_stack([fit.held_out for fit in self.corrections])
        return to_mean(margins + self.by_arm + self.level[:, None], self.link)

    def refit(self) -> Outcomes:
        corrections = [fit.refit() for fit in self.corrections]
        shared = self.shared.refit()
        return Outcomes(self.link, shared, self.as_feature, self.intercepts, corrections, self.now)

    def target(self, rows: Array) -> Target:
        """What the shared model leaves to explain on these rows."""
        offset = self.level[rows] + self.by_arm[self.observed.arm[rows]]
        return Target(rows, self.observed.y[rows], np.ones(len(rows)), self.link, offset)

    def _correct(self, design: Design, arm: int) -> CrossFit:
        rows = np.flatnonzero(self.observed.arm == arm)
        target, terms = self.target(rows), self.terms[arm] if self.terms and arm else None
        if terms:
            target = replace(target, offset=target.start() + terms.held_out[rows])
        # On large data the effect models' trees find what these would, at half the cost.
        fit = cross_fit(design, target, trees=design.size <= NUISANCE_ROWS)
        return fit.plus(terms) if terms else fit

    def _terms(self, design: Design, everyone: Target) -> list[CrossFit]:
        """What all arms share, then each arm's effect, in one search. None under a link."""
        if design.shapes is None or self.link != "identity":
            return []
        roots = self.observed.arm == np.arange(len(self.observed.labels))[:, None]
        roots[0] = True
        return cross_fit_terms(design, everyone, roots, design.shapes.appeal(0))


class OwnOutcomeFit:
    """`OutcomeFit` for a user's estimator; `pooled` makes it an S-learner."""

    def __init__(self, design: Design, observed: Observed, estimator: Any, pooled: bool) -> None:
        self.design, self.estimator, self.pooled = design, estimator, pooled
        self.arms = len(observed.labels)
        tests = np.eye(observed.experiment.max() + 1)[:, 1:]
        arms = np.eye(self.arms)[:, 1:] if pooled else np.zeros((self.arms, 0))
        self.extra = np.column_stack([arms, np.tile(tests[-1], (self.arms, 1))])
        extra = np.column_stack([arms[observed.arm], tests[observed.experiment]])
        self.wide = replace(design, rows=_widen(design.rows, extra))
        groups = [observed.arm >= 0] if pooled else [observed.arm == a for a in range(self.arms)]
        self.targets = [
            Target(np.flatnonzero(rows), observed.y[rows], np.ones(rows.sum())) for rows in groups
        ]
        self.held_out: Callable[[], Array] = cache(self._held_out)

    def refit(self) -> OwnOutcomes:
        models: list[Predictor] = [
            fit_estimator(self.wide, target, self.estimator, slice(None)) for target in self.targets
        ]
        return OwnOutcomes(models * self.arms if self.pooled else models, self.extra)

    def _held_out(self) -> Array:
        fits = [cross_fit_estimator(self.wide, target, self.estimator) for target in self.targets]
        return np.column_stack([fit.held_out for fit in fits])


def _widen(rows: Rows, extra: Array) -> Rows:
    assert rows.dense is not None
    return Rows(rows.codes, np.column_stack([rows.dense, extra]))
