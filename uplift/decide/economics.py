"""What each arm costs and earns, and the four kinds of customer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uplift.arrays import Array, blocks
from uplift.program.settings import Arm, Program

SEGMENTS = ("persuadable", "sure_thing", "lost_cause", "sleeping_dog")


@dataclass(frozen=True)
class Economics:
    """Arrays have an entry per arm, control first."""

    labels: list[str]
    value: float
    contact: Array
    per_outcome: Array
    capacity: Array
    send: list[bool]
    minimum: Mapping[int, int] = field(default_factory=dict)
    """The fewest customers on an arm, by its position."""
    later: Mapping[int, float] = field(default_factory=dict)
    """The share of an arm's lift that follows after the window; negative where it is borrowed."""

    @classmethod
    def of(cls, program: Program, labels: list[str] | None = None) -> Economics:
        """For the program's arms, or for `labels`, of which those it does not list are free."""
        labels = labels or program.labels
        arms = [program.arms.get(label, Arm()) for label in labels]
        return cls(
            labels,
            program.outcome.value,
            np.array([arm.cost for arm in arms]),
            np.array([arm.cost_per_conversion + arm.discount for arm in arms]),
            np.array([np.inf if arm.capacity is None else arm.capacity for arm in arms]),
            [program.is_contact(label) for label in labels],
            {index: arm.minimum for index, arm in enumerate(arms) if arm.minimum},
        )

    def with_later(self, shares: Sequence[float]) -> Economics:
        return replace(self, later={arm: share for arm, share in enumerate(shares) if share})

    def net(self, outcome: Array, arm: Array | int) -> Array:
        """Margin less all costs, for an outcome under an arm."""
        return (self.value - self.per_outcome[arm]) * outcome - self.contact[arm]

    def profit(self, baseline: Array, uplift: Array) -> Array:
        """Arms by customers: expected profit over control; NaN for an arm with no estimate."""
        profit = np.zeros((len(self.labels), len(baseline)), np.float32)
        for part in blocks(len(baseline), 32_768):
            control = self.net(baseline[part], 0)
            for arm in range(1, len(profit)):
                profit[arm, part] = self.net(baseline[part] + uplift[part, arm - 1], arm) - control
        for arm, share in self.later.items():
            profit[arm] += self.value * share * np.maximum(uplift[:, arm - 1], 0)
        return profit

    def cost(self, baseline: Array, uplift: Array) -> Array:
        """Arms by customers: expected cost, taking an unknown uplift as none."""
        cost = np.empty((len(self.labels), len(baseline)), np.float32)
        for arm, row in enumerate(cost):
            row[:] = self.contact[arm]
            if self.per_outcome[arm]:
                outcome = baseline + np.nan_to_num(uplift[:, arm - 1]) if arm else baseline
                row += self.per_outcome[arm] * np.fmax(outcome, 0)
        return cost


def segments(
    baseline: Array, uplift: Array, profit: Array, typical: float, harm_below: float | None
) -> Array:
    """Indexes into SEGMENTS; -1 where nothing is predicted.

    Persuadable: the effect pays for itself. Sleeping dog: held-out rows showed harm at this
    uplift. The rest are sure things or lost causes, by a baseline above or below `typical`.
    """
    segment = (baseline < typical) + np.int8(1)
    segment *= ~((uplift > 0) & (profit > 0))
    if harm_below is not None:
        segment[uplift < harm_below] = 3
    segment[np.isnan(uplift)] = -1
    return segment


def first_best(values: Array) -> Array:
    """Per column, the first row with the greatest value; NaN never wins."""
    best, top = np.zeros(values.shape[1], np.int8), np.fmax(values[0], -np.inf)
    for row in range(1, len(values)):
        np.maximum(best, (values[row] > top) * np.int8(row), out=best)
        np.fmax(top, values[row], out=top)
    return best


def pick(values: Array, row: Array) -> Array:
    """Per column, the value in the given row."""
    return np.take_along_axis(values, row[None, :], axis=0)[0]
