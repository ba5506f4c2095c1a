"""A campaign that ran elsewhere, as decisions that can be frozen beside the live model's view."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from uplift.arrays import blocks
from uplift.decide.assign import ranks
from uplift.decide.blocks import by_profit
from uplift.decide.economics import first_best, pick
from uplift.judge import evaluation_rows
from uplift.learn.retraining import Batch, row_limit
from uplift.observed import Observed, check_number_of_arms
from uplift_db.settings import scratch
from uplift_db.sources.history import HistoryReader
from uplift_db.sources.shard import Shard, Spill
from uplift_db.store import chunks
from uplift_flows.scoring.scorer import Scorer, Scores
from uplift_flows.targeting.publish import Decided
from uplift_flows.targeting.spool import Spool

_CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class Recorded:
    decided: Decided
    expected_cost: float
    predicted_profit: float


def read_and_score(
    scorer: Scorer, reader: HistoryReader, spool: Spool
) -> tuple[Scorer, Scores, pa.Table]:
    """A scorer that speaks of the campaign's arms too, its scores, and the rows' `about`."""
    features, programs, arms, about = scorer.features, scorer.programs, set(), []

    def shards(spill: Spill) -> Iterator[Shard]:
        for plain in spill.parts(row_limit(len(features))):
            rows = reader.for_record(plain, features, programs)
            about.append(rows.about)
            for part in blocks(len(rows), _CHUNK_ROWS):
                yield Shard(rows.about[part], rows.features[part])

    with tempfile.TemporaryFile(dir=scratch()) as file:
        spill = Spill(file)
        for shard in reader.plain_rows(features, programs):
            spill.add(shard)
            arms.update(shard.about["arm"].unique().to_pylist())
        check_number_of_arms(sorted(arms))
        # Arms that the program does not list can be reviewed, but are never recommended.
        scorer = replace(scorer, labels=[*scorer.labels, *sorted(arms - {*scorer.labels})])
        scores = Scores.join(spool.score(scorer, shards(spill)))
    return scorer, scores, pa.concat_tables(about)


def as_decided(
    scorer: Scorer, scores: Scores, spool: Spool, batch: Batch, estimated: bool
) -> Recorded:
    program, labels, economics = scorer.program, scorer.labels, scorer.economics
    baseline = scores.baseline.astype(float)
    observed = Observed(
        batch.labels, batch.arm, baseline, batch.logged, batch.unit, batch.experiment
    )
    features = pa.concat_tables(map(chunks.unpack, spool)) if estimated else None
    fitted = evaluation_rows(observed, features)
    places = np.array([labels.index(label) for label in batch.labels], np.int8)
    chances = np.zeros((len(batch), len(labels)))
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
        spool.sizes,
    )
    cost = pick(economics.cost(scores.baseline, scores.uplift), arm).sum(dtype="f8")
    return Recorded(decided, float(cost), float(np.nansum(pick(profit, arm), dtype="f8")))
