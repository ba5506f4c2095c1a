"""What the sender really did with a list, and what follows for its review."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from uplift.arrays import Array
from uplift.campaign.windows import JITTER
from uplift.review.result import DeliveryRates, Frozen

NOT_SENT = -1
LEAST_GAP = 0.5
"""With contact rates closer than this, the two sides were hardly treated differently."""
_BULK = 0.05
"""A list starts once this share has gone out; what went before was a test or a seed list."""
_WORTH_SAYING = 0.02


@dataclass(frozen=True)
class Delivery:
    """Per customer of a campaign."""

    sent: Array
    """The arm that went out, or NOT_SENT."""
    arrived: Array

    @classmethod
    def as_planned(cls, frozen: Frozen) -> Delivery:
        return cls(frozen.arm, np.ones(len(frozen.arm), bool))

    @classmethod
    def from_log(
        cls, frozen: Frozen, contacts: list[bool], in_log: Array, arm: Array | None, arrived: Array
    ) -> Delivery:
        """A log with no arm is taken to have sent the assigned one, or to a holdout the offer."""
        is_contact = np.array(contacts)[frozen.arm]
        if arm is None:
            arm = np.where(is_contact, frozen.arm, frozen.predicted_arm)
        # An arm that is no contact leaves no message, and takes effect all the same.
        sent = np.where(in_log, arm, np.where(is_contact, NOT_SENT, frozen.arm))
        return cls(sent.astype(np.int8), np.where(in_log, arrived, ~is_contact))

    @cached_property
    def received(self) -> Array:
        """The arm whose effect each customer had; control if nothing arrived."""
        return np.where(self.arrived, self.sent, np.int8(0))


def late_start(starts_at: datetime, seconds_after: Array) -> datetime:
    """When a list really started, from each message's delay."""
    if not len(seconds_after):
        return starts_at
    delay = timedelta(seconds=float(np.quantile(seconds_after, _BULK, method="lower")))
    return starts_at + delay if delay > JITTER else starts_at


def outcomes_as_planned(
    y: Array, frozen: Frozen, delivery: Delivery, effect: Array, binary: bool
) -> Array:
    """What the outcomes would have been had the sender made no mistake, for a model to learn from.

    Dropping the rows that went wrong would break the randomization, and keeping them as they are
    would teach that the arm does less than it does. So each gets the `effect` that it missed, or
    loses the one that it should not have had; a yes/no outcome does so by a seeded draw.
    """
    owed = effect * ((frozen.arm > 0).astype(np.int8) - (delivery.received > 0))
    if not (binary and owed.any()):
        return y + owed
    baseline = np.where(np.isnan(frozen.baseline), y[frozen.arm == 0].mean(), frozen.baseline)
    chance = np.clip(baseline + effect * (delivery.received > 0), 0.001, 0.999)
    draw = np.random.default_rng(0).random(len(y))
    return np.where(y > 0, draw >= -owed / chance, draw < owed / (1 - chance)).astype(float)


def invalid_reason(rates: DeliveryRates) -> str | None:
    if not rates.gap < LEAST_GAP:
        return None
    if rates.control_contacted > 1 - rates.delivered:
        cause = f"The sender also contacted {rates.control_contacted:.0%} of the holdout"
    else:
        cause = (
            f"The delivery log shows {rates.sent:.0%} of the list as sent, and "
            f"{rates.delivered:.0%} as delivered"
        )
    return (
        f"{cause}, so the two sides say nothing about the arms. If the log is wrong or behind, "
        "mend it, and review this campaign again by name."
    )


def remarks(rates: DeliveryRates) -> list[str]:
    found = []
    if rates.delivered < 1 - _WORTH_SAYING:
        found.append(
            f"{rates.sent:.0%} of the list was sent and {rates.delivered:.0%} delivered; the "
            "prediction allows for that."
        )
    if rates.control_contacted > _WORTH_SAYING:
        found.append(
            f"The sender also contacted {rates.control_contacted:.0%} of the holdout; the "
            "prediction allows for that."
        )
    return found
