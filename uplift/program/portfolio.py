"""The portfolio file: programs that share customers, contact caps, a budget and a holdout."""

from datetime import tzinfo
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from uplift.program.settings import Currency, Money, Name, Schedule, Section, Title, Zone

Period = Literal["week", "month", "quarter", "year"]


class Cap(Section):
    contacts: int = Field(ge=1, le=100)
    days: int = Field(ge=1, le=366)
    channel: Name | None = None


class Budget(Section):
    amount: Money
    per: Period = "month"


class GlobalHoldout(Section):
    share: float = Field(gt=0, le=0.5)
    rotate: Period | None = None


class PortfolioOutcome(Section):
    source: Name
    time: Name
    amount: Name | None = None
    key: Name | None = None
    value: float = Field(default=1.0, gt=0)


class Portfolio(Section):
    portfolio: Title
    programs: list[Name] = Field(min_length=1, max_length=20)
    timezone: Zone = "UTC"
    currency: Currency | None = None
    caps: list[Cap] = Field(default=[], max_length=20)
    budget: Budget | None = None
    holdout: GlobalHoldout | None = None
    outcome: PortfolioOutcome | None = None
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(set(self.programs)) < len(self.programs):
            raise ValueError("programs lists a program more than once")
        return self

    @property
    def name(self) -> str:
        return self.portfolio

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone or "UTC")

    @property
    def period(self) -> Period:
        """What money is reported by."""
        return self.budget.per if self.budget else "month"
