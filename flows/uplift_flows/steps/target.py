"""`target`: propose, arbitrate, randomize, publish."""

from datetime import datetime

from uplift.campaign.windows import decision_time, default_name
from uplift.report.results.campaigns import AlreadyMade, Made
from uplift.report.results.portfolios import Together
from uplift.report.results.summary import Result
from uplift_db.store import lists, portfolios
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.portfolio.members import each_member
from uplift_flows.targeting.request import Request
from uplift_flows.targeting.round import Round


def target(
    context: Context,
    name: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    budget: float | None = None,
    *,
    only: list[str] | None = None,
) -> Result:
    """For a program, or for a portfolio's programs together: all of them, or `only` these."""
    results: dict[str, Result] = {}
    with context.database.begin() as connection:
        governing = portfolios.lock(connection, name)
        ledger = Ledger.read(context, governing) if governing else None
        names, together = [name], bool(ledger and ledger.portfolio.name == name)
        if ledger and together:
            names = only or ledger.portfolio.programs
            as_of = decision_time(as_of, context.database.now(), ledger.portfolio)
            campaign = default_name(as_of, ledger.portfolio) if campaign is None else campaign
        requests: dict[str, Request] = {}
        asked = each_member(
            context,
            names,
            lambda each: Request.of(context, each, as_of, campaign, budget, together),
        )
        for each, request in asked.items():
            if not isinstance(request, Request):
                results[each] = request
            elif existing := request.existing:
                results[each] = AlreadyMade(
                    existing, not together and budget not in (None, existing.budget)
                )
            else:
                requests[each] = request
        with Round(context, connection, ledger, list(requests.values())) as round_:
            proposed = each_member(context, requests, lambda each: round_.propose(requests[each]))
            results |= {each: result for each, result in proposed.items() if result}
            results |= round_.publish(budget if together else None)
    for each, result in results.items():
        with context.database.begin() as connection:
            copied = not lists.is_live(connection, each)
        # For those who opted out while it was being decided, or since.
        if isinstance(result, AlreadyMade) or (copied and isinstance(result, Made)):
            opt_outs.refresh(context, each)
    return Together(name, {each: results[each] for each in names}) if together else results[name]
