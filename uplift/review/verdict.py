"""The verdict on a campaign, and its reason in plain words."""

import math

from uplift.campaign.lifecycle import Verdict
from uplift.estimate import Estimate, Z

MIN_EVENTS = 10


def amount(value: float, binary: bool) -> str:
    """A lift as people say it."""
    if not math.isfinite(value):
        return "unknown"
    return (
        f"{100 * value:+.2f} points" if binary else f"{value:+,.{2 if abs(value) >= 0.1 else 4}f}"
    )


def with_interval(lift: Estimate, binary: bool) -> str:
    if not lift.estimable:
        return "not estimable"
    low, high = (amount(v, binary).removesuffix(" points") for v in (lift.low, lift.high))
    return f"{amount(lift.estimate, binary)} (95% interval {low} to {high})"


def decide(
    realized: Estimate,
    predicted: float,
    predicted_se: float,
    events: int,
    binary: bool,
    if_all_delivered: float = -math.inf,
) -> tuple[Verdict, str]:
    """A gap must be both beyond chance and large enough to matter.

    `above` must also beat the prediction `if_all_delivered`: a model whose history had bounces
    has already allowed for some.
    """
    if not realized.estimable:
        return "inconclusive", "There was no holdout to compare with, so lift cannot be measured."
    if events < MIN_EVENTS:
        return "inconclusive", (
            f"One side had only {events} events; a verdict needs {MIN_EVENTS} on each. Use a "
            "larger audience or holdout."
        )
    found = f"Lift was {with_interval(realized, binary)} per customer"
    if math.isfinite(predicted):
        found += f" against {amount(predicted, binary)} predicted"
    r, leeway = realized.estimate, Z * predicted_se
    if realized.high < 0:
        return "below", f"{found}: the campaign did harm."
    if predicted - r > max(abs(predicted) / 4, math.hypot(realized.high - r, leeway)):
        return "below", f"{found}: clearly less than promised."
    most = max(predicted, if_all_delivered)
    if r - most > max(abs(most) / 4, math.hypot(r - realized.low, leeway)):
        return "above", f"{found}: clearly more than promised."
    if realized.low > 0 and not math.isfinite(predicted):
        return "on_track", f"{found}: it works. There was no prediction to compare with."
    if realized.low > 0 and r >= 2 / 3 * predicted:
        return "on_track", f"{found}: it worked about as predicted."
    if realized.low > 0:
        return "inconclusive", f"{found}: it worked, but perhaps less well than predicted."
    return "inconclusive", f"{found}: too noisy to tell from no effect."
