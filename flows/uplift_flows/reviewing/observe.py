"""A campaign's outcomes and deliveries, once they are due and the feed has reached them."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from uplift import archive
from uplift.arrays import Array
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.campaign.windows import Window, days_after, outcome_window
from uplift.estimate import Estimate
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results import reviews as words
from uplift.report.results.reviews import FeedBehind, NotDue
from uplift.review import feed as checks
from uplift.review.conclude import early_harm
from uplift.review.delivery import Delivery, late_start
from uplift_db.sources.delivery import Log
from uplift_db.sources.feed import Feed
from uplift_db.sources.reader import Sources
from uplift_db.store import campaigns, frozen
from uplift_db.store.frozen import StoredDecisions
from uplift_flows.context import Context

_QUIET = timedelta(days=1)
"""A feed is stalled, not just quiet, once a review has waited this long for it."""
_COMPARED = timedelta(days=14)
"""The stretch on either side of a window that its feed is compared with."""


@dataclass(frozen=True)
class Observation:
    decisions: StoredDecisions
    y: Array
    invalid_reason: str | None = None
    delivery: Delivery | None = None
    remarks: list[str] = field(default_factory=list)


def program_for_review(then: Program, latest: Program) -> Program:
    """The version that a campaign ran with, and what has been said since about the tables."""
    told: dict[str, object] = {"closed": latest.outcome.closed, "cap": latest.outcome.cap}
    if latest.outcome.source == then.outcome.source:
        told["key"] = latest.outcome.key
    update: dict[str, object] = {"outcome": then.outcome.model_copy(update=told)}
    if latest.id == then.id:
        # The audience only says how ids are spelled, and the old one's table may be gone.
        update |= {"audience": latest.audience, "delivery": latest.delivery}
    return then.model_copy(update=update)


class Observer:
    def __init__(
        self, context: Context, sources: Sources, campaign: Campaign, moment: datetime
    ) -> None:
        self.context, self.sources, self.campaign, self.moment = context, sources, campaign, moment
        self.program, self.feed, self.rule = (
            sources.program,
            Feed(sources),
            context.id_rule(sources),
        )

    def observe(self, trust_feed: bool) -> Observation | NotDue | FeedBehind:
        campaign, program, feed = self.campaign, self.program, self.feed
        messages, starts_at = self._messages(), campaign.starts_at
        if messages is not None:
            starts_at = late_start(starts_at, messages["delay"].to_numpy())
        window = outcome_window(starts_at, program.need_window(), program.zone, feed.by_date)
        due = days_after(window.end, program.outcome.settle_days, program.zone)
        if self.moment < due:
            return NotDue(campaign, program, due, self._harm(window))
        last = reach.end if (reach := feed.reach(self.context.database.now())) else None
        if last is None or last < due:
            waited = self.moment - (last or window.start)
            return FeedBehind(campaign, program, due, last, waited >= _QUIET * (1 + feed.by_date))
        shortfall = None if trust_feed else self._shortfall(window, last)
        if shortfall and not shortfall.resumed:
            return FeedBehind(campaign, program, due, last, True, shortfall.reason)
        y, unmatched = self._outcomes(window)
        if np.isnan(y).any():
            raise refusals.null_amounts(program, campaign.name)
        fault = campaign.invalid_reason
        if not (fault or trust_feed):
            fault = shortfall.reason if shortfall else unmatched or self._other_fault(window)
        remarks = [words.late(window.start, program)] if starts_at != campaign.starts_at else []
        if campaign.rehearsal and messages is None:
            remarks.append(words.REHEARSAL)
        delivery = None if messages is None else self._delivery(messages)
        return Observation(self._decisions, y, fault, delivery, remarks)

    @cached_property
    def _decisions(self) -> StoredDecisions:
        return frozen.load(self.context.database, self.campaign)

    def _messages(self) -> pa.Table | None:
        """None with no log; or with nothing in it, for a rehearsal or a list older than the log."""
        campaign, settings = self.campaign, self.program.delivery
        if settings is None or campaign.origin is not Origin.TARGET:
            return None
        messages = Log(self.sources, settings).messages(campaign)
        then = self.context.program(campaign.program, campaign.program_version)
        places = self._decisions.ids.rows_in(frozen.ids_in(messages), self.rule)
        if (campaign.rehearsal or not then.delivery) and not (places >= 0).any():
            return None
        return messages.append_column("place", [places]).filter(places >= 0)

    def _delivery(self, messages: pa.Table) -> Delivery:
        decisions, places = self._decisions.frozen, messages["place"].to_numpy()

        def spread(values: Array) -> Array:
            out = np.zeros(len(decisions.arm), values.dtype)
            out[places] = values
            return out

        arm = spread(messages["arm"].to_numpy()) if "arm" in messages.column_names else None
        in_log, arrived = spread(np.ones(len(places), bool)), spread(messages["arrived"].to_numpy())
        return Delivery.from_log(decisions, self.campaign.contacts, in_log, arm, arrived)

    def _outcomes(self, window: Window) -> tuple[Array, str | None]:
        events, ids = self.feed.totals(window), self._decisions.ids
        places = ids.rows_in(frozen.ids_in(events), self.rule)
        ours = places >= 0
        y = np.bincount(places[ours], events["y"].to_numpy()[ours], len(ids)).astype(float)
        if not self.program.outcome.amount:
            y = (y == 0 if self.program.outcome.avoid else y > 0).astype(float)
        return y, checks.unmatched(len(ids), len(events), int(ours.sum()))

    def _harm(self, window: Window) -> Estimate | None:
        if self.campaign.state is not State.PUBLISHED or self.moment < window.start + _QUIET:
            return None
        y = np.nan_to_num(self._outcomes(Window(window.start, min(self.moment, window.end)))[0])
        return early_harm(self._decisions.frozen, y, self.program.outcome.cap)

    def _shortfall(self, window: Window, last: datetime) -> checks.Shortfall | None:
        until = min(last + timedelta(seconds=1), window.end + _COMPARED)
        volume = self.feed.volume(Window(window.start - timedelta(weeks=checks.USUAL_WEEKS), until))
        start, end = (moment.astimezone(self.program.zone) for moment in (window.start, window.end))
        found = checks.shortfall(volume, start, end, self.program.outcome.closed)
        return replace(found, resumed=True) if found and last > until else found

    def _other_fault(self, window: Window) -> str | None:
        feed, before = self.feed, Window(window.start - _COMPARED, window.start)
        outcome = self.program.outcome
        adds_up = outcome.amount and not outcome.key  # A yes is a yes however often it is said.
        if adds_up and (fault := checks.repeated(feed.repeats(window), feed.repeats(before))):
            return fault
        with self.context.database.begin() as connection:
            inputs = campaigns.inputs(connection, self.campaign)
        if inputs is None or not self.program.audience:
            return None
        spelling, inside = archive.loads(inputs).spelling, feed.ids(window)
        if not spelling.strangers(inside):
            return None
        return checks.respelled(spelling, inside, feed.ids(before), self.sources.audience_ids())
