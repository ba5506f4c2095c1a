from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from uplift.campaign.windows import outcome_window
from uplift.decide.economics import Economics
from uplift.estimate import Estimate
from uplift.review import verdict
from uplift.review.conclude import conclude, early_harm
from uplift.review.delivery import Delivery
from uplift.review.result import Frozen

TERMS = Economics(
    ["none", "coupon"],
    5.0,
    np.array([0, 0.1]),
    np.array([0, 1.0]),
    np.full(2, np.inf),
    [False, True],
)


def review(*arguments, **options):
    return conclude(*arguments, **options).review


def campaign(rng, n, rate, lift, predicted=None, basket=False, cluster=1):
    """Everyone is recommended, and a tenth held out. Returns the true mean lift too."""
    units = n // cluster
    shape = np.repeat(rng.uniform(0.3, 1.7, units), cluster)
    arm = np.repeat(rng.permutation(np.arange(units) % 10 > 0), cluster).astype(np.int8)
    y = (np.repeat(rng.random(units), cluster) < (rate + arm * lift) * shape).astype(float)
    scale = np.exp(3.5) if basket else 1
    y *= rng.lognormal(3, 1, n) if basket else 1
    frozen = Frozen(
        arm=arm,
        recommended=np.ones(n, np.int8),
        predicted_arm=np.ones(n, np.int8),
        probability=np.where(arm, 0.9, 0.1),
        chances=np.tile([[0.1], [0.9]], n),
        baseline=rate * shape * scale,
        uplift=(lift if predicted is None else predicted) * shape * scale,
        segment=np.zeros(n, np.int8),
        groups=np.arange(n) // cluster if cluster > 1 else None,
        prediction_se=0.0,
    )
    return frozen, y, lift * scale * shape.mean()


@pytest.mark.parametrize(
    "world",
    [
        {"rate": 0.10, "lift": 0.02},
        {"rate": 0.005, "lift": 0.002},
        {"rate": 0.04, "lift": 0.01, "basket": True},
        {"rate": 0.10, "lift": 0.02, "cluster": 4},
    ],
    ids=["10% conversion", "0.5% conversion", "skewed revenue", "households"],
)
def test_intervals_cover_and_a_calibrated_model_raises_few_alarms(world):
    rng, covered, alarms = np.random.default_rng(0), [], []
    for _ in range(600):
        frozen, y, truth = campaign(rng, 5000, **world)
        found = review(frozen, y, TERMS, binary="basket" not in world)
        covered.append(found.headline.realized.low <= truth <= found.headline.realized.high)
        alarms.append(found.verdict in ("below", "above", "invalid"))
    print(f"{world}: covered {np.mean(covered):.3f}, alarms {np.mean(alarms):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(alarms) <= 0.07


def test_an_effect_that_vanished_is_below():
    rng = np.random.default_rng(1)
    runs = (campaign(rng, 50_000, 0.10, 0, predicted=0.02) for _ in range(200))
    below = np.mean([review(frozen, y, TERMS, True).verdict == "below" for frozen, y, _ in runs])
    print(f"below {below:.3f}")
    assert below >= 0.95


def test_profit_and_slope_intervals_cover():
    rng, covered = np.random.default_rng(2), []
    for _ in range(500):
        frozen, y, _ = campaign(rng, 4000, 0.2, 0.05)
        each = TERMS.profit(frozen.baseline, frozen.uplift[:, None])[1]
        found = review(frozen, y, TERMS, True)
        truths = (
            (found.profit, 0.9 * each.sum()),
            (found.policies["policy"], each.sum()),
            (found.slope, 1),
        )
        covered.append([estimate.low <= truth <= estimate.high for estimate, truth in truths])
    assert np.all((np.mean(covered, axis=0) >= 0.92) & (np.mean(covered, axis=0) <= 0.98))


def test_intervals_about_the_plan_cover_when_only_part_of_the_list_went_out():
    rng, covered = np.random.default_rng(2), []
    for _ in range(400):
        frozen, _, _ = campaign(rng, 4000, 0.2, 0.05)
        arrived = (rng.random(4000) < 0.6) | (frozen.arm == 0)
        y = rng.random(4000) < frozen.baseline + frozen.uplift * frozen.arm * arrived
        found = review(frozen, y * 1.0, TERMS, True, delivery=Delivery(frozen.arm, arrived))
        profit = TERMS.profit(frozen.baseline, frozen.uplift[:, None])[1].sum()
        truths = ((found.policies["policy"], profit), (found.slope, 1))
        covered.append([estimate.low <= truth <= estimate.high for estimate, truth in truths])
    assert np.mean(covered, axis=0).min() >= 0.92


def test_predictions_three_times_the_truth_are_below_with_a_slope_of_a_third():
    frozen, y, _ = campaign(np.random.default_rng(3), 400_000, 0.1, 0.05, predicted=0.15)
    found = review(frozen, y, TERMS, True)
    assert (found.verdict, found.shifted) == ("below", True)
    assert abs(found.slope.estimate - 1 / 3) < 3 * found.slope.se < 0.1


@pytest.mark.parametrize(
    ("realized", "predicted", "events", "expected"),
    [
        ((0.02, 0.01, 0.03), 0.02, 9, "inconclusive"),
        ((-0.02, -0.03, -0.01), -0.02, 99, "below"),
        ((0.01, 0.005, 0.015), 0.02, 99, "below"),
        ((0.019, 0.0189, 0.0191), 0.02, 99, "on_track"),
        ((0.04, 0.03, 0.05), 0.02, 99, "above"),
        ((0.012, 0.001, 0.023), 0.02, 99, "inconclusive"),
        ((0.02, -0.01, 0.05), 0.02, 99, "inconclusive"),
        ((0.02, 0.01, 0.03), np.nan, 99, "on_track"),
    ],
)
def test_the_first_matching_verdict_is_given(realized, predicted, events, expected):
    assert verdict.decide(Estimate(*realized), predicted, 0.0, events, True)[0] == expected


def test_arms_without_their_planned_sizes_are_invalid():
    frozen, y, _ = campaign(np.random.default_rng(4), 5000, 0.1, 0.02)
    found = review(replace(frozen, probability=np.where(frozen.arm, 0.8, 0.2)), y, TERMS, True)
    assert found.verdict == "invalid"
    assert "promise about 1,000" in found.reason


def test_only_clear_harm_is_warned_of_early():
    rng = np.random.default_rng(5)
    assert early_harm(*campaign(rng, 20_000, 0.2, -0.08)[:2]).estimate < -0.05
    assert early_harm(*campaign(rng, 20_000, 0.2, 0)[:2]) is None


def test_a_window_keeps_local_time_and_dates_start_the_next_day():
    start, zone = datetime(2025, 3, 28, 23, 30, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    assert outcome_window(start, 7, zone, dates=False).end == start + timedelta(days=7, hours=-1)
    assert outcome_window(start, 7, zone, dates=True).start == datetime(2025, 3, 30, tzinfo=zone)
