"""What a history with times says of the share of each arm's lift that follows its window."""

from dataclasses import dataclass

import numpy as np

from uplift.amounts import bounded
from uplift.arrays import Array, sampled
from uplift.later import Share, attrition, measured_share, overlap
from uplift.learn.effects.candidates import BaseModels, Nuisances
from uplift.learn.estimators import UpliftModel
from uplift.learn.features import as_table
from uplift.learn.retraining import Batch
from uplift.learn.training import prepare
from uplift.observed import Observed, cluster_codes, own
from uplift.program.settings import Outcome

_MOST_ROWS = 400_000


@dataclass(frozen=True)
class Followed:
    """Every row of a history, with its `day` and its outcome after the window, or NaN."""

    batch: Batch
    day: Array
    later: Array


def history_shares(model: UpliftModel, history: Followed, outcome: Outcome) -> dict[str, Share]:
    keep = sampled(history.batch.unit, _MOST_ROWS / len(history.batch))
    batch, day, later = history.batch.where(keep), history.day[keep], history.later[keep]
    if not (seen := np.isfinite(later)).any():
        return {}
    if outcome.avoid:
        later = later - attrition(later, batch.y)
    predicted = model.predict_outcomes(batch.features).reindex(columns=batch.labels).to_numpy()
    baseline, uplift = predicted[:, 0], np.nan_to_num(predicted - predicted[:, :1])
    direct, carried = _of_later_sends(batch.key, day, own(uplift, batch.arm), outcome)
    y, later = (
        bounded(np.nan_to_num(v), outcome.cap if outcome.amount else "none")[0]
        for v in (batch.y, later)
    )
    chances = _chances(batch)
    shares: dict[str, Share] = {}
    for arm, label in enumerate(batch.labels[1:], 1):
        pair = chances[:, [0, arm]]
        rows = np.flatnonzero(seen & (pair > 0).all(axis=1) & np.isin(batch.arm, [0, arm]))
        found = measured_share(
            batch.arm[rows] == arm,
            pair[rows, 1] / pair[rows].sum(axis=1),
            baseline[rows],
            uplift[rows, arm],
            (y + carried)[rows],
            (later - direct)[rows],
            cluster_codes(batch.unit[rows]),
        )
        shares |= {label: found} if found else {}
    return shares


def _of_later_sends(key: Array, day: Array, effect: Array, outcome: Outcome) -> Array:
    """What a customer's later rows add to each row's follow-up: in their windows, and to carry."""
    window, follow = outcome.window_days or 0, outcome.days_followed
    order, found = np.lexsort((day, key)), np.zeros((2, len(key)))
    for lag in range(1, len(order)):
        rows, others = order[:-lag], order[lag:]
        gap = day[others] - day[rows]
        if not (near := (key[rows] == key[others]) & (gap < window + follow)).any():
            break
        rows, effects, gap = rows[near], effect[others[near]], gap[near]
        found[0, rows] += effects * overlap(gap, window, window, window + follow)
        found[1, rows] += np.maximum(effects, 0) * overlap(
            gap + window, follow, window, window + follow
        )
    return found


def _chances(batch: Batch) -> Array:
    if not np.isnan(batch.logged).any():
        return batch.logged
    observed = Observed(
        batch.labels, batch.arm, batch.y, batch.logged, batch.unit, batch.experiment
    )
    training = prepare(as_table(batch.features), observed, seed=0)
    return Nuisances(training, BaseModels()).propensity.matrix[np.argsort(training.source)]
