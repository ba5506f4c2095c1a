"""How far an audience has moved from the customers that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array
from uplift.campaign.inputs import FeatureSummary
from uplift.learn.features import CELLS, Feature, Number, quantile_bins

DRIFTED = 0.25
SCORE = "(predicted uplift)"


@dataclass(frozen=True)
class Profile:
    """Counts per code in training: a row per feature, and a last one for the score."""

    score: Number
    counts: Array


@dataclass(frozen=True)
class Drift:
    feature: str
    index: float
    """Population stability index, less what sampling alone would give."""

    @property
    def drifted(self) -> bool:
        return self.index > DRIFTED


def profile_scores(features: list[Feature], codes: Array, uplift: Array) -> Profile:
    score = Number.profile(SCORE, uplift.max(axis=1))
    return Profile(score, _counts(score, codes, uplift))


def drift(features: list[Feature], profile: Profile, codes: Array, uplift: Array) -> list[Drift]:
    """Worst first."""
    found = []
    counts = _counts(profile.score, codes, uplift)
    for feature, then, now in zip([*features, profile.score], profile.counts, counts, strict=True):
        if isinstance(feature, Number):
            bins = quantile_bins(then, 10)
        else:
            bins = np.minimum(np.arange(CELLS), 21)
        a, b = np.bincount(bins, then) + 0.5, np.bincount(bins, now) + 0.5
        chance = len(a) * (1 / a.sum() + 1 / b.sum())
        a, b = a / a.sum(), b / b.sum()
        found.append(Drift(feature.name, max(0.0, float((a - b) @ np.log(a / b) - 2 * chance))))
    return sorted(found, key=lambda item: -item.index)


def training_summaries(features: list[Feature], profile: Profile) -> list[FeatureSummary]:
    found = []
    for feature, counts in zip(features, profile.counts, strict=False):
        if isinstance(feature, Number):
            values = feature.values()
            values[0] = np.nan
            # The code nearest to 0 stands for it only roughly.
            values[feature.encode(np.zeros(1))] *= not feature.low <= 0 <= feature.high
            found.append(FeatureSummary.of_numbers(feature.name, values, counts))
        else:
            rows, nulls = int(counts.sum()), int(counts[0])
            shares = [
                (level, n / rows) for level, n in zip(feature.levels, counts[2:], strict=False)
            ]
            found.append(FeatureSummary(feature.name, nulls / rows, [], 0.0, shares))
    return found


def _counts(score: Number, codes: Array, uplift: Array) -> Array:
    columns = [*codes, score.encode(uplift.max(axis=1))]
    return np.array([np.bincount(column, minlength=CELLS) for column in columns], np.int32)
