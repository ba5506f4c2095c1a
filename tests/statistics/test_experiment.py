"""The experiment that sizes and places itself, and what is measured under it."""

from dataclasses import replace

import numpy as np
import pytest

from uplift import UpliftModel
from uplift.decide.assign import plan, randomize
from uplift.decide.economics import Economics, pick
from uplift.decide.forecast import Doubt, Forecast, Units
from uplift.decide.preview import preview
from uplift.later import Share
from uplift.program.settings import CampaignSettings, Outcome
from uplift.review.conclude import conclude
from uplift.review.course import Daily
from uplift.review.follow_up import LaterCampaign, follow_up
from uplift.review.result import Frozen, SideOutcome
from uplift.simulate.cafe import Cafe
from uplift.simulate.demo_program import demo_program

TERMS = Economics.of(demo_program("latte", None))
SURE = Doubt({1: 0.015})


def cafe(n, seed=0):
    chain = Cafe.open(n, np.random.default_rng(seed))
    return Forecast(chain.baseline, chain.effect[:, None])


def planned(truth, doubt=SURE, terms=TERMS, **settings):
    return plan(
        np.arange(len(truth.baseline)), truth, terms, CampaignSettings(**settings), (), doubt=doubt
    )


def ahead(truth, doubt=SURE, n=None, **settings):
    units = Units.of(truth, TERMS)
    return preview(units, None, n or len(units), TERMS, CampaignSettings(**settings), doubt)[0]


def frozen(truth, drawn, prediction_se=0.0):
    chances = drawn.chances[drawn.block].T
    return Frozen(
        arm=drawn.arm,
        recommended=drawn.recommended,
        predicted_arm=np.ones_like(drawn.arm),
        probability=pick(chances, drawn.arm),
        chances=chances,
        baseline=truth.baseline,
        uplift=truth.uplift[:, 0],
        segment=np.zeros_like(drawn.arm),
        groups=None,
        prediction_se=prediction_se,
    )


def test_reviews_cover_raise_few_alarms_and_see_a_vanished_effect():
    truth, rng = cafe(30_000), np.random.default_rng(1)
    design, effect, found = planned(truth), truth.uplift[:, 0], []
    for run in range(400):
        rows, luck = frozen(truth, randomize(design, (run,)), 0.007), rng.random(30_000)
        real, gone = (
            conclude(
                rows, 1.0 * (luck < truth.baseline + size * effect * rows.arm), TERMS, True
            ).review
            for size in (1, 0)
        )
        lift, profit = real.headline.realized, real.profit
        found.append(
            [
                lift.low <= effect[rows.recommended > 0].mean() <= lift.high,
                profit.low <= pick(truth.profit(TERMS), rows.arm).sum() <= profit.high,
                real.verdict in ("below", "above", "invalid"),
                gone.verdict == "below",
            ]
        )
    lift, profit, alarms, seen = np.mean(found, axis=0)
    print(f"lift covered {lift}, profit covered {profit}, alarms {alarms}, vanished seen {seen}")
    assert 0.92 <= lift <= 0.98
    assert 0.92 <= profit <= 0.98
    assert alarms <= 0.07
    assert seen >= 0.95


def test_it_is_placed_where_it_is_cheap():
    truth = cafe(60_000)
    drawn, profit = randomize(planned(truth), ()), truth.profit(TERMS)[1]
    chance = drawn.chances[drawn.block, 1 - drawn.recommended]
    for side in (profit > 0, profit < 0):
        stake = np.abs(profit[side])
        cheap, dear = stake < np.quantile(stake, 0.1), stake > np.quantile(stake, 0.9)
        assert chance[side][cheap].mean() > 2 * chance[side][dear].mean() > 0
    fixed = randomize(planned(truth, holdout=0.1, explore=0.05), ())
    assert fixed.chances[fixed.block, 0][fixed.recommended > 0] == pytest.approx(0.1, abs=0.001)
    assert drawn.predicted_profit > 1.15 * fixed.predicted_profit


def test_it_grows_with_doubt_and_shrinks_as_a_share_of_a_large_audience():
    truth = cafe(20_000)

    def price(doubt=SURE, n=60_000):
        found = ahead(truth, doubt, n)
        return found.experiment_price / found.policy_profit

    for more in (Doubt({1: 0.04}), replace(SURE, surprised=True), replace(SURE, unsettled=True)):
        assert price(more) > 1.15 * price()
    assert price(Doubt({1: 0.004}), 1_000_000) < 0.2 * price()


def test_a_new_arm_is_explored_more_than_a_known_one():
    truth = cafe(40_000)
    terms = Economics(
        ["none", "a", "b"],
        4.5,
        np.array([0, 0.2, 0.2]),
        np.zeros(3),
        np.full(3, np.inf),
        [False, True, True],
    )

    def on_b(uplift, doubt):
        both = Forecast(truth.baseline, np.c_[truth.uplift, np.full(40_000, uplift)])
        return np.count_nonzero(randomize(planned(both, doubt, terms), ()).arm == 2)

    assert on_b(np.nan, SURE) > 4 * on_b(0, Doubt({1: 0.015, 2: 0.015})) > 0


def test_where_nothing_pays_it_spends_little_and_less_as_it_learns():
    truth = cafe(20_000)
    nothing = Forecast(truth.baseline, 0 * truth.uplift)
    first, later, last = (ahead(nothing, Doubt({1: error})) for error in (0.03, 0.02, 0.01))
    assert (
        0.01 * first.single_arm_cost
        > first.expected_cost
        > later.expected_cost
        > last.expected_cost
        > 0
    )


def test_a_small_audience_spends_up_to_the_bound_and_says_so():
    found = ahead(cafe(1500), explore=0)
    assert found.power.at_bound
    assert 0.08 < found.experiment_price / found.policy_profit < 0.125
    assert not ahead(cafe(60_000)).power.at_bound


def test_lopsided_campaigns_only_sharpen_what_an_even_test_found():
    rng, n = np.random.default_rng(2), 60_000
    X, test = rng.normal(size=(n, 2)), np.arange(n) // 15_000
    chance = np.where(test, np.where(X[:, 0] > 0, 0.99, 0.005), 0.5)
    arm = 1 * (rng.random(n) < chance)
    y = rng.random(n) < 0.2 + 0.15 * arm * (X[:, 0] > 0)
    even, pooled = (
        UpliftModel(0)
        .fit(X[:k], arm[:k], y[:k], np.where(arm, chance, 1 - chance)[:k], experiment=test[:k])
        .evidence_
        for k in (15_000, n)
    )
    average = pooled.arms[0].doubly_robust
    assert abs(average.estimate - 0.075) < 3 * average.se < 3 * even.arms[0].doubly_robust.se
    assert pooled.evaluation.qini.se < 1.1 * even.evaluation.qini.se
    assert abs(pooled.evaluation.qini.estimate - 0.15 / 8) < 3 * pooled.evaluation.qini.se


@pytest.mark.parametrize("share", [-0.6, 0, 0.4])
def test_the_follow_up_covers_though_the_holdout_is_treated_next(share):
    """Three windows. In the second, only those who got nothing in the first are contacted."""
    n, rng, covered = 6000, np.random.default_rng(3), []
    truth = Forecast(rng.uniform(5, 15, n), rng.uniform(0.5, 3, (n, 1)))
    design, effect = planned(truth, holdout=0.2, explore=0.05), truth.uplift[:, 0]
    outcome = Outcome(source="s", time="t", amount="a", window_days=7)
    for run in range(200):
        rows = frozen(truth, randomize(design, (run,)))
        first, second = effect * rows.arm, effect * (1 - rows.arm)
        means = [first, second + share * first / 2, share * (first + second) / 2]
        total = rng.normal(np.add(means, truth.baseline), 3).ravel()
        daily = Daily.of(n, np.tile(np.arange(n), 3), np.repeat([0, 7, 14], n), total, outcome)
        found = follow_up(rows, daily, [LaterCampaign(second, 7, 7)], TERMS.labels, 1, 7, 14, [])
        covered.append(abs(found.shares["coupon"].share - share) < 1.96 * found.shares["coupon"].se)
    print(f"covered {np.mean(covered)}")
    assert 0.91 <= np.mean(covered) <= 0.99
    lift = effect[rows.recommended > 0].mean()
    assert found.course.lift.iloc[[6, -1]].tolist() == pytest.approx(
        [lift, lift * (1 + share)], abs=0.6
    )


def test_noise_is_not_priced_and_a_clear_share_is():
    assert abs(Share(-0.15, 0.15).priced) < 0.06
    assert Share(-0.6, 0.1).priced == pytest.approx(-0.6, abs=0.03)


def test_profit_is_summed_per_customer_before_its_error_is_taken():
    """Every buyer returns the goods, so the two errors cancel."""
    truth, rng = cafe(5000), np.random.default_rng(4)
    rows = frozen(
        replace(truth, baseline=0 * truth.baseline), randomize(planned(truth, holdout=0.3), ())
    )
    y = 1.0 * (rng.random(5000) < truth.baseline + truth.uplift[:, 0] * rows.arm)
    free = replace(TERMS, contact=np.zeros(2), per_outcome=np.zeros(2))
    returns = SideOutcome("returns", -free.value, y, np.full(5000, np.nan))
    alone, net = (conclude(rows, y, free, True, sides=sides).review for sides in ([], [returns]))
    assert alone.profit.low > 0
    assert abs(net.profit.estimate) + net.profit.se < 1e-6
    assert net.side_effects[0].worse


def test_the_few_who_pay_in_a_large_audience_are_still_held_out():
    uplift = np.zeros((100_000, 1))
    uplift[:4] = 0.5
    drawn = randomize(planned(Forecast(np.full(100_000, 0.2), uplift)), ())
    assert drawn.recommended.sum() == 4
    assert (drawn.chances[drawn.block, 0] > 0).all()


@pytest.mark.parametrize(("only_postponed", "share"), [(False, 0), (True, -0.9)])
def test_ordinary_attrition_of_those_kept_is_not_borrowing(only_postponed, share):
    n, rng = 60_000, np.random.default_rng(5)
    truth = Forecast(np.full(n, 0.7), np.full((n, 1), 0.2))
    rows, luck = frozen(truth, randomize(planned(truth, holdout=0.5), ())), rng.random(n)
    now, saved = luck > 0.7 + 0.2 * rows.arm, (luck > 0.7) & only_postponed
    left = np.flatnonzero(now | saved | (rng.random(n) < (0.01 if only_postponed else 0.5)))
    outcome = Outcome(source="s", time="t", window_days=7, avoid=True)
    daily = Daily.of(n, left, np.where(now[left], 1, 10), np.ones(len(left)), outcome)
    found = follow_up(rows, daily, [], TERMS.labels, 1, 7, 14, []).shares["coupon"]
    assert found.share == pytest.approx(share, abs=0.06)
