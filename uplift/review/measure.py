"""A campaign's review: intention to treat, by the stored probabilities."""

import math

import numpy as np

from uplift.arrays import Array
from uplift.decide.economics import SEGMENTS, Economics, pick
from uplift.estimate import Estimate, Z, total_se
from uplift.evaluation.ranking import Comparison, Ranking, Side
from uplift.review import verdict
from uplift.review.lift import Sample, realized_lift
from uplift.review.result import Frozen, Group, Review

HARM_Z = -3
_MISMATCH_Z = 3.7


def review(
    frozen: Frozen, y: Array, economics: Economics, binary: bool, doubt: str | None = None
) -> Review:
    """`doubt` is a reason, found elsewhere, not to trust these outcomes."""
    measure = _Measure(frozen, y)
    rows, given = measure.population()
    headline = measure.group("all", "all", rows, given)
    events = min(_events(y[side], binary) for side in measure.sides(rows, given))
    found, reason = verdict.decide(
        headline.realized, headline.predicted, frozen.prediction_se, events, binary
    )
    if math.isfinite(headline.predicted) and not frozen.recommended.any():
        reason = f"The policy would treat nobody, so this is about everyone. {reason}"
    if doubt := doubt or measure.mismatch(economics.labels):
        found, reason = "invalid", doubt
    calibration = measure.slope()
    wrong_order = calibration.estimate + 2.6 * calibration.se < 1 and calibration.estimate < 0.6
    outcome, profit = measure.totals(economics)
    return Review(
        verdict=found,
        reason=reason,
        headline=headline,
        outcome=outcome,
        profit=profit,
        slope=calibration,
        shifted=found in ("below", "above") or (found != "invalid" and wrong_order),
        groups=measure.groups(rows, given, economics.labels),
        policies=measure.policies(economics),
        binary=binary,
    )


def early_harm(frozen: Frozen, y: Array) -> Estimate | None:
    """The lift so far, if it is harmful beyond what many looks would explain."""
    measure = _Measure(frozen, y)
    lift = measure.group("all", "all", *measure.population()).realized
    return lift if lift.estimate < HARM_Z * (lift.high - lift.estimate) / Z else None


def _events(y: Array, binary: bool) -> int:
    count = int(np.count_nonzero(y))
    return min(count, len(y) - count) if binary else count


class _Measure:
    def __init__(self, frozen: Frozen, y: Array) -> None:
        self.frozen, self.y = frozen, y
        self.baseline = np.nan_to_num(frozen.baseline)
        self.control = frozen.arm == 0
        self.on_shown = frozen.arm == frozen.shown
        self.predicted = np.isfinite(frozen.uplift)
        self.comparable = frozen.possible[0] & pick(frozen.possible, frozen.shown)
        self.residual = y - self._expected_under_control()

    def population(self) -> tuple[Array, Array]:
        """Whom the headline is about, and who among all customers counts as treated."""
        frozen = self.frozen
        if not self.predicted.any():
            return np.flatnonzero(frozen.possible[0] & frozen.possible[1:].any(0)), ~self.control
        wanted = frozen.recommended > 0 if frozen.recommended.any() else True
        return np.flatnonzero(self.comparable & wanted), self.on_shown

    def sides(self, rows: Array, given: Array) -> tuple[Array, Array]:
        return rows[given[rows]], rows[self.control[rows]]

    def group(self, dimension: str, value: str, rows: Array, given: Array) -> Group:
        frozen = self.frozen
        treated, control = (
            Sample(self.y[s], frozen.weight[s], self.baseline[s].astype(float), self._groups(s))
            for s in self.sides(rows, given)
        )
        known = len(rows) and given is self.on_shown
        predicted = float(frozen.uplift[rows].mean(dtype=np.float64)) if known else math.nan
        lift = realized_lift(treated, control)
        return Group(dimension, value, len(rows), len(treated.y), len(control.y), predicted, lift)

    def groups(self, rows: Array, given: Array, labels: list[str]) -> list[Group]:
        frozen, found = self.frozen, []
        if self.predicted.any() and len(rows):
            decile = Ranking(frozen.uplift[rows]).deciles().astype(np.int8)
            parts = [(str(d + 1), rows[decile == d]) for d in range(10)]
            found += [self.group("decile", name, p, given) for name, p in parts if len(p)]
        for arm in range(1, len(labels)):
            if len(part := rows[frozen.recommended[rows] == arm]):
                found.append(self.group("arm", labels[arm], part, given))
            elif len(part := np.flatnonzero(frozen.possible[0] & frozen.possible[arm])):
                found.append(self.group("arm", labels[arm], part, frozen.arm == arm))
        for index, name in enumerate(SEGMENTS):
            if len(part := np.flatnonzero((frozen.segment == index) & self.comparable)):
                found.append(self.group("segment", name, part, self.on_shown))
        return found

    def slope(self) -> Estimate:
        """Over everyone who could have had their best arm, exploration included."""
        rows = np.flatnonzero(self.comparable & self.predicted)
        if not (self.on_shown[rows].any() and self.control[rows].any()):
            return Estimate()
        y, predicted, chance = (
            self.residual[rows],
            self.frozen.uplift[rows],
            self.frozen.probability[rows],
        )
        treated = Side.of(self.on_shown[rows], chance, y, predicted)
        control = Side.of(self.control[rows], chance, y, np.zeros_like(predicted))
        return Comparison(y, treated, control, self._groups(rows)).slope(predicted)

    def totals(self, economics: Economics) -> tuple[Estimate, Estimate]:
        """Extra outcomes and profit of the campaign as it ran, exploration included."""
        frozen = self.frozen
        if not frozen.estimated and (~self.control & ~frozen.possible[0]).any():
            return Estimate(), Estimate()
        counted = frozen.possible[0]
        # A control stands for the customers like it who were contacted.
        share = np.where(self.control, 1 - frozen.weight, 1) * counted
        extra = economics.net(self.y, frozen.arm) - economics.net(self.y, 0)
        outcome = share * self.residual
        profit = outcome * (economics.value - economics.per_outcome[0]) + extra * counted
        return self._total(outcome), self._total(profit)

    def policies(self, economics: Economics) -> dict[str, Estimate]:
        frozen, found = self.frozen, {}
        choices = {"policy": frozen.recommended} if self.predicted.any() else {}
        for arm, label in enumerate(economics.labels[1:], 1):
            choices[f"everyone: {label}"] = np.full(len(self.y), arm, np.int8)
        expected = self.y - self.residual
        margin = economics.value - economics.per_outcome
        surprise = frozen.weight * self.residual * margin[frozen.arm]
        for name, choice in choices.items():
            if (pick(frozen.possible, choice) & frozen.possible[0] | (choice == 0)).all():
                terms = economics.net(expected, choice) - economics.net(expected, 0)
                terms += surprise * ((frozen.arm == choice).astype(np.int8) - self.control)
                found[name] = self._total(terms)
        return found

    def mismatch(self, labels: list[str]) -> str | None:
        """Whether the arms lack the sizes, or the likeness, that their probabilities promise."""
        frozen = self.frozen
        if frozen.estimated:
            return None
        for arm, label in enumerate(labels):
            rows = np.flatnonzero(frozen.possible[arm])
            got = frozen.arm[rows] == arm
            if np.count_nonzero(got) < 30:
                continue
            excess, groups = got * frozen.weight[rows] - 1, self._groups(rows)
            if abs(excess.sum()) > _MISMATCH_Z * total_se(excess, groups):
                planned = got.sum() * len(rows) / (excess.sum() + len(rows))
                return (
                    f"The arm {label!r} has {got.sum():,} customers where its probabilities "
                    f"promise about {planned:,.0f}. Rows were lost or the probabilities are wrong."
                )
            lean = excess * (self.baseline[rows] - self.baseline[rows].mean(dtype=np.float64))
            if abs(lean.sum()) > (_MISMATCH_Z + 1) * total_se(lean, groups) > 1e-6:
                return (
                    f"Customers on the arm {label!r} differed from the rest before the campaign, "
                    "so it was not assigned with the stated probabilities."
                )
        return None

    def _expected_under_control(self) -> Array:
        """The frozen baseline, recalibrated on the controls."""
        x, y = self.baseline[self.control].astype(np.float64), self.y[self.control]
        if not len(y):
            return self.baseline
        spread = x - x.mean()
        fitted = len(y) >= 30 and spread @ spread > 1e-12 * len(y)
        coefficient = spread @ y / (spread @ spread) if fitted else 0.0
        return y.mean() + coefficient * (self.baseline - x.mean())

    def _total(self, terms: Array) -> Estimate:
        """Counts per recommendation and arm were fixed by design, so only spread within counts."""
        frozen, centred = self.frozen, terms - terms.mean()
        if not frozen.estimated:
            cell = frozen.recommended.astype(np.intp) * len(frozen.possible) + frozen.arm
            centred = terms - (np.bincount(cell, terms) / np.bincount(cell).clip(1))[cell]
        return Estimate.normal(terms.sum(), total_se(centred, frozen.groups))

    def _groups(self, rows: Array) -> Array | None:
        return None if self.frozen.groups is None else self.frozen.groups[rows]
