"""The live model, applied to a stream of customers."""

import math
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from uplift import archive
from uplift.arrays import Array, uniform
from uplift.campaign import series
from uplift.campaign.ids import Ids
from uplift.campaign.inputs import FeatureSummary
from uplift.decide.economics import Economics, segments
from uplift.decide.forecast import Doubt, Forecast
from uplift.later import Share, settled
from uplift.learn.effects.fitted import Fitted
from uplift.learn.estimators import UpliftModel
from uplift.learn.evidence.drift import SCORE, Drift, drift, training_summaries
from uplift.learn.features import encode
from uplift.learn.side_effects import SideModels
from uplift.program.estimand import estimand_changes, trains_alike
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.cautions import Cautions
from uplift.threads import pipeline
from uplift_db.sources.shard import Shard, refuse_repeats
from uplift_db.store import models, reviews
from uplift_db.store.models import StoredModel
from uplift_flows.context import Context
from uplift_flows.scoring import parallel

_PER_CUSTOMER = ("key", "folded", "unit", "baseline", "uplift", "conditions", "sides", "side")
_DRIFT_ROWS = 3000
_FEWEST_FOR_DRIFT = 100
_LEANED_ON = 0.15
"""A feature with less of the top one's importance can break without changing many decisions."""


@dataclass(frozen=True)
class Scores:
    """What is kept of scored customers. `uplift` is NaN for arms that the model does not know."""

    customer_id: pa.ChunkedArray
    key: Array
    folded: Array
    unit: Array
    baseline: Array
    uplift: Array
    sample_codes: Array
    sample_uplift: Array
    sample_key: Array
    conditions: Array | None = None
    """The bits of `uplift.decide.conditions`, where the program has any."""
    sides: Array | None = None
    """Customers by arms by side effects."""
    side: Array | None = None
    """Customers by arms: what those are worth."""

    def __len__(self) -> int:
        return len(self.key)

    @property
    def ids(self) -> Ids:
        return Ids(self.key, self.folded)

    @property
    def forecast(self) -> Forecast:
        return Forecast(self.baseline, self.uplift, self.side)

    def where(self, keep: Array) -> Scores:
        own = {name: getattr(self, name) for name in _PER_CUSTOMER}
        kept = {name: values[keep] for name, values in own.items() if values is not None}
        return replace(self, customer_id=self.customer_id.filter(keep), **kept)

    @classmethod
    def join(cls, parts: list[Scores]) -> Scores:
        def whole(name: str, axis: int = 0) -> Array:
            return np.concatenate([getattr(part, name) for part in parts], axis)

        ids = pa.chunked_array(
            [chunk for part in parts for chunk in part.customer_id.chunks], pa.string()
        )
        key = whole("key")
        refuse_repeats(key, ids, "The source needs one row per customer")
        folded, unit = (
            key if all(getattr(part, name) is part.key for part in parts) else whole(name)
            for name in ("folded", "unit")
        )
        samples = whole("sample_codes", 1), whole("sample_uplift"), whole("sample_key")
        optional = (
            None if getattr(parts[0], name) is None else whole(name)
            for name in ("conditions", "sides", "side")
        )
        return cls(ids, key, folded, unit, whole("baseline"), whole("uplift"), *samples, *optional)


@dataclass(frozen=True)
class Scorer:
    """A program's live model, if it has one, speaking of the arms `labels`."""

    program: Program
    labels: list[str]
    model: UpliftModel | None = None
    stored: StoredModel | None = None
    trained_for: Program | None = None
    retracted: bool = False
    surprised: bool = False
    shares: Mapping[str, Share] = field(default_factory=dict)
    side_models: Mapping[str, Fitted] = field(default_factory=dict)
    basis: str | None = None

    @classmethod
    def live(cls, context: Context, program: Program, required: bool = True) -> Scorer:
        labels = [program.control, *program.treatments]
        with context.database.begin() as connection:
            stored = models.live(connection, program.name)
            shares = reviews.later_shares(connection, program.name)
        then = context.trained_for(program.name, stored.program_version) if stored else program
        if (changed := estimand_changes(then, program)) or stored is None:
            if required:
                raise refusals.no_model(program, changed)
            return cls(program, labels)
        past = context.campaigns(program.name)
        retracted = series.retracted(stored.seen_reviews, past)
        model = UpliftModel.from_bytes(stored.payload)
        return cls(
            program,
            labels,
            model,
            stored,
            then,
            retracted,
            series.surprised(past),
            shares if program.outcome.days_followed else {},
            archive.loads(stored.side_effects) if stored.side_effects else {},
            series.basis(context.applied(program.name).version, stored.model_id, past),
        )

    @property
    def model_id(self) -> int | None:
        return self.stored.model_id if self.stored else None

    @property
    def features(self) -> list[str]:
        """What the model reads, and what the next one will."""
        own = [feature.name for feature in self.model.fitted_.features] if self.model else []
        return list(dict.fromkeys([*self.program.all_features, *own]))

    @property
    def known_arms(self) -> list[str]:
        return [label for label in self.labels[1:] if self.model and label in self.model.arms_]

    @property
    def programs(self) -> list[Program]:
        """Those that define `features`."""
        return [self.program, *filter(None, [self.trained_for])]

    def stream[T](
        self, shards: Iterable[Shard], finish: Callable[[Shard, Scores], T]
    ) -> Generator[T]:
        """Score each shard and hand it to `finish`, on worker threads."""
        if self.model is None or self.stored is None:
            yield from pipeline(shards, lambda s: finish(s, self._scores(s, None)))
            return
        with parallel.workers(self.model.fitted_, self.stored.payload) as pool:
            done = pipeline(shards, lambda s: finish(s, self._scores(s, pool)), pool.width)
            with closing(done):
                yield from done

    def segments(self, baseline: Array, uplift: Array, profit: Array) -> Array:
        if self.model is None:
            return np.full(len(baseline), -1, np.int8)
        evidence = self.model.evidence_
        return segments(baseline, uplift, profit, evidence.mean_baseline, evidence.harm_below)

    @property
    def economics(self) -> Economics:
        return Economics.of(self.program, self.labels).with_later(self.later_shares)

    @property
    def later_shares(self) -> list[float]:
        return [self.shares[arm].priced if arm in self.shares else 0.0 for arm in self.labels]

    @property
    def unpriced(self) -> list[str]:
        """The side effects that no model knows yet."""
        return [name for name in self.program.side_effects if name not in self.side_models]

    @property
    def doubt(self) -> Doubt:
        if self.model is None:
            return Doubt()
        evidence = self.model.evidence_
        return Doubt(
            {
                self.labels.index(a.arm): a.error
                for a in evidence.arms
                if a.arm in self.labels and a.error > 0
            },
            None if self.model.fitted_.binary else evidence.outcome_variance,
            evidence.mean_baseline,
            self.surprised,
            bool(
                self.unpriced or (self.program.outcome.days_followed and not settled(self.shares))
            ),
        )

    def errors(self, baseline: Array) -> Array:
        """Customers by arms other than control: the standard error of the uplift."""
        errors = np.full((len(baseline), len(self.labels) - 1), np.nan, np.float32)
        if self.model:
            own = self.model.errors(baseline)
            for label in self.known_arms:
                errors[:, self.labels.index(label) - 1] = own[:, self.model.arms_.index(label)]
        return errors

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

    def cautions(self, found: list[Drift]) -> Cautions:
        if self.model is None:
            return Cautions(self.program.name)
        # Of the many features made from a log, some move merely because the log grows.
        matter = {SCORE, *self.program.features, *(each.name for each in self.leaned_on())}
        drifted = {i.feature: i.index for i in found if i.drifted and i.feature in matter}
        warnings = self.model.evidence_.warnings
        changed = not trains_alike(self.trained_for or self.program, self.program)
        return Cautions(
            self.program.name, warnings, changed, self.retracted, drifted, self.unpriced
        )

    def leaned_on(self) -> list[FeatureSummary]:
        """The features that move the uplift, as they were in training."""
        if self.model is None or not (drivers := self.model.evidence_.drivers):
            return []
        names = {d.feature for d in drivers if d.importance >= _LEANED_ON * drivers[0].importance}
        summaries = training_summaries(self.model.fitted_.features, self.model.evidence_.profile)
        return [summary for summary in summaries if summary.name in names]

    def _scores(self, shard: Shard, pool: parallel.Workers | None) -> Scores:
        n = len(shard)
        baseline = np.full(n, np.nan, np.float32)
        uplift = np.full((n, len(self.labels) - 1), np.nan, np.float32)
        codes, sample, rows = np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.intp)
        if self.model and pool:
            prediction, rows = (
                pool.predict(shard.features),
                np.flatnonzero(uniform(shard.array("key"), "drift") < _DRIFT_ROWS / n),
            )
            baseline, arms = prediction.baseline, self.model.arms_
            for label in self.known_arms:
                uplift[:, self.labels.index(label) - 1] = prediction.uplift[:, arms.index(label)]
            codes = encode(self.model.fitted_.features, shard.features.take(rows))
            sample = prediction.uplift[rows]
        # Copies, since a view would keep the whole batch's memory, features included.
        ids = pa.chunked_array(
            [pa.concat_arrays(shard.about["id"].chunks or [pa.array([], "utf8")])]
        )
        key = shard.array("key").copy()
        folded, unit = (
            key if np.array_equal(other, key) else other.copy()
            for other in map(shard.array, ("folded", "unit"))
        )
        conditions = (
            shard.array("conditions").copy() if "conditions" in shard.about.column_names else None
        )
        scores = Scores(
            ids, key, folded, unit, baseline, uplift, codes, sample, key[rows], conditions
        )
        if self.program.side_effects:
            side_models = SideModels(self.program, self.labels, self.side_models)
            effects = side_models.effects(shard.features)
            scores = replace(scores, sides=effects, side=side_models.worth(effects))
        return scores
