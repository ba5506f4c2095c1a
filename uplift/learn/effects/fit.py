"""One fit of one learner, from prepared rows to a predictor."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from uplift.errors import UpliftError, listing
from uplift.learn.effects.blend import CandidateScore, blend, mixing, rivals
from uplift.learn.effects.candidates import BaseModels, Nuisances, Pair
from uplift.learn.effects.fitted import Effect, Fitted, Part, SEffect, TEffect
from uplift.learn.effects.outcomes import Outcomes
from uplift.learn.training import Training

Learner = Literal["auto", "x", "t", "s"]


@dataclass(frozen=True)
class Fit:
    fitted: Fitted
    nuisances: Nuisances
    standings: list[CandidateScore]
    errors: list[float | None]
    """Per arm, as `Blend.error`."""


def fit(training: Training, learner: Learner, base: BaseModels) -> Fit:
    if learner not in get_args(Learner):
        raise UpliftError(f"learner is one of {listing(get_args(Learner))}, not {learner!r}.")
    observed = training.observed
    nuisances = Nuisances(training, base, pooled=learner == "s")
    arms = range(1, len(observed.labels))
    standings, pull = [], np.eye(len(arms) + 1, len(arms))
    errors: list[float | None] = [None] * len(arms)
    if learner == "auto":
        blends = [blend(pair, rivals(pair)) for pair in (Pair(nuisances, arm) for arm in arms)]
        effects, pull = [b.effect for b in blends], mixing(nuisances, blends)
        standings = [standing for b in blends for standing in b.standings]
        errors = [b.error for b in blends]
    else:
        effects = [Effect(0.0, [1.0], [_single(nuisances, learner, arm)]) for arm in arms]
    fitted = Fitted(
        observed.labels,
        training.features,
        nuisances.outcomes,
        effects,
        pull,
        observed.binary,
        bool(base),
        [float(observed.y.min()), float(observed.y.max())],
    )
    return Fit(fitted, nuisances, standings, errors)


def _single(nuisances: Nuisances, learner: Learner, arm: int) -> Part:
    outcomes = nuisances.outcomes
    if learner == "x":
        return Pair(nuisances, arm).x(smooth=True).refit()
    if learner == "s" and isinstance(outcomes, Outcomes):
        return SEffect(outcomes.link, outcomes.intercepts, arm, nuisances.pooled_trees)
    return TEffect(outcomes, arm)
