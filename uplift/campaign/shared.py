"""What a portfolio's programs share of each customer: contact slots, and the global holdout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from uplift.arrays import Array, uniform
from uplift.campaign.ids import Ids, Keys
from uplift.campaign.periods import period_of
from uplift.program.portfolio import Cap, Portfolio
from uplift.program.settings import IdMatch


def footprint(
    caps: Sequence[Cap], contacts: Sequence[bool], channels: Sequence[str | None]
) -> Array:
    """Caps by arms: whether the arm uses a slot."""
    arms = list(zip(contacts, channels, strict=True))
    uses = [
        [contact and cap.channel in (None, channel) for contact, channel in arms] for cap in caps
    ]
    return np.array(uses, np.int8).reshape(len(caps), len(arms))


def holdout_epoch(portfolio: Portfolio, moment: datetime) -> datetime | None:
    """When the holdout of that time was drawn; None if it is drawn once and for all."""
    rotate = portfolio.holdout.rotate if portfolio.holdout else None
    return period_of(moment, rotate, portfolio.zone).start if rotate else None


def holdout_draw(portfolio: Portfolio, key: Array, epoch: datetime | None) -> Array:
    """Those under the holdout's share are in it, so a larger one holds the smaller."""
    return uniform(
        key, portfolio.name, "global holdout", epoch and epoch.astimezone(portfolio.zone).date()
    )


@dataclass(frozen=True)
class Shared:
    """For contacts that may go out at some `times`."""

    portfolio: Portfolio
    rule: IdMatch
    times: list[datetime]
    taken: list[Keys]
    """Per cap, a customer's key once for each slot that they have used."""

    def key(self, ids: Ids) -> Array:
        return ids.folded if self.rule == "folded" else ids.key

    def room(self, key: Array) -> Array:
        """Caps by customers: the contacts that each may still get."""
        caps = zip(self.portfolio.caps, self.taken, strict=True)
        room = [np.maximum(cap.contacts - taken.count(key), 0) for cap, taken in caps]
        return np.array(room, np.int8).reshape(len(room), len(key))

    def held_out(self, ids: Ids) -> Array:
        """On any day from the first of `times` to the last. Folded, whatever the rule becomes."""
        found = np.zeros(len(ids), bool)
        if holdout := self.portfolio.holdout:
            first, last = min(self.times), max(self.times)
            days = [last, *(first + timedelta(days=day) for day in range((last - first).days + 1))]
            for epoch in {holdout_epoch(self.portfolio, moment) for moment in days}:
                found |= holdout_draw(self.portfolio, ids.folded, epoch) < holdout.share
        return found

    def after(self, key: Array, used: Iterable[int]) -> Shared:
        """With these customers given a slot of each cap that is `used`."""
        taken = [Keys([t.sorted, key]) if u else t for t, u in zip(self.taken, used, strict=True)]
        return Shared(self.portfolio, self.rule, self.times, taken)
