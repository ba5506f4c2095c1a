"""Changing a campaign: `approve`, `cancel` and `void`."""

from dataclasses import dataclass
from typing import Any

from uplift.campaign.lifecycle import Campaign, State
from uplift.events import Event
from uplift.program.settings import Program
from uplift.report.results.summary import Summary, local

NO_REASON = "No reason was given."


@dataclass(frozen=True)
class Approved:
    campaign: Campaign
    program: Program
    opted_out: int
    """Of those on a contact, since it was drafted."""
    changes: list[str]

    def summary(self) -> Summary:
        return Summary(
            self._data(),
            [self._sentence()],
            [f"It was decided before this change: {change}" for change in self.changes],
            outcome=f"{self.campaign.name} published",
        )

    def events(self) -> list[Event]:
        return [Event("campaign.published", self.program.name, self._sentence(), self._data())]

    def _data(self) -> dict[str, Any]:
        return _data(self.campaign) | {
            "starts_at": self.campaign.starts_at,
            "opted_out": self.opted_out,
            "n_to_send": self.campaign.n_to_send - self.opted_out,
        }

    def _sentence(self) -> str:
        campaign = self.campaign
        until = local(campaign.send_until or campaign.starts_at, self.program)
        since = f" {self.opted_out:,} more have opted out since." if self.opted_out else ""
        return (
            f"The campaign {campaign.name!r} is published: {campaign.n_to_send - self.opted_out:,} "
            f"customers, to be sent by {until}.{since}"
        )


@dataclass(frozen=True)
class HeldAtApproval:
    campaign: Campaign

    def summary(self) -> Summary:
        again = "Mend that, or approve it again to send it all the same."
        return Summary(
            self._data(),
            warnings=[f"{self._sentence()} {again}"],
            outcome=f"{self.campaign.name} held",
        )

    def events(self) -> list[Event]:
        return [Event("campaign.held", self.campaign.program, self._sentence(), self._data())]

    def _data(self) -> dict[str, Any]:
        return _data(self.campaign) | {"held_reason": self.campaign.held_reason}

    def _sentence(self) -> str:
        return f"The campaign {self.campaign.name!r} is held. {self.campaign.held_reason}"


@dataclass(frozen=True)
class AlreadyApproved:
    campaign: Campaign
    reopened: bool = False

    def summary(self) -> Summary:
        lines = [f"The campaign {self.campaign.name!r} is already {self.campaign.status}."]
        if self.reopened:
            lines.append("The opt-outs are accepted as they now are, and its list is open again.")
        return Summary(
            _data(self.campaign),
            lines,
            outcome="list reopened" if self.reopened else "nothing to do",
        )


@dataclass(frozen=True)
class Cancelled:
    campaign: Campaign
    program: Program

    def summary(self) -> Summary:
        campaign = self.campaign
        lines = [f"The campaign {campaign.name!r} is cancelled."]
        if campaign.state is State.STOPPED:
            lines.append(
                "Some of it may have gone out, so it is still reviewed and counted, and its "
                f"customers are ineligible until {local(campaign.busy_until, self.program)}. If "
                "nothing was sent, cancel it again as unsent."
            )
        return Summary(_data(campaign), lines, outcome=f"{campaign.name} cancelled")

    def events(self) -> list[Event]:
        summary = self.summary()
        return [Event("campaign.cancelled", self.program.name, summary.lines[0], summary.data)]


@dataclass(frozen=True)
class Voided:
    campaign: Campaign
    model_retracted: bool
    still_sendable: bool

    def summary(self) -> Summary:
        campaign = self.campaign
        state = "is void: out of training and of impact"
        if campaign.void_reason is None:
            state = "is not void"
        summary = Summary(
            _data(campaign) | {"void_reason": campaign.void_reason},
            [f"The campaign {campaign.name!r} {state}."],
            outcome=f"{campaign.name} {'void' if campaign.void_reason else 'restored'}",
        )
        if self.model_retracted:
            summary.lines.append("The next train or cycle replaces the live model.")
        if self.still_sendable and campaign.void_reason:
            summary.warnings.append("Its list can still be sent. To stop that, cancel it.")
        return summary

    def events(self) -> list[Event]:
        summary = self.summary()
        name = "campaign.voided" if self.campaign.void_reason else "campaign.restored"
        return [Event(name, self.campaign.program, summary.lines[0], summary.data)]


def _data(campaign: Campaign) -> dict[str, Any]:
    return {"program": campaign.program, "campaign": campaign.name, "status": campaign.status}
