"""An effect model for each side effect."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from uplift.arrays import Array
from uplift.errors import UpliftError
from uplift.learn.effects.fitted import Fitted
from uplift.learn.estimators import TLearner
from uplift.learn.retraining import Batch, fit_batches
from uplift.program.settings import Program

_MOST_ROWS = 300_000
_FEWEST_EVENTS = 10


def fit_side_effects(program: Program, batches: list[Batch]) -> tuple[dict[str, Fitted], list[str]]:
    """The models, and a note on each that could not be fitted.

    They are T-learners. A side effect hardly happens without the contact, so those contacted tell
    nearly all about it, however few were held out.
    """
    models, notes = {}, []
    for name in program.side_effects:
        known = [
            replace(batch, y=batch.sides[name]).where(np.isfinite(batch.sides[name]))
            for batch in batches
            if name in batch.sides
        ]
        rows = sum(map(len, known))
        known = [batch.sample(len(batch) * _MOST_ROWS / rows) for batch in known if len(batch)]
        why = "too few of its events are known yet. Reviewed campaigns will teach it."
        if sum(np.count_nonzero(batch.y) for batch in known) >= _FEWEST_EVENTS:
            try:
                models[name] = fit_batches(TLearner(program.control), known).fitted_
                continue
            except UpliftError as error:
                why = str(error)
        notes.append(f"The side effect {name!r} is not priced: {why}")
    return models, notes


@dataclass(frozen=True)
class SideModels:
    """A program's side effects, for its arms `labels`."""

    program: Program
    labels: list[str]
    models: Mapping[str, Fitted]

    def effects(self, features: pa.Table) -> Array:
        """Customers by arms other than control by side effects; NaN where unknown."""
        shape = len(features), len(self.labels) - 1, len(self.program.side_effects)
        effects = np.full(shape, np.nan, np.float32)
        for index, name in enumerate(self.program.side_effects):
            if fitted := self.models.get(name):
                uplift = fitted.predict(features, parallel=False).uplift
                for column, label in zip(uplift.T, fitted.labels[1:], strict=True):
                    if label in self.labels:
                        effects[:, self.labels.index(label) - 1, index] = column
        return effects

    def worth(self, effects: Array) -> Array:
        """Customers by arms other than control."""
        values = [each.value for each in self.program.side_effects.values()]
        return np.nan_to_num(effects) @ np.array(values, np.float32)
