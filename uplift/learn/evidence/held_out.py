"""What is known about a fitted model, from rows that it was not fitted on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.errors import UpliftError
from uplift.estimate import Estimate
from uplift.evaluation.curves import Evaluation
from uplift.evaluation.rows import EvaluationRows
from uplift.learn.effects.blend import CandidateScore
from uplift.learn.effects.candidates import BaseModels
from uplift.learn.effects.fit import Fit, Learner, fit
from uplift.learn.effects.fitted import Fitted
from uplift.learn.evidence.diagnostics import ArmDiagnostics, diagnose
from uplift.learn.evidence.drift import Profile, profile_scores
from uplift.learn.evidence.explain import Driver, drivers
from uplift.learn.evidence.rules import Rule, grow_rules
from uplift.learn.training import MIN_ARM_ROWS, Training

_TRIAL_ROWS = 120_000
_JUDGED_ROWS = 250_000


@dataclass(frozen=True)
class Evidence:
    n_rows: int
    arms: list[ArmDiagnostics]
    standings: list[CandidateScore]
    evaluation: Evaluation | None
    """Of the same learner fitted on part of the rows; None where they are too few to split."""
    harm_below: float | None
    """Uplift under which held-out rows showed harm; None where they showed none."""
    mean_baseline: float
    outcome_variance: float
    rules: list[Rule]
    drivers: list[Driver]
    profile: Profile

    @property
    def proven(self) -> bool:
        return self.evaluation is not None and self.evaluation.proven

    @property
    def warnings(self) -> list[str]:
        found = [text for arm in self.arms if (text := arm.warning or arm.imbalance)]
        if not self.proven:
            found.append(
                "The ranking is unproven: on held-out rows it did not beat a random order. "
                "Rely on the average effect, not on differences between customers."
            )
        return found


def fit_with_evidence(training: Training, learner: Learner) -> tuple[Fitted, Evidence]:
    """Fit on all rows; and repeat the whole fit, blend included, on some, to judge on others."""
    n = len(training)
    cut = training.cut(min(2 * n // 3, max(_TRIAL_ROWS, n // 6)))
    seen = training.take(np.arange(cut))
    with ThreadPoolExecutor(1) as background:
        trial = background.submit(_trial, seen, learner)
        final = fit(training, learner, BaseModels())
    return final.fitted, _gather(training, final, seen, trial.result())


def _trial(seen: Training, learner: Learner) -> Fitted | None:
    if _too_few(seen):
        return None
    try:
        return fit(seen, learner, BaseModels()).fitted
    except UpliftError:  # A part of the rows can lack the overlap that the whole has.
        return None


def _too_few(part: Training) -> bool:
    return np.bincount(part.observed.arm, minlength=len(part.observed.labels)).min() < MIN_ARM_ROWS


def _gather(training: Training, final: Fit, seen: Training, trial: Fitted | None) -> Evidence:
    n = len(training)
    sample = training.take(np.arange(n)[evenly_spaced(n, 20_000)])
    prediction = final.fitted.predict_rows(sample.rows)
    evaluation, harm_below, rules = (trial and _judge(training, final, seen, trial)) or (
        None,
        None,
        [],
    )
    arms = range(1, len(training.observed.labels))
    return Evidence(
        n_rows=n,
        arms=[diagnose(training, final.nuisances, arm) for arm in arms],
        standings=final.standings,
        evaluation=evaluation,
        harm_below=harm_below,
        mean_baseline=float(prediction.baseline.mean()),
        outcome_variance=float(training.observed.y.var()),
        rules=rules,
        drivers=drivers(final.fitted, sample.rows),
        profile=profile_scores(training.features, sample.rows.codes, prediction.uplift),
    )


def _judge(
    training: Training, final: Fit, seen: Training, trial: Fitted
) -> tuple[Evaluation, float | None, list[Rule]] | None:
    rows = np.arange(len(seen), min(len(training), len(seen) + _JUDGED_ROWS))
    if _too_few(unseen := training.take(rows)):
        return None
    propensity = final.nuisances.propensity
    held_out = EvaluationRows(
        unseen.observed,
        propensity.own[rows],
        propensity.comparable[rows],
        final.nuisances.means[rows],
    )
    uplift = trial.predict_rows(unseen.rows).uplift.astype(np.float64)
    score, chosen = uplift.max(axis=1), uplift.argmax(axis=1) + 1
    try:
        keep, comparison = held_out.comparison(chosen)
    except UpliftError:
        return None
    evaluation = held_out.judge(score, chosen)
    points = evaluation.curve
    kept = np.unique(np.r_[: len(points) : len(points) // 200 + 1, points.lift.argmax(), -1])
    evaluation = replace(evaluation, curve=points.iloc[np.unique(kept % len(points))])
    grown_on = seen.rows.take(evenly_spaced(len(seen), 20_000))
    rules = grow_rules(
        training.features,
        grown_on.codes,
        trial.predict_rows(grown_on).uplift.max(axis=1),
        training.table.take(unseen.source[keep]),
        comparison,
    )
    return evaluation, _harm(score[keep], comparison.effects, comparison.groups), rules


def _harm(score: Array, effects: Array, groups: Array | None) -> float | None:
    """The mildest of three cut-offs under which the measured effect is clearly negative."""
    negative = score[score < 0]
    if len(negative) < 30:
        return None
    for limit in (0.0, *np.quantile(negative, [0.5, 0.25])):
        below = score < limit
        measured = Estimate.mean(effects[below], None if groups is None else groups[below])
        # Three looks, so a stricter bar than one would need.
        if measured.estimate < -2.3 * measured.se:
            return float(limit)
    return None
