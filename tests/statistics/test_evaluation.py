import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uplift
from support import experiment


def ranked(n=200_000, seed=0, share=0.5, shift=0.0):
    """An effect that is uniform on (0, 1), less `shift`, with little noise."""
    rng = np.random.default_rng(seed)
    effect, treated = rng.random(n), (rng.random(n) < share).astype(int)
    return effect, treated, treated * (effect - shift) + rng.normal(0, 0.1, n)


def within(estimate, truth):
    return abs(estimate.estimate - truth) < 3.5 * estimate.se


@given(st.integers(0, 10**6))
def test_a_constant_score_has_no_area_in_any_row_order(seed):
    _, arm, y, _ = experiment(200)
    order = np.random.default_rng(seed).permutation(200)
    result = uplift.evaluate(np.full(200, 0.3), arm[order], y[order], "none")
    assert (result.qini.estimate, result.autoc.estimate, result.auuc.estimate) == (0, 0, 0)
    assert not result.proven


@given(st.integers(0, 10**6))
def test_tied_scores_give_one_result_in_any_row_order(seed):
    X, arm, y, _ = experiment(300)
    score, order = X.a.round().to_numpy(), np.random.default_rng(seed).permutation(300)
    first = uplift.evaluate(score, arm, y, "none")
    second = uplift.evaluate(3 * score[order] + 1, arm[order], y[order], "none")
    assert second.qini.low == pytest.approx(first.qini.low)
    assert np.allclose(second.curve.lift, first.curve.lift)


def test_scores_that_differ_by_rounding_are_one_tie():
    _, arm, y, _ = experiment(100)
    result = uplift.evaluate(np.where(y, 0.3 - 0.2, 0.2 - 0.1), arm, y, "none")
    assert len(result.curve) == 2
    assert result.qini.estimate == 0


@pytest.mark.parametrize("shift", [0, 0.5, 0.9])
def test_a_uniform_effect_has_the_known_areas_whatever_its_mean(shift):
    result = uplift.evaluate(*ranked(shift=shift), control=0)
    assert within(result.autoc, 1 / 4)
    assert within(result.qini, 1 / 12)
    assert result.qini.se < 0.001


def test_a_reversed_score_has_the_negative_area_of_its_curve():
    effect, treated, y = ranked(5000)
    result = uplift.evaluate(-effect, treated, y, 0)
    curve = result.curve
    assert result.qini.high < 0
    assert result.qini.estimate == pytest.approx(np.trapezoid(curve.qini, curve.share))
    assert result.auuc.estimate == pytest.approx(result.qini.estimate * treated.sum(), rel=0.05)


def test_an_uneven_split_is_one_ranking_that_ends_at_the_overall_effect():
    effect, treated, y = ranked(share=0.95)
    result = uplift.evaluate(effect, treated, y, 0)
    overall = y[treated == 1].mean() - y[treated == 0].mean()
    assert within(result.qini, 1 / 12)
    assert result.average.estimate == pytest.approx(overall)
    assert result.curve.lift.iloc[-1] == pytest.approx(overall * treated.sum())


def test_a_decile_without_controls_is_not_estimable_and_keeps_its_counts():
    effect, treated, y = ranked(1000)
    treated[effect > 0.85] = 1
    top = uplift.evaluate(effect, treated, y, 0).deciles.iloc[0]
    assert (top.estimable, top.n_treated, top.n_control) == (False, 100, 0)
    assert np.isnan(top.lift)


def test_spend_that_is_nearly_all_zero_gives_curves_in_currency():
    _, arm, y, truth = experiment(300_000, effect=lambda X: 0.01 * (X.a > 0), base=lambda X: 0.007)
    result = uplift.evaluate(100 * truth, arm, 100.0 * y, "none")
    assert within(result.average, 0.5)
    assert within(result.qini, 0.125)
    assert np.isfinite(result.curve.lift).all()


def test_predictions_three_times_the_truth_have_a_slope_of_a_third():
    effect, treated, y = ranked()
    assert within(uplift.evaluate(3 * effect, treated, y, 0).slope, 1 / 3)


def test_intervals_cover_with_logged_propensities_and_with_clusters():
    covered = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        effect = rng.random(600)
        e = 0.2 + 0.6 * effect
        treated = rng.random(600) < e
        y = 2 * effect + treated * effect + rng.normal(size=600)
        rows = np.repeat(np.arange(600), 3)
        p = np.where(treated, e, 1 - e)
        result = uplift.evaluate(effect[rows], treated[rows], y[rows], False, p[rows], groups=rows)
        truths = ((result.qini, 1 / 12), (result.autoc, 1 / 4), (result.slope, 1))
        covered.append([found.low < truth < found.high for found, truth in truths])
    assert np.all((np.mean(covered, axis=0) > 0.92) & (np.mean(covered, axis=0) < 0.985))


def test_features_correct_for_confounding():
    X, arm, y, truth = experiment(20_000, share=lambda X: np.where(X.b > 0, 0.8, 0.2))
    assert not within(uplift.evaluate(truth, arm, y, "none").average, truth.mean())
    assert within(uplift.evaluate(truth, arm, y, "none", X=X).average, truth.mean())


def test_a_paired_comparison_finds_the_better_score():
    effect, treated, y = ranked(20_000)
    noisy = effect + np.random.default_rng(1).normal(0, 0.2, len(y))
    assert uplift.compare(effect, noisy, treated, y, 0).qini.low > 0
    assert uplift.compare(effect, 2 * effect, treated, y, 0).qini.high == 0


def test_one_score_for_several_arms_must_name_its_arm():
    _, arm, y, truth = experiment(600)
    arm = np.where(np.arange(600) % 3 == 0, "sms", arm)
    with pytest.raises(uplift.UpliftError, match="treatment="):
        uplift.evaluate(truth, arm, y, "none")
    result = uplift.evaluate(truth, arm, y, "none", treatment="email")
    assert result.average.estimate == pytest.approx(
        y[arm == "email"].mean() - y[arm == "none"].mean()
    )
