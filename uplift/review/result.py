"""What a review is given, and what it finds."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from uplift.arrays import Array
from uplift.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["invalid", "inconclusive", "below", "above", "on_track"]


@dataclass(frozen=True)
class Frozen:
    """A campaign as it was decided. Matrices are arms by customers, control first."""

    arm: Array
    recommended: Array
    shown: Array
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

    def by(self, dimension: str) -> list[Group]:
        return [group for group in self.groups if group.dimension == dimension]

    def plot(self) -> "Figure":
        """Predicted beside realized lift, by decile."""
        from uplift.report.campaign_charts import lift_by_decile

        return lift_by_decile(self.by("decile"), self.binary)
