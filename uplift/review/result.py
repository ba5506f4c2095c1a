"""What a review is given, and what it finds."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uplift.amounts import LargeAmounts
from uplift.arrays import Array
from uplift.campaign.lifecycle import Verdict
from uplift.estimate import Estimate


@dataclass(frozen=True)
class Frozen:
    """A campaign as it was decided. Matrices are arms by customers, control first."""

    arm: Array
    recommended: Array
    predicted_arm: Array
    """The arm that `uplift` and `segment` are about."""
    probability: Array
    possible: Array
    baseline: Array
    uplift: Array
    segment: Array
    groups: Array | None
    prediction_se: float
    estimated: bool = False
    """Whether the probabilities were fitted, and so promise nothing about the arms' sizes."""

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

    def by(self, dimension: str) -> list[Group]:
        return [group for group in self.groups if group.dimension == dimension]
