"""The live model, applied to a stream of customers."""

import math
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from uplift.arrays import Array, thin
from uplift.decide.economics import segments
from uplift.errors import UpliftError, listing
from uplift.learn.drift import Drift, drift
from uplift.learn.estimators import UpliftModel
from uplift.learn.features import encode
from uplift.program import Program
from uplift.threads import pipeline
from uplift_db import models
from uplift_db.sources import Shard, refuse_repeats
from uplift_flows.steps import parallel
from uplift_flows.steps.context import Context, Result

T = TypeVar("T")
_DRIFT_ROWS = 3000
_FEWEST_FOR_DRIFT = 100


@dataclass(frozen=True)
class Scores:
    """What is kept of scored customers. `uplift` is NaN for arms that the model does not know."""

    ids: pa.ChunkedArray
    key: Array
    loose: Array
    unit: Array
    baseline: Array
    uplift: Array
    sample_codes: Array
    sample_uplift: Array

    def __len__(self) -> int:
        return len(self.key)

    @classmethod
    def join(cls, parts: list["Scores"]) -> "Scores":
        def whole(name: str, axis: int = 0) -> Array:
            return np.concatenate([getattr(part, name) for part in parts], axis)

        ids = pa.chunked_array([chunk for part in parts for chunk in part.ids.chunks], pa.string())
        key = whole("key")
        refuse_repeats(key, ids, "The source needs one row per customer")
        loose, unit = (
            key if all(getattr(part, name) is part.key for part in parts) else whole(name)
            for name in ("loose", "unit")
        )
        samples = whole("sample_codes", 1), whole("sample_uplift")
        return cls(ids, key, loose, unit, whole("baseline"), whole("uplift"), *samples)


@dataclass(frozen=True)
class Scorer:
    """A program's live model, if it has one, speaking of the arms `labels`."""

    program: Program
    labels: list[str]
    model: UpliftModel | None = None
    model_id: int | None = None
    payload: bytes = b""
    outdated: bool = False

    @classmethod
    def live(cls, context: Context, program: Program, required: bool = True) -> "Scorer":
        labels = [program.control, *program.treatments]
        with context.database.begin() as connection:
            row = models.live(connection, program.name)
        then = row and context.program(program.name, row.program_version).program
        if row is None or then is None or then.meaning != program.meaning:
            if not required:
                return cls(program, labels)
            why = "'s control or outcome changed after training" if row else " has no model yet"
            raise UpliftError(f"{program.name!r}{why}. Run `uplift train {program.name}` first.")
        payload = bytes(row.payload)
        model = UpliftModel.from_bytes(payload)
        return cls(program, labels, model, row.model_id, payload, then.recipe != program.recipe)

    @property
    def features(self) -> list[str]:
        """What the model reads, and what the next one will."""
        own = [feature.name for feature in self.model.fitted_.features] if self.model else []
        return list(dict.fromkeys([*self.program.features, *own]))

    @property
    def known(self) -> list[str]:
        return [label for label in self.labels[1:] if self.model and label in self.model.arms_]

    def stream(
        self, shards: Iterable[Shard], finish: Callable[[Shard, Scores], T]
    ) -> Generator[T, None, None]:
        """Score each shard and hand it to `finish`, on worker threads."""
        if self.model is None:
            yield from pipeline(shards, lambda s: finish(s, self._scores(s, None)))
            return
        with parallel.workers(self.model.fitted_, self.payload) as pool:
            done = pipeline(shards, lambda s: finish(s, self._scores(s, pool)), pool.width)
            with closing(done):
                yield from done

    def segments(self, baseline: Array, uplift: Array, profit: Array) -> Array:
        if self.model is None:
            return np.full(len(baseline), -1, np.int8)
        evidence = self.model.evidence_
        return segments(baseline, uplift, profit, evidence.mean_baseline, evidence.harm_below)

    def prediction_se(self, share: float) -> float | None:
        """The standard error of the mean prediction for this share of the customers."""
        arms = self.model.evidence_.arms if self.model else []
        errors = [a.doubly_robust.se for a in arms if a.arm in self.labels and a.ipw.estimable]
        return float(np.mean(errors)) / math.sqrt(share or 1) if errors else None

    def drift(self, scores: Scores) -> list[Drift]:
        if self.model is None or len(scores) < _FEWEST_FOR_DRIFT:
            return []
        features, profile = self.model.fitted_.features, self.model.evidence_.profile
        return drift(features, profile, scores.sample_codes, scores.sample_uplift)

    def caution(self, result: Result, found: list[Drift]) -> None:
        """Add what a reader should know before acting on these scores."""
        if self.model is None:
            return
        result.warnings += self.model.evidence_.warnings
        if self.outdated:
            result.warnings.append("The program has changed since the live model was trained.")
        drifted: dict[str, Any] = {item.feature: item.index for item in found if item.drifted}
        result.data["drift"] = drifted
        if drifted:
            result.warnings.append(
                f"Drift: the audience differs from the training data in {listing(drifted)}."
            )
            result.events.append(("drift.detected", {"features": drifted}))

    def _scores(self, shard: Shard, pool: parallel.Workers | None) -> Scores:
        n = len(shard)
        baseline = np.full(n, np.nan, np.float32)
        uplift = np.full((n, len(self.labels) - 1), np.nan, np.float32)
        codes, sample = np.zeros((0, 0)), np.zeros((0, 0))
        if self.model and pool:
            prediction, rows = pool.predict(shard.features), np.arange(n)[thin(n, _DRIFT_ROWS)]
            baseline, arms = prediction.baseline, self.model.arms_
            for label in self.known:
                uplift[:, self.labels.index(label) - 1] = prediction.uplift[:, arms.index(label)]
            codes = encode(self.model.fitted_.features, shard.features.take(rows))
            sample = prediction.uplift[rows]
        # Copies, since a view would keep the whole batch's memory, features included.
        ids = pa.chunked_array(
            [pa.concat_arrays(shard.about["id"].chunks or [pa.array([], "utf8")])]
        )
        key = shard.array("key").copy()
        loose, unit = (
            key if np.array_equal(other, key) else other.copy()
            for other in map(shard.array, ("loose", "unit"))
        )
        return Scores(ids, key, loose, unit, baseline, uplift, codes, sample)
