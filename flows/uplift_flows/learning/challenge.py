"""Which rows a new model takes in full, and whether it has earned the live one's place."""

from dataclasses import dataclass

from uplift.errors import UpliftError
from uplift.learn.contest import contest
from uplift.learn.estimators import UpliftModel
from uplift_db.store.models import StoredModel
from uplift_flows.context import Context
from uplift_flows.learning.gather import Gathered


@dataclass(frozen=True)
class Challenge:
    since: int = 0
    """The first batch since the last shift."""
    passed: bool = True


def challenge(
    context: Context,
    new: UpliftModel,
    data: Gathered,
    live: StoredModel,
    comparable: bool,
    retracted: bool,
) -> Challenge:
    """A fair test needs the same settings, and a campaign that the live model has not seen.

    A `retracted` model is no standard to be held to, though a shift is still looked for.
    """
    findings = [campaign.finding if campaign else None for campaign in data.campaigns]
    shifts = [index for index, finding in enumerate(findings) if finding and finding.shifted]
    unseen = [i for i, f in enumerate(findings) if f and f.review_id not in live.seen_reviews]
    ids = [campaign and campaign.campaign_id for campaign in data.campaigns]
    since = next((index for index in shifts if ids[index] == live.since_campaign), 0)
    suspects = shifts[-1:] if retracted else [index for index in shifts if index in unseen][:1]
    # So few reserved rows choose between old and new little better than a coin, and a wrong choice
    # costs several campaigns. After a collapse the review has already chosen.
    since = max([since, *(i for i in suspects if (found := findings[i]) and found.collapsed)])
    starts = sorted({since, *suspects})
    if not comparable or (len(starts) == 1 if retracted else len(findings) - 1 not in unseen):
        return Challenge(since)

    def test() -> Challenge:
        try:
            result = contest(new, UpliftModel.from_bytes(live.payload), data.batches, starts)
        except UpliftError:
            # Too few rows to spare any, or features that the live model can no longer read. A
            # fault in the data itself stops the full fit that follows.
            return Challenge(since)
        return Challenge(result.since, result.passed or retracted)

    return context.stage("test against the live model", test)
