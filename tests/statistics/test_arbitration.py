"""Sharing slots and a budget among programs, and measuring them all against a global holdout."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from uplift.decide.arbitrate import Bid, arbitrate
from uplift.decide.assign import plan, randomize
from uplift.decide.economics import Economics
from uplift.decide.forecast import Forecast, Units
from uplift.decide.policy import Policy
from uplift.program.settings import CampaignSettings
from uplift.review.conclude import conclude
from uplift.review.overall import added_outcome
from uplift.review.result import Frozen

CAPS = [np.array([[0, 1, 1], [0, sms, sms]], np.int8) for sms in (0, 1, 1)]
"""Per program, caps by arms: one on all contacts, and one on the channel of the last two."""


def share_out(seed, n, budget, **campaign):
    """Per program its profits, costs and plan; and each customer's room."""
    rng, rules = np.random.default_rng(seed), CampaignSettings(**campaign)
    room = np.array([rng.integers(0, 3, n), rng.integers(0, 2, n)], np.int8)
    baseline, bids, parts = np.zeros(n, "f4"), [], []
    for uses in CAPS:
        cost = np.append(0, rng.uniform(0.2, 2, 2))
        economics = Economics(
            ["none", "a", "b"], 1, cost, np.zeros(3), np.full(3, np.inf), [False, True, True]
        )
        uplift = rng.gamma(1.5, cost[1:], (n, 2)).astype("f4")
        units = Units.of(Forecast(baseline, uplift), economics)
        bids.append(Bid(Policy(units, economics, rules), np.arange(n), uses))
        parts.append((uplift, economics, units))
    found = []
    for p, ((uplift, economics, units), grant) in enumerate(
        zip(parts, arbitrate(bids, room, budget), strict=True)
    ):
        own = rules.model_copy(update={"budget": grant.budget})
        planned = plan(
            np.arange(n), Forecast(baseline, uplift), economics, own, (p,), allowed=grant.allowed
        )
        found.append((units.profit, units.cost, planned))
    return found, room


def decide(*arguments, **campaign):
    found, room = share_out(*arguments, **campaign)
    return [
        (*amounts, randomize(planned, (p,))) for p, (*amounts, planned) in enumerate(found)
    ], room


@pytest.mark.parametrize(("seed", "budget"), [(1, 100), (2, 250), (3, 400), (4, np.inf)])
def test_the_joint_allocation_is_within_a_percent_of_the_optimum(seed, budget):
    n = 600
    found, room = decide(seed, n, budget, holdout=0, explore=0)
    profit, cost = (np.concatenate([each[part][1:] for each in found]).ravel() for part in (0, 1))
    per_customer = np.vstack(
        [np.hstack([uses[:, 1:] for uses in CAPS]), np.kron(np.eye(3), [1, 1])]
    )
    limits = sparse.vstack([sparse.kron(per_customer, sparse.eye(n)), sparse.csr_array([cost])])
    most = np.concatenate([room.ravel(), np.ones(3 * n), [budget]])
    best = optimize.milp(
        -profit,
        constraints=optimize.LinearConstraint(limits, ub=most),
        integrality=1,
        bounds=(0, 1),
    )
    assert sum(decisions.predicted_profit for *_, decisions in found) >= 0.99 * -best.fun


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 99), st.integers(20, 400), st.floats(0, 300), st.sampled_from([0, "auto", 0.3])
)
def test_no_draw_passes_a_cap_or_the_budget(seed, n, budget, explore):
    found, room = decide(seed, n, budget, explore=explore)
    used = sum(
        np.maximum(uses[:, d.arm], uses[:, d.recommended])
        for uses, (*_, d) in zip(CAPS, found, strict=True)
    )
    assert (used <= room).all()
    assert (
        sum(cost[d.arm, np.arange(n)].sum() for _, cost, d in found) <= budget * (1 + 1e-5) + 1e-6
    )


def test_a_programs_interval_covers_its_truth_beside_the_others_contacts():
    rng, n, covered = np.random.default_rng(6), 3000, []
    terms = Economics(
        ["none", "a", "b"], 1, np.zeros(3), np.zeros(3), np.full(3, np.inf), [False, True, True]
    )
    for seed in range(20):
        plans = [planned for *_, planned in share_out(seed, n, 1500, holdout=0.2, explore=0.05)[0]]
        for draw in range(20):
            own, *others = (randomize(planned, (p, draw)) for p, planned in enumerate(plans))
            y = rng.normal(5, 1, n) + 0.5 * (own.arm > 0) + sum(3 * (o.arm > 0) for o in others)
            chances, flat = own.chances[own.block], np.zeros(n)
            frozen = Frozen(
                arm=own.arm,
                recommended=own.recommended,
                predicted_arm=np.maximum(own.recommended, 1),
                probability=chances[np.arange(n), own.arm],
                chances=chances.T,
                baseline=flat + 5,
                uplift=flat + 0.5,
                segment=flat.astype(np.int8),
                groups=None,
                prediction_se=0.0,
            )
            lift = conclude(frozen, y, terms, binary=False).review.headline.realized
            covered.append(lift.low < 0.5 < lift.high)
    print(f"covered {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_portfolios_interval_covers_its_truth():
    rng, n, covered = np.random.default_rng(5), 10_000, []
    for _ in range(500):
        rate, basket, draw = rng.gamma(0.7, 1, n), rng.lognormal(3, 0.6, n), rng.random(n)
        before = np.array([rng.poisson(rate * months) * basket for months in (10, 2)])
        added = rng.poisson(0.15 * rate) * basket * (draw >= 0.05)
        y = rng.poisson(rate) * basket + added
        seen = (y > 0) | before.any(axis=0)
        found = added_outcome(y[seen], before[:, seen], draw[seen], (0.05, 0.05))
        covered.append(found.low < added.sum() < found.high)
    print(f"covered {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98


def test_minimums_get_their_own_customers_from_a_far_richer_rival():
    n, uses, rules = 1000, np.array([[0, 1, 1]], np.int8), CampaignSettings()
    rich = Economics(
        ["none", "a", "b"], 1e4, np.zeros(3), np.zeros(3), np.full(3, np.inf), [False, True, True]
    )
    poor = replace(rich, value=1, minimum={1: 100, 2: 100})
    baseline, uplift = np.zeros(n), np.linspace([0.1, 0.1], [1, 1], n)
    bids = [
        Bid(
            Policy(Units.of(Forecast(baseline, uplift), e), e, rules),
            np.arange(n),
            uses,
        )
        for e in (rich, poor)
    ]
    grant = arbitrate(bids, np.ones((1, n), np.int8), np.inf)[1]
    drawn = randomize(
        plan(np.arange(n), Forecast(baseline, uplift), poor, rules, (), allowed=grant.allowed), ()
    )
    assert np.bincount(drawn.arm)[1:].min() >= 100
