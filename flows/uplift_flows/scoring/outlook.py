"""The preview of a scored audience, from a random sample of its eligible customers."""

import numpy as np
import pandas as pd

from uplift.arrays import Array, uniform
from uplift.decide.conditions import baseline_choices
from uplift.decide.economics import SEGMENTS, first_best, pick
from uplift.decide.forecast import Units
from uplift.decide.preview import SAMPLE_ROWS, Outlook, preview
from uplift.learn.evidence.rules import leaning
from uplift.observed import cluster_codes
from uplift.program.settings import CampaignSettings
from uplift_flows.scoring.scorer import Scorer, Scores

_DRAWN = 1000


def outlook(scorer: Scorer, settings: CampaignSettings, scores: Scores, eligible: Array) -> Outlook:
    model, n = scorer.model, int(np.count_nonzero(eligible))
    if model is None or not n or not scorer.known_arms:
        return Outlook(scorer.drift(scores))
    draw = uniform(scores.unit, "preview")
    rows = np.flatnonzero(
        eligible & (draw <= max(SAMPLE_ROWS / n, draw.min(where=eligible, initial=1)))
    )
    rows = rows[np.lexsort((scores.key[rows], draw[rows]))]
    forecast, economics = scores.forecast.take(rows), scorer.economics
    allowed = None if scores.conditions is None else scores.conditions[rows]
    customers, baseline = Units.of(forecast, economics, allowed), forecast.baseline
    best = first_best(customers.profit[1:])
    lift = pick(forecast.uplift.T, best)
    segment = scorer.segments(baseline, lift, pick(customers.profit[1:], best))
    groups = cluster_codes(scores.unit[rows])
    rivals = {} if allowed is None else baseline_choices(scorer.program, allowed)
    effect_se = scorer.prediction_se(1) or 0.0
    plan, recommended = preview(
        customers, groups, n, economics, settings, scorer.doubt, rivals, effect_se
    )
    # Features are kept only of a sample.
    place = pd.Index(scores.key[rows]).get_indexer(scores.sample_key)
    codes, seen = scores.sample_codes[:, place >= 0], recommended[place[place >= 0]]
    leanings = {
        scorer.labels[arm]: found
        for arm in np.unique(seen[seen > 0])
        if (found := leaning(model.fitted_.features, codes, seen == arm))
    }
    return Outlook(
        scorer.drift(scores),
        plan,
        pd.DataFrame({"baseline": baseline, "uplift": lift, "segment": segment}).head(_DRAWN),
        (np.bincount(segment, minlength=len(SEGMENTS)) / len(rows)).tolist(),
        leanings,
        scorer.basis,
    )
