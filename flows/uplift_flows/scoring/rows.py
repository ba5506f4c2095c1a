"""The audience as rows of `uplift.scores`."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
import pyarrow as pa

from uplift.estimate import Z
from uplift_db.postgres.wire import Encoded, as_binary
from uplift_db.sources.audience import read_audience
from uplift_db.sources.reader import Sources
from uplift_flows.scoring.scorer import Scorer, Scores


class ScoreRows:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.economics = scorer, scorer.economics
        self._parts: list[Scores] = []

    def encoded(self, sources: Sources) -> Generator[Encoded]:
        shards = read_audience(sources, self.scorer.features, self.scorer.programs)
        with closing(
            self.scorer.stream(shards, lambda _, s: (s, as_binary(self._table(s))))
        ) as done:
            for scores, encoded in done:
                self._parts.append(scores)
                yield encoded

    def scores(self) -> Scores:
        """Of everyone, once `encoded` has run out."""
        parts, self._parts = self._parts, []
        return Scores.join(parts)

    def _table(self, scores: Scores) -> pa.Table:
        scorer, tables = self.scorer, []
        profit = scores.forecast.profit(self.economics)
        errors = scorer.errors(scores.baseline)
        for arm in map(scorer.labels.index, scorer.known_arms):
            uplift = scores.uplift[:, arm - 1]
            columns = {
                "arm": np.full(len(scores), arm, np.int16),
                "segment": scorer.segments(scores.baseline, uplift, profit[arm]).astype(np.int16),
                "uplift": uplift,
                "baseline": scores.baseline,
                "expected_profit": profit[arm],
                "reach": np.float32(Z) * errors[:, arm - 1],
                "customer_id": scores.customer_id,
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)
