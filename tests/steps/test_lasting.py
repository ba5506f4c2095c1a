"""Follow-ups and side effects, through the steps."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from support import day
from uplift.errors import UpliftError
from uplift.estimate import Estimate
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.explain import explain
from uplift_flows.steps.report import document
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.void import void

LEFT = {"left": {"source": "unsubscribes", "time": "at", "value": -20}}


def events(shop, table, ids, at):
    shop.write(table, pd.DataFrame({"id": np.asarray(ids), "at": at, "total": 1.0}), "append")


def borrow(shop, rows, start):
    """In each of the next two windows, 15 of the coupon's 30 points are missing."""
    owed = 0.15 * (rows.a > 0) * (rows.arm == "coupon")
    for days in (16, 30):
        events(
            shop,
            "orders",
            rows.id[shop.rng.random(len(rows)) < 0.25 - owed],
            start + timedelta(days=days),
        )
    shop.sql(f"INSERT INTO orders VALUES (NULL, '{start + timedelta(days=43)}', 1)")


def test_borrowed_sales_enter_impact_and_the_next_decision_until_voided(shop):
    shop.open(12_000).trained()
    shop.run(target, day(0), "c")
    borrow(shop, rows := shop.respond("c"), day(0))
    shop.run(review, day(20))
    assert shop.one("SELECT lasting_profit FROM uplift.impact") is None
    assert "is borrowed from later" in " ".join(shop.run(review, day(44)).lines)
    assert not shop.run(review).data["follow_ups"]
    impact, sent = shop.sql("SELECT * FROM uplift.impact").iloc[0], rows[rows.arm == "coupon"]
    truth = -len(sent)
    error = Estimate(impact.lasting_profit, impact.lasting_low, impact.lasting_high).se
    assert abs(impact.lasting_profit - truth) < 3 * error
    assert impact.lasting_high < 0 < impact.profit_low
    lifts = (
        shop.sql("SELECT kind, realized_lift FROM uplift.review_outcomes")
        .set_index("kind")
        .realized_lift
    )
    assert lifts.to_dict() == pytest.approx({"outcome": 0.3, "follow_up": -0.3}, abs=0.05)
    assert shop.run(score).data["recommended"]["coupon"] < len(sent) / 4
    shop.run(void, "c")
    assert shop.run(score).data["recommended"]["coupon"] > len(sent)


def test_a_history_with_times_teaches_the_follow_up_and_a_side_effect(shop):
    shop.open(12_000).sql("ALTER TABLE tests ADD at timestamptz DEFAULT '2025-03-03 09:00Z'")
    rows = shop.sql("SELECT * FROM tests")
    shop.sql("INSERT INTO orders SELECT id, at, 1 FROM tests WHERE y")
    borrow(shop, rows, day(0))
    shop.write(
        "unsubscribes",
        rows[(rows.arm == "coupon") & (rows.b > 1)].sample(frac=0.4, random_state=0)[["id", "at"]],
    )
    shop.trained(history={"time": "at"}, side_effects=LEFT)
    found = shop.sql("SELECT * FROM uplift.follow_ups").iloc[0]
    assert abs(found.later_share + 1) < 3 * found.later_share_se < 0.3
    shop.run(score)
    profit = shop.sql(
        "SELECT b > 1 AS leaves, avg(expected_profit) FROM uplift.scores JOIN customers ON id::text = customer_id WHERE a > 0 GROUP BY 1 ORDER BY 1"
    )
    assert profit["avg"].tolist() == pytest.approx([-1, -9], abs=1)


def test_a_side_effect_is_reviewed_learned_from_campaigns_and_priced(shop):
    shop.open(6000).sql("CREATE TABLE unsubscribes (id bigint, at timestamptz, total float8)")
    with pytest.raises(UpliftError, match="'when'"):
        shop.apply(side_effects={"left": LEFT["left"] | {"time": "when"}})
    shop.trained(side_effects=LEFT)
    assert "not priced" in " ".join(shop.run(target, day(0), "first").warnings)
    rows = shop.respond("first")
    left = rows[(rows.arm == "coupon") & (rows.b > 0.5)].sample(frac=0.6, random_state=0)
    events(shop, "unsubscribes", left.id, day(1))
    shop.run(review, day(15))
    shop.run(score)
    assert document(shop.context, "p").opening[1].text.startswith("Do not repeat")
    shop.run(cycle, day(15))
    assert "side_effect.worse" in shop.events()
    side = shop.sql("SELECT * FROM uplift.review_outcomes WHERE outcome = 'left'").iloc[0]
    assert side.realized_outcome == pytest.approx(len(left), rel=0.02)
    profit, sent = shop.sql("SELECT * FROM uplift.impact").iloc[0], rows[rows.arm == "coupon"]
    assert (
        profit.profit_low < (3 * (sent.a > 0) - 1).sum() - 20 * len(left) < profit.profit_high < 0
    )
    second = shop.respond(name := day(15).date().isoformat())
    wanted = second[second.a > 0.3].assign(on=second.recommended_arm == "coupon")
    assert wanted[wanted.b > 0.7].on.mean() < 0.1
    assert wanted[wanted.b < 0.3].on.mean() > 0.9
    one = wanted.nlargest(1, "b").iloc[0]
    assert explain(shop.context, "p", one.customer_id).options[1].profit == pytest.approx(
        one.expected_profit, abs=1e-3
    )
    assert (
        "does not cover this window" in shop.run(review, day(31), name).data["reviews"][0]["reason"]
    )


def test_a_side_effects_table_that_has_stopped_is_not_read_as_none(shop):
    shop.open(600).sql(
        f"CREATE TABLE unsubscribes AS SELECT 1 AS id, at FROM generate_series('{day(-70)}'::timestamptz, '{day(2)}', '5 hours') at"
    )
    shop.apply(history=None, side_effects=LEFT)
    shop.run(target, day(0), "c")
    shop.respond("c")
    assert "does not cover this window" in shop.run(review, day(16)).data["reviews"][0]["reason"]
