"""`approve`: publish a draft. If its start has passed, its window moves to when it can be sent."""

from dataclasses import replace

from uplift.campaign import holds, series
from uplift.campaign.lifecycle import Campaign, State
from uplift.campaign.windows import Dates, days_after
from uplift.program.reading import changes
from uplift.program.settings import IdMatch
from uplift.report import refusals
from uplift.report.results.moves import AlreadyApproved, Approved, HeldAtApproval
from uplift_db.sources.feed import Feed
from uplift_db.store import campaigns, frozen, lists, outbox, portfolios
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.lists import held_out, refuse_if_over


def approve(
    context: Context, name: str, campaign: str | None = None
) -> Approved | HeldAtApproval | AlreadyApproved:
    latest, state, past = context.program(name), context.state(name), context.campaigns(name)
    campaign = campaign or _only_draft(name, past)
    draft = context.campaign(name, campaign)
    if draft.state in (State.PUBLISHED, State.REVIEWED):
        return AlreadyApproved(draft, _reopen(context, draft))
    program = context.program(name, draft.program_version)
    delayed = days_after(context.database.now(), program.campaign.start_delay_days, program.zone)
    # Sources are read before the lock is taken, or a locked table would make `cancel` wait.
    with context.sources(program) as sources:
        by_date = Feed(sources).by_date
        dates = Dates.of(program, max(draft.starts_at, delayed), by_date)
        rule = context.id_rule(sources)
    draft.approve(dates)
    if dropped := [arm for arm in program.treatments if arm not in latest.treatments]:
        raise refusals.dropped_arms(draft.name, dropped)
    rules = [
        arm
        for arm in program.treatments
        if latest.arms[arm].eligible not in (None, program.arms[arm].eligible)
    ]
    if rules:
        raise refusals.changed_rules(draft.name, rules)
    _refuse_if_overtaken(context, draft, past, dates, rule)
    reading = opt_outs.read(context, name)
    gone = reading.on_list(context, draft)

    result: Approved | HeldAtApproval
    with context.database.begin() as connection:
        governing = portfolios.lock(connection, name)
        if governing and context.campaign(name, campaign).state is State.DRAFT:
            ledger = Ledger.read(context, governing)
            dates = Dates.of(program, dates.starts_at, by_date, ledger.portfolio)
            refuse_if_over(ledger, draft, dates)
            gone += held_out(ledger, draft.approve(dates))
        current = campaigns.for_update(connection, name, campaign)
        if current.state is State.PUBLISHED:
            return AlreadyApproved(current)
        if governing != portfolios.of_program(connection, name):
            raise refusals.portfolio_changed()
        published = current.approve(dates)
        if governing:
            published = replace(
                published, portfolio=governing.portfolio.name, portfolio_version=governing.version
            )
        if series.reservations(campaigns.of_program(connection, name)) - series.reservations(past):
            raise refusals.raced(name, draft.name)
        if not current.held and (why := holds.opt_outs_shrank(reading.count, state.opt_outs_seen)):
            result = HeldAtApproval(replace(current, held_reason=why))
        else:
            lists.track(connection, name, reading.version, reading.opt_outs, accept_fewer=True)
            removed = lists.opt_out(connection, published, gone, reading.read_at)
            result = Approved(published, program, removed, changes(program, latest))
        campaigns.save(connection, result.campaign)
        outbox.add(connection, result.events(), context.lineage)
    return result


def _only_draft(program: str, past: list[Campaign]) -> str:
    """A held one must be named, so that nobody overrides a hold unawares."""
    waiting = [c.name for c in past if c.state is State.DRAFT and not c.held]
    if len(waiting) != 1:
        raise refusals.which_draft(program, waiting, [c.name for c in past if c.held])
    return waiting[0]


def _refuse_if_overtaken(
    context: Context, draft: Campaign, past: list[Campaign], dates: Dates, rule: IdMatch
) -> None:
    """By a campaign that shares a customer with it, and is open then or was decided since."""
    rivals = [
        other
        for other in past
        if other.campaign_id != draft.campaign_id
        and (
            other.overlaps(dates)
            or (other.reserves_customers and draft.starts_at < other.starts_at < dates.starts_at)
        )
    ]
    own = frozen.members(context.database, [draft] if rivals else [], rule)
    for other in rivals:
        if own.holds(frozen.members(context.database, [other], rule).sorted).any():
            raise refusals.overtaken(draft.name, other.name)


def _reopen(context: Context, campaign: Campaign) -> bool:
    """Accept the opt-outs as they are, if their fall has closed its list."""

    def closed() -> bool:
        with context.database.begin() as connection:
            return lists.closed_because(connection, campaign) is not None

    if not (campaign.unexpired(context.database.now()) and closed()):
        return False
    opt_outs.refresh(context, campaign.program, accept_fewer=True)
    return not closed()
