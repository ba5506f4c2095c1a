"""What is known about a fitted model, from rows that it was not fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from uplift.arrays import Array, thin
from uplift.errors import UpliftError
from uplift.estimate import Estimate
from uplift.evaluation.api import Judged
from uplift.evaluation.curves import Evaluation
from uplift.learn.blend import Standing
from uplift.learn.candidates import BaseModels
from uplift.learn.diagnostics import ArmDiagnostics, diagnose
from uplift.learn.drift import Profile, profile_scores
from uplift.learn.explain import Driver, drivers
from uplift.learn.fit import Fit, Learner, fit
from uplift.learn.rules import Rule, grow_rules
from uplift.learn.training import MIN_ARM_ROWS, Training

_TRIAL_ROWS = 120_000
_JUDGED_ROWS = 250_000


@dataclass(frozen=True)
class Evidence:
    n_rows: int
    arms: list[ArmDiagnostics]
    standings: list[Standing]
    evaluation: Evaluation | None
    """Of the same recipe fitted on part of the rows; None where they are too few to split."""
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
        found = [arm.warning for arm in self.arms if arm.warning]
        if not self.proven:
            found.append(
                "The ranking is unproven: on held-out rows it did not beat a random order. "
                "Rely on the average effect, not on differences between customers."
            )
        return found


def gather(training: Training, final: Fit, learner: Learner) -> Evidence:
    n = len(training)
    sample = training.take(np.arange(n)[thin(n, 20_000)])
    prediction = final.fitted.predict_rows(sample.rows)
    evaluation, harm_below, rules = _trial(training, final, learner) or (None, None, [])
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


def _trial(
    training: Training, final: Fit, learner: Learner
) -> tuple[Evaluation, float | None, list[Rule]] | None:
    """Repeat the whole fit, blend included, on some rows, and judge it on the others."""
    n, k = len(training), len(training.observed.labels)
    cut = training.cut(min(2 * n // 3, max(_TRIAL_ROWS, n // 8)))
    rows = np.arange(cut, min(n, cut + _JUDGED_ROWS))
    seen, unseen = training.take(np.arange(cut)), training.take(rows)
    sizes = [np.bincount(part.observed.arm, minlength=k).min() for part in (seen, unseen)]
    if min(sizes) < MIN_ARM_ROWS:
        return None
    propensity = final.nuisances.propensity
    judged = Judged(
        unseen.observed,
        propensity.own[rows],
        propensity.comparable[rows],
        final.nuisances.means[rows],
    )
    try:
        trial = fit(seen, learner, BaseModels()).fitted
        uplift = trial.predict_rows(unseen.rows).uplift.astype(np.float64)
        score, chosen = uplift.max(axis=1), uplift.argmax(axis=1) + 1
        keep, comparison = judged.comparison(chosen)
    except UpliftError:  # A part of the rows can lack the overlap that the whole has.
        return None
    evaluation = judged.judge(score, chosen)
    points = evaluation.curve
    shown = np.unique(np.r_[: len(points) : len(points) // 200 + 1, points.lift.argmax(), -1])
    evaluation = replace(evaluation, curve=points.iloc[np.unique(shown % len(points))])
    grown_on = seen.rows.take(thin(cut, 20_000))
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
