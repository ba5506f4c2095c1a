"""Making a campaign: `target` and `record`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from uplift.campaign.eligibility import Reason
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.campaign.windows import days_after
from uplift.events import Event
from uplift.program.settings import Program
from uplift.report.results.cautions import Cautions
from uplift.report.results.summary import Summary, local
from uplift.report.words import Words

LEFT_OUT = {
    Reason.OPTED_OUT: "excluded",
    Reason.IN_OPEN_CAMPAIGN: "in a campaign whose window is open",
    Reason.OTHER_WAVE: "in another wave",
    Reason.GLOBAL_HOLDOUT: "in the global holdout",
    Reason.CAPPED: "at a contact cap",
    Reason.SECOND_ID: "listed under another spelling of their id",
}
OPT_OUTS_UNMATCHED = (
    "No opt-out is in the audience. Unless the audience already leaves them out, the two spell ids "
    "differently: cancel this campaign."
)
_PUBLIC = (
    "program program_version model_id status starts_at ends_at n_audience n_to_send contact_cost "
    "expected_cost predicted_profit held_reason rehearsal"
)


@dataclass(frozen=True)
class Made:
    campaign: Campaign
    program: Program
    cautions: Cautions
    left_out: dict[Reason, int] = field(default_factory=dict)
    pure_experiment: bool = False
    opt_outs_unmatched: bool = False
    after_unconfirmed: str | None = None

    def summary(self) -> Summary:
        campaign = self.campaign
        summary = Summary(_data(campaign, created=True), [self._headline(), self._dates()])
        if campaign.send_until and campaign.origin is Origin.TARGET and not campaign.rehearsal:
            summary.lines.append(
                f"It may be sent until {local(campaign.send_until, self.program)}."
            )
        if self.pure_experiment:
            summary.lines.append("No model knows these arms yet, so this is a pure experiment.")
        if self.after_unconfirmed:
            summary.lines.append(
                f"Half of those recommended are held out, because {self.after_unconfirmed!r} "
                "showed no lift and no log says whether it went out."
            )
        if any(self.left_out.values()):
            summary.lines.append(f"Left out: {_left_out(self.left_out)}.")
        summary.outcome = f"{campaign.name} {'held' if campaign.held else campaign.status}"
        if campaign.held:
            summary.warnings.append(
                f"It is held. {campaign.held_reason} Mend that and target again under another "
                "name, or run approve with its name to send it all the same."
            )
        elif campaign.state is State.DRAFT:
            summary.lines.append("To publish it, run approve.")
        elif campaign.rehearsal:
            summary.lines.append(
                "Its send days have passed, so it is a rehearsal: it is reviewed, but counted and "
                "learned from only if a delivery log shows that it went out."
            )
        if self.opt_outs_unmatched and not campaign.held:
            summary.warnings.append(OPT_OUTS_UNMATCHED)
        if campaign.invalid_reason:
            summary.warnings.append(campaign.invalid_reason)
        self.cautions.add_to(summary)
        return summary

    def events(self) -> list[Event]:
        campaign, found = self.campaign, self.cautions.events()
        if campaign.origin is not Origin.TARGET:
            return found
        name = "drafted" if campaign.state is State.DRAFT else "published"
        message = self._headline()
        if campaign.held:
            name, message = (
                "held",
                f"The campaign {campaign.name!r} is held. {campaign.held_reason}",
            )
        return [Event(f"campaign.{name}", campaign.program, message, _data(campaign, True)), *found]

    def _headline(self) -> str:
        campaign = self.campaign
        state = "is a draft" if campaign.state is State.DRAFT else "is published"
        profit, money = campaign.predicted_profit, Words(self.program.currency).money
        return (
            f"The campaign {campaign.name!r} "
            f"{state if campaign.origin is Origin.TARGET else 'is recorded'}: "
            f"{campaign.n_to_send:,} of {campaign.n_audience:,} customers on a contact, expected "
            f"cost {money(campaign.expected_cost)}"
            f"{'' if profit is None else f', predicted profit {money(profit)}'}."
        )

    def _dates(self) -> str:
        campaign, program, zone = self.campaign, self.program, self.program.zone
        if campaign.origin is Origin.BACKTEST:
            return "Its outcomes are in, so it is due for review."
        first = days_after(campaign.ends_at, -program.need_window(), zone)
        counted = (
            f"Outcomes count from {local(first, program)} to {local(campaign.ends_at, program)}."
        )
        if first.astimezone(zone).date() == campaign.starts_at.astimezone(zone).date():
            return counted
        return f"{counted} They have only dates, so those of the start day are left out."


@dataclass(frozen=True)
class AlreadyMade:
    campaign: Campaign
    other_budget: bool = False

    def summary(self) -> Summary:
        campaign = self.campaign
        line = f"The campaign {campaign.name!r} already exists, as {campaign.status}."
        summary = Summary(
            _data(campaign, created=False), [line], outcome=f"{campaign.name} already exists"
        )
        if campaign.held:
            summary.warnings.append(f"It is held. {campaign.held_reason}")
        if campaign.status == "cancelled" or campaign.held or self.other_budget:
            summary.warnings.append("A campaign never changes. For a new one, give another name.")
        return summary


@dataclass(frozen=True)
class NobodyEligible:
    program: Program
    left_out: dict[Reason, int]
    first_free: tuple[str, datetime] | None
    """The open campaign that ends first, and when."""

    def summary(self) -> Summary:
        reason = f"Nobody is eligible, so nothing was published: {_left_out(self.left_out)}."
        if self.first_free and self.left_out[Reason.IN_OPEN_CAMPAIGN]:
            name, until = self.first_free
            reason += f" The window of {name!r} ends {local(until, self.program)}."
        return _nothing(self.program, reason)


@dataclass(frozen=True)
class NobodyChosen:
    program: Program
    n_eligible: int

    def summary(self) -> Summary:
        return _nothing(
            self.program,
            f"None of the {self.n_eligible:,} eligible customers would be contacted, so nothing "
            "was published: they are too few, the budget too small, or no contact pays.",
        )


Targeted = Made | AlreadyMade | NobodyEligible | NobodyChosen


def _data(campaign: Campaign, created: bool) -> dict[str, Any]:
    public = {name: getattr(campaign, name) for name in _PUBLIC.split()}
    return public | {"campaign": campaign.name, "created": created}


def _left_out(counts: dict[Reason, int]) -> str:
    return ", ".join(
        f"{counts[why]:,} {words}" for why, words in LEFT_OUT.items() if counts.get(why)
    )


def _nothing(program: Program, reason: str) -> Summary:
    data = {"program": program.name, "campaign": None, "created": False, "reason": reason}
    return Summary(data, warnings=[reason], outcome="nothing published")
