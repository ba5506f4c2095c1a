"""The preview of a scored audience, from a random sample of its eligible customers."""

import numpy as np
import pandas as pd

from uplift.arrays import Array, uniform
from uplift.decide.conditions import baseline_choices
from uplift.decide.economics import SEGMENTS, Economics, first_best, pick
from uplift.decide.preview import SAMPLE_ROWS, Outlook, preview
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
    baseline, uplift = scores.baseline[rows], scores.uplift[rows]
    economics = Economics.of(scorer.program)
    profit = economics.profit(baseline, uplift)[1:]
    best = first_best(profit)
    lift = pick(uplift.T, best)
    segment = scorer.segments(baseline, lift, pick(profit, best))
    if model.fitted_.binary:
        # Mostly the control side's, since the holdout is the small one.
        mean = baseline + settings.holdout * lift
        variance = mean * (1 - mean)
    else:
        variance = np.full(len(rows), model.evidence_.outcome_variance)
    groups = cluster_codes(scores.unit[rows])
    allowed = None if scores.conditions is None else scores.conditions[rows]
    rivals = {} if allowed is None else baseline_choices(scorer.program, allowed)
    effect_se = scorer.prediction_se(1) or 0.0
    return Outlook(
        scorer.drift(scores),
        preview(
            baseline, uplift, groups, n, economics, settings, variance, allowed, rivals, effect_se
        ),
        pd.DataFrame({"baseline": baseline, "uplift": lift, "segment": segment}).head(_DRAWN),
        (np.bincount(segment, minlength=len(SEGMENTS)) / len(rows)).tolist(),
    )
