"""From a campaign's outcomes to its review."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uplift.amounts import Cap, bounded
from uplift.arrays import Array
from uplift.decide.economics import Economics
from uplift.estimate import Estimate, Z, total_se
from uplift.review import delivery as sending
from uplift.review import verdict
from uplift.review.course import Daily, course
from uplift.review.measure import Measure
from uplift.review.result import Frozen, Review, SideOutcome

HARM_Z = -3
_MISMATCH_Z = 3.7
_NO_LIFT_Z = 2.6
"""A list that never went out shows a lift further from zero one time in a hundred."""


@dataclass(frozen=True)
class Conclusion:
    review: Review
    y: Array
    """The outcomes for a model to learn from."""
    maybe_unsent: bool


def conclude(
    frozen: Frozen,
    y: Array,
    economics: Economics,
    binary: bool,
    *,
    invalid_reason: str | None = None,
    delivery: sending.Delivery | None = None,
    cap: Cap = "auto",
    unlogged_list: bool = False,
    cut_short: bool = False,
    remarks: Sequence[str] = (),
    baselines: Mapping[str, Array] | None = None,
    sides: Sequence[SideOutcome] = (),
    daily: Daily | None = None,
    window_days: int = 0,
) -> Conclusion:
    """`invalid_reason` was found elsewhere. An `unlogged_list` may never have been sent."""
    capped, large = (y, None) if binary else bounded(y, cap)
    measure = Measure(frozen, capped, delivery, sides)
    rows, given = measure.population()
    headline = measure.group("all", "all", rows, given)
    lift = headline.realized
    rates = measure.rates(rows, given, lift)
    found, reason = verdict.decide(
        lift,
        headline.predicted,
        frozen.prediction_se,
        min(_events(y[side], binary) for side in measure.sides(rows, given)),
        binary,
        float(frozen.uplift[rows].mean(dtype=np.float64)) if len(rows) else -math.inf,
    )
    said = [reason, *sending.remarks(rates), *remarks]
    if math.isfinite(headline.predicted) and not frozen.recommended.any():
        said.insert(0, "The policy would treat nobody, so this is about everyone.")
    unbounded = None
    if large:
        unbounded = Measure(frozen, y).group("all", "all", rows, given).realized
        said.append(
            f"{large.sentence} In full, lift was {verdict.with_interval(unbounded, binary)}."
        )
    maybe_unsent = unlogged_list and found == "below" and _like_unsent(lift, cut_short)
    if maybe_unsent:
        said.append(
            "With no delivery log, a list that did not go out looks the same, so nothing is "
            "learned from it until a second campaign agrees."
        )
    undelivered = sending.invalid_reason(rates)
    if undelivered and cut_short and rates.gap > 0 and not rates.control_contacted:
        # It counts, or stopping a list would hide its loss. Only harm is learned from so little.
        undelivered, maybe_unsent = None, not lift.high < 0
    faults = [undelivered, invalid_reason, _mismatch(frozen, economics.labels)]
    if fault := next(filter(None, faults), None):
        found, said, maybe_unsent = "invalid", [fault], False

    effect, planned, to_learn = measure.effect_if_delivered(rows, rates), measure, y
    spread = 1.0
    if delivery and measure.astray.any() and found != "invalid":
        to_learn = sending.outcomes_as_planned(y, frozen, delivery, effect, binary)
        planned = Measure(frozen, capped + (to_learn - y), sides=sides)
        # The effects that were filled in come from the delivered rows, and repeat their error.
        spread = 1 / rates.gap if rates.gap > 0 else 1.0
    slope = planned.slope().widened(spread)
    wrong_order = slope.estimate + 2.6 * slope.se < 1 and slope.estimate < 0.6
    outcome, profit = measure.totals(economics, effect)
    policies, gains = (
        {name: each.widened(spread) for name, each in table.items()}
        for table in planned.policies(economics, baselines or {})
    )
    review = Review(
        verdict=found,
        reason=" ".join(said),
        headline=headline,
        outcome=outcome,
        profit=profit,
        slope=slope,
        shifted=found in ("below", "above") or (found != "invalid" and wrong_order),
        groups=measure.groups(rows, given, economics.labels),
        policies=policies,
        gains=gains,
        cost=Measure(frozen, y, delivery).cost(economics),
        binary=binary,
        delivery=rates if delivery else None,
        large_amounts=large,
        unbounded_lift=unbounded,
        side_effects=[measure.other(s.name, s.y, s.predicted, s.value) for s in sides],
        worth=measure.worth_by_arm(economics.labels, economics.value),
        course=course(measure, daily, window_days) if daily and lift.estimable else None,
    )
    return Conclusion(review, to_learn, maybe_unsent)


def early_harm(frozen: Frozen, y: Array, cap: Cap = "auto") -> Estimate | None:
    """The lift so far, if it is harmful beyond what many looks would explain."""
    measure = Measure(frozen, bounded(y, cap)[0])
    lift = measure.group("all", "all", *measure.population()).realized
    return lift if lift.estimate < HARM_Z * (lift.high - lift.estimate) / Z else None


def _like_unsent(lift: Estimate, cut_short: bool) -> bool:
    """Harm cannot come from not sending. A list that was stopped may have gone out in any part."""
    reach = _NO_LIFT_Z * lift.se
    return lift.estimate > -reach and (cut_short or lift.estimate < reach)


def _events(y: Array, binary: bool) -> int:
    count = int(np.count_nonzero(y))
    return min(count, len(y) - count) if binary else count


def _mismatch(frozen: Frozen, labels: list[str]) -> str | None:
    """Whether the arms lack the sizes, or the likeness, that their probabilities promise."""
    if frozen.estimated:
        return None
    baseline = np.nan_to_num(frozen.baseline)
    for arm, label in enumerate(labels):
        rows = np.flatnonzero(frozen.possible[arm])
        got = frozen.arm[rows] == arm
        if np.count_nonzero(got) < 30:
            continue
        excess, groups = (
            got * frozen.weight[rows] - 1,
            None if frozen.groups is None else frozen.groups[rows],
        )
        if abs(excess.sum()) > _MISMATCH_Z * total_se(excess, groups):
            planned = got.sum() * len(rows) / (excess.sum() + len(rows))
            return (
                f"The arm {label!r} has {got.sum():,} customers where its probabilities "
                f"promise about {planned:,.0f}. Rows were lost or the probabilities are wrong."
            )
        lean = excess * (baseline[rows] - baseline[rows].mean(dtype=np.float64))
        if abs(lean.sum()) > (_MISMATCH_Z + 1) * total_se(lean, groups) > 1e-6:
            return (
                f"Customers on the arm {label!r} differed from the rest before the campaign, "
                "so it was not assigned with the stated probabilities."
            )
    return None
