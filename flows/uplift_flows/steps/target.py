"""Deciding, randomizing, freezing and publishing a campaign."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO

import numpy as np

from uplift import archive
from uplift.arrays import Array
from uplift.decide.assign import assign
from uplift.decide.economics import Economics
from uplift.errors import UpliftError
from uplift.observed import own
from uplift.program import Program
from uplift.review.window import Window, days_after
from uplift_db import campaigns, chunks
from uplift_db.settings import scratch
from uplift_db.snapshot import snapshot
from uplift_db.sources import Shard, Sources
from uplift_flows.steps import notices, timing
from uplift_flows.steps.context import Context, Result
from uplift_flows.steps.eligibility import Eligibility, Keys
from uplift_flows.steps.lists import refresh_opt_outs
from uplift_flows.steps.outlook import outlook
from uplift_flows.steps.publish import Decided, check_name, describe, publication
from uplift_flows.steps.scoring import Scorer, Scores


@dataclass
class _Audience:
    """The eligible customers. Their features wait in a file, as Parquet chunks."""

    spool: IO[bytes]
    sizes: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    reasons: Array = field(default_factory=lambda: np.zeros(4, int))

    def read(self, sources: Sources, scorer: Scorer, eligibility: Eligibility) -> Scores | None:
        def eligible() -> Iterator[Shard]:
            for shard in sources.audience(scorer.features):
                reasons = eligibility.reasons(*map(shard.array, ("key", "loose", "unit")))
                self.reasons += np.bincount(reasons, minlength=4)
                if (reasons == 0).any():
                    yield shard.where(reasons == 0)

        parts = []
        stream = scorer.stream(eligible(), lambda shard, s: (s, chunks.pack(shard.features)))
        with closing(stream):
            for scores, packed in stream:
                parts.append(scores)
                self.sizes.append(len(scores))
                self.lengths.append(self.spool.write(packed))
        return Scores.join(parts) if parts else None

    def features(self) -> Iterator[bytes]:
        self.spool.seek(0)
        yield from map(self.spool.read, self.lengths)


def target(
    context: Context,
    name: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    budget: float | None = None,
) -> Result:
    applied = context.program(name)
    program, settings = applied.program, applied.program.campaign
    program.need_audience()
    program.need_window()
    if budget is not None:
        if not 0 <= budget < math.inf:
            raise UpliftError(f"The budget must be 0 or more, not {budget}.")
        settings = settings.model_copy(update={"budget": budget})
    moment = context.moment(as_of, program)
    campaign = check_name(default_name(moment, program) if campaign is None else campaign)
    with context.database.begin() as connection:
        past = campaigns.of_program(connection, name)
    if existing := next((row for row in past if row.campaign == campaign), None):
        refresh_opt_outs(context, name)
        result = describe(context, existing, created=False)
        if existing.status == "cancelled" or budget not in (None, existing.budget):
            result.warnings.append(
                "A campaign never changes. For a new one, give another name with --campaign."
            )
        return result
    scorer = Scorer.live(context, program, required=program.history is not None)
    economics = Economics.of(program)
    starts_at = days_after(moment, settings.start_delay_days, program.zone)

    with ExitStack() as stack:
        audience = _Audience(stack.enter_context(tempfile.TemporaryFile(dir=scratch())))
        with snapshot(context.database.source, program.timezone) as reader:
            sources = Sources(reader, program)
            dates = timing.dates(sources, starts_at)
            open_ = campaigns.overlapping(past, starts_at, dates["busy_until"])
            eligibility = Eligibility.of(context.database, program, past, open_, sources.excluded())
            scores = context.stage(
                "score the audience", lambda: audience.read(sources, scorer, eligibility)
            )
            if scores is None:
                return notices.nobody(program, audience.reasons, open_)
            baseline = scores.baseline
            if scorer.model is None and economics.per_outcome.any():
                baseline = np.full(
                    len(scores),
                    _rough_baseline(sources, scores, moment, settings.budget is not None),
                    "f4",
                )
        pending = stack.enter_context(publication(context, audience.features()))
        salt, members = (0, name, campaign), scores.key if program.cluster else None
        decisions = context.stage(
            "decide and randomize",
            lambda: assign(
                scores.unit, baseline, scores.uplift, economics, settings, salt, members
            ),
        )
        if not decisions.arm.any() and not economics.send[0]:
            pending.withdraw()
            return notices.nothing(
                program,
                f"None of the {len(scores):,} eligible customers would be contacted, so nothing "
                "was published: they are too few, the budget too small, or no contact pays.",
            )

        def chances(part: slice) -> tuple[Array, Array]:
            every = decisions.chances[decisions.block[part]]
            return own(every, decisions.arm[part]), every

        ahead = outlook(scorer, settings, scores, np.ones(len(scores), bool))
        row = dates | {
            "program": name,
            "program_version": applied.version,
            "campaign": campaign,
            "origin": "target",
            "status": "draft" if settings.approval else "published",
            "send_until": None if settings.approval else dates["send_until"],
            "as_of": moment,
            "budget": settings.budget,
            "expected_cost": decisions.expected_cost,
            "predicted_profit": decisions.predicted_profit,
            "yes_no": program.outcome.amount is None,
            "payload": archive.dumps(ahead),
        }
        decided = Decided(
            scorer,
            economics,
            scores,
            decisions.arm,
            decisions.recommended,
            decisions.rank,
            chances,
            audience.sizes,
        )
        stored, created = context.stage("publish", lambda: pending.publish(row, decided, past))

    result = describe(context, stored, created)
    if created:
        if not scorer.known:
            result.lines.append("No model knows these arms yet, so this is a pure experiment.")
        if settings.approval:
            result.lines.append(f"Publish it with `uplift approve {name} --campaign {campaign}`.")
        else:
            result.warnings += notices.hidden(program, past, starts_at, context.database.now())
        if audience.reasons[1:].any():
            result.lines.append(f"Left out: {notices.left_out(audience.reasons)}.")
        if len(eligibility.excluded.sorted) and not audience.reasons[1]:
            result.warnings.append(
                "No opt-out is in the audience. Unless the audience already leaves them out, "
                "the two spell ids differently: cancel this campaign."
            )
        event = "campaign.drafted" if settings.approval else "campaign.published"
        result.events.append((event, dict(result.data)))
        scorer.caution(result, ahead.drift)
    return result


def default_name(moment: datetime, program: Program) -> str:
    return moment.astimezone(program.zone).date().isoformat()


def _rough_baseline(sources: Sources, scores: Scores, moment: datetime, budgeted: bool) -> float:
    """With no model, redemptions are budgeted at twice the last window's outcome."""
    program = sources.program
    past = Window(days_after(moment, -program.need_window(), program.zone), moment)
    events = sources.outcomes(past)
    y = events["y"].to_numpy()[Keys([scores.key]).holds(events["key"].to_numpy())]
    doubled = 2 * float(np.nansum(y)) / len(scores)
    if not program.outcome.amount:
        return min(doubled, 1) if doubled and not program.outcome.avoid else 1
    if doubled <= 0 and budgeted and not len(events):
        raise UpliftError(
            "With no model and no amounts in the last window, a discount cannot be budgeted. "
            "Limit the first campaign with the arm's capacity, and no budget."
        )
    # A lapsed audience is budgeted as if everyone came back.
    return doubled if doubled > 0 or not len(events) else float(np.nanmean(events["y"]))
