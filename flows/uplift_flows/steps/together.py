"""`review` and `cycle`, for all of a portfolio's programs."""

from datetime import datetime

from uplift.campaign.windows import decision_time, default_name
from uplift.report.results.cycle import Cycled
from uplift.report.results.portfolios import MemberFailed, Standing, Together
from uplift.report.results.summary import Result
from uplift_db.store.portfolios import AppliedPortfolio
from uplift_flows.context import Context
from uplift_flows.portfolio import impact
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.members import each_member
from uplift_flows.steps.cycle import learn
from uplift_flows.steps.review import review
from uplift_flows.steps.status import standing
from uplift_flows.steps.target import target


def review_together(
    context: Context,
    applied: AppliedPortfolio,
    as_of: datetime | None = None,
    campaign: str | None = None,
    again: bool = False,
    trust_feed: bool = False,
) -> Together:
    """A named campaign is reviewed in each program that has one of that name."""
    portfolio = applied.portfolio
    moment = decision_time(as_of, context.database.now(), portfolio)
    having = [
        p for p in portfolio.programs if any(c.name == campaign for c in context.campaigns(p))
    ]
    results = each_member(
        context,
        having or portfolio.programs,
        lambda name: review(context, name, moment, campaign, again, trust_feed),
    )
    return Together(portfolio.name, results, _measured(context, applied, moment))


def cycle_together(
    context: Context,
    applied: AppliedPortfolio,
    as_of: datetime | None = None,
    tick: datetime | None = None,
) -> Together:
    """A program that cannot review or train sits the round out."""
    portfolio = applied.portfolio
    moment = decision_time(as_of, context.database.now(), portfolio) if as_of else None
    learned = each_member(context, portfolio.programs, lambda name: learn(context, name, moment))
    fit = [name for name, result in learned.items() if not isinstance(result, MemberFailed)]
    campaign = default_name(tick, portfolio) if tick and not as_of else None
    targeted = target(context, portfolio.name, moment, campaign, only=fit)
    made = targeted.results if isinstance(targeted, Together) else {}
    results: dict[str, Result] = {
        name: result if isinstance(result, MemberFailed) else Cycled(*result, made[name])
        for name, result in learned.items()
    }
    return Together(portfolio.name, results, _measured(context, applied, moment))


def _measured(context: Context, applied: AppliedPortfolio, moment: datetime | None) -> Standing:
    now, ledger = context.database.now(), Ledger.read(context, applied)
    context.stage(
        "measure against the global holdout",
        lambda: impact.measure(ledger, min(moment or now, now)),
    )
    return standing(context, applied)
