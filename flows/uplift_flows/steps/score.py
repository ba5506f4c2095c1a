"""Refreshing `uplift.scores`, and previewing the decision."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from uplift import archive
from uplift.decide.economics import Economics
from uplift.errors import UpliftError, listing
from uplift.report import sentences
from uplift_db import bulk, campaigns
from uplift_db.database import insert, lock_program, next_id, run
from uplift_db.snapshot import snapshot
from uplift_db.sources import Shard, Sources
from uplift_db.wire import Encoded, as_binary
from uplift_flows.steps.context import Context, Result
from uplift_flows.steps.eligibility import Eligibility
from uplift_flows.steps.outlook import outlook
from uplift_flows.steps.scoring import Scorer, Scores


def score(context: Context, name: str) -> Result:
    program = context.program(name).program
    program.need_audience()
    scorer, economics = Scorer.live(context, program), Economics.of(program)
    if not scorer.known:
        raise UpliftError(
            f"The live model knows none of the arms {listing(program.treatments)}. Check their "
            "spelling, or run `uplift target` to explore them."
        )
    result = context.stage("score the audience", lambda: _score(context, scorer, economics))
    bulk.sweep(context.database, "_scores")
    return result


def _score(context: Context, scorer: Scorer, economics: Economics) -> Result:
    program, database = scorer.program, context.database
    parts: list[Scores] = []

    def rows(sources: Sources) -> Generator[Encoded, None, None]:
        def finish(_: Shard, scores: Scores) -> tuple[Scores, Encoded]:
            return scores, as_binary(_table(scorer, economics, scores))

        with closing(scorer.stream(sources.audience(scorer.features), finish)) as stream:
            for scores, encoded in stream:
                parts.append(scores)
                yield encoded

    with database.begin() as connection:
        run_id = next_id(connection, "_score_runs", "run_id")
        with snapshot(database.source, program.timezone) as reader:
            sources, past = Sources(reader, program), campaigns.of_program(connection, program.name)
            eligibility = Eligibility.of(database, program, past, [], sources.excluded())
            with closing(rows(sources)) as encoded:
                table = bulk.fill_partition(connection, "_scores", run_id, encoded)
        with bulk.indexing(connection, table):
            scores = Scores.join(parts)
            parts.clear()
            eligible = eligibility.reasons(scores.key, scores.loose, scores.unit) == 0
            ahead = outlook(scorer, program.campaign, scores, eligible)
        lock_program(connection, program.name)
        run(connection, "DELETE FROM uplift._score_runs WHERE program = :name", name=program.name)
        row = {"program": program.name, "model_id": scorer.model_id}
        payload = archive.dumps(ahead)
        insert(
            connection,
            "_score_runs",
            [row | {"run_id": run_id, "arms": scorer.labels, "payload": payload}],
        )
        bulk.attach_partition(connection, "_scores", run_id)

    result = Result(row | {"n_scored": len(scores)}, [f"Scored {len(scores):,} customers."])
    if (plan := ahead.preview) and scorer.model:
        binary = scorer.model.fitted_.binary
        result.data |= asdict(plan) | {"curve": plan.curve.to_dict("records")}
        result.lines += sentences.plan(plan)
        (result.lines if plan.power.enough else result.warnings).extend(
            sentences.power(plan, binary)
        )
        result.charts.append(plan.plot)
    else:
        result.warnings.append("Nobody in the audience is eligible, so there is no preview.")
    scorer.caution(result, ahead.drift)
    return result


def _table(scorer: Scorer, economics: Economics, scores: Scores) -> pa.Table:
    profit, tables = economics.profit(scores.baseline, scores.uplift), []
    for arm in map(scorer.labels.index, scorer.known):
        uplift = scores.uplift[:, arm - 1]
        columns = {
            "arm": np.full(len(scores), arm, np.int16),
            "segment": scorer.segments(scores.baseline, uplift, profit[arm]).astype(np.int16),
            "uplift": uplift,
            "baseline": scores.baseline,
            "expected_profit": profit[arm],
            "customer_id": scores.ids,
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)
