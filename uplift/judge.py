"""`evaluate` and `compare`: the public ways to judge scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uplift.amounts import Cap, bounded
from uplift.arrays import Array
from uplift.errors import UpliftError, listing
from uplift.estimate import Estimate
from uplift.evaluation.curves import Evaluation, as_html
from uplift.evaluation.ranking import Ranking
from uplift.evaluation.rows import EvaluationRows
from uplift.observed import Observed, check_aligned, numbers, observe
lazy from uplift.learn.effects.judging import fitted_rows


@dataclass(frozen=True)
class Difference:
    """The first score's areas less the second's, with paired intervals."""

    qini: Estimate
    autoc: Estimate

    def _repr_html_(self) -> str:
        return as_html(vars(self))


def evaluate(
    score: Any,
    arm: Any,
    y: Any,
    control: Any,
    propensity: Any = None,
    *,
    treatment: Any = None,
    groups: Any = None,
    X: Any = None,
    cap: Cap = "auto",
) -> Evaluation:
    """Judge a score on rows that had no part in fitting it.

    `score` is one column, or `predict`'s frame, in which case each row is judged on its best
    arm. With several arms, one column needs `treatment` (or a Series named after its arm).
    `propensity` is each row's probability of the arm that it got. Without it the rows must come
    from a plain randomized test, unless the features `X` are given: then it is estimated, and
    in either case `X` makes the estimates doubly robust. `cap` bounds large amounts, as in fitting.
    """
    check_aligned(score=score, arm=arm, y=y, propensity=propensity, groups=groups, X=X)
    rows = _rows(arm, y, control, propensity, groups, X, cap)
    return rows.judge(*_read(rows.observed.labels, score, treatment))


def compare(
    score: Any,
    other: Any,
    arm: Any,
    y: Any,
    control: Any,
    propensity: Any = None,
    *,
    treatment: Any = None,
    groups: Any = None,
    X: Any = None,
    cap: Cap = "auto",
) -> Difference:
    """Whether `score` ranks one arm's effect better than `other` does; see `evaluate`."""
    check_aligned(score=score, other=other, arm=arm, y=y, propensity=propensity, groups=groups, X=X)
    rows = _rows(arm, y, control, propensity, groups, X, cap)
    first, chosen = _read(rows.observed.labels, score, treatment)
    second, also = _read(rows.observed.labels, other, treatment)
    if (chosen != also).any():
        raise UpliftError("Both scores must be for the same arm; name it with treatment=.")
    keep, comparison = rows.comparison(chosen)
    a, b = Ranking(first[keep]), Ranking(second[keep])
    return Difference(
        comparison.area(a.qini_weights() - b.qini_weights()),
        comparison.area(a.autoc_weights() - b.autoc_weights()),
    )


def evaluation_rows(observed: Observed, features: Any = None) -> EvaluationRows:
    """With features, outcomes and any unknown propensities are fitted out of fold."""
    if features is None:
        return EvaluationRows.as_logged(observed)
    return fitted_rows(observed, features)


def _rows(
    arm: Any, y: Any, control: Any, propensity: Any, groups: Any, X: Any, cap: Cap
) -> EvaluationRows:
    if propensity is None and X is None:
        propensity = "randomized"
    observed = observe(arm, y, control, propensity, groups)
    return evaluation_rows(replace(observed, y=bounded(observed.y, cap)[0]), X)


def _read(labels: list[Any], score: Any, treatment: Any) -> tuple[Array, Array]:
    """The score as numbers, and the arm that each is for."""

    def index(label: Any) -> int:
        if label not in labels[1:]:
            raise UpliftError(
                f"Say which arm the score is for, with treatment= one of {listing(labels[1:])}; "
                f"found {label!r}."
            )
        return labels.index(label)

    if isinstance(score, pd.DataFrame) and score.shape[1] > 1 and treatment is None:
        indexes = np.array([index(label) for label in score.columns])
        values = np.column_stack([numbers(score[label], "score") for label in score.columns])
        return values.max(axis=1), indexes[values.argmax(axis=1)]
    if isinstance(score, pd.DataFrame):
        score = score[treatment] if treatment in score.columns else score.squeeze(axis=1)
    if treatment is None:
        treatment = labels[1] if len(labels) == 2 else getattr(score, "name", None)
    values = numbers(np.ravel(score) if np.shape(score)[1:] == (1,) else score, "score")
    return values, np.full(len(values), index(treatment))
