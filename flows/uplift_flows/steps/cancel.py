"""`cancel`: stop a list. It reads no source, so nothing can make it wait."""

from uplift.campaign.lifecycle import State
from uplift.report import refusals
from uplift.report.results.moves import Cancelled
from uplift_db.store import campaigns, lists, outbox
from uplift_flows.context import Context


def cancel(
    context: Context, name: str, campaign: str, unsent: bool = False, force: bool = False
) -> Cancelled:
    program = context.program(name)
    with context.database.begin() as connection:
        before = campaigns.for_update(connection, name, campaign)
        result = Cancelled(before.cancel(context.database.now(), unsent), program)
        if result.campaign.state is not before.state:
            frees = result.campaign.state is State.WITHDRAWN and not force
            if frees and lists.claimed(connection, before):
                raise refusals.claimed(before.name)
            campaigns.save(connection, result.campaign)
            outbox.add(connection, result.events(), context.lineage)
    return result
