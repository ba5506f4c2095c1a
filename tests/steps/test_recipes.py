"""Each kind of program, end to end through Postgres."""

import numpy as np
import pytest

from support import day
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target


def run_campaign(shop):
    shop.run(target, day(0), "c")
    rows = shop.respond("c")
    return rows, shop.run(review, day(16)).data["reviews"][0]


def covers(found, truth):
    return abs(found["realized_lift"] - truth) < found["lift_high"] - found["lift_low"]


def test_a_coupon_goes_to_those_it_persuades_and_its_profit_is_proved(shop):
    rows, found = run_campaign(shop.open().trained())
    assert ((rows.recommended_arm == "coupon") == (rows.a > 0)).mean() > 0.9
    assert set(rows.role) == {"treated", "holdout", "explore", "untreated"}
    assert found["verdict"] == "on_track"
    assert covers(found, 0.3)
    truth = ((3 * (rows.a > 0) - 1) * (rows.arm == "coupon")).sum()
    assert abs(found["realized_profit"] - truth) < 3 * found["profit_se"]
    assert shop.one("SELECT incremental_profit FROM uplift.impact") == found["realized_profit"]
    groups = shop.sql(
        "SELECT dimension, sum(n) AS n FROM uplift.review_groups GROUP BY 1 ORDER BY 1"
    )
    assert groups.n.tolist() == [found["n"], found["n"], len(rows)]
    predicted = rows.uplift[rows.recommended_arm == "coupon"].mean()
    assert found["predicted_lift"] == pytest.approx(predicted)


def test_this_email_or_that_one(shop):
    def outcome(c, arm):
        return shop.rng.random(len(c)) < 0.3 + 0.2 * np.sign(c.a) * (arm == "new")

    shop.open(arms=("old", "new"), outcome=outcome)
    shop.trained(control="old", arms={"old": {"cost": 0.1, "send": True}, "new": {"cost": 0.1}})
    published = shop.run(target, campaign="now").data
    assert len(shop.to_send()) == published["n_to_send"] == 3000
    assert published["contact_cost"] == pytest.approx(300)
    rows, found = run_campaign(shop)
    assert ((rows.recommended_arm == "new") == (rows.a > 0)).mean() > 0.9
    assert covers(found, 0.2)


def test_churn_is_avoided_and_sleeping_dogs_are_left_alone(shop):
    def churned(c, arm):
        return shop.rng.random(len(c)) < 0.4 - 0.25 * np.sign(c.a) * (arm == "coupon")

    rows, found = run_campaign(shop.open(outcome=churned).trained(outcome={"avoid": True}))
    assert (rows.recommended_arm[rows.a > 0.3] == "coupon").mean() > 0.95
    assert (rows.segment[rows.a < -0.3] == "sleeping_dog").mean() > 0.95
    assert rows.baseline.mean() == pytest.approx(0.6, abs=0.04)
    assert covers(found, 0.25)


def test_revenue_with_a_discount_is_net_of_refunds(shop):
    def spend(c, arm):
        return (shop.rng.random(len(c)) < shop.chance(c, arm)) * shop.rng.gamma(4, 10, len(c))

    shop.open(outcome=spend)
    shop.trained(
        outcome={"amount": "total", "value": 0.5}, arms={"coupon": {"discount": 0.1, "cost": 0.5}}
    )
    plan = shop.run(score).data
    scores = shop.sql("SELECT * FROM uplift.scores")
    expected = 0.4 * (scores.baseline + scores.uplift) - 0.5 * scores.baseline - 0.5
    assert np.allclose(scores.expected_profit, expected, atol=1e-4)
    assert plan["predicted_profit"] > plan["single_arm_profit"] * 0.5 > 0
    shop.run(target, day(0), "c")
    shop.respond("c")
    shop.sql(
        "INSERT INTO orders SELECT id, at + interval '1 day', -total / 2 FROM orders WHERE id > 0"
    )
    found = shop.run(review, day(16)).data["reviews"][0]
    assert covers(found, 0.3 * 40 / 2)
    assert found["verdict"] == "below"


def test_weekly_campaigns_with_a_fortnight_window_take_turns(shop):
    shop.open().trained(campaign={"waves": 2})
    lists = []
    for week, jitter in enumerate((0.1, 0, 0, 0.05)):
        name = shop.run(cycle, day(7 * week + jitter)).data["target"]["campaign"]
        lists.append(set(shop.respond(name).id))
    assert not lists[0] & lists[1]
    assert len(lists[0] | lists[1]) == 3000
    assert lists[2:] == lists[:2]
    assert shop.one("SELECT count(*) FROM uplift.reviews") == 2


def test_households_are_assigned_together_and_wait_together(shop):
    shop.open().trained(cluster="home", campaign={"budget": 600})
    rows, found = run_campaign(shop)
    assert rows.groupby("home").arm.nunique().max() == 1
    assert 550 < (rows.arm == "coupon").sum() <= 600
    assert covers(found, 0.3 * (rows.a[rows.recommended_arm == "coupon"] > 0).mean())
    shop.sql(
        "INSERT INTO customers SELECT n, CASE n WHEN 9000 THEN 0 END, 1, 1, 'north' FROM generate_series(9000, 9020) n"
    )
    shop.run(target, day(3), "next")
    found = shop.sql("SELECT customer_id::int FROM uplift.assignments WHERE campaign = 'next'")
    assert sorted(found.customer_id) == list(range(9001, 9021))


def test_a_cold_start_experiments_within_its_budget_and_then_learns(shop):
    shop.open(4000).apply(history=None, campaign={"budget": 1500})
    first = shop.run(cycle, day(0)).data["target"]
    assert (first["model_id"], first["predicted_profit"]) == (None, None)
    assert 1480 <= first["contact_cost"] <= 1500
    assert set(shop.respond(first["campaign"]).role) == {"explore", "untreated"}
    second = shop.run(cycle, day(16)).data
    assert covers(second["review"]["reviews"][0], 0.15)
    assert second["train"]["n_rows"] == 4000
    rows = shop.assigned(second["target"]["campaign"])
    assert (rows.a[rows.recommended_arm == "coupon"] > 0).mean() > 0.85
