"""Learning from campaigns: which rows a new model sees."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from uplift.arrays import Array, sampled, scramble
from uplift.learn.estimators import BareModel, TLearner, UpliftModel
from uplift.learn.features import as_table
from uplift.learn.training import MIN_ARM_ROWS
from uplift.observed import observe, own

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
_OLD_SHARE = 0.1
_ROWS_PER_CUSTOMER = 1.5


@dataclass(frozen=True)
class Batch:
    """Training rows from one origin: the history table, or one reviewed campaign."""

    features: pa.Table
    key: Array
    unit: Array
    labels: list[str]
    arm: Array
    y: Array
    logged: Array
    """Rows by labels: logged probabilities, NaN where unknown."""
    experiment: Array
    in_time_order: bool = False
    """Whether a higher experiment is a later one."""
    sides: dict[str, Array] = field(default_factory=dict)
    """Each side effect's outcome, NaN where unknown."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def information(self) -> float:
        """About effects: a row whose arm was all but certain has next to none."""
        chance, share = own(self.logged, self.arm), np.bincount(self.arm) / len(self)
        return float((1 - np.where(np.isnan(chance), share[self.arm], chance)).sum())

    def where(self, keep: Array) -> Batch:
        if keep.all():
            return self
        arrays = ("key", "unit", "arm", "y", "logged", "experiment")
        kept = {name: getattr(self, name)[keep] for name in arrays}
        sides = {name: values[keep] for name, values in self.sides.items()}
        return replace(self, features=self.features.filter(keep), sides=sides, **kept)

    def sample(self, rows: float) -> Batch:
        """About this many rows, by whole units."""
        if len(self) <= rows:
            return self
        return self.where(sampled(self.unit, rows / len(self)))

    def identity(self, mixed: bool = False) -> Array:
        """Equal for rows with the same customer, arm and outcome; `mixed` swaps the customers."""
        key = np.random.default_rng(0).permutation(self.key) if mixed else self.key
        arms = np.array([scramble(np.zeros(1), label)[0] for label in self.labels])[self.arm]
        return scramble(key.astype(np.uint64) + arms) + self.y.astype("f4").view(np.uint32)


def row_limit(features: int) -> int:
    """The most rows that a model is fitted on; beyond it, a random sample."""
    return min(MAX_ROWS, MAX_CELLS // features)


def repeats(batch: Batch, other: Batch) -> Array:
    """The rows of `batch` that are `other` again, under another name.

    Single rows match by chance, and dropping those would select on the outcome. So it is all or
    nothing: of the customers on both sides, nearly every row of an experiment must match, in
    every arm, with an event and without, where mixed-up rows would not.
    """
    found, copies = _copies(batch, other)
    if copies.any() or not found.any() or not _copies(other, batch)[1].any():
        return copies
    # `other` lies among more rows of the same customers: drop one match for each of its rows.
    return found & ~pd.Index(batch.identity()).duplicated()


def in_two_arms(key: Array, experiment: Array, arm: Array, y: Array) -> Array:
    """The rows of customers whom one test logged under several arms, so that neither is true.

    An experiment in which customers commonly come again, with other outcomes, is a series of
    campaigns under one name, and is left alone.
    """
    visit = pd.factorize(scramble(key) + experiment.astype(np.uint64))[0]
    if len(visit) == visit.max(initial=-1) + 1:
        return np.zeros(len(visit), bool)
    rows = pd.DataFrame({"arm": arm, "y": y}).groupby(visit)
    differs = (rows.transform("max") != rows.transform("min")).to_numpy()
    torn, other_outcome = differs[:, 0], differs[:, 1]
    per_customer = np.bincount(experiment) / np.bincount(experiment, 1 / np.bincount(visit)[visit])
    with_event = np.bincount(experiment, torn & (y != 0))
    copied = np.bincount(experiment, torn & (y != 0) & other_outcome) < 0.1 * with_event
    return torn & ((per_customer <= _ROWS_PER_CUSTOMER) | copied)[experiment]


def same_assignment(batch: Batch, other: Batch) -> Array:
    """`repeats`, whatever the outcomes."""
    return repeats(*(replace(each, y=np.zeros(len(each))) for each in (batch, other)))


def learnable_arms(batches: list[Batch], control: str) -> list[str]:
    """The arms that, like control, have rows enough."""
    counts: Counter[str] = Counter()
    for batch in batches:
        counts.update(dict(zip(batch.labels, np.bincount(batch.arm).tolist(), strict=False)))
    enough = [label for label, n in counts.items() if n >= MIN_ARM_ROWS]
    return [label for label in enough if label != control] if control in enough else []


def fit_batches[Model: (UpliftModel, BareModel, TLearner)](
    model: Model, batches: list[Batch], since: int = 0
) -> Model:
    """Fit on batches, oldest first. Those before `since` predate a shift, and are thinned."""
    recent, old = (sum(b.information for b in part) for part in (batches[since:], batches[:since]))
    batches = [
        batch.sample(len(batch) * _OLD_SHARE * recent / (old or 1)) if index < since else batch
        for index, batch in enumerate(batches)
    ]
    batches = [batch for batch in batches if len(batch)]
    every: set[str] = {label for batch in batches for label in batch.labels}
    # With too few rows for any arm, the fit itself says so.
    labels = sorted({*(learnable_arms(batches, model.control) or every), model.control})
    batches = [b.where(np.isin(b.labels, labels)[b.arm]) for b in batches]
    batches = [batch for batch in batches if len(batch)]
    offsets = np.cumsum([0, *(batch.experiment.max() + 1 for batch in batches)])
    codes = [pd.Index(labels).get_indexer(pd.Index(b.labels))[b.arm] for b in batches]
    logged = [pd.DataFrame(b.logged, columns=b.labels).reindex(columns=labels) for b in batches]
    for batch, frame in zip(batches, logged, strict=True):
        frame[[label for label in labels if label not in batch.labels]] = 0.0
    observed = observe(
        pd.Categorical.from_codes(np.concatenate(codes), pd.Index(labels)),
        np.concatenate([batch.y for batch in batches]),
        model.control,
        propensity=pd.concat(logged, ignore_index=True),
        groups=np.concatenate([batch.unit for batch in batches]),
        experiment=np.concatenate(
            [b.experiment + o for b, o in zip(batches, offsets, strict=False)]
        ),
    )
    # A history's experiments have no order but their names', so all of them set the base rate.
    current = 1 if batches[-1].in_time_order else len(np.unique(batches[-1].experiment))
    unordered = 1 if batches[0].in_time_order else len(np.unique(batches[0].experiment))
    observed = replace(
        observed, current_from=observed.experiment.max() + 1 - current, ordered_from=unordered - 1
    )
    features = pa.concat_tables([b.features for b in batches], promote_options="permissive")
    return model.fit_observed(as_table(features), observed)


def _copies(batch: Batch, other: Batch) -> tuple[Array, Array]:
    """The rows of `batch` that match one of `other`, and those in experiments that match whole."""
    shared = batch.where(both := pd.Index(batch.key).isin(other.key))
    found, copies = np.zeros((2, len(batch)), bool)
    if not len(shared):
        return found, copies
    theirs, width = other.identity(), 2 * len(batch.labels)
    cell = shared.experiment * width + shared.arm * 2 + (shared.y != 0)
    size = np.bincount(cell, minlength=(shared.experiment.max() + 1) * width)

    def worst_rate(matched: Array) -> Array:
        rates = np.bincount(cell, matched, len(size)) / size.clip(1)
        return np.where(size, rates, 1).reshape(-1, width).min(axis=1)

    found[both] = matched = pd.Index(shared.identity()).isin(theirs)
    whole = (worst_rate(matched) >= 0.95) & (size.reshape(-1, width).sum(axis=1) >= 30)
    if whole.any():
        whole &= worst_rate(pd.Index(shared.identity(mixed=True)).isin(theirs)) < 0.7
    copies[both] = matched & whole[shared.experiment]
    return found, copies
