"""Stored versions of portfolio files, and what each portfolio earned."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from uplift.campaign.lifecycle import Campaign
from uplift.campaign.windows import Window
from uplift.estimate import Estimate
from uplift.program import stored
from uplift.program.portfolio import Portfolio
from uplift_db.database import Connection
from uplift_db.store import campaigns, programs
from uplift_db.store.tables import portfolio_impact, portfolios


@dataclass(frozen=True)
class AppliedPortfolio:
    portfolio: Portfolio
    version: int


def every(connection: Connection) -> list[AppliedPortfolio]:
    """The latest version of each."""
    name, version = portfolios.c.portfolio, portfolios.c.portfolio_version
    latest = sa.select(name, sa.func.max(version)).group_by(name)
    return _select(connection, sa.tuple_(name, version).in_(latest))


def versions(connection: Connection, name: str) -> list[AppliedPortfolio]:
    return _select(connection, portfolios.c.portfolio == name)


def find(connection: Connection, name: str) -> AppliedPortfolio | None:
    return next((each for each in every(connection) if each.portfolio.name == name), None)


def of_program(connection: Connection, program: str) -> AppliedPortfolio | None:
    return next((each for each in every(connection) if program in each.portfolio.programs), None)


def lock(connection: Connection, name: str) -> AppliedPortfolio | None:
    """The portfolio of this name, or this program's. Nothing else spends from it until we commit.

    Take it before any program's lock.
    """
    while found := find(connection, name) or of_program(connection, name):
        programs.lock(connection, found.portfolio.name)
        if found == (find(connection, name) or of_program(connection, name)):
            break
    return found


def store(connection: Connection, portfolio: Portfolio, version: int) -> None:
    definition, stored_as = stored.dump(portfolio)
    connection.execute(
        portfolios.insert().values(
            portfolio=portfolio.name,
            portfolio_version=version,
            definition=definition,
            format=stored_as,
        )
    )


def ever_members(connection: Connection, name: str) -> set[str]:
    return {program for each in versions(connection, name) for program in each.portfolio.programs}


def their_campaigns(connection: Connection, portfolio: Portfolio) -> list[Campaign]:
    """Those of its members, and those that former members made under it."""
    names = ever_members(connection, portfolio.name)
    return [
        campaign
        for name in sorted(names | {*portfolio.programs})
        for campaign in campaigns.of_program(connection, name)
        if name in portfolio.programs or campaign.portfolio == portfolio.name
    ]


def store_impact(
    connection: Connection,
    name: str,
    period: Window,
    until: datetime,
    outcome: Estimate,
    value: float,
    cost: float,
) -> None:
    table = portfolio_impact
    overlapping = (table.c.period_start < period.end) & (table.c.period_end > period.start)
    connection.execute(table.delete().filter_by(portfolio=name).where(overlapping))
    connection.execute(
        table.insert().values(
            portfolio=name,
            period_start=period.start,
            period_end=period.end,
            counted_until=until,
            incremental_outcome=outcome.estimate,
            outcome_low=outcome.low,
            outcome_high=outcome.high,
            cost=cost,
            incremental_profit=value * outcome.estimate - cost,
            profit_low=value * outcome.low - cost,
            profit_high=value * outcome.high - cost,
        )
    )


def _select(connection: Connection, condition: sa.ColumnElement[bool]) -> list[AppliedPortfolio]:
    rows = connection.execute(
        portfolios.select().where(condition).order_by("portfolio", "portfolio_version")
    )
    return [
        AppliedPortfolio(stored.load(Portfolio, r.definition, r.format), r.portfolio_version)
        for r in rows
    ]
