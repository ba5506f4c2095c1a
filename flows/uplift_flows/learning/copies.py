"""Whether recorded rows are already known, to the live model or as a campaign."""

import numpy as np

from uplift.campaign import series
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.campaign.windows import Dates
from uplift.learn.retraining import Batch, repeats, same_assignment
from uplift_db.store import frozen
from uplift_db.store.models import StoredModel
from uplift_flows.context import Context
from uplift_flows.learning.gather import gather

_SHARED = 0.05
"""More of the rows than this, and they are not new."""


def in_sample(
    context: Context, live: StoredModel, past: list[Campaign], batch: Batch, with_outcomes: bool
) -> bool:
    seen = [
        c for c in series.learnable(past) if c.finding and c.finding.review_id in live.seen_reviews
    ]
    with context.sources(context.trained_for(live.program, live.program_version)) as sources:
        trained_on = gather(context, sources, seen).batches
    same = repeats if with_outcomes else same_assignment
    return any(same(batch, other).mean() > _SHARED for other in trained_on)


def copy_of(
    context: Context, past: list[Campaign], batch: Batch, dates: Dates | None
) -> Campaign | None:
    """A stored campaign with these rows. `dates` is None for a backtest, which has outcomes."""
    for other in reversed(past):
        if other.state in (State.WITHDRAWN, State.DRAFT) or other.pruned:
            continue
        if other.void_reason is not None or other.invalid_reason:
            continue
        timed = dates is not None and other.origin is not Origin.BACKTEST
        if dates and timed and not other.overlaps(dates):
            continue
        table = frozen.columns(context.database, other, ["key", "arm"])
        key, arm = table["key"].to_numpy(), table["arm"].to_numpy()
        with_outcomes = dates is None and (other.origin is Origin.BACKTEST or other.finding)
        y = frozen.outcomes(context.database, other) if with_outcomes else np.zeros(len(key))
        theirs = Batch(
            table.select(["arm"]), key, key, other.arms, arm, y, np.zeros((len(y), 0)), 0 * key
        )
        same = repeats(batch, theirs) if with_outcomes else same_assignment(batch, theirs)
        if same.mean() > _SHARED:
            return other
    return None
