"""What a report is written from."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from uplift.campaign import series
from uplift.campaign.lifecycle import Campaign, State
from uplift.decide.preview import Outlook, Preview
from uplift.later import Share
from uplift.learn.evidence.held_out import Evidence
from uplift.program.settings import Program
from uplift.report.results.cautions import Cautions
from uplift.report.results.status import ProgramStatus
from uplift.report.results.summary import local
from uplift.report.words import Words
from uplift.review.result import FollowUp, Review

Row = dict[str, Any]
PLAN_LASTS = timedelta(days=35)


@dataclass(frozen=True, kw_only=True)
class Contents:
    """Rows are those of the SQL views."""

    status: ProgramStatus
    made_at: datetime
    binary: bool
    latest: Review | None
    followed: tuple[str, FollowUp] | None
    """The last follow-up, with its campaign's name."""
    shares: dict[str, Share]
    later: list[Row]
    running: list[Row]
    rules: list[Row]
    outlook: Outlook | None
    outlook_at: datetime | None
    evidence: Evidence | None
    date_features: list[str]
    seen_reviews: list[int]
    """By the newest model."""
    cautions: Cautions
    notices: dict[str, str]
    portfolio: str | None

    @property
    def program(self) -> Program:
        return self.status.program

    @property
    def campaigns(self) -> list[Campaign]:
        return self.status.campaigns

    @cached_property
    def words(self) -> Words:
        return Words.of(self.program, self.binary)

    @cached_property
    def reviews(self) -> list[Row]:
        reviewed = {c.name for c in self.campaigns if c.state is State.REVIEWED}
        return [row for row in self.status.reviews if row["campaign"] in reviewed]

    @property
    def unlearned(self) -> bool:
        """Whether the model is contradicted by something that training would take into account."""
        worse = self.latest and any(side.worse for side in self.latest.side_effects)
        return self.cautions.retracted or any(
            c.finding.shifted or (worse and c.name == self.reviews[-1]["campaign"])
            for c in series.learnable(self.campaigns)
            if c.finding and c.finding.review_id not in self.seen_reviews
        )

    @property
    def harmful(self) -> list[Campaign]:
        """Campaigns that showed harm before their review."""
        return [c for c in self.campaigns if c.awaits_review and f"harm {c.name}" in self.notices]

    @property
    def overdue(self) -> list[Campaign]:
        before = self.made_at - timedelta(days=self.program.outcome.settle_days + 1)
        return [c for c in self.campaigns if c.awaits_review and c.ends_at < before]

    @property
    def plan(self) -> Preview | None:
        """Only while it is current."""
        model, outlook = self.status.live_model, self.outlook
        if not (model and outlook and self.outlook_at) or self.unlearned or self.harmful:
            return None
        same = outlook.basis == series.basis(self.status.version, model["model_id"], self.campaigns)
        return outlook.preview if same and self.made_at - self.outlook_at < PLAN_LASTS else None

    def when(self, moment: datetime) -> str:
        return local(moment, self.program)
