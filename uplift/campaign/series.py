"""What follows from a program's campaigns taken together. They come oldest first."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from uplift.campaign.lifecycle import Campaign, Finding, Origin
from uplift.campaign.windows import JITTER, Dates
from uplift.program.settings import CampaignSettings

CAUTIOUS_HOLDOUT = 0.5
"""After an unconfirmed campaign: the least at stake for the surest answer."""


def learnable(campaigns: Sequence[Campaign]) -> list[Campaign]:
    """Those that count, less each that may never have gone out, until a neighbour agrees."""
    sent = _counted_lists(campaigns)
    doubtful = {c.campaign_id for c, finding in sent if finding.maybe_unsent}
    for (first, earlier), (second, later) in pairwise(sent):
        if earlier.verdict == later.verdict == "below":
            doubtful -= {first.campaign_id, second.campaign_id}
    return [c for c in campaigns if c.counts and c.campaign_id not in doubtful]


def unconfirmed(campaigns: Sequence[Campaign]) -> Campaign | None:
    """The last campaign, if it showed no lift and waits for a second to agree."""
    sent = _counted_lists(campaigns)
    waiting = [c for c, finding in sent[-1:] if finding.verdict == "below"]
    return next((c for c in waiting if c not in learnable(campaigns)), None)


def cautious(settings: CampaignSettings) -> CampaignSettings:
    holdout, explore = settings.fixed_shares
    larger = max(holdout, min(CAUTIOUS_HOLDOUT, 0.99 - explore))
    return settings.model_copy(update={"holdout": larger})


def surprised(campaigns: Sequence[Campaign]) -> bool:
    return any(finding.shifted for _, finding in _counted_lists(campaigns)[-1:])


def learnable_reviews(campaigns: Sequence[Campaign]) -> set[int]:
    return {c.finding.review_id for c in learnable(campaigns) if c.finding}


def retracted(seen_reviews: Sequence[int], campaigns: Sequence[Campaign]) -> bool:
    """Whether a model that saw these reviews learned something that was since taken back."""
    return not learnable_reviews(campaigns).issuperset(seen_reviews)


def basis(version: int, model_id: int | None, campaigns: Sequence[Campaign]) -> str:
    """Changes whenever a plan made before would no longer be the one to follow."""
    reviews = [
        (c.finding.review_id, c.finding.followed) for c in campaigns if c.counts and c.finding
    ]
    return f"{version} {model_id} {reviews[-20:]} {len(reviews)}"


def busy_until(campaigns: Sequence[Campaign], waves: int, now: datetime) -> datetime | None:
    """When the next wave's customers are free again, if they are not now."""
    today = Dates(now, now, now + 2 * JITTER, now)
    wave = next_wave(campaigns, waves, today)
    open_ = [c for c in campaigns if c.overlaps(today) and (c.waves != waves or c.wave == wave)]
    return max((c.busy_until for c in open_), default=None)


def reservations(campaigns: Sequence[Campaign]) -> set[tuple[int, datetime]]:
    """Grows whenever customers may have been given to a campaign, or an earlier one moved."""
    return {(c.campaign_id, c.starts_at) for c in campaigns if c.reserves_customers}


def next_wave(campaigns: Sequence[Campaign], waves: int, dates: Dates) -> int:
    """Of the waves that are free at these dates, the one that has waited longest."""
    turns = [
        c
        for c in campaigns
        if c.origin is Origin.TARGET and c.reserves_customers and c.waves == waves
    ]
    busy = {c.wave for c in turns if c.overlaps(dates)}
    last_turn = {c.wave: place for place, c in enumerate(turns) if c.starts_at <= dates.starts_at}
    return min(range(waves), key=lambda wave: (wave in busy, last_turn.get(wave, -1)))


def _counted_lists(campaigns: Sequence[Campaign]) -> list[tuple[Campaign, Finding]]:
    return [
        (c, c.finding) for c in campaigns if c.origin is Origin.TARGET and c.counts and c.finding
    ]
