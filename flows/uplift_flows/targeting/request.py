"""What a campaign is asked to be, before any customer is read."""

import math
import re
from dataclasses import dataclass, replace
from datetime import datetime

from uplift.campaign import series
from uplift.campaign.lifecycle import Campaign, check_name
from uplift.campaign.windows import days_after, decision_time, default_name
from uplift.program.settings import CampaignSettings, Program
from uplift.report import refusals
from uplift_db.store.programs import ProgramState
from uplift_flows.context import Context


@dataclass(frozen=True)
class Request:
    program: Program
    version: int
    name: str
    moment: datetime
    settings: CampaignSettings
    past: list[Campaign]
    state: ProgramState

    @classmethod
    def of(
        cls,
        context: Context,
        program_name: str,
        as_of: datetime | None,
        name: str | None,
        budget: float | None,
        shared: bool = False,
    ) -> Request:
        """A `shared` budget is for several programs, and takes the place of none of theirs."""
        applied = context.applied(program_name)
        program, settings = applied.program, applied.program.campaign
        program.need_audience()
        program.need_window()
        if budget is not None:
            if not 0 <= budget < math.inf:
                raise refusals.bad_budget(budget)
            settings = settings if shared else settings.model_copy(update={"budget": budget})
        moment = decision_time(as_of, context.database.now(), program)
        name = check_name(default_name(moment, program) if name is None else name)
        state, past = context.state(program_name), context.campaigns(program_name)
        if series.unconfirmed(past):
            settings = series.cautious(settings)
        request = cls(program, applied.version, name, moment, settings, past, state)
        dated = re.fullmatch(r"\d{4}-\d\d-\d\d", name) and not (as_of or request.existing)
        if dated and name > default_name(request.starts_at, program):
            raise refusals.named_for_later(name)
        return request

    @property
    def existing(self) -> Campaign | None:
        return next((campaign for campaign in self.past if campaign.name == self.name), None)

    @property
    def starts_at(self) -> datetime:
        return days_after(self.moment, self.settings.start_delay_days, self.program.zone)

    def within(self, budget: float) -> Request:
        if budget >= (math.inf if self.settings.budget is None else self.settings.budget):
            return self
        return replace(self, settings=self.settings.model_copy(update={"budget": max(budget, 0)}))

    @property
    def salt(self) -> tuple[object, ...]:
        return 0, self.program.name, self.name
