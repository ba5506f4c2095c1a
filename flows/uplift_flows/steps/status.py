"""`status`: where each program stands."""

from datetime import datetime

from uplift.campaign import periods
from uplift.report.results.portfolios import Standing
from uplift.report.results.status import OpenList, ProgramStatus, Status
from uplift_db.store import campaigns, lists, portfolios, programs, views
from uplift_flows.context import Context


def status(context: Context, name: str | None = None) -> Status:
    with context.database.begin() as connection:
        every = portfolios.every(connection)
        names = programs.names(connection)
    if name:
        every = [each for each in every if name in (each.portfolio.name, *each.portfolio.programs)]
        names = next(
            (each.portfolio.programs for each in every if each.portfolio.name == name), [name]
        )
    now = context.database.now()
    return Status(
        [program_status(context, each, now) for each in names],
        [standing(context, each) for each in every],
    )


def standing(context: Context, applied: portfolios.AppliedPortfolio) -> Standing:
    portfolio = applied.portfolio
    period = periods.period_of(context.database.now(), portfolio.period, portfolio.zone)
    with context.database.reading() as connection:
        spent = periods.spent(portfolios.their_campaigns(connection, portfolio), period)
        impact = views.rows(connection, "portfolio_impact", portfolio.name, of="portfolio")
    return Standing(portfolio, applied.version, spent, impact)


def program_status(context: Context, name: str, now: datetime) -> ProgramStatus:
    with context.database.reading() as connection:
        applied, past = programs.get(connection, name), campaigns.of_program(connection, name)
        return ProgramStatus(
            applied.program,
            applied.version,
            next((row for row in views.rows(connection, "models", name) if row["live"]), None),
            [
                OpenList(c, c.starts_at <= now, lists.closed_because(connection, c))
                for c in past
                if c.unexpired(now)
            ],
            not lists.is_live(connection, name),
            past,
            views.rows(connection, "campaigns", name),
            views.rows(connection, "reviews", name),
            next(iter(views.rows(connection, "impact", name)), None),
        )
