"""Registering a campaign that ran elsewhere, with the live model's predictions."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from uplift import archive
from uplift.arrays import blocks
from uplift.decide.assign import by_profit, ranks
from uplift.decide.economics import Economics, first_best, pick
from uplift.decide.preview import Outlook
from uplift.errors import UpliftError
from uplift.evaluation.api import Judged
from uplift.learn.succession import Batch, repeats
from uplift.observed import Observed
from uplift_db import campaigns, chunks, models
from uplift_db.snapshot import snapshot
from uplift_db.sources import Shard, Sources
from uplift_flows.steps import frozen, timing
from uplift_flows.steps.context import Context, Result
from uplift_flows.steps.gather import as_batch, gather
from uplift_flows.steps.publish import Decided, check_name, describe, publication
from uplift_flows.steps.scoring import Scorer, Scores

_CHUNK_ROWS = 100_000


def record(
    context: Context, name: str, source: str, campaign: str, as_of: datetime | None = None
) -> Result:
    applied, campaign = context.program(name), check_name(campaign)
    program = applied.program
    if program.history is None:
        raise UpliftError(f"record reads rows shaped like [history], and {name!r} has none.")
    with context.database.begin() as connection:
        if existing := campaigns.find(connection, name, campaign):
            return describe(context, existing, created=False)
    scorer, starts_at = Scorer.live(context, program), context.moment(as_of, program)
    history = program.history.model_copy(update={"source": source, "experiment": None})

    with snapshot(context.database.source, program.timezone) as reader:
        sources, table = Sources(reader, program), reader.source(source)
        if (split := program.history.experiment) and table.find(split):
            history = history.model_copy(update={"experiment": split})
        backtest = table.find(history.outcome) is not None
        dates = dict.fromkeys(("starts_at", "ends_at", "busy_until"), starts_at)
        dates = dates if backtest else timing.dates(sources, starts_at)
        rows = context.stage(
            "read the campaign",
            lambda: Shard.join(list(sources.history(history, scorer.features, backtest))),
        )
    batch = as_batch(rows, program, history)
    # Arms that the program does not list can be reviewed, but are never recommended.
    labels = [*scorer.labels, *(label for label in batch.labels if label not in scorer.labels)]
    scorer, economics = replace(scorer, labels=labels), Economics.of(program, labels)
    parts = list(blocks(len(rows), _CHUNK_ROWS))
    shards = [Shard(rows.about[part], rows.features[part]) for part in parts]
    scores = context.stage(
        "score the campaign",
        lambda: Scores.join(list(scorer.stream(shards, lambda _, s: s))),
    )
    estimated = not (history.propensity or history.randomized)
    observed = Observed(
        batch.labels,
        batch.arm,
        scores.baseline.astype(float),
        batch.known,
        batch.unit,
        batch.experiment,
    )
    judged = Judged.of(observed, rows.features if estimated else None)
    places = np.array([labels.index(label) for label in batch.labels], np.int8)
    chances = np.zeros((len(rows), len(labels)))
    chances[:, places] = np.where(judged.comparable, batch.known, 0)

    profit, arm = economics.profit(scores.baseline, scores.uplift), places[batch.arm]
    offered = [label == program.control or label in program.arms for label in labels]
    recommended = first_best(np.where(np.array(offered)[:, None], profit, np.nan))
    row = dates | {
        "program": name,
        "program_version": applied.version,
        "campaign": campaign,
        "origin": "backtest" if backtest else "record",
        "status": "published",
        "as_of": starts_at,
        "send_until": None,
        "expected_cost": float(
            pick(economics.cost(scores.baseline, scores.uplift), arm).sum(dtype="f8")
        ),
        "predicted_profit": float(np.nansum(pick(profit, arm), dtype="f8")),
        "yes_no": bool(scorer.model and scorer.model.fitted_.binary),
        "estimated": estimated,
        "doubt": _in_sample(context, name, batch) if backtest else None,
        "payload": archive.dumps(Outlook(drift := scorer.drift(scores))),
    }
    sizes = [len(shard) for shard in shards]
    decided = Decided(
        scorer,
        economics,
        scores,
        arm,
        recommended,
        ranks(by_profit(profit, recommended)),
        lambda part: (judged.probability[part], chances[part]),
        sizes,
        frozen.outcome_chunks(batch.y, sizes) if backtest else None,
    )
    with publication(context, (chunks.pack(shard.features) for shard in shards)) as pending:
        stored, created = context.stage("store", lambda: pending.publish(row, decided, None))
    result = describe(context, stored, created)
    if row["doubt"]:
        result.warnings.append(str(row["doubt"]))
    scorer.caution(result, drift)
    return result


def _in_sample(context: Context, name: str, batch: Batch) -> str | None:
    """Why a backtest proves nothing, if the live model was trained on its rows."""
    with context.database.begin() as connection:
        live, past = models.live(connection, name), campaigns.of_program(connection, name)
    if live is None:
        return None
    then = context.program(name, live.program_version).program
    with snapshot(context.database.source, then.timezone) as reader:
        seen = [row for row in past if row.campaign_id in live.seen_campaigns]
        trained_on = gather(context, Sources(reader, then), seen).batches
    if any(repeats(batch, other).mean() > 0.05 for other in trained_on):
        return "The model was trained on these rows, so they cannot test it."
    return None
