"""What a review is given, and what it finds."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from uplift.amounts import LargeAmounts
from uplift.arrays import Array
from uplift.campaign.lifecycle import Verdict
from uplift.decide.economics import pick
from uplift.estimate import Estimate
from uplift.later import Share


@dataclass(frozen=True)
class Frozen:
    """A campaign as it was decided. Matrices are arms by customers, control first."""

    arm: Array
    recommended: Array
    predicted_arm: Array
    """The arm that `uplift` and `segment` are about."""
    probability: Array
    chances: Array
    """0 where an arm was impossible, NaN where only that it was possible is known."""
    baseline: Array
    uplift: Array
    segment: Array
    groups: Array | None
    prediction_se: float
    estimated: bool = False
    """Whether the probabilities were fitted, and so promise nothing about the arms' sizes."""

    @cached_property
    def possible(self) -> Array:
        return self.chances != 0

    def overlap(self, arm: Array | int) -> Array:
        """How much each customer can tell of an arm against control."""
        own = self.chances[arm] if isinstance(arm, int) else pick(self.chances, arm)
        own, control = (np.nan_to_num(p, nan=1 / len(self.chances)) for p in (own, self.chances[0]))
        return own * control / np.maximum(own + control, 1e-12)

    @cached_property
    def weight(self) -> Array:
        return 1 / self.probability.astype(np.float64)


@dataclass(frozen=True)
class Group:
    dimension: str
    value: str
    n: int
    n_treated: int
    n_control: int
    predicted: float
    realized: Estimate


@dataclass(frozen=True)
class SideOutcome:
    """A side effect, per customer of a campaign."""

    name: str
    value: float
    y: Array
    predicted: Array
    """About the customer's `predicted_arm`; NaN where no model knew it."""


@dataclass(frozen=True)
class OtherOutcome:
    """A side effect or the follow-up: its lift among those whom the headline is about."""

    name: str
    value: float
    predicted: float
    lift: Estimate
    total: Estimate
    """Extra outcomes in all."""

    @property
    def worse(self) -> bool:
        """Beyond chance, and by a quarter. With no value, more is worse."""
        predicted = 0 if math.isnan(self.predicted) else self.predicted
        excess = predicted - self.lift.high if self.value > 0 else self.lift.low - predicted
        return excess > 0 and abs(self.lift.estimate - predicted) > abs(predicted) / 4


@dataclass(frozen=True)
class DeliveryRates:
    """Among those whom the headline is about."""

    sent: float
    delivered: float
    control_contacted: float
    lift_if_delivered: Estimate

    @property
    def gap(self) -> float:
        return self.delivered - self.control_contacted


@dataclass(frozen=True)
class Review:
    verdict: Verdict
    reason: str
    headline: Group
    outcome: Estimate
    """Extra outcomes in all, over giving everyone control."""
    profit: Estimate
    slope: Estimate
    shifted: bool
    """Whether the effects seem to have moved since the model was trained."""
    groups: list[Group]
    policies: dict[str, Estimate]
    """Profit over giving everyone control: had the policy, or one arm, gone to all."""
    binary: bool
    delivery: DeliveryRates | None = None
    large_amounts: LargeAmounts | None = None
    unbounded_lift: Estimate | None = None
    """The headline with the large amounts as they were."""
    gains: dict[str, Estimate] = field(default_factory=dict)
    """Our policy's profit less that of each of the other `policies`."""
    cost: float | None = None
    side_effects: list[OtherOutcome] = field(default_factory=list)
    worth: dict[str, float] = field(default_factory=dict)
    """Per arm, what its extra outcomes were worth."""
    course: pd.DataFrame | None = None
    """The lift so far, with `low` and `high`, at the end of each `day`."""

    def by(self, dimension: str) -> list[Group]:
        return [group for group in self.groups if group.dimension == dimension]


@dataclass(frozen=True)
class FollowUp:
    outcome: OtherOutcome
    shares: dict[str, Share]
    worth: dict[str, float]
    """Per arm, what its extra outcomes in the window were worth."""
    course: pd.DataFrame
