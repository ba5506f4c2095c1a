"""`apply`, of a portfolio: check it against its programs, and store it."""

from uplift.campaign.windows import Window
from uplift.program.portfolio import Portfolio
from uplift.program.reading import changes
from uplift.report import refusals
from uplift.report.results.portfolios import PortfolioApplied
from uplift_db.sources.feed import Feed
from uplift_db.store import lists, portfolios, programs
from uplift_flows.context import Context
from uplift_flows.portfolio.impact import judged_by
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.lists import held_out
from uplift_flows.portfolio.members import check_members


def apply_portfolio(context: Context, portfolio: Portfolio) -> PortfolioApplied:
    _check(context, portfolio)
    name = portfolio.name
    with context.database.begin() as connection:
        for each in (name, *sorted(portfolio.programs)):
            programs.lock(connection, each)
            if (other := portfolios.of_program(connection, each)) and other.portfolio.name != name:
                raise refusals.in_other_portfolio(each, other.portfolio.name)
        before = portfolios.find(connection, name)
        if before and before.portfolio == portfolio:
            return PortfolioApplied(portfolio, before.version, True, [], 0)
        version = before.version + 1 if before else 1
        portfolios.store(connection, portfolio, version)
        ledger, now = (
            Ledger.read(context, portfolios.AppliedPortfolio(portfolio, version)),
            context.database.now(),
        )
        removed = sum(
            lists.opt_out(connection, campaign, held_out(ledger, campaign), None)
            for campaign in ledger.campaigns
            if campaign.unexpired(now) and campaign.program in portfolio.programs
        )
    return PortfolioApplied(
        portfolio, version, False, changes(before.portfolio, portfolio) if before else [], removed
    )


def _check(context: Context, portfolio: Portfolio) -> None:
    with context.database.begin() as connection:
        if programs.find(connection, portfolio.name):
            raise refusals.name_taken(portfolio.name, "program")
    members = [context.program(name) for name in portfolio.programs]
    for program in members:
        program.need_audience()
        program.need_window()
        with context.sources(program) as sources:
            context.id_rule(sources)
    check_members(members)
    channels = sorted({channel for program in members for channel in program.channels if channel})
    for cap in portfolio.caps:
        if cap.channel and cap.channel not in channels:
            raise refusals.unknown_channel(cap.channel, channels)
    if portfolio.outcome:
        now = context.database.now()
        with context.sources(judged_by(members[0], portfolio.outcome)) as sources:
            Feed(sources).totals(Window(now, now))
