"""How large the holdout and the exploration are, and where they go.

A customer's chance of an arm other than the recommended one goes as one over the root of the
profit that it would forgo, which buys a given precision most cheaply. Each arm has one `level` that
scales its chances; control's is the holdout's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from uplift.arrays import Array
from uplift.decide.economics import pick
from uplift.decide.forecast import Doubt, Units
from uplift.estimate import Z

PRECISION = 0.2
"""The review's standard error over the predicted lift, at which a vanished effect is `below`."""
HOLDOUT_BOUND = 0.10
"""The most of the policy's profit that the holdout forgoes to get there."""
_UNSETTLED_PRECISION, _UNSETTLED_BOUND = 0.08, 0.015
"""A follow-up looks for a part of the lift in more noise, and may forgo this much more for it."""
_FEWEST_EVENTS = 25
"""Expected in the holdout, so that it has the ten that a verdict needs."""
_FEWEST_DRAWN = 30
_WORTH_PAYING = 0.4
"""Of what the model's errors are expected to lose in one campaign."""
_ENOUGH = 20
"""An arm is not explored beyond measuring its mean effect to this part of a customer's error."""
_WATCH, _WATCH_BOUND = 100, 0.02
"""Exploration also watches for change: with enough customers to see the predicted lift appear in
a tenth of them, as far as this share of the profit pays for."""
_SURPRISE = 1.5
_MOST_CHANCE = 0.5
_NEAR, _FAR = 0.03, 10
"""Forgone profit is taken to lie between these multiples of its mean, which bounds the weights."""
_POWER = Z + 0.8416


@dataclass(frozen=True)
class Placement:
    """`prices` are of a unit of cost, and of a customer on each arm."""

    budget_price: float
    fees: Array
    typical: Array
    """Per arm, the mean profit forgone by a customer who is drawn to it."""
    level: Array

    def values(self, units: Units) -> Array:
        """Arms by units, per customer, at the prices. An unknown arm is taken to do nothing."""
        profit = np.where(np.isnan(units.profit), units.cost[0] - units.cost, units.profit)
        values = (profit - np.float32(self.budget_price) * units.cost) / units.size
        return values - self.fees[:, None].astype(np.float32)

    def gains(self, units: Units) -> Array:
        values = self.values(units)
        return values - values[0]

    def forgone(self, units: Units, recommended: Array) -> Array:
        values = self.values(units)
        return np.maximum(pick(values, recommended) - values, 0)

    def chances(self, units: Units, recommended: Array) -> Array:
        """Arms by units. The recommended arm's own entry means nothing."""
        forgone = _bounded(self.forgone(units, recommended), self.typical[:, None])
        return _chances(self.level[:, None], forgone)


@dataclass(frozen=True)
class Sizing:
    """For a random sample of units, which is `scale` of the audience."""

    units: Units
    recommended: Array
    scale: float
    value: float
    doubt: Doubt

    def placement(self, budget_price: float, fees: Array) -> Placement:
        k = len(fees)
        blank = Placement(budget_price, fees, np.ones(k), np.zeros(k))
        forgone = blank.forgone(self.units, self.recommended).astype(np.float64)
        typical, level = np.ones(k), np.zeros(k)
        for arm in range(k):
            if len(rows := np.flatnonzero((self.recommended != arm) & self.units.may_get(arm))):
                typical[arm] = max(forgone[arm, rows].mean(), 1e-9 * self.value)
                draw = _Draw(_bounded(forgone[arm, rows], typical[arm]), self.units.size[rows])
                level[arm] = (self._exploration if arm else self._holdout)(arm, rows, draw)
        return Placement(budget_price, fees, typical, level)

    def _holdout(self, arm: int, rows: Array, draw: _Draw) -> float:
        units, treated = self.units.take(rows), self.recommended[rows]
        lift, events = mean_lift(units, treated), self.doubt.events(units.outcome[0] / units.size)

        def for_precision(share: float) -> float:
            return _least(
                lambda level: (
                    standard_error(units, draw.chances(level), self.doubt, self.scale)
                    <= share * abs(lift)
                )
            )

        if math.isnan(lift):  # Only a minimum recommends an arm that no model knows.
            return draw.for_count(HOLDOUT_BOUND * draw.size.sum())
        stake = max(self._profit, float(draw.forgone @ draw.size))
        enough = _least(
            lambda at: draw.chances(at) @ (events * draw.size) >= _FEWEST_EVENTS * self.scale
        )
        level = max(
            for_precision(PRECISION / (_SURPRISE if self.doubt.surprised else 1)),
            enough,
            draw.for_spend(self._worth_paying(draw, self._errors()[treated])),
        )
        if self.doubt.unsettled:
            more = draw.for_spend(draw.spend(level) + _UNSETTLED_BOUND * stake)
            level = max(level, min(for_precision(_UNSETTLED_PRECISION), more))
        return min(level, draw.for_spend(HOLDOUT_BOUND * stake))

    def _exploration(self, arm: int, rows: Array, draw: _Draw) -> float:
        units, error = self.units, self._errors()[arm]
        noise = float(np.mean(self.doubt.noise(units.outcome[0, rows] / draw.size)))
        learn = min(
            # The arms' errors are much alike, and their gains overlap.
            draw.for_spend(self._worth_paying(draw, error) / math.sqrt(len(units.cost) - 1)),
            draw.for_count(self.scale * noise * (_ENOUGH / error) ** 2),
        )
        treated = np.flatnonzero(self.recommended)
        lift = mean_lift(units.take(treated), self.recommended[treated])
        watch = 0.0
        if abs(lift) > 0:
            share = (
                _WATCH_BOUND * (_SURPRISE if self.doubt.surprised else 1) / (len(units.cost) - 1)
            )
            watch = min(
                draw.for_count(self.scale * _WATCH * noise / lift**2),
                draw.for_spend(share * self._profit),
            )
        fewest = min(self.scale * _FEWEST_DRAWN, 0.05 * draw.size.sum())
        return max(learn, watch, draw.for_count(fewest))

    def _worth_paying(self, draw: _Draw, error: Array | float) -> float:
        """From the expected gain, were each customer's true profit on the arm known."""
        spread = self.value * error
        z = draw.forgone / spread
        gain = spread * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
        return _WORTH_PAYING * float(gain @ draw.size)

    def _errors(self) -> Array:
        """Per arm. An unknown arm may do about as much as the known ones."""
        units, known = self.units, self.doubt.error
        lifts = np.nan_to_num((units.outcome[1:] - units.outcome[0]) / units.size)
        new = math.hypot(np.sqrt(np.mean(lifts**2, axis=1)).max(), max(known.values(), default=0))
        errors = [
            known.get(arm, new if np.isnan(units.profit[arm, 0]) else 0.0)
            for arm in range(len(units.profit))
        ]
        return np.maximum(errors, 1e-9) * (_SURPRISE if self.doubt.surprised else 1)

    @property
    def _profit(self) -> float:
        return max(float(np.nansum(pick(self.units.profit, self.recommended), dtype="f8")), 0)


@dataclass(frozen=True)
class _Draw:
    """Those who could be drawn to one arm."""

    forgone: Array
    size: Array

    def chances(self, level: float) -> Array:
        return _chances(level, self.forgone)

    def spend(self, level: float) -> float:
        return float(self.chances(level) @ (self.forgone * self.size))

    def for_spend(self, amount: float) -> float:
        return _least(lambda level: self.spend(level) >= amount)

    def for_count(self, count: float) -> float:
        return _least(lambda level: self.chances(level) @ self.size >= count)


def mean_lift(units: Units, arm: Array) -> float:
    total = (pick(units.outcome, arm) - units.outcome[0]).sum(dtype=np.float64)
    return float(total / units.size.sum(dtype=np.float64)) if len(units) else math.nan


def standard_error(units: Units, held_out: Array, doubt: Doubt, scale: float) -> float:
    """Of the mean lift of these units. Members of a cluster are taken to be half alike."""
    size = units.size.astype(np.float64)
    if not len(size) or not held_out.all():
        return math.inf
    noise = doubt.noise(units.outcome[0] / size) * size * (1 + size) / 2
    return math.sqrt(scale * (noise / (held_out * (1 - held_out))).sum()) / size.sum()


def detectable(standard_error: float) -> float:
    """The lift that a review would find four times in five."""
    return _POWER * standard_error


def _bounded(forgone: Array, typical: Array | float) -> Array:
    return np.minimum(forgone + _NEAR * typical, _FAR * typical)


def _chances(level: Array | float, forgone: Array) -> Array:
    return np.minimum(level / np.sqrt(forgone), _MOST_CHANCE)


def _least(enough: Callable[[float], object]) -> float:
    """The lowest level that is enough, to a percent; a huge one if none is."""
    low, high = -30.0, 20.0
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (low, middle) if enough(math.exp(middle)) else (middle, high)
    return math.exp(high)
