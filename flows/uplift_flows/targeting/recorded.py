"""A campaign that ran elsewhere, as decisions that can be frozen beside the live model's view."""

from dataclasses import dataclass, replace

import numpy as np

from uplift.arrays import blocks
from uplift.decide.assign import ranks
from uplift.decide.blocks import by_profit
from uplift.decide.economics import first_best, pick
from uplift.judge import evaluation_rows
from uplift.learn.retraining import Batch
from uplift.observed import Observed
from uplift_db.sources.shard import Shard
from uplift_flows.scoring.scorer import Scorer, Scores
from uplift_flows.targeting.publish import Decided

_CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class Recorded:
    decided: Decided
    shards: list[Shard]
    expected_cost: float
    predicted_profit: float


def as_decided(scorer: Scorer, rows: Shard, batch: Batch, estimated: bool) -> Recorded:
    program = scorer.program
    # Arms that the program does not list can be reviewed, but are never recommended.
    labels = [*scorer.labels, *(label for label in batch.labels if label not in scorer.labels)]
    scorer = replace(scorer, labels=labels)
    economics = scorer.economics
    shards = [
        Shard(rows.about[part], rows.features[part]) for part in blocks(len(rows), _CHUNK_ROWS)
    ]
    scores = Scores.join(list(scorer.stream(shards, lambda _, s: s)))
    baseline = scores.baseline.astype(float)
    observed = Observed(
        batch.labels, batch.arm, baseline, batch.logged, batch.unit, batch.experiment
    )
    fitted = evaluation_rows(observed, rows.features if estimated else None)
    places = np.array([labels.index(label) for label in batch.labels], np.int8)
    chances = np.zeros((len(rows), len(labels)))
    chances[:, places] = np.where(fitted.comparable, batch.logged, 0)
    profit, arm = scores.forecast.profit(economics), places[batch.arm]
    offered = [label == program.control or label in program.arms for label in labels]
    recommended = first_best(np.where(np.array(offered)[:, None], profit, np.nan))
    decided = Decided(
        scorer,
        economics,
        scores,
        arm,
        recommended,
        ranks(by_profit(profit, recommended)),
        lambda part: (fitted.probability[part], chances[part]),
        [len(shard) for shard in shards],
    )
    cost = pick(economics.cost(scores.baseline, scores.uplift), arm).sum(dtype="f8")
    return Recorded(decided, shards, float(cost), float(np.nansum(pick(profit, arm), dtype="f8")))
