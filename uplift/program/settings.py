"""The program file: a recurring decision with its sources, arms, economics and schedule."""

from collections import Counter
from datetime import UTC, date, tzinfo
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from uplift.errors import UpliftError, listing, suggestion

MAX_FEATURES = 1000


def _label(value: Any) -> Any:
    """Spell a label as Postgres spells the column's value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.15g}"
    return value.strip() if isinstance(value, str) else value


def _plain_name(name: str) -> str:
    if not name[:1].isalnum() or not all(c.isalnum() or c in "-_ ." for c in name):
        raise ValueError(f"{name!r} must be letters, digits, spaces, '.', '-' and '_'")
    return name


def _known_zone(zone: str) -> str:
    try:
        return zone and ZoneInfo(zone).key
    except KeyError, ValueError, OSError:
        hint = suggestion(zone, available_timezones()) if len(zone) > 4 else ""
        raise ValueError(f"{zone!r} is not a time zone such as 'Asia/Tokyo'.{hint}") from None


Title = Annotated[str, Field(max_length=60), AfterValidator(_plain_name)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Label = Annotated[str, BeforeValidator(_label), Field(min_length=1)]
Name = Annotated[str, Field(min_length=1)]
Currency = Annotated[str, Field(min_length=1, max_length=8)]
Money = Annotated[float, Field(ge=0)]
IdMatch = Literal["exact", "folded"]
"""Folded ids match whatever their letter case and leading zeros."""
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)


class History(Section):
    source: Name
    arm: Name
    outcome: Name | None = None
    time: Name | None = None
    propensity: Name | None = None
    randomized: bool = False
    experiment: Name | None = None
    fixed: list[Name] = []

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.propensity and self.randomized:
            raise ValueError("give either propensity or randomized = true, not both")
        if not (self.outcome or self.time):
            raise ValueError("give outcome, or time so that it is counted from [outcome]")
        return self


class Events(Section):
    source: Name
    time: Name
    days: list[Annotated[int, Field(ge=1, le=3660)]] = Field(default=[30, 90, 365], max_length=12)
    sum: list[Name] = []
    by: Name | None = None
    values: list[Label] = Field(default=[], max_length=50)
    """Of `by`. `apply` fills in the commonest, so that the features stay the same."""

    @model_validator(mode="after")
    def _split_by_something(self) -> Self:
        if self.values and not self.by:
            raise ValueError("values needs by")
        return self

    def names(self, log: str) -> list[str]:
        """Its features, in the order that they are worked out."""
        totals = [f"{what}_{days}d" for days in self.days for what in ("count", *self.sum)]
        own = [*totals, "days_since", "days_since_first"]
        return [
            f"{log}_{name}{end}" for end in ("", *(f"_{v}" for v in self.values)) for name in own
        ]


class Audience(Section):
    source: Name
    exclude: Name | None = None


class Outcome(Section):
    name: Name | None = None
    value: float = Field(default=1.0, gt=0)
    source: Name | None = None
    time: Name | None = None
    window_days: int | None = Field(default=None, ge=1, le=730)
    amount: Name | None = None
    avoid: bool = False
    settle_days: int = Field(default=0, ge=0, le=365)
    key: Name | None = None
    cap: Annotated[float, Field(gt=0)] | Literal["auto", "none"] = "auto"
    follow_days: int | None = Field(default=None, ge=0, le=1460)
    closed: list[Annotated[date, Field(strict=False)]] = []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.source and not (self.time and self.window_days):
            raise ValueError("a source needs time and window_days")
        if self.avoid and self.amount:
            raise ValueError("avoid is for yes/no outcomes, so it cannot go with amount")
        return self

    @property
    def days_followed(self) -> int:
        return 2 * (self.window_days or 0) if self.follow_days is None else self.follow_days


class DeliveryLog(Section):
    source: Name
    time: Name
    campaign: Name | None = None
    arm: Name | None = None
    delivered: Name | None = None


class SideEffect(Section):
    source: Name
    time: Name
    value: float
    amount: Name | None = None
    key: Name | None = None


class Arm(Section):
    cost: Money = 0.0
    cost_per_conversion: Money = 0.0
    discount: Share = 0.0
    capacity: int | None = Field(default=None, ge=0)
    send: bool | None = None
    eligible: Name | None = None
    minimum: int | None = Field(default=None, ge=1)
    channel: Name | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.minimum and self.capacity is not None and self.minimum > self.capacity:
            raise ValueError("minimum and capacity cannot both be met")
        return self


class Baseline(Section):
    arm: Label
    where: Name = "true"


class CampaignSettings(Section):
    budget: Money | None = None
    holdout: Share | Literal["auto"] = "auto"
    explore: Share | Literal["auto"] = "auto"
    waves: int = Field(default=1, ge=1, le=366)
    approval: bool = False
    start_delay_days: int = Field(default=0, ge=0, le=365)
    send_days: int | None = Field(default=None, ge=1, le=365)

    @model_validator(mode="after")
    def _room_to_treat(self) -> Self:
        if sum(self.fixed_shares) >= 1:
            raise ValueError("holdout and explore must add up to less than 1")
        return self

    @property
    def fixed_shares(self) -> list[float]:
        """Of the holdout and of exploration; 0 for `auto`."""
        return [0 if share == "auto" else share for share in (self.holdout, self.explore)]


class Model(Section):
    learner: Literal["auto", "x", "t", "s"] = "auto"


class Schedule(Section):
    cron: Name

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str) -> str:
        if len(cron.split()) != 5:
            raise ValueError(f"{cron!r} must have five fields, such as '0 6 * * 1'")
        return cron


class Program(Section):
    name: Title
    id: Name
    features: list[Name] = []
    control: Label
    timezone: Zone | None = None
    currency: Currency | None = None
    cluster: Name | None = None
    match_ids: IdMatch | None = None
    history: History | None = None
    audience: Audience | None = None
    events: dict[Name, Events] = {}
    outcome: Outcome = Outcome()
    side_effects: dict[Title, SideEffect] = Field(default={}, max_length=8)
    delivery: DeliveryLog | None = None
    arms: dict[Label, Arm] = Field(default={}, max_length=32)
    baselines: dict[Name, Baseline] = Field(default={}, max_length=16)
    campaign: CampaignSettings = CampaignSettings()
    model: Model = Model()
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        history, control = self.history, self.arms.get(self.control, Arm())
        roles = {self.id, *((history.arm, history.outcome, history.experiment) if history else ())}
        reserved = [name for name in self.features if name in roles]
        every = self.all_features
        repeated = sorted(name for name, count in Counter(every).items() if count > 1)
        checks = {
            f"the id, arm, outcome or experiment is no feature: {listing(reserved)}": reserved,
            f"features lists {listing(repeated)} more than once": repeated,
            f"there must be 1 to {MAX_FEATURES:,} features, those of [events] included": not (
                1 <= len(every) <= MAX_FEATURES
            ),
            "[events] needs history.time, to know what came before each row": (
                self.events and history and not history.time
            ),
            "a history with no outcome needs a source, time and window_days in [outcome]": (
                history and not history.outcome and not self.outcome.source
            ),
            "[side_effects] needs a source, time and window_days in [outcome]": (
                self.side_effects and not self.outcome.source
            ),
            "a side effect cannot be named 'outcome' or 'follow_up'": (
                {"outcome", "follow_up"} & self.side_effects.keys()
            ),
            "a schedule needs a timezone": self.schedule and not self.timezone,
            "without [history], list at least one arm to try, such as [arms.coupon]": not (
                history or self.treatments
            ),
            "the control arm cannot have a capacity, a minimum or eligible": (
                control.capacity is not None or control.minimum or control.eligible
            ),
            "a baseline's arm must be under [arms], and not the control": any(
                baseline.arm not in self.treatments for baseline in self.baselines.values()
            ),
        }
        if problems := [message for message, broken in checks.items() if broken]:
            raise ValueError("; ".join(problems))
        return self

    @property
    def all_features(self) -> list[str]:
        return [*self.features, *(n for log, each in self.events.items() for n in each.names(log))]

    @property
    def treatments(self) -> list[str]:
        return sorted(label for label in self.arms if label != self.control)

    @property
    def labels(self) -> list[str]:
        return [self.control, *self.treatments]

    @property
    def contacts(self) -> list[bool]:
        return [self.is_contact(label) for label in self.labels]

    @property
    def channels(self) -> list[str | None]:
        return [self.arms.get(label, Arm()).channel for label in self.labels]

    def is_contact(self, label: str) -> bool:
        send = self.arms.get(label, Arm()).send
        return label != self.control if send is None else send

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

    def need_audience(self) -> Audience:
        if self.audience is None:
            raise UpliftError(f"The program {self.name!r} has no [audience]. Add one and apply it.")
        return self.audience

    def need_window(self) -> int:
        if self.outcome.source is None or self.outcome.window_days is None:
            raise UpliftError(
                f"A campaign must be reviewable: give [outcome] of {self.name!r} a source, time "
                "and window_days, and apply it."
            )
        return self.outcome.window_days
