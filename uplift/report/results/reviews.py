"""`review`: what became of each campaign that was looked at."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from uplift.campaign.lifecycle import Campaign, State
from uplift.errors import listing, quoted
from uplift.estimate import Estimate
from uplift.events import Event
from uplift.later import Share
from uplift.program.settings import Program
from uplift.report.results.summary import Summary, local
from uplift.report.words import Words
from uplift.review.result import OtherOutcome, Review
from uplift.review.verdict import with_interval
lazy from uplift.report.campaign_charts import lift_by_decile


@dataclass(frozen=True)
class Concluded:
    campaign: Campaign
    row: dict[str, Any]
    """Its row of `uplift.reviews`."""
    review: Review | None = None
    """None where a stored review was asked for."""
    large_customers: tuple[str, ...] = ()
    currency: str | None = None

    def add_to(self, summary: Summary) -> None:
        campaign, review, verdict = self.campaign, self.review, self.row["verdict"]
        summary.data["reviews"].append(self.row)
        (summary.warnings if verdict in ("below", "invalid") else summary.lines).append(
            self._sentence()
        )
        gains = review.gains.items() if review and verdict != "invalid" else ()
        summary.lines += [
            f"Over the {name}, the policy earned {gain:+,.0f}."
            for name, gain in gains
            if name.startswith("baseline")
        ]
        for side in self._side_effects():
            (summary.warnings if side.worse else summary.lines).append(side_effect(side))
        if self.large_customers:
            summary.warnings.append(
                f"The largest amounts are of {listing(self.large_customers, 5)}."
            )
        if review is None:
            why = (
                "its rows are pruned"
                if campaign.pruned
                else "review it again to read the outcomes anew"
            )
            summary.lines.append(f"This is the stored review; {why}.")
        elif review.by("decile") and verdict != "invalid":
            summary.charts.append(partial(lift_by_decile, review.by("decile"), review.binary))

    def events(self) -> list[Event]:
        about = {name: self.row[name] for name in ("campaign", "verdict", "reason", "counted")}
        program, name = self.campaign.program, self.campaign.name
        worse = [
            Event(
                "side_effect.worse",
                program,
                f"In {name!r}: {side_effect(side)}",
                {"campaign": name, "side_effect": side.name, "lift": side.lift.estimate},
            )
            for side in self._side_effects()
            if side.worse
        ]
        found = [Event(f"review.{about['verdict']}", program, self._sentence(), about), *worse]
        lost = self.review and self.review.profit.high < 0 and self.row["verdict"] != "below"
        hoped = (self.campaign.predicted_profit or 0) > 0 and max(
            self.campaign.later_shares, default=0
        ) < 0.1
        if lost and hoped and self.row["counted"]:
            found.append(Event("review.loss", program, self._sentence(), about))
        return found

    def _side_effects(self) -> list[OtherOutcome]:
        return self.review.side_effects if self.review and self.review.verdict != "invalid" else []

    def _sentence(self) -> str:
        row, profit = self.row, self.row["realized_profit"]
        earned = ""
        if row["counted"] and profit is not None:
            earned = (
                " Its extra profit was "
                f"{Words(self.currency).ranged(Estimate.normal(profit, row['profit_se']))}."
            )
        return f"{self.campaign.name!r} is {row['verdict']}.{earned} {row['reason']}"


@dataclass(frozen=True)
class NotDue:
    campaign: Campaign
    program: Program
    due: datetime
    harm: Estimate | None

    def add_to(self, summary: Summary) -> None:
        reason = f"{self.campaign.name!r} is due for review at {local(self.due, self.program)}."
        summary.data["waiting"].append({"campaign": self.campaign.name, "reason": reason})
        summary.lines.append(reason)
        summary.warnings += [event.message for event in self._harm()]

    def events(self) -> list[Event]:
        """Whoever stopped it knows."""
        return self._harm() if self.campaign.state is State.PUBLISHED else []

    def _harm(self) -> list[Event]:
        if self.harm is None:
            return []
        name, lift = self.campaign.name, with_interval(self.harm, self.campaign.yes_no)
        message = f"{name!r} seems to do harm: lift so far is {lift}."
        about = {"campaign": name, "lift": self.harm.estimate}
        return [Event("campaign.harmful", self.program.name, message, about)]


@dataclass(frozen=True)
class FeedBehind:
    campaign: Campaign
    program: Program
    due: datetime
    last_event: datetime | None
    stalled: bool
    shortfall: str | None = None
    """Where stray rows lie beyond `due`, but the feed itself has stopped."""

    def add_to(self, summary: Summary) -> None:
        summary.data["waiting"].append({"campaign": self.campaign.name, "reason": self._sentence()})
        (summary.warnings if self.stalled else summary.lines).append(self._sentence())

    def events(self) -> list[Event]:
        about = {"campaign": self.campaign.name, "last_event": self.last_event}
        event = Event("feed.stalled", self.program.name, self._sentence(), about)
        return [event] if self.stalled else []

    def _sentence(self) -> str:
        name, program, last = self.campaign.name, self.program, self.last_event
        if self.shortfall:
            return f"{name!r} cannot be reviewed while the feed is stalled. {self.shortfall}"
        until = (
            f"{name!r} cannot be reviewed until the outcome feed passes {local(self.due, program)}"
        )
        reached = f"stops at {local(last, program)}" if last else "is empty"
        return f"{until}, and it {reached}: it may have stalled." if self.stalled else f"{until}."


@dataclass(frozen=True)
class Unreviewable:
    campaign: Campaign
    cause: str

    @property
    def sentence(self) -> str:
        return f"{self.campaign.name!r} cannot be reviewed: {self.cause}"

    def add_to(self, summary: Summary) -> None:
        summary.warnings.append(self.sentence)

    def events(self) -> list[Event]:
        about = {"campaign": self.campaign.name, "reason": self.cause}
        return [Event("review.failed", self.campaign.program, self.sentence, about)]


@dataclass(frozen=True)
class FollowedUp:
    campaign: Campaign
    outcome: OtherOutcome
    pooled: dict[str, Share]

    def add_to(self, summary: Summary) -> None:
        summary.data["follow_ups"].append(self._about())
        summary.lines.append(self._sentence())

    def events(self) -> list[Event]:
        return [Event("review.followed_up", self.campaign.program, self._sentence(), self._about())]

    def _about(self) -> dict[str, Any]:
        return {"campaign": self.campaign.name, "lift": self.outcome.lift.estimate}

    def _sentence(self) -> str:
        lift = with_interval(self.outcome.lift, self.campaign.yes_no)
        pooled = (later_share(arm, share) for arm, share in self.pooled.items())
        return " ".join([f"After the window of {self.campaign.name!r}, lift was {lift}.", *pooled])


@dataclass(frozen=True)
class NotFollowed:
    campaign: Campaign
    cause: str

    def add_to(self, summary: Summary) -> None:
        summary.warnings.append(f"{self.campaign.name!r} has no follow-up. {self.cause}")


Outcome = Concluded | NotDue | FeedBehind | Unreviewable | FollowedUp | NotFollowed


@dataclass(frozen=True)
class Reviewed:
    program: str
    outcomes: list[Outcome]

    def summary(self) -> Summary:
        summary = Summary({"program": self.program, "reviews": [], "waiting": [], "follow_ups": []})
        for outcome in self.outcomes:
            outcome.add_to(summary)
        if not self.outcomes:
            summary.lines.append("No campaign is waiting for a review.")
        done = [f"{row['campaign']} {row['verdict']}" for row in summary.data["reviews"]]
        summary.outcome = ", ".join(done) or (
            "needs attention" if summary.warnings else "nothing due"
        )
        return summary


def side_effect(side: OtherOutcome) -> str:
    total, worth = side.total, side.total.estimate * side.value
    predicted = "none was predicted"
    if math.isfinite(side.predicted):
        predicted = f"{1000 * side.predicted:+,.1f} was predicted"
    return (
        f"The side effect {side.name!r} moved by {total:+,.0f}"
        f"{f', worth {worth:+,.0f}' if side.value and total.estimable else ''}. That is "
        f"{1000 * side.lift.estimate:+,.1f} per 1,000 contacts, where {predicted}"
        f"{': clearly worse' if side.worse else ''}."
    )


def side_effect_unseen(name: str) -> str:
    return f"The table of {name!r} does not cover this window, so the profit leaves it out."


def later_share(arm: str, found: Share) -> str:
    share = Estimate.normal(found.share, found.se)
    if share.low < 0 < share.high:
        return f"Nothing is shown to follow the lift of {quoted(arm)}: {share:+.0%} of it."
    if share.high <= 0:
        borrowed = Estimate.normal(-found.share, found.se)
        return f"Of the lift of {quoted(arm)}, {borrowed:.0%} is borrowed from later."
    return f"The lift of {quoted(arm)} lasts: {share:.0%} more follows the window."


def late(starts_at: datetime, program: Program) -> str:
    return f"The list went out late, so outcomes count from {local(starts_at, program)}."


REHEARSAL = "It was a rehearsal, so it is neither counted nor learned from."
