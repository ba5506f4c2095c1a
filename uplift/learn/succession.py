"""Learning from campaigns: which rows a new model sees, and whether it replaces the live one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from uplift.arrays import Array, scramble, uniform
from uplift.estimate import Estimate
from uplift.learn.estimators import UpliftModel
from uplift.observed import cluster_codes, own

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
RESERVED = 0.3
_OLD_SHARE = 0.1


@dataclass(frozen=True)
class Batch:
    """Training rows from one origin: the history table, or one reviewed campaign."""

    features: pa.Table
    key: Array
    unit: Array
    labels: list[str]
    arm: Array
    y: Array
    known: Array
    """Rows by labels: logged probabilities, NaN where unknown."""
    experiment: Array

    def __len__(self) -> int:
        return len(self.y)

    def where(self, keep: Array) -> "Batch":
        if keep.all():
            return self
        arrays = ("key", "unit", "arm", "y", "known", "experiment")
        kept = {name: getattr(self, name)[keep] for name in arrays}
        return replace(self, features=self.features.filter(keep), **kept)

    def sample(self, rows: float) -> "Batch":
        """About this many rows, by whole units."""
        if len(self) <= rows:
            return self
        return self.where(uniform(self.unit, "sample") < rows / len(self))

    def identity(self) -> Array:
        """Equal for rows with the same customer, arm and outcome."""
        arms = np.array([scramble(np.zeros(1), label)[0] for label in self.labels])[self.arm]
        return scramble(self.key.astype(np.uint64) + arms) + self.y.astype("f4").view(np.uint32)


def row_limit(features: int) -> int:
    """The most rows that a model is fitted on; beyond it, a random sample."""
    return min(MAX_ROWS, MAX_CELLS // features)


def repeats(batch: Batch, other: Batch) -> Array:
    """The rows of `batch` that are `other` again, under another name.

    Single rows match by chance, and dropping those would select on the outcome. So it is all or
    nothing: nearly every row of one side must match, in every arm, with an event and without.
    """
    mine, theirs = batch.identity(), other.identity()
    found = pd.Index(mine).isin(theirs)
    if found.any() and _throughout(batch, found):
        return found
    if found.any() and _throughout(other, pd.Index(theirs).isin(mine)):
        # Of a customer's several matching rows, drop one from the experiment that matches best.
        share = np.bincount(batch.experiment, found) / np.bincount(batch.experiment).clip(1)
        order = np.argsort(-share[batch.experiment], kind="stable")
        found[order] &= ~pd.Index(mine[order]).duplicated()
        return found
    return np.zeros(len(batch), bool)


def fit_batches(model: UpliftModel, batches: list[Batch], since: int = 0) -> UpliftModel:
    """Fit on batches, oldest first. Those before `since` predate a shift, and are thinned."""
    recent = sum(map(len, batches[since:]))
    old = sum(map(len, batches[:since]))
    batches = [
        batch.sample(len(batch) * _OLD_SHARE * recent / old) if index < since else batch
        for index, batch in enumerate(batches)
    ]
    batches = [batch for batch in batches if len(batch)]
    counts = pd.concat(
        pd.Series(np.bincount(b.arm, minlength=len(b.labels)), b.labels) for b in batches
    )
    enough = counts.groupby(level=0).sum() >= 10
    labels = sorted({*enough.index[enough], model.control}) if enough.sum() > 1 else [*enough.index]
    batches = [b.where(np.isin(b.labels, labels)[b.arm]) for b in batches]
    batches = [batch for batch in batches if len(batch)]
    offsets = np.cumsum([0, *(batch.experiment.max() + 1 for batch in batches)])
    codes = [pd.Index(labels).get_indexer(pd.Index(b.labels))[b.arm] for b in batches]
    known = [pd.DataFrame(b.known, columns=b.labels).reindex(columns=labels) for b in batches]
    for batch, frame in zip(batches, known, strict=True):
        frame[[label for label in labels if label not in batch.labels]] = 0.0
    return model.fit(
        pa.concat_tables([batch.features for batch in batches], promote_options="permissive"),
        pd.Categorical.from_codes(np.concatenate(codes), pd.Index(labels)),
        np.concatenate([batch.y for batch in batches]),
        propensity=pd.concat(known, ignore_index=True),
        groups=np.concatenate([batch.unit for batch in batches]),
        experiment=np.concatenate(
            [b.experiment + o for b, o in zip(batches, offsets, strict=False)]
        ),
    )


@dataclass(frozen=True)
class Contest:
    since: int
    """The first batch that the better challenger took in full."""
    excess_loss: Estimate
    """Its R-loss less the live model's, on the reserved rows."""

    @property
    def passed(self) -> bool:
        return not self.excess_loss.estimate > self.excess_loss.se


def contest(
    new: Callable[[], UpliftModel], live: UpliftModel, batches: list[Batch], starts: list[int]
) -> Contest:
    """Test a challenger for each of `starts` on a reserved part of the newest batch."""
    reserved = uniform(batches[-1].unit, "reserved") < RESERVED
    test = batches[-1].where(reserved)
    rest = [*batches[:-1], batches[-1].where(~reserved)]
    models = [live, *(fit_batches(new(), rest, since) for since in starts)]
    outcomes = []
    for model in models:
        frame = model.predict_outcomes(test.features)
        # An arm that a model has never seen is predicted to do nothing.
        outcomes.append(np.column_stack([frame.get(a, frame[model.control]) for a in test.labels]))
    predicted = [own(outcome, test.arm) for outcome in outcomes]
    if not np.isnan(test.known).any():
        # The R-loss: the models share one expected outcome, so only their effects compete.
        centres = [(test.known * outcome).sum(axis=1) for outcome in outcomes]
        shared = np.mean(centres, axis=0)
        predicted = [p - centre + shared for p, centre in zip(predicted, centres, strict=True)]
    losses = [(test.y - p) ** 2 for p in predicted]
    best = int(np.argmin([loss.sum() for loss in losses[1:]]))
    excess = Estimate.mean(losses[best + 1] - losses[0], cluster_codes(test.unit))
    return Contest(starts[best], excess)


def _throughout(batch: Batch, found: Array) -> bool:
    cell = batch.arm.astype(np.intp) * 2 + (batch.y != 0)
    size = np.bincount(cell)
    return bool((np.bincount(cell, found) >= 0.95 * size).all())
