import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from uplift import UpliftError
from uplift.decide.allocate import Problem, allocate
from uplift.decide.assign import plan, randomize
from uplift.decide.economics import SEGMENTS, Economics, segments
from uplift.decide.forecast import Doubt, Forecast, Units
from uplift.decide.preview import preview
from uplift.program.settings import CampaignSettings


def assign(unit, baseline, uplift, terms, settings, salt, key=None, doubt=None):
    return randomize(
        plan(unit, Forecast(baseline, uplift), terms, settings, salt, key, doubt=doubt), salt
    )


def economics(contact, per_outcome=None, capacity=None, value=10.0):
    k = len(contact)
    return Economics(
        [f"arm {i}" for i in range(k)],
        value,
        np.array(contact, float),
        np.array(per_outcome or [0] * k, float),
        np.array(capacity or [np.inf] * k, float),
        [True] * k,
    )


def audience(n, arms, seed=0):
    rng = np.random.default_rng(seed)
    uplift = rng.normal(0.08, 0.08, (n, arms)).astype("f4")
    return rng.permutation(10 * n)[:n], rng.uniform(0.1, 0.5, n).astype("f4"), uplift


def optimum(problem):
    k, n = problem.profit.shape
    use = np.hstack([problem.use(np.full(n, option)) for option in range(k)])
    limited = np.isfinite(problem.limits)
    one_each = sparse.hstack([sparse.eye(n)] * k)
    return -linprog(
        -problem.profit.ravel(), use[limited], problem.limits[limited], one_each, np.ones(n)
    ).fun


@pytest.mark.parametrize("seed", range(24))
def test_the_allocator_is_within_a_thousandth_of_the_linear_bound(seed):
    rng = np.random.default_rng(seed)
    k, n = rng.integers(2, 7), 2000
    # Every fourth problem has only a few kinds of customer, so nearly everything ties.
    kinds = rng.integers(0, 3, n) if seed % 4 == 0 else np.arange(n)
    profit, cost = rng.normal(0.5, 1, (k, n))[:, kinds], rng.uniform(0.2, 2, (k, n))[:, kinds]
    profit[0] = cost[0] = 0
    capped = rng.random(k) < 0.6 * (seed % 3 > 0)
    capped[0] = False
    budget = rng.uniform(0.2, 1) * n if seed % 5 else np.inf
    limits = np.append(budget, rng.integers(n // 20, n // 3, capped.sum()))
    problem = Problem(profit, cost, np.ones(n), np.eye(k)[capped], limits)
    totals = problem.totals(allocate(problem))
    assert (totals[1:] <= limits).all()
    assert totals[0] >= 0.999 * optimum(problem)


@given(
    n=st.integers(1, 600),
    budget=st.floats(0, 300),
    capacity=st.integers(0, 200),
    holdout=st.sampled_from([0, 0.1, 0.5, "auto", "auto"]),
    explore=st.sampled_from([0, 0.05, 0.3, "auto", "auto"]),
    cluster=st.sampled_from([0, 2, 30]),
    unknown=st.sampled_from([0, 1, 2]),
    seed=st.integers(0, 99),
)
def test_no_draw_passes_the_budget_or_a_capacity(
    n, budget, capacity, holdout, explore, cluster, unknown, seed
):
    key, baseline, uplift = audience(n, 2, seed)
    uplift[:, :unknown] = np.nan
    unit = (key**0.5 // cluster).astype(int) if cluster else key
    terms = economics([0, 0.3, 0.7], [0, 0.5, 0], [np.inf, np.inf, capacity])
    settings = CampaignSettings(budget=budget, holdout=holdout, explore=explore)
    found = assign(
        unit, baseline, uplift, terms, settings, (seed,), key if cluster else None, Doubt({1: 0.05})
    )
    assert terms.contact[found.arm].sum() <= budget + 1e-9
    assert found.expected_cost <= budget * 1.00001
    assert (found.arm == 2).sum() <= capacity
    assert (found.chances[found.block, found.arm] > 0).all()
    assert sorted(found.rank) == list(range(1, n + 1))
    assert len(set(zip(unit, found.arm, strict=True))) == len(set(unit))


@pytest.mark.parametrize(("clustered", "explore"), [(False, "auto"), (True, 0.2)])
def test_stored_probabilities_are_the_frequencies_over_seeds(clustered, explore):
    key, baseline, uplift = audience(150, 2)
    unit, members = (key // 25, key) if clustered else (key, None)
    counts, stored = np.zeros((150, 3)), np.zeros((150, 3))
    for seed in range(600):
        found = assign(
            unit,
            baseline,
            uplift,
            economics([0, 0.5, 0.5]),
            CampaignSettings(explore=explore),
            (seed,),
            members,
        )
        counts[np.arange(150), found.arm] += 1
        stored += found.chances[found.block]
    spread = np.sqrt(stored * (1 - stored / 600)) + 1e-9
    assert np.abs((counts - stored) / spread).max() < 4.5


def test_decisions_follow_the_salt_and_not_the_row_order_even_inside_a_tie():
    key, baseline, _ = audience(1000, 1)
    uplift, order = np.full((1000, 1), 0.2, "f4"), np.random.default_rng(0).permutation(1000)

    def decide(rows, salt):
        settings = CampaignSettings(budget=200, holdout=0.1, explore=0)
        return assign(key[rows], baseline[rows] * 0, uplift, economics([0, 1]), settings, (salt,))

    first, shuffled, other = (
        decide(np.arange(1000), 1),
        decide(order, 1),
        decide(np.arange(1000), 2),
    )
    assert np.array_equal(first.arm[order], shuffled.arm)
    assert np.array_equal(first.rank[order], shuffled.rank)
    assert 190 <= first.arm.sum() <= 200
    assert (first.recommended & other.recommended).sum() < 80
    assert 70 < first.arm[:500].sum() < 130


def test_redemptions_by_sure_things_are_charged():
    profit = economics([0, 0.05], [0, 1], value=4.5).profit(
        np.array([0.1, 0.8]), np.full((2, 1), 0.1)
    )
    assert profit[1] == pytest.approx([3.5 * 0.2 - 0.45 - 0.05, 3.5 * 0.9 - 3.6 - 0.05])


def test_exploration_takes_at_most_a_fifth_of_the_budget():
    key, baseline, uplift = audience(20_000, 2)
    found = assign(
        key,
        baseline,
        uplift,
        economics([0, 1, 1]),
        CampaignSettings(budget=500, explore=0.05),
        (0,),
    )
    explored = (found.arm > 0) & (found.arm != found.recommended)
    assert 80 <= explored.sum() <= 100
    assert np.count_nonzero(found.arm) >= 480


def test_a_control_that_costs_more_than_the_budget_is_refused():
    key, baseline, uplift = audience(100, 1)
    with pytest.raises(UpliftError, match="above the budget"):
        assign(key, baseline, uplift, economics([1, 1]), CampaignSettings(budget=50), (0,))


def test_nobody_is_a_sleeping_dog_without_evidence_of_harm():
    baseline, uplift = np.array([0.1, 0.9, 0.1, 0.5]), np.array([0.2, 0.01, 0.01, -0.1])
    assert [SEGMENTS[s] for s in segments(baseline, uplift, uplift - 0.05, 0.3, 0.0)] == list(
        SEGMENTS
    )
    assert SEGMENTS[segments(baseline, uplift, uplift - 0.05, 0.3, None)[3]] == "sure_thing"


def test_the_preview_foretells_the_campaign_and_the_holdout_that_would_do():
    key, baseline, uplift = audience(8000, 2)
    terms = economics([0, 0.5, 0.8])

    def look(holdout):
        settings = CampaignSettings(budget=1500, holdout=holdout)
        return preview(
            Units.of(Forecast(baseline, uplift), terms), None, 8000, terms, settings, Doubt()
        )[0]

    plan = look(0.01)
    found = assign(key, baseline, uplift, terms, CampaignSettings(budget=1500, holdout=0.01), (0,))
    assert plan.predicted_profit == pytest.approx(found.predicted_profit, rel=0.02)
    assert plan.best_budget > 1500
    assert plan.best_profit > max(plan.predicted_profit, plan.single_arm_profit)
    assert not plan.power.enough
    assert look(1.1 * plan.power.holdout_needed / (8000 - plan.recommended["arm 0"])).power.enough
