"""The rival estimates of one arm's effect, all on the same cross-fitted nuisances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uplift.arrays import Array, evenly_spaced, uniform
from uplift.errors import UpliftError
from uplift.learn.effects.fitted import DirectEffect, Part, XEffect
from uplift.learn.effects.forgetting import recency
from uplift.learn.effects.outcomes import OutcomeFit, Outcomes, OwnOutcomeFit, OwnOutcomes
from uplift.learn.effects.propensity import Propensity, fit_propensity
from uplift.learn.regression.crossfit import (
    CrossFit,
    Design,
    Predictor,
    Regression,
    cross_fit,
    cross_fit_estimator,
    cross_fit_terms,
)
from uplift.learn.regression.smooth import Smooth
from uplift.learn.regression.target import Link, Target, steepness, to_margin, to_mean
from uplift.learn.regression.trees import LARGE
from uplift.learn.training import Training
from uplift.observed import own

_MOST_PER_MATCH = 10
"""On large data, the rows of a near-certain arm that are fitted on for each one of the other arm.
All the rest would take under a tenth off the variance."""


@dataclass(frozen=True)
class BaseModels:
    """A user's own scikit-learn estimators; None means the built-in one."""

    outcome: Any = None
    effect: Any = None
    propensity: Any = None

    def __bool__(self) -> bool:
        return any(model is not None for model in (self.outcome, self.effect, self.propensity))


class Nuisances:
    """Outcome and propensity models of one training set, each fitted when first needed."""

    def __init__(self, training: Training, base: BaseModels, pooled: bool = False) -> None:
        self.observed, self.base = training.observed, base
        self.plain = training.rows
        self.outcome_fit: OutcomeFit | OwnOutcomeFit = (
            OutcomeFit(training.design(), self.observed)
            if base.outcome is None
            else OwnOutcomeFit(training.design(), self.observed, base.outcome, pooled)
        )
        self.design: Design = self.outcome_fit.design

    @cached_property
    def means(self) -> Array:
        """Held-out expected outcomes, rows by arms."""
        return self.outcome_fit.held_out()

    @cached_property
    def outcomes(self) -> Outcomes | OwnOutcomes:
        return self.outcome_fit.refit()

    @cached_property
    def propensity(self) -> Propensity:
        return fit_propensity(self.design, self.observed, self.base.propensity)

    @cached_property
    def precision(self) -> Array:
        """Each row's weight: less where the outcome is noisy, or where effects have moved since."""
        mean = (self.means * self.propensity.matrix).sum(axis=1)
        fit = self.outcome_fit
        link: Link = fit.link if isinstance(fit, OutcomeFit) else "identity"
        variance = steepness(mean, link)
        residual = self.observed.y - own(self.means, self.observed.arm)
        fresh = recency(replace(self.design, rows=self.plain), self.observed, residual)
        return fresh / (0.8 * variance / variance.mean() + 0.2)

    @cached_property
    def pooled_trees(self) -> Predictor:
        """S's trees, which take the arm as their last feature."""
        fit = self.outcome_fit
        assert isinstance(fit, OutcomeFit)
        design = replace(self.design, rows=self.design.rows.plus(self.observed.arm + 1))
        target = fit.target(np.arange(len(self.observed)))
        target = replace(target, offset=target.start() - fit.shared.held_out)
        return cross_fit(design, target, smooth=False).refit()


@dataclass(frozen=True)
class Candidate:
    held_out: Array
    """A prediction for every training row, from models that did not see it."""
    refit: Callable[[], Part]


class Pair:
    """One arm against control, as the weighted regression whose loss is the R-loss."""

    def __init__(self, nuisances: Nuisances, arm: int) -> None:
        self.nuisances, self.arm, self.design = nuisances, arm, nuisances.design
        observed, propensity = nuisances.observed, nuisances.propensity
        chances = propensity.matrix[:, [0, arm]]
        inside = (observed.arm == 0) | (observed.arm == arm)
        self.rows = rows = np.flatnonzero(inside & (chances[:, 0] > 0) & (chances[:, 1] > 0))
        self.treated = observed.arm[rows] == arm
        if min(self.treated.sum(), (~self.treated).sum()) < 2:
            raise UpliftError(
                f"No customers could have had both {observed.labels[arm]!r} and the control "
                f"{observed.labels[0]!r}, so its uplift cannot be estimated. Run an experiment."
            )
        self.e = e = chances[rows, 1] / chances[rows].sum(axis=1)
        self.y, self.means = observed.y[rows], nuisances.means[:, [0, arm]][rows]
        residual = self.y - (1 - e) * self.means[:, 0] - e * self.means[:, 1]
        # Reweighting to the working propensities keeps logged ones in charge.
        tilt = (own(propensity.matrix, observed.arm) / propensity.own)[rows]
        gap = self.treated - e
        self.target = Target(rows, residual / gap, gap**2 * tilt * nuisances.precision[rows])
        other = np.abs(gap) if self.design.size >= LARGE else np.full(len(rows), 0.5)
        rate = _MOST_PER_MATCH * other / np.maximum(1 - other, _MOST_PER_MATCH * other)
        self.drawn = uniform(rows, self.design.seed, arm) < rate
        self.thinned = replace(self.target, weight=self.target.weight / rate).take(self.drawn)

    def additive(self) -> Candidate:
        fit = cross_fit(self.design, self.thinned, trees=False, products=True)
        return Candidate(fit.held_out, lambda: DirectEffect(fit.refit()))

    def relative(self) -> Candidate:
        return self._on_link(lambda t: cross_fit(self.design, t, trees=False, products=True))

    def terms(self) -> Candidate:
        fit = self._terms(self.thinned)
        return Candidate(fit.held_out, lambda: DirectEffect(fit.refit()))

    def relative_terms(self) -> Candidate:
        return self._on_link(self._terms)

    def _terms(self, target: Target) -> CrossFit:
        assert self.design.shapes is not None
        root = np.ones((1, len(target.y)))
        return cross_fit_terms(self.design, target, root, self.design.shapes.appeal(6))[0]

    def _on_link(self, regress: Callable[[Target], CrossFit]) -> Candidate:
        """An effect on the link's scale, so larger where the baseline is."""
        outcome = self._built_in()
        intercept = float(outcome.intercepts[[0, self.arm]].mean())
        scale = steepness(to_mean(outcome.shared.held_out + intercept, outcome.link), outcome.link)
        target, unit = self.thinned, scale[self.thinned.rows]
        fit = regress(replace(target, y=target.y / unit, weight=target.weight * unit**2))
        return Candidate(
            fit.held_out * scale, lambda: DirectEffect(fit.refit(), outcome.link, intercept)
        )

    def r(self) -> Candidate:
        fit = cross_fit(self.design, self.thinned, smooth=False)
        return Candidate(fit.held_out, lambda: DirectEffect(fit.refit()))

    def x(self, smooth: bool = False) -> Candidate:
        treated = self._imputed(self.treated, self.y - self.means[:, 0], smooth)
        control = self._imputed(~self.treated & self.drawn, self.means[:, 1] - self.y, smooth)
        propensity = self._propensity_for_new_rows()
        e = to_mean(propensity.margin(self.design.rows), "logit")
        return Candidate(
            e * control.held_out + (1 - e) * treated.held_out,
            lambda: XEffect(treated.refit(), control.refit(), propensity),
        )

    def _imputed(self, side: Array, effects: Array, smooth: bool) -> CrossFit:
        rows, estimator = self.rows[side], self.nuisances.base.effect
        if estimator is not None:
            target = Target(rows, effects[side], np.ones(len(rows)))
            return cross_fit_estimator(self.design, target, estimator)
        target = Target(rows, effects[side], self.nuisances.precision[rows])
        outcome = self.nuisances.outcome_fit
        if isinstance(outcome, OutcomeFit) and outcome.terms:
            # Trees would spend themselves on what the terms already have.
            terms = outcome.terms[self.arm]
            target = replace(target, offset=terms.held_out[rows])
            return cross_fit(self.design, target, smooth=smooth).plus(terms)
        return cross_fit(self.design, target, smooth=smooth)

    def _propensity_for_new_rows(self) -> Predictor:
        if np.ptp(self.e) < 1e-9:
            return Regression(Smooth(to_margin(float(self.e[0]), "logit"), [], []))
        part = evenly_spaced(len(self.rows), 20_000)
        logit = np.clip(np.log(self.e[part] / (1 - self.e[part])), -4, 4)
        target = Target(self.rows[part], logit, np.ones(len(logit)))
        lines = replace(self.design, basis=replace(self.design.basis, joint=None))
        return cross_fit(lines, target, trees=False).refit()

    def _built_in(self) -> OutcomeFit:
        assert isinstance(self.nuisances.outcome_fit, OutcomeFit)
        return self.nuisances.outcome_fit
