"""`target`: propose, arbitrate, randomize, publish."""

import tempfile
from datetime import datetime

from uplift.decide.assign import randomize
from uplift.report.results.campaigns import (
    AlreadyMade,
    NobodyEligible,
    Targeted,
)
from uplift_db.settings import scratch
from uplift_db.store import lists
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.targeting.arbitrate import arbitrate
from uplift_flows.targeting.campaign import settle
from uplift_flows.targeting.propose import propose
from uplift_flows.targeting.publish import publication
from uplift_flows.targeting.request import Request


def target(
    context: Context,
    name: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    budget: float | None = None,
) -> Targeted:
    request = Request.of(context, name, as_of, campaign, budget)
    if existing := request.existing:
        opt_outs.refresh(context, name)
        return AlreadyMade(existing, other_budget=budget not in (None, existing.budget))
    with tempfile.TemporaryFile(dir=scratch()) as file:
        proposal = propose(context, request, file)
        if isinstance(proposal, NobodyEligible):
            return proposal
        with publication(context, proposal.spool) as pending:
            decisions = context.stage(
                "decide and randomize", lambda: randomize(arbitrate(proposal), request.salt)
            )
            result = context.stage("publish", lambda: settle(context, pending, proposal, decisions))
    with context.database.begin() as connection:
        copied = not lists.is_live(connection, name)
    if copied:  # Those who opted out while it was being decided.
        opt_outs.refresh(context, name)
    return result
