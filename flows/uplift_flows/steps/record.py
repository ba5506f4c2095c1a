"""`record`: register a campaign that ran elsewhere, with the live model's predictions."""

import tempfile
from dataclasses import replace
from datetime import datetime
from functools import partial

from uplift import archive
from uplift.campaign.lifecycle import Campaign, Origin, State, check_name
from uplift.campaign.windows import Dates, decision_time
from uplift.decide.preview import Outlook
from uplift.history.clock import moment
from uplift.program.settings import Arm
from uplift.report import refusals
from uplift.report.results.campaigns import AlreadyMade, Made
from uplift_db.settings import scratch
from uplift_db.sources.feed import Feed
from uplift_db.sources.history import HistoryReader
from uplift_db.sources.shard import Shard
from uplift_db.store import frozen, portfolios
from uplift_flows.context import Context
from uplift_flows.learning import copies
from uplift_flows.learning.gather import as_batch
from uplift_flows.scoring.scorer import Scorer
from uplift_flows.targeting.publish import publication
from uplift_flows.targeting.recorded import as_decided, read_and_score
from uplift_flows.targeting.spool import Spool


def record(
    context: Context, name: str, source: str, campaign: str, as_of: datetime | None = None
) -> Made | AlreadyMade:
    with tempfile.TemporaryFile(dir=scratch()) as file:
        return _record(context, name, source, campaign, as_of, Spool(file))


def _record(
    context: Context, name: str, source: str, campaign: str, as_of: datetime | None, spool: Spool
) -> Made | AlreadyMade:
    applied, campaign = context.applied(name), check_name(campaign)
    program, state, past = applied.program, context.state(name), context.campaigns(name)
    if program.history is None:
        raise refusals.record_needs_history(program)
    if existing := next((c for c in past if c.name == campaign), None):
        return AlreadyMade(existing)
    scorer = Scorer.live(context, program)
    starts_at = decision_time(as_of, context.database.now(), program)
    with context.sources(program, starts_at) as sources:
        table, history = sources.tables.source(source), program.history
        optional = {key: getattr(history, key) for key in ("outcome", "experiment", "time")}
        found = {key: name if name and table.find(name) else None for key, name in optional.items()}
        history = history.model_copy(update=found | {"source": source})
        reader, backtest = HistoryReader(sources, history), history.outcome is not None
        scorer, scores, about = context.stage(
            "score the campaign", partial(read_and_score, scorer, reader, spool)
        )
        rows = Shard(about, about.select(["arm"]))  # The features wait in the spool.
        if history.time and as_of is None:
            starts_at = decision_time(moment(rows.array("time").min()), starts_at, program)
        dates = None if backtest else Dates.of(program, starts_at, Feed(sources).by_date)
    batch = as_batch(rows, program, history)
    estimated = not (history.propensity or history.randomized)
    recorded = as_decided(scorer, scores, spool, batch, estimated)
    seen = (
        (backtest or history.time)
        and scorer.stored
        and copies.in_sample(context, scorer.stored, past, batch, backtest)
    )
    if not seen and (other := copies.copy_of(context, past, batch, dates)):
        raise refusals.already_recorded(other.name)
    decided = recorded.decided
    economics, drift = decided.economics, scorer.drift(decided.scores)
    with context.database.begin() as connection:
        governing = portfolios.of_program(connection, name)
    with publication(context, spool) as pending:
        stored = Campaign(
            campaign_id=pending.campaign_id,
            program=name,
            program_version=applied.version,
            name=campaign,
            model_id=scorer.model_id,
            state=State.PUBLISHED,
            origin=Origin.BACKTEST if backtest else Origin.RECORD,
            arms=economics.labels,
            contacts=economics.send,
            channels=[program.arms.get(arm, Arm()).channel for arm in economics.labels],
            portfolio=governing.portfolio.name if governing else None,
            portfolio_version=governing.version if governing else None,
            as_of=starts_at,
            starts_at=starts_at,
            ends_at=dates.ends_at if dates else starts_at,
            busy_until=dates.busy_until if dates else starts_at,
            n_audience=len(rows),
            n_to_send=int(decided.counts @ economics.send),
            contact_cost=float(decided.counts @ economics.contact),
            expected_cost=recorded.expected_cost,
            predicted_profit=recorded.predicted_profit,
            prediction_se=decided.prediction_se,
            later_shares=scorer.later_shares,
            yes_no=bool(scorer.model and scorer.model.fitted_.binary),
            estimated=estimated,
            invalid_reason=refusals.IN_SAMPLE if seen else None,
        )

        def store() -> Made | AlreadyMade:
            pending.fill(
                stored, decided, frozen.outcome_chunks(batch.y, decided.sizes) if backtest else []
            )
            cautions = scorer.cautions(drift)
            made = Made(
                stored, program, replace(cautions, evidence=cautions.evidence + reader.notes)
            )
            return pending.store(made, past, state, archive.dumps(Outlook(drift)))

        return context.stage("store", store)
