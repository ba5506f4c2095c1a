"""Propose: who is eligible, and what each arm would earn for each of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.campaign import series
from uplift.campaign.eligibility import Eligibility, Reason
from uplift.campaign.ids import IdSpelling, Keys
from uplift.campaign.inputs import FeatureSummary, Inputs
from uplift.campaign.shared import Shared
from uplift.campaign.windows import Dates, Window, days_after
from uplift.decide.economics import Economics
from uplift.decide.forecast import Forecast
from uplift.report import refusals
from uplift.report.results.campaigns import NobodyEligible
from uplift_db.sources.audience import read_audience
from uplift_db.sources.feed import Feed
from uplift_db.sources.keys import ID_SAMPLE
from uplift_db.sources.opt_outs import OptOuts, read_opt_outs
from uplift_db.sources.reader import Sources
from uplift_db.sources.shard import Sample, Shard
from uplift_db.store import frozen
from uplift_flows.context import Context
from uplift_flows.scoring.scorer import Scorer, Scores
from uplift_flows.targeting.request import Request
from uplift_flows.targeting.spool import Spool

_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Proposal:
    request: Request
    scorer: Scorer
    economics: Economics
    dates: Dates
    wave: int
    scores: Scores
    baseline: Array
    """What costs are budgeted by: the model's, or a rough one."""
    spool: Spool
    left_out: dict[Reason, int]
    opt_outs: OptOuts | None
    inputs: Inputs
    id_sample: list[str]
    granted: Array | None = None
    """Per customer, a bit for each arm that a portfolio left room for."""

    @property
    def forecast(self) -> Forecast:
        return replace(self.scores.forecast, baseline=self.baseline)


def propose(
    context: Context, request: Request, file: IO[bytes], shared: Shared | None
) -> Proposal | NobodyEligible:
    program, spool = request.program, Spool(file)
    scorer = Scorer.live(context, program, required=program.history is not None)
    economics = scorer.economics
    with context.sources(program, request.moment) as sources:
        feed, rule = Feed(sources), context.id_rule(sources)
        dates = Dates.of(
            program, request.starts_at, feed.by_date, shared.portfolio if shared else None
        )
        wave = series.next_wave(request.past, program.campaign.waves, dates)
        open_ = [campaign for campaign in request.past if campaign.overlaps(dates)]
        opt_outs = read_opt_outs(sources)
        opted_out = opt_outs.keys(rule) if opt_outs else Keys([])
        eligibility = Eligibility(
            program, rule, wave, opted_out, frozen.members(context.database, open_, rule), shared
        )
        sample, counts = Sample(_SAMPLE_ROWS), np.zeros(len(Reason), int)

        def eligible() -> Iterator[Shard]:
            for shard in read_audience(sources, scorer.features, scorer.programs):
                sample.add(shard)
                reasons = eligibility.reasons(shard.ids, shard.array("unit"))
                counts[:] += np.bincount(reasons, minlength=len(Reason))
                if (keep := reasons == Reason.ELIGIBLE).any():
                    yield shard.where(keep)

        parts = context.stage("score the audience", lambda: spool.score(scorer, eligible()))
        left_out = {why: int(counts[why]) for why in Reason if why}
        if not parts:
            first = min(open_, key=lambda campaign: campaign.busy_until, default=None)
            return NobodyEligible(
                program, left_out, (first.name, first.busy_until) if first else None
            )
        scores = Scores.join(parts)
        if (seconds := scores.ids.seconds(rule)).any():
            scores, left_out[Reason.SECOND_ID] = scores.where(~seconds), int(seconds.sum())
            spool.keep(~seconds)
        baseline = scores.baseline
        if scorer.model is None and economics.per_outcome.any():
            baseline = np.full(len(scores), _rough_baseline(sources, scores, request), "f4")
    rows = sample.rows()
    ids = rows.about["id"].to_pylist()[evenly_spaced(len(rows), ID_SAMPLE)]
    spelling = IdSpelling.of(ids, rule)
    inputs = Inputs(
        sample.seen,
        spelling,
        [FeatureSummary.of(name, rows.features[name]) for name in scorer.features],
        len(opt_outs.ids) if opt_outs else 0,
        spelling.strangers(opt_outs.sample) if opt_outs else 0.0,
    )
    return Proposal(
        request,
        scorer,
        economics,
        dates,
        wave,
        scores,
        baseline,
        spool,
        left_out,
        opt_outs,
        inputs,
        ids,
    )


def _rough_baseline(sources: Sources, scores: Scores, request: Request) -> float:
    """With no model, redemptions are budgeted at twice the last window's outcome."""
    program, moment = sources.program, request.moment
    events = Feed(sources).totals(
        Window(days_after(moment, -program.need_window(), program.zone), moment)
    )
    y = events["y"].to_numpy()[Keys([scores.key]).holds(events["key"].to_numpy())]
    doubled = 2 * float(np.nansum(y)) / len(scores)
    if not program.outcome.amount:
        return min(doubled, 1) if doubled and not program.outcome.avoid else 1
    if doubled <= 0 and request.settings.budget is not None and not len(events):
        raise refusals.unbudgetable_discount()
    # A lapsed audience is budgeted as if everyone came back.
    return doubled if doubled > 0 or not len(events) else float(np.nanmean(events["y"]))
