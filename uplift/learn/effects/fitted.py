"""Fitted effect models, and the predictor that sums them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from uplift.arrays import Array, blocks
from uplift.learn.effects.outcomes import Outcomes, OwnOutcomes, Scored
from uplift.learn.features import Feature
from uplift.learn.regression.crossfit import Predictor, Rows
from uplift.learn.regression.target import Link, steepness, to_mean
from uplift.learn.training import encode_rows
from uplift.threads import parallel_map


@dataclass(frozen=True)
class DirectEffect:
    """A regression of the effect, in units of the link's steepness at the customer's baseline."""

    model: Predictor
    link: Link = "identity"
    intercept: float = 0.0

    def predict(self, scored: Scored) -> Array:
        effect = self.model.margin(scored.rows)
        if self.link == "identity":
            return effect
        return effect * steepness(to_mean(scored.margin + self.intercept, self.link), self.link)


@dataclass(frozen=True)
class SEffect:
    """S: one outcome model, asked about both arms: the shared one, or trees that see the arm."""

    link: Link
    intercepts: Array
    arm: int
    trees: Predictor | None

    def predict(self, scored: Scored) -> Array:
        return self._mean(scored, self.arm) - self._mean(scored, 0)

    def _mean(self, scored: Scored, arm: int) -> Array:
        margin = scored.margin
        if self.trees:
            margin = self.trees.margin(scored.rows.plus(np.full(len(margin), arm + 1)))
        return to_mean(margin + self.intercepts[arm], self.link)


@dataclass(frozen=True)
class TEffect:
    """T: the difference of two arms' outcome models."""

    outcomes: Outcomes | OwnOutcomes
    arm: int

    def predict(self, scored: Scored) -> Array:
        return self.outcomes.mean(scored, self.arm) - self.outcomes.mean(scored, 0)


@dataclass(frozen=True)
class XEffect:
    """X: each arm's regression of imputed effects, weighted by the other arm's propensity."""

    treated: Predictor
    control: Predictor
    propensity: Predictor

    def predict(self, scored: Scored) -> Array:
        e = to_mean(self.propensity.margin(scored.rows), "logit")
        return e * self.control.margin(scored.rows) + (1 - e) * self.treated.margin(scored.rows)


Part = DirectEffect | SEffect | TEffect | XEffect


@dataclass(frozen=True)
class Effect:
    """One arm's uplift: a constant and weighted parts."""

    constant: float
    weights: list[float]
    parts: list[Part]

    def predict(self, scored: Scored) -> Array:
        total = np.full(len(scored.rows), self.constant)
        for weight, part in zip(self.weights, self.parts, strict=True):
            total += weight * part.predict(scored)
        return total


@dataclass(frozen=True)
class Prediction:
    """Single precision, which also hides the last-digit noise of batch size and threads."""

    baseline: Array
    uplift: Array
    """Rows by non-control arms."""


@dataclass(frozen=True)
class Fitted:
    """Everything that scoring needs."""

    labels: list[Any]
    features: list[Feature]
    outcomes: Outcomes | OwnOutcomes
    effects: list[Effect]
    mixing: Array
    """A matrix and, in its last row, constants that pull the arms toward each other."""
    binary: bool
    dense: bool = False
    bounds: list[float] | None = None
    """The least and the greatest outcome in training."""

    def predict(self, table: pa.Table, parallel: bool = True) -> Prediction:
        n = len(table)
        baseline, uplift = np.empty(n, np.float32), np.empty((n, len(self.effects)), np.float32)

        def fill(part: slice) -> None:
            block = self.predict_rows(encode_rows(self.features, table[part], self.dense))
            baseline[part], uplift[part] = block.baseline, block.uplift

        list((parallel_map if parallel else map)(fill, blocks(n, 65_536)))
        return Prediction(baseline, uplift)

    def predict_rows(self, rows: Rows) -> Prediction:
        scored = self.outcomes.score(rows)
        baseline = self.outcomes.mean(scored, 0)
        uplift = np.column_stack([effect.predict(scored) for effect in self.effects])
        if len(self.effects) > 1:
            uplift = uplift @ self.mixing[:-1] + self.mixing[-1]
        if bounds := [0, 1] if self.binary else self.bounds:
            # The baseline gives way, so that every arm's outcome stays within the bounds.
            low, high = bounds
            uplift = np.clip(uplift, low - high, high - low)
            room = low - np.minimum(uplift.min(axis=1), 0), high - np.maximum(uplift.max(axis=1), 0)
            baseline = np.clip(baseline, *room)
        return Prediction(baseline.astype(np.float32), uplift.astype(np.float32))
