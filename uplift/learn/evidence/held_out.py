"""What is known about a fitted model, from rows that it was not fitted on."""

import html
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from uplift.amounts import LargeAmounts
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
from uplift.observed import own

_TRIAL_ROWS = 120_000
_JUDGED_ROWS = 250_000
_CHOICE_Z = 2.6
"""A second look at the same rows, so a stricter bar than the ranking's."""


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
    choice_gain: Estimate | None = None
    """With several arms: the held-out effect of each row's best, less that of the best overall."""
    large_amounts: LargeAmounts | None = None
    adjusted_for: str | None = None
    """The feature that showed claimed probabilities to be false."""

    @property
    def choice_proven(self) -> bool:
        return (
            self.choice_gain is not None
            and self.choice_gain.estimate > _CHOICE_Z * self.choice_gain.se
        )

    @property
    def proven(self) -> bool:
        """Whether held-out rows show differences between customers: in rank, or in best arm."""
        return self.choice_proven or (self.evaluation is not None and self.evaluation.proven)

    def _repr_html_(self) -> str:
        kinds = ("naive", "ipw", "doubly_robust")
        effects = {a.arm: {kind: format(getattr(a, kind)) for kind in kinds} for a in self.arms}
        notes = "".join(f"<p>{html.escape(warning)}</p>" for warning in self.warnings)
        judged = self.evaluation._repr_html_() if self.evaluation else ""
        return pd.DataFrame(effects).T.to_html() + notes + judged

    @property
    def warnings(self) -> list[str]:
        found = [text for arm in self.arms if (text := arm.warning or arm.imbalance)]
        if self.adjusted_for:
            found.append(
                f"The arms were declared random, or their probabilities logged, but "
                f"{self.adjusted_for!r} predicts who got them. The probabilities were estimated "
                "instead; check whether rows were dropped, such as bounces."
            )
        if self.large_amounts:
            found.append(self.large_amounts.sentence)
        if not self.proven:
            found.append(
                "The ranking is unproven: on held-out rows it did not beat a random order. "
                "Rely on the average effect, not on differences between customers."
            )
        return found


@dataclass(frozen=True)
class _Judgement:
    evaluation: Evaluation | None = None
    harm_below: float | None = None
    rules: list[Rule] = field(default_factory=list)
    choice_gain: Estimate | None = None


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
    sizes = np.bincount(part.observed.arm, minlength=len(part.observed.labels))
    return bool(sizes.min() < MIN_ARM_ROWS)


def _gather(training: Training, final: Fit, seen: Training, trial: Fitted | None) -> Evidence:
    n = len(training)
    sample = training.take(np.arange(n)[evenly_spaced(n, 20_000)])
    prediction = final.fitted.predict_rows(sample.rows)
    judged = _judge(training, final, seen, trial) if trial else _Judgement()
    arms = range(1, len(training.observed.labels))
    return Evidence(
        n_rows=n,
        arms=[diagnose(training, final.nuisances, arm, final.errors[arm - 1]) for arm in arms],
        standings=final.standings,
        evaluation=judged.evaluation,
        harm_below=judged.harm_below,
        choice_gain=judged.choice_gain,
        mean_baseline=float(prediction.baseline.mean()),
        outcome_variance=float(training.observed.y.var()),
        rules=judged.rules,
        drivers=drivers(final.fitted, sample.rows),
        profile=profile_scores(training.features, sample.rows.codes, prediction.uplift),
    )


def _judge(training: Training, final: Fit, seen: Training, trial: Fitted) -> _Judgement:
    rows = np.arange(len(seen), min(len(training), len(seen) + _JUDGED_ROWS))
    if _too_few(unseen := training.take(rows)):
        return _Judgement()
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
        return _Judgement()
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
    harm_below = _harm(score[keep], comparison.effects, comparison.groups)
    return _Judgement(evaluation, harm_below, rules, _choice_gain(held_out, chosen, uplift))


def _choice_gain(rows: EvaluationRows, chosen: Array, uplift: Array) -> Estimate | None:
    """Against whichever arm does best for everyone on these rows, which errs toward that arm."""
    if uplift.shape[1] < 2 or rows.means is None:
        return None
    observed, means = rows.observed, rows.means
    keep = np.flatnonzero(rows.comparable[:, 1:].all(axis=1))
    got = observed.arm[:, None] == np.arange(means.shape[1])
    values = means + got * ((observed.y - own(means, observed.arm)) / rows.probability)[:, None]
    if len(keep) < MIN_ARM_ROWS:
        return None
    overall = 1 + values[keep, 1:].mean(axis=0).argmax()
    return Estimate.mean((own(values, chosen) - values[:, overall])[keep], observed.clusters(keep))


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
