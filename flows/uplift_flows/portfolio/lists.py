"""Holding a list that was decided earlier to its portfolio's limits as they are now."""

from dataclasses import replace
from datetime import timedelta

from uplift.campaign import periods
from uplift.campaign.lifecycle import Campaign
from uplift.campaign.shared import Shared
from uplift.campaign.windows import Dates
from uplift.report import refusals
from uplift_db.store import frozen
from uplift_flows.portfolio.ledger import Ledger


def refuse_if_over(ledger: Ledger, draft: Campaign, dates: Dates) -> None:
    """If publishing it at these dates would pass the budget or a cap."""
    portfolio = ledger.portfolio
    others = replace(
        ledger, campaigns=[c for c in ledger.campaigns if c.campaign_id != draft.campaign_id]
    )
    left = periods.remaining(portfolio, others.campaigns, dates.starts_at)
    if draft.expected_cost > left * (1 + 1e-6):
        raise refusals.over_shared_budget(draft.name, portfolio.name, draft.expected_cost, left)
    shared = others.shared([dates])
    for cap, taken, own in zip(portfolio.caps, shared.taken, ledger.slots(draft), strict=True):
        if over := int((taken.count(own) >= cap.contacts).sum()):
            raise refusals.over_cap(draft.name, cap, over)


def held_out(ledger: Ledger, campaign: Campaign) -> list[str]:
    """Those of a published list who are in the global holdout on one of its send days."""
    if ledger.portfolio.holdout is None or campaign.send_until is None:
        return []
    last = campaign.send_until - timedelta.resolution
    shared = Shared(ledger.portfolio, ledger.rule, [campaign.starts_at, last], [])
    return frozen.customers_where(ledger.context.database, campaign, shared.held_out)
