"""`review`: set each due campaign's realized lift beside its prediction."""

from datetime import datetime
from functools import partial

from uplift.campaign.lifecycle import Campaign, Origin
from uplift.campaign.windows import days_after, in_zone
from uplift.decide.conditions import baseline_choices
from uplift.decide.economics import Economics
from uplift.errors import Interrupted, UpliftError
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.reviews import (
    Concluded,
    FollowedUp,
    NotDue,
    NotFollowed,
    Outcome,
    Reviewed,
    Unreviewable,
)
from uplift.review.conclude import conclude
from uplift_db.store import campaigns, chunks, frozen, notices, outbox, retention, reviews, views
from uplift_flows.context import Context
from uplift_flows.reviewing.observe import Observation, Observer, program_for_review


def review(
    context: Context,
    name: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    again: bool = False,
    trust_feed: bool = False,
    *,
    strict: bool = True,
) -> Reviewed:
    """One campaign's fault stops no other review; if `strict`, it is raised when none was made."""
    if (again or trust_feed) and campaign is None:
        raise refusals.unnamed_review()
    latest, now = context.program(name), context.database.now()
    moment = min(in_zone(as_of, latest), now) if as_of else now
    with context.database.begin() as connection:
        retention.drop_spent_hashes(connection, name)
    due = [c for c in context.campaigns(name) if c.awaits_review]
    outcomes: list[Outcome] = []
    for each in due if campaign is None else [context.campaign(name, campaign)]:
        each.need_reviewable()
        if each.finding and (each.pruned or not (again or each.finding.verdict == "invalid")):
            with context.database.begin() as connection:
                outcomes.append(Concluded(each, views.review(connection, each)))
            continue
        program = program_for_review(context.program(name, each.program_version), latest)
        work = partial(_review, context, program, each, moment, trust_feed)
        try:
            outcomes += context.stage(f"review {each.name}", work)
        except Interrupted:
            raise
        except UpliftError as error:
            outcomes.append(failed := Unreviewable(each, str(error)))
            context.emit(*failed.events())
    outcomes += _follow_ups(context, latest, moment)
    with context.database.begin() as connection:
        for outcome in outcomes:
            said = (
                []
                if isinstance(outcome, Concluded)
                else Reviewed(name, [outcome]).summary().warnings
            )
            notices.put(connection, name, f"review {outcome.campaign.name}", " ".join(said))
            if isinstance(outcome, NotDue):
                notices.put(connection, name, f"harm {outcome.campaign.name}", " ".join(said))
    faults = [outcome for outcome in outcomes if isinstance(outcome, Unreviewable)]
    if faults and strict and not any(isinstance(outcome, Concluded) for outcome in outcomes):
        raise UpliftError(faults[0].sentence)
    return Reviewed(name, outcomes)


def _review(
    context: Context, program: Program, campaign: Campaign, moment: datetime, trust_feed: bool
) -> list[Outcome]:
    database = context.database
    if campaign.origin is Origin.BACKTEST:
        y = frozen.outcomes(database, campaign)
        seen = Observation(frozen.load(database, campaign), y, campaign.invalid_reason)
        return _conclude(context, program, campaign, seen)
    with context.sources(program, moment) as sources:
        found = Observer(context, sources, campaign, moment).observe(trust_feed)
    if isinstance(found, Observation):
        return _conclude(context, program, campaign, found)
    context.emit(*found.events())
    return [found]


def _follow_ups(context: Context, latest: Program, moment: datetime) -> list[Outcome]:
    """One that fails is tried again next time, and stops nothing."""
    found: list[Outcome] = []
    for each in context.campaigns(latest.name):
        if not each.awaits_follow_up:
            continue
        program = program_for_review(context.program(latest.name, each.program_version), latest)
        days = program.outcome.days_followed
        if days and days_after(each.ends_at, days, program.zone) <= moment:
            try:
                found += context.stage(
                    f"follow up {each.name}", partial(_follow, context, program, each, moment)
                )
            except Interrupted:
                raise
            except UpliftError as error:
                found.append(NotFollowed(each, str(error)))
    return found


def _follow(
    context: Context, program: Program, campaign: Campaign, moment: datetime
) -> list[Outcome]:
    with context.sources(program, moment) as sources:
        found = Observer(context, sources, campaign, moment).follow()
    with context.database.begin() as connection:
        if (
            found is None
            or campaigns.for_update(connection, program.name, campaign.name) != campaign
        ):
            return []
        if isinstance(found, str):
            reviews.store_follow_up(connection, campaign, None)
            return [NotFollowed(campaign, found)]
        reviews.store_follow_up(connection, campaign, found)
        result = FollowedUp(campaign, found.outcome, reviews.later_shares(connection, program.name))
        outbox.add(connection, result.events(), context.lineage)
    return [result]


def _conclude(
    context: Context, program: Program, campaign: Campaign, seen: Observation
) -> list[Outcome]:
    """Nothing, if another run reviewed or cancelled it meanwhile."""
    chosen = frozen.conditions(context.database, campaign) if program.baselines else None
    found = conclude(
        seen.decisions.frozen,
        seen.y,
        Economics.of(program, campaign.arms),
        campaign.yes_no,
        invalid_reason=seen.invalid_reason,
        delivery=seen.delivery,
        cap=program.outcome.cap,
        unlogged_list=campaign.origin is Origin.TARGET
        and not (seen.delivery or campaign.rehearsal),
        cut_short=campaign.cut_short,
        remarks=seen.remarks,
        baselines=None if chosen is None else baseline_choices(program, chosen),
        sides=seen.sides,
        daily=seen.daily,
        window_days=program.outcome.window_days or 0,
    )
    packed = frozen.outcome_chunks(found.y, seen.decisions.sizes)
    with context.database.begin() as connection:
        current = campaigns.for_update(connection, campaign.program, campaign.name)
        if (current.state, current.finding) != (campaign.state, campaign.finding):
            return []
        if current.erased != campaign.erased or current.pruned:
            raise refusals.erased_meanwhile(campaign.name)
        large = found.review.large_amounts
        named = frozen.largest(context.database, campaign, seen.y, large.n) if large else ()
        chunks.write(connection, campaign.campaign_id, "outcomes", packed)
        finding = reviews.store(
            connection, current, found.review, found.maybe_unsent, context.lineage
        )
        campaigns.save(connection, reviewed := current.review(finding))
        result = Concluded(
            reviewed, views.review(connection, reviewed), found.review, named, program.currency
        )
        outbox.add(connection, result.events(), context.lineage)
    return [result]
