"""A campaign's lift and profit: intention to treat, by the stored probabilities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property

import numpy as np

from uplift.arrays import Array
from uplift.decide.economics import SEGMENTS, Economics, pick
from uplift.estimate import Estimate, total_se
from uplift.evaluation.ranking import Comparison, Ranking, Side
from uplift.review.delivery import NOT_SENT, Delivery
from uplift.review.lift import Sample, realized_lift
from uplift.review.result import DeliveryRates, Frozen, Group, OtherOutcome, SideOutcome


class Measure:
    def __init__(
        self,
        frozen: Frozen,
        y: Array,
        delivery: Delivery | None = None,
        sides: Sequence[SideOutcome] = (),
    ) -> None:
        self.frozen, self.y, self.side_effects = frozen, y, sides
        self.delivery = delivery or Delivery.as_planned(frozen)
        self.astray = self.delivery.received != frozen.arm
        self.baseline = np.nan_to_num(frozen.baseline)
        self.control = frozen.arm == 0
        self.on_predicted = frozen.arm == frozen.predicted_arm
        self.predicted = np.isfinite(frozen.uplift)
        self.comparable = frozen.possible[0] & pick(frozen.possible, frozen.predicted_arm)

    @cached_property
    def residual(self) -> Array:
        return self.y - self._expected_under_control()

    @cached_property
    def side_worth(self) -> Array | float:
        """Per customer, what their side effects were worth beyond a control's."""
        if not self.side_effects:
            return 0.0
        worth = np.sum([side.value * side.y for side in self.side_effects], axis=0)
        return worth - (worth[self.control].mean() if self.control.any() else 0)

    def other(self, name: str, y: Array, predicted: Array, value: float) -> OtherOutcome:
        """Another outcome of the same customers, measured in the same way."""
        measure = Measure(replace(self.frozen, uplift=predicted), y, self.delivery)
        rows, given = self.population()
        found = measure.group(
            name, name, rows, measure.on_predicted if given is self.on_predicted else given
        )
        total = (
            measure._total(measure._stands_for * measure.residual)
            if self._measurable
            else Estimate()
        )
        return OtherOutcome(name, value, found.predicted, found.realized, total)

    def worth_by_arm(self, labels: list[str], value: float) -> dict[str, float]:
        """Of each arm's extra outcomes, where every probability is known."""
        frozen = self.frozen
        if not self._measurable or np.isnan(frozen.chances).any():
            return {}
        controls = (frozen.chances[:, self.control] * frozen.weight[self.control]) @ self.residual[
            self.control
        ]
        totals = np.bincount(frozen.arm, self.residual * frozen.possible[0], len(labels)) - controls
        return dict(zip(labels[1:], (value * totals[1:]).tolist(), strict=True))

    def rates(self, rows: Array, given: Array, lift: Estimate) -> DeliveryRates:
        treated, control = self.sides(rows, given)
        sent = self._mean(self.delivery.sent == self.frozen.arm, treated)
        delivered, contacted = (
            1 - self._mean(self.astray, treated),
            self._mean(self.astray, control),
        )
        gap = delivered - contacted
        scaled = Estimate(*(v / gap for v in astuple(lift))) if gap > 0 else Estimate()
        return DeliveryRates(sent, delivered, contacted, scaled)

    def effect_if_delivered(self, rows: Array, rates: DeliveryRates) -> Array:
        """Per customer: the prediction, moved by what the headline found where it applies."""
        effect = np.nan_to_num(self.frozen.uplift).astype(np.float64)
        if rates.lift_if_delivered.estimable:
            effect[rows] += rates.lift_if_delivered.estimate - effect[rows].mean()
        return effect

    def population(self) -> tuple[Array, Array]:
        """Whom the headline is about, and who among all customers counts as treated."""
        frozen = self.frozen
        if not self.predicted.any():
            return np.flatnonzero(frozen.possible[0] & frozen.possible[1:].any(0)), ~self.control
        wanted = frozen.recommended > 0 if frozen.recommended.any() else True
        return np.flatnonzero(self.comparable & wanted), self.on_predicted

    def sides(self, rows: Array, given: Array) -> tuple[Array, Array]:
        return rows[given[rows]], rows[self.control[rows]]

    def group(self, dimension: str, value: str, rows: Array, given: Array) -> Group:
        frozen = self.frozen
        treated, control = (
            Sample(self.y[s], frozen.weight[s], self.baseline[s].astype(float), self._groups(s))
            for s in self.sides(rows, given)
        )
        predicted = math.nan
        if len(rows) and given is self.on_predicted:
            predicted = float(frozen.uplift[rows].mean(dtype=np.float64))
            if self.astray.any():
                lost = frozen.uplift * self.astray
                predicted -= sum(self._mean(lost, side) for side in self.sides(rows, given))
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
                found.append(self.group("segment", name, part, self.on_predicted))
        return found

    def slope(self) -> Estimate:
        """Over everyone who could have had their best arm, exploration included."""
        rows = np.flatnonzero(self.comparable & self.predicted)
        if not (self.on_predicted[rows].any() and self.control[rows].any()):
            return Estimate()
        y, predicted, chance = (
            self.residual[rows],
            self.frozen.uplift[rows],
            self.frozen.probability[rows],
        )
        treated = Side.of(self.on_predicted[rows], chance, y, predicted)
        control = Side.of(self.control[rows], chance, y, np.zeros_like(predicted))
        worth = self.frozen.overlap(self.frozen.predicted_arm)[rows].astype(np.float64)
        return Comparison(y, treated, control, self._groups(rows)).slope(predicted, worth)

    def totals(self, economics: Economics, effect: Array) -> tuple[Estimate, Estimate]:
        """Extra outcomes and profit of the campaign as it ran, exploration included.

        Costs follow what was sent. A control who was contacted is taken to have had `effect`.
        """
        frozen = self.frozen
        if not self._measurable:
            return Estimate(), Estimate()
        counted, share = frozen.possible[0], self._stands_for
        sent, per_outcome = self.delivery.sent, economics.per_outcome
        cost = (per_outcome[self.delivery.received] - per_outcome[0]) * self.y
        cost += (economics.contact[sent] - economics.contact[0]) * (sent != NOT_SENT)
        outcome = share * self.residual
        if (contacted := self.astray & self.control).any():
            outcome += contacted * frozen.weight * effect * counted
        profit = outcome * (economics.value - per_outcome[0]) - cost * counted
        profit += share * self.side_worth
        return self._total(outcome), self._total(profit)

    def cost(self, economics: Economics) -> float:
        """Of all contacts, redemptions and discounts."""
        sent = self.delivery.sent
        contacts = economics.contact[sent[sent != NOT_SENT]].sum()
        return float(contacts + economics.per_outcome[self.delivery.received] @ self.y)

    def policies(
        self, economics: Economics, baselines: Mapping[str, Array]
    ) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
        """Each policy's profit, and what ours gains over it.

        A baseline gets no credit or blame for those who could not have had its arm.
        """
        frozen, terms = self.frozen, {}
        choices = {"policy": frozen.recommended} if self.predicted.any() else {}
        for arm, label in enumerate(economics.labels[1:], 1):
            choices[f"everyone: {label}"] = np.full(len(self.y), arm, np.int8)
        choices |= {f"baseline: {name}": choice for name, choice in baselines.items()}
        expected = self.y - self.residual
        margin = economics.value - economics.per_outcome
        surprise = frozen.weight * (self.residual * margin[frozen.arm] + self.side_worth)
        for name, choice in choices.items():
            judged = pick(frozen.possible, choice) & frozen.possible[0] | (choice == 0)
            if judged.all() or (not name.startswith("everyone") and judged.mean() > 0.5):
                choice = choice * judged
                terms[name] = economics.net(expected, choice) - economics.net(expected, 0)
                terms[name] += surprise * ((frozen.arm == choice).astype(np.int8) - self.control)
        ours = terms.get("policy")
        gains = {
            n: self._total(ours - t) for n, t in terms.items() if ours is not None and t is not ours
        }
        return {name: self._total(each) for name, each in terms.items()}, gains

    @property
    def _measurable(self) -> bool:
        """Whether everyone who was contacted could have been a control."""
        return self.frozen.estimated or not (~self.control & ~self.frozen.possible[0]).any()

    @property
    def _stands_for(self) -> Array:
        """A control stands, negatively, for the customers like it who were contacted."""
        return np.where(self.control, 1 - self.frozen.weight, 1) * self.frozen.possible[0]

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

    def _mean(self, values: Array, rows: Array) -> float:
        return float(np.average(values[rows], weights=self.frozen.weight[rows])) if len(rows) else 0

    def _groups(self, rows: Array) -> Array | None:
        return None if self.frozen.groups is None else self.frozen.groups[rows]
