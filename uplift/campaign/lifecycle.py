"""A campaign, its states, and every move between them.

    draft ──approve──▶ published ──cancel──▶ stopped
                           └──review──▶ reviewed ◀──review──┘

Cancelling what cannot have gone out, or what the user says did not, leads to `withdrawn`. A move
returns the changed campaign, or refuses with the reason.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal

from uplift.campaign.windows import JITTER, Dates, Window
from uplift.errors import UpliftError

Verdict = Literal["invalid", "inconclusive", "below", "above", "on_track"]


class State(StrEnum):
    DRAFT = "draft"
    PUBLISHED = "published"
    STOPPED = "stopped"
    """Cancelled when some of it may have gone out: still reviewed and counted."""
    WITHDRAWN = "withdrawn"
    """Cancelled unsent: as if it had never been."""
    REVIEWED = "reviewed"


class Origin(StrEnum):
    TARGET = "target"
    RECORD = "record"
    BACKTEST = "backtest"


@dataclass(frozen=True)
class Finding:
    """What of a review decides whether its campaign counts."""

    review_id: int
    """New whenever the review is made again."""
    verdict: Verdict
    shifted: bool
    logged: bool
    """Whether a delivery log was read."""
    maybe_unsent: bool
    """Whether the result may come from a list that did not go out, and not from its arms."""
    followed: bool = False
    predicted_lift: float | None = None
    realized_lift: float | None = None
    lift_high: float | None = None

    @property
    def collapsed(self) -> bool:
        """Whether under 60% of the predicted lift came, and three standard errors too little."""
        predicted, realized, high = self.predicted_lift, self.realized_lift, self.lift_high
        if self.verdict != "below" or predicted is None or realized is None or high is None:
            return False
        return predicted - realized > max(0.4 * abs(predicted), 1.5 * (high - realized))


@dataclass(frozen=True, kw_only=True)
class Campaign:
    campaign_id: int
    program: str
    program_version: int
    name: str
    model_id: int | None
    state: State
    origin: Origin
    arms: list[str]
    contacts: list[bool]
    as_of: datetime
    starts_at: datetime
    ends_at: datetime
    busy_until: datetime
    send_until: datetime | None = None
    """None until its list is offered to the sender."""
    closed_at: datetime | None = None
    """When its list was taken from the sender."""
    channels: list[str | None] = field(default_factory=list)
    """Of each arm; empty for a campaign of the first release."""
    portfolio: str | None = None
    portfolio_version: int | None = None
    wave: int = 0
    waves: int = 1
    n_audience: int
    n_to_send: int
    budget: float | None = None
    contact_cost: float
    expected_cost: float
    predicted_profit: float | None
    prediction_se: float | None
    later_shares: list[float] = field(default_factory=list)
    """Of each arm's lift, as its predicted profit took them."""
    yes_no: bool
    estimated: bool = False
    """Whether its probabilities were fitted, not known."""
    rehearsal: bool = False
    """Whether it was made after its own send days had passed."""
    held_reason: str | None = None
    invalid_reason: str | None = None
    void_reason: str | None = None
    pruned: bool = False
    erased: int = 0
    erased_keys: list[int] = field(default_factory=list)
    """Of forgotten customers, while they must not be contacted again."""
    finding: Finding | None = None

    @property
    def status(self) -> str:
        """As `uplift.campaigns` spells the state."""
        return "cancelled" if self.state in (State.STOPPED, State.WITHDRAWN) else self.state.value

    @property
    def held(self) -> bool:
        return self.state is State.DRAFT and self.held_reason is not None

    @property
    def reserves_customers(self) -> bool:
        """A held draft does not, so that a campaign from mended inputs can take its place."""
        return not (self.state is State.WITHDRAWN or self.held or self.origin is Origin.BACKTEST)

    @property
    def takes_room(self) -> bool:
        """Under a portfolio's caps and budget. A void campaign's contacts were still made."""
        return self.reserves_customers and not (
            self.rehearsal and self.finding and not self.finding.logged
        )

    @property
    def sending(self) -> Window:
        """When its contacts may go out, or may have."""
        end = self.send_until or self.starts_at
        return Window(self.starts_at, max(self.starts_at, min(end, self.closed_at or end)))

    @property
    def awaits_review(self) -> bool:
        return self.state in (State.PUBLISHED, State.STOPPED) and self.void_reason is None

    @property
    def cut_short(self) -> bool:
        return bool(self.closed_at and self.send_until and self.closed_at < self.send_until)

    @property
    def counts(self) -> bool:
        """Whether it is in `impact`."""
        if self.state is not State.REVIEWED or self.finding is None or self.void_reason is not None:
            return False
        return self.finding.verdict != "invalid" and (self.finding.logged or not self.rehearsal)

    @property
    def awaits_follow_up(self) -> bool:
        followed = self.finding is not None and self.finding.followed
        return self.counts and not (followed or self.pruned or self.origin is Origin.BACKTEST)

    def unexpired(self, now: datetime) -> bool:
        """Whether its list may be sent, now or later."""
        offered = self.state is State.PUBLISHED and self.closed_at is None
        return offered and self.send_until is not None and now < self.send_until

    def overlaps(self, dates: Dates) -> bool:
        """Whether its customers cannot be in a campaign of these dates."""
        return (
            self.reserves_customers
            and self.starts_at < dates.busy_until - JITTER
            and self.busy_until > dates.starts_at + JITTER
        )

    def approve(self, dates: Dates) -> Campaign:
        self._need("approved", State.DRAFT)
        return replace(self, state=State.PUBLISHED, rehearsal=False, **vars(dates))

    def cancel(self, now: datetime, unsent: bool = False) -> Campaign:
        if self.state is State.REVIEWED and not unsent:
            raise UpliftError(
                f"The campaign {self.name!r} is reviewed, so there is nothing left to stop. If it "
                "never went out, cancel it as unsent; if its results are wrong, void it."
            )
        went_out = self.state in (State.PUBLISHED, State.STOPPED) and self.starts_at <= now
        closed_at = self.closed_at or now
        if went_out and not unsent and self.origin is not Origin.BACKTEST:
            return replace(self, state=State.STOPPED, closed_at=closed_at)
        return replace(self, state=State.WITHDRAWN, closed_at=closed_at, erased_keys=[])

    def review(self, finding: Finding) -> Campaign:
        self.need_reviewable()
        return replace(self, state=State.REVIEWED, finding=finding)

    def need_reviewable(self) -> None:
        self._need("reviewed", State.PUBLISHED, State.STOPPED, State.REVIEWED)

    def void(self, reason: str | None) -> Campaign:
        """With no reason, undo it. Its list and its hold on its customers are untouched."""
        self._need("voided", State.PUBLISHED, State.STOPPED, State.REVIEWED)
        return replace(self, void_reason=reason)

    def _need(self, move: str, *states: State) -> None:
        if self.state not in states:
            now = "a draft" if self.state is State.DRAFT else self.status
            raise UpliftError(f"The campaign {self.name!r} is {now}, and cannot be {move}.")


def check_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > 100 or not name.isprintable():
        raise UpliftError(f"A campaign's name is 1 to 100 printable characters, not {name!r}.")
    return name
