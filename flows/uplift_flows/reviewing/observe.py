"""A campaign's outcomes and deliveries, once they are due and the feed has reached them."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from uplift import archive
from uplift.amounts import bounded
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
from uplift.review.course import Daily
from uplift.review.delivery import Delivery, late_start
from uplift.review.follow_up import LaterCampaign, follow_up
from uplift.review.result import FollowUp, SideOutcome
from uplift_db.sources.delivery import Log
from uplift_db.sources.feed import Feed
from uplift_db.sources.reader import Sources
from uplift_db.store import campaigns, frozen, views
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
    sides: list[SideOutcome] = field(default_factory=list)
    daily: Daily | None = None


def program_for_review(then: Program, latest: Program) -> Program:
    """The version that a campaign ran with, and what has been said since about the tables."""
    told = latest.outcome.model_dump(include={"closed", "cap", "follow_days"})
    if latest.outcome.source == then.outcome.source:
        told["key"] = latest.outcome.key
    update: dict[str, object] = {"outcome": then.outcome.model_copy(update=told)}
    if latest.id == then.id:
        # The audience only says how ids are spelled, and the old one's table may be gone.
        update |= {
            "audience": latest.audience,
            "delivery": latest.delivery,
            "side_effects": latest.side_effects,
        }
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
        messages, starts_at = self._messages, self._starts_at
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
        daily, unmatched = self._outcomes(window)
        if np.isnan(y := daily.before(np.inf)).any():
            raise refusals.null_amounts(program, campaign.name)
        fault = campaign.invalid_reason
        if not (fault or trust_feed):
            fault = shortfall.reason if shortfall else unmatched or self._other_fault(window)
        remarks = [words.late(window.start, program)] if starts_at != campaign.starts_at else []
        if campaign.rehearsal and messages is None:
            remarks.append(words.REHEARSAL)
        delivery = None if messages is None else self._delivery(messages)
        sides = self._side_effects(starts_at, remarks)
        return Observation(
            self._decisions, y, fault, delivery, remarks, sides, self._bounded(daily)
        )

    def follow(self) -> FollowUp | str | None:
        """What followed the window; or why that cannot be told; or None, if it is not due."""
        campaign, program, feed = self.campaign, self.program, self.feed
        days, more, zone = program.need_window(), program.outcome.days_followed, program.zone
        window = outcome_window(self._starts_at, days, zone, feed.by_date)
        after = Window(window.end, days_after(window.end, more, zone))
        due = days_after(after.end, program.outcome.settle_days, zone)
        if (
            self.moment < due
            or not (reach := feed.reach(self.context.database.now()))
            or reach.end < due
        ):
            return None
        if shortfall := self._shortfall(after, reach.end):
            return shortfall.reason if shortfall.resumed else None
        daily = self._outcomes(Window(window.start, after.end))[0]
        if np.isnan(daily.added).any():
            return str(refusals.null_amounts(program, campaign.name))
        return self._other_fault(after) or follow_up(
            self._decisions.frozen,
            self._bounded(daily),
            self._later_campaigns(window, after.end),
            campaign.arms,
            program.outcome.value,
            days,
            more,
            campaign.later_shares,
        )

    def _bounded(self, daily: Daily) -> Daily:
        outcome = self.program.outcome
        return daily.within(outcome.cap, self.program.need_window()) if outcome.amount else daily

    @property
    def _starts_at(self) -> datetime:
        """When its list really started."""
        if self._messages is None:
            return self.campaign.starts_at
        return late_start(self.campaign.starts_at, self._messages["delay"].to_numpy())

    @cached_property
    def _decisions(self) -> StoredDecisions:
        return frozen.load(self.context.database, self.campaign)

    @cached_property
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

    def _outcomes(self, window: Window) -> tuple[Daily, str | None]:
        ids, outcome = self._decisions.ids, self.program.outcome
        places, day, total = self.feed.daily(window, ids, self.rule)
        ours = places >= 0
        daily = Daily.of(len(ids), places[ours], day[ours], total[ours], outcome)
        return daily, checks.unmatched(len(ids), len(places), int(ours.sum()))

    def _side_effects(self, starts_at: datetime, remarks: list[str]) -> list[SideOutcome]:
        campaign, program, found = self.campaign, self.program, []
        then = self.context.program(campaign.program, campaign.program_version)
        for name, settings in program.side_effects.items():
            feed = Feed(self.sources, name)
            window = outcome_window(starts_at, program.need_window(), program.zone, feed.by_date)
            if (y := feed.per_customer(window, self._decisions.ids, self.rule)) is None:
                remarks.append(words.side_effect_unseen(name))
                continue
            predicted = np.full(len(y), np.nan)
            if name in then.side_effects:
                predicted = frozen.side_effect(self.context.database, campaign, name)
            found.append(SideOutcome(name, settings.value, bounded(y)[0], predicted))
        return found

    def _later_campaigns(self, window: Window, until: datetime) -> list[LaterCampaign]:
        campaign, day, found = self.campaign, timedelta(days=1), []
        for other in self.context.campaigns(campaign.program):
            went_out = other.takes_room and other.state is not State.DRAFT and not other.pruned
            if went_out and campaign.starts_at < other.starts_at < until:
                table = frozen.columns(
                    self.context.database, other, ["key", "folded", "arm", "uplift"]
                )
                effect = np.nan_to_num(table["uplift"].to_numpy()) * (table["arm"].to_numpy() > 0)
                if other.finding and other.finding.logged:
                    with self.context.database.begin() as connection:
                        effect = effect * (views.review(connection, other)["delivered_share"] or 0)
                places = frozen.ids_in(table).rows_in(self._decisions.ids, self.rule)
                days = round((other.busy_until - other.starts_at) / day)
                start = (other.ends_at - window.start) / day - days
                found.append(LaterCampaign(np.pad(effect, (0, 1))[places], start, days))
        return found

    def _harm(self, window: Window) -> Estimate | None:
        if not self.campaign.awaits_review or self.moment < window.start + _QUIET:
            return None
        daily = self._outcomes(Window(window.start, min(self.moment, window.end)))[0]
        y = np.nan_to_num(daily.before(np.inf))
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
