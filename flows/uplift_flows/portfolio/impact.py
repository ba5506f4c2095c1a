"""Measuring each period of a portfolio against its global holdout."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from uplift.campaign import periods
from uplift.campaign.shared import holdout_draw, holdout_epoch
from uplift.campaign.windows import Window
from uplift.estimate import Estimate
from uplift.program.portfolio import Period, Portfolio, PortfolioOutcome
from uplift.program.settings import Outcome, Program
from uplift.report import refusals
from uplift.review.overall import added_outcome
from uplift_db.sources.feed import Feed
from uplift_db.store import portfolios, views
from uplift_flows.portfolio.ledger import Ledger

_BEFORE = [(365, 60), (60, 0)]
"""The stretches, in days before the holdout began, whose spending the estimate is adjusted by."""
_SETTLED = timedelta(days=7)
"""A period is counted again until this long after its end, for late rows."""


def judged_by(member: Program, outcome: PortfolioOutcome) -> Program:
    """A program whose feed is the portfolio's, with ids spelled as this member's are."""
    return member.model_copy(update={"outcome": Outcome(**outcome.model_dump(), window_days=1)})


def measure(ledger: Ledger, moment: datetime) -> None:
    """Bring `portfolio_impact` up to `moment`, or as far as the feed reaches."""
    context, portfolio = ledger.context, ledger.portfolio
    if not (portfolio.outcome and (held := _holdout_so_far(ledger))):
        return
    began, shares = held
    with context.database.begin() as connection:
        stored = views.rows(connection, "portfolio_impact", portfolio.name, of="portfolio")
        spend = views.rows(connection, "spend", portfolio.name, of="portfolio")
    counted = {row["period_start"]: row for row in stored}
    with context.sources(
        judged_by(ledger.members[portfolio.programs[0]], portfolio.outcome), moment
    ) as sources:
        feed = Feed(sources)
        last = reach.end if (reach := feed.reach(moment)) else began
        for span in _cut(Window(began, last), portfolio, portfolio.period):
            period = periods.period_of(span.start, portfolio.period, portfolio.zone)
            cost = sum(
                row["planned_cost"] if row["realized_cost"] is None else row["realized_cost"]
                for row in spend
                if span.start <= row["starts_at"] < span.end
            )
            old = counted.get(period.start)
            settled = old and old["counted_until"] == period.end < moment - _SETTLED
            if settled and old and math.isclose(old["cost"], cost):
                continue
            rotate = portfolio.holdout.rotate if portfolio.holdout else None
            parts = [
                _added(ledger, feed, part, began, shares) for part in _cut(span, portfolio, rotate)
            ]
            added = Estimate.normal(
                sum(p.estimate for p in parts), math.hypot(*(p.se for p in parts))
            )
            with context.database.begin() as connection:
                portfolios.store_impact(
                    connection,
                    portfolio.name,
                    period,
                    span.end,
                    added,
                    portfolio.outcome.value,
                    cost,
                )


def _holdout_so_far(ledger: Ledger) -> tuple[datetime, tuple[float, float]] | None:
    """Since when campaigns have kept to today's holdout, and its least and greatest share."""
    portfolio, began, shares = ledger.portfolio, None, []
    with ledger.context.database.begin() as connection:
        then = {
            v.version: v.portfolio.holdout for v in portfolios.versions(connection, portfolio.name)
        }
    made = [c for c in ledger.campaigns if c.takes_room and c.portfolio == portfolio.name]
    for campaign in sorted(made, key=lambda c: c.starts_at, reverse=True):
        holdout = then[campaign.portfolio_version or 1]
        if not (holdout and portfolio.holdout and holdout.rotate == portfolio.holdout.rotate):
            break
        began = campaign.starts_at
        shares.append(holdout.share)
    return (began, (min(shares), max(shares))) if began else None


def _cut(span: Window, portfolio: Portfolio, every: Period | None) -> Iterator[Window]:
    start = span.start
    while start < span.end:
        end = periods.period_of(start, every, portfolio.zone).end if every else span.end
        yield Window(start, min(end, span.end))
        start = end


def _added(
    ledger: Ledger, feed: Feed, span: Window, began: datetime, shares: tuple[float, float]
) -> Estimate:
    epoch = holdout_epoch(ledger.portfolio, span.start)
    drawn = max(began, epoch or began)
    before = [
        Window(drawn - timedelta(days=far), drawn - timedelta(days=near)) for far, near in _BEFORE
    ]
    tables = [feed.totals(window) for window in (span, *before)]
    keys = [table["folded"].to_numpy() for table in tables]
    everyone = np.unique(np.concatenate(keys))
    y, *spent = (
        np.bincount(np.searchsorted(everyone, key), table["y"].to_numpy(), len(everyone))
        for key, table in zip(keys, tables, strict=True)
    )
    if np.isnan(y).any():
        raise refusals.null_amounts(feed.sources.program, ledger.portfolio.name)
    return added_outcome(
        y, np.nan_to_num(spent), holdout_draw(ledger.portfolio, everyone, epoch), shares
    )
