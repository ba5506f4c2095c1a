"""Large amounts, leaks, false claims and undelivered messages, against known truth."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from test_review import TERMS, campaign

from support import experiment
from uplift import UpliftError, UpliftModel
from uplift.amounts import bounded
from uplift.review import feed
from uplift.review.conclude import conclude
from uplift.review.delivery import Delivery


def revenue(n, seed):
    rng = np.random.default_rng(seed)
    X, treated = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")), rng.integers(0, 2, n)
    lift, basket = 0.1 * (X.a > 0), np.exp(3.5 + 0.2 * X.b)
    y = (rng.random(n) < 0.2 + lift * treated) * basket * rng.lognormal(-0.18, 0.6, n)
    return X, treated, y.to_numpy(copy=True), (lift * basket).to_numpy()


@pytest.mark.parametrize(("arm", "amount"), [(0, 5e4), (1, 1e9), (None, None)])
def test_a_few_large_amounts_do_not_decide_a_model(arm, amount):
    X, treated, y, truth = revenue(20_000, seed=1)
    clean = np.mean((UpliftModel(0).fit(X, treated, y, 0.5).predict(X)[1] - truth) ** 2)
    if amount:
        y[np.flatnonzero(treated == arm)[0]] = amount
    else:
        y[np.flatnonzero(y)[:20]] *= 100
    model = UpliftModel(0).fit(X, treated, y, 0.5)
    assert np.mean((model.predict(X)[1] - truth) ** 2) < 1.5 * clean < 0.3 * truth.var()
    assert "cannot decide" in model.evidence_.warnings[0]


def test_ordinary_skewed_revenue_keeps_its_mean():
    rng = np.random.default_rng(0)
    kept = []
    for spread in rng.uniform(0.3, 1.3, 300):
        y = (rng.random(20_000) < rng.uniform(0.02, 0.6)) * rng.lognormal(3, spread, 20_000)
        kept.append(bounded(y)[0].mean() / y.mean())
    assert np.mean(kept) > 0.998
    assert np.quantile(kept, 0.1) == 1


@given(
    st.lists(st.floats(-1e12, 1e12, allow_subnormal=False), max_size=80),
    st.sampled_from(["auto", 5.0]),
)
def test_bounding_only_shrinks_and_ignores_order(values, cap):
    y = np.array(values)
    found = bounded(y, cap)[0]
    assert (np.abs(found) <= np.abs(y)).all()
    assert (np.sign(found) == np.sign(y)).all()
    assert np.array_equal(bounded(y[::-1], cap)[0][::-1], found)


def test_no_prediction_lies_outside_the_outcomes():
    X, treated, y, _ = revenue(3000, seed=2)
    y[:3], X.iloc[:3, 0] = 5000, 40
    outcomes = UpliftModel(0, cap="none").fit(X, treated, y, 0.5).predict_outcomes(X * 20)
    assert -1e-3 <= outcomes.min(axis=None) <= outcomes.max(axis=None) <= 5000.01


@pytest.mark.parametrize(
    ("name", "share", "propensity"),
    [("flag", 0.7, None), ("opened", 0.2, None), ("flag", 0.1, "randomized")],
)
def test_a_feature_that_the_arm_moved_is_refused(name, share, propensity):
    X, arm, y, _ = experiment(3000)
    X[name] = (arm == "email") & (np.random.default_rng(1).random(3000) < share)
    with pytest.raises(UpliftError, match=f"'{name}': it varies only among the treated"):
        UpliftModel("none").fit(X, arm, y, propensity)


def test_a_false_claim_of_randomization_is_adjusted_for():
    X, arm, y, truth = experiment(8000, share=lambda X: expit(X.b), effect=lambda X: 0.05)
    evidence = UpliftModel("none").fit(X, arm, y, "randomized").evidence_
    assert evidence.adjusted_for == "b"
    assert evidence.arms[0].naive.low > 0.15
    assert abs(evidence.arms[0].ipw.estimate - truth.mean()) < 3 * evidence.arms[0].ipw.se


def test_choosing_between_offers_is_proven_where_each_lifts_its_own_segment():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame({"keen": rng.integers(0, 2, 6000)}), rng.integers(0, 3, 6000)
    y = rng.random(6000) < 0.2 + 0.2 * (arm == 1 + X.keen)
    evidence = UpliftModel(0).fit(X, arm, y, "randomized").evidence_
    assert (evidence.proven, evidence.warnings) == (True, [])
    assert evidence.choice_gain.low < 0.1 < evidence.choice_gain.high


@pytest.mark.parametrize("undelivered", [0.1, 0.25, 0.4])
def test_intervals_cover_when_the_poorest_are_likeliest_to_be_missed(undelivered):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        frozen = campaign(rng, 5000, 0.1, 0.05)[0]
        poverty = (0.17 - frozen.baseline) / 0.14
        reachable = rng.random(5000) >= 2 * undelivered * poverty
        y = (rng.random(5000) < frozen.baseline + frozen.uplift * frozen.arm * reachable).astype(
            float
        )
        delivery = Delivery.from_log(frozen, TERMS.send, frozen.arm > 0, None, reachable)
        found = conclude(frozen, y, TERMS, True, delivery=delivery).review
        truths = (frozen.uplift * reachable).mean(), frozen.uplift[reachable].mean()
        intervals = found.headline.realized, found.delivery.lift_if_delivered
        covered.append(
            [each.low <= truth <= each.high for each, truth in zip(intervals, truths, strict=True)]
        )
    print(f"covered: {np.mean(covered, axis=0)}")
    assert ((np.mean(covered, axis=0) >= 0.92) & (np.mean(covered, axis=0) <= 0.98)).all()


def test_a_weekly_closing_day_is_no_shortfall_and_a_missing_day_is():
    first, rng = datetime(2025, 1, 6), np.random.default_rng(0)
    counts = rng.poisson(np.tile(np.repeat([5, 5, 5, 5, 8, 12, 0], 24), 7))
    window = first + timedelta(weeks=4), first + timedelta(weeks=6)
    assert feed.shortfall(feed.Volume(first, counts), *window) is None
    counts[24 * 30 : 24 * 31] = 0
    assert "2025-02-05" in feed.shortfall(feed.Volume(first, counts), *window).reason
    assert feed.shortfall(feed.Volume(first, counts), *window, [date(2025, 2, 5)]) is None
