"""`void`: take a campaign out of training and of `impact`, or put it back."""

from uplift.campaign import series
from uplift.report.results.moves import NO_REASON, Voided
from uplift_db.store import campaigns, models, outbox
from uplift_flows.context import Context


def void(
    context: Context, name: str, campaign: str, reason: str | None = None, undo: bool = False
) -> Voided:
    context.program(name)
    with context.database.begin() as connection:
        before = campaigns.for_update(connection, name, campaign)
        after = before.void(
            None if undo else (reason or "").strip() or before.void_reason or NO_REASON
        )
        campaigns.save(connection, after)
        live, every = models.live(connection, name), campaigns.of_program(connection, name)
        retracted = live is not None and series.retracted(live.seen_reviews, every)
        result = Voided(after, retracted, after.unexpired(context.database.now()))
        if after != before:
            outbox.add(connection, result.events(), context.lineage)
    return result
