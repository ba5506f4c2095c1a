"""A sender that errs, a feed that breaks, and a history that is not what it claims."""

from datetime import timedelta

import numpy as np
import pytest

from retail import Retail
from support import day
from uplift.simulate.retailer import Sender
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train


def first_review(shop, sender):
    shop.open(6000).trained().run(target, day(0), "c")
    rows = shop.respond("c", sender=sender)
    return rows, shop.run(review).data["reviews"][0]


def test_a_mailed_holdout_is_invalid_and_nothing_is_learned(shop):
    _, found = first_review(shop, lambda rows: rows.recommended_arm)
    assert (found["verdict"], found["control_contacted_share"], found["learned_from"]) == (
        "invalid",
        1,
        False,
    )
    assert shop.run(cycle, day(16)).data["train"] is None


def test_a_list_that_went_out_in_part_is_judged_charged_and_learned_by_what_was_sent(shop):
    rows, found = first_review(shop, lambda rows: rows.arm.where(rows.id % 5 < 3, "none"))
    assert (found["verdict"], found["sent_share"]) == ("on_track", pytest.approx(0.6, abs=0.03))
    assert found["lift_if_delivered_low"] < 0.29 < found["lift_if_delivered_high"]
    assert found["lift_high"] < 0.25
    assert found["realized_profit"] == pytest.approx(
        10 * found["realized_outcome"] - shop.one("SELECT count(*) FROM sends")
    )
    shop.run(train)
    shop.run(target, campaign="next")
    assert (rows := shop.assigned("next")).uplift[rows.a > 0.3].mean() == pytest.approx(
        0.3, abs=0.035
    )


def test_a_late_list_moves_its_window(shop):
    shop.open().trained().run(target, day(0), "c")
    shop.respond("c")
    shop.sql(
        "UPDATE sends SET at = at + interval '2 days'; UPDATE orders SET at = at + interval '13 days'"
    )
    assert "is due for review" in shop.run(review, day(15)).lines[0]
    found = shop.run(review).data["reviews"][0]
    assert (found["verdict"], "went out late" in found["reason"]) == ("on_track", True)


@pytest.mark.parametrize("second_works", [False, True])
def test_with_no_log_no_lift_is_learned_only_once_a_second_campaign_agrees(shop, second_works):
    shop.open(4000).trained(delivery=None)
    made = []
    for name, works in (("a", False), ("b", second_works)):
        made.append(shop.run(target, campaign=name).data)
        shop.respond(name, sender=None if works else lambda rows: ["none"] * len(rows))
        shop.pass_days(17)
        shop.run(review)
        learned = shop.sql(
            "SELECT learned_from FROM uplift.reviews ORDER BY starts_at"
        ).learned_from.tolist()
        assert learned == ([False] if name == "a" else [not second_works, True])
    assert made[1]["n_to_send"] < 0.8 * made[0]["n_to_send"]


@pytest.fixture
def retail(shop):
    world = Retail(shop.database, 4000, seed=0, tests=1, warm_up=60).apply(history=None)
    world.first = target(world.context, "retail", world.shop.now).campaign
    world.send(world.first, Sender())
    world.advance(17)

    def reviewed(**options):
        found = review(
            world.context, "retail", world.shop.now, world.first.name, True, **options
        ).summary()
        return next(
            iter(found.data["reviews"]),
            {"verdict": None, "reason": found.warnings[0]} if found.warnings else None,
        )

    world.reviewed, world.clean = reviewed, reviewed()
    world.on = lambda first, days: (
        f"ordered_at - '{world.first.starts_at}' BETWEEN '{first} days' AND '{first + days} days'"
    )
    return world


def test_each_kind_of_broken_feed_is_named_and_mending_it_gives_the_clean_review(retail):
    assert retail.clean["verdict"] != "invalid"
    assert retail.clean["lift_low"] > 0
    retail.sql("CREATE TABLE whole AS TABLE orders")
    for damage, verdict, cause in (
        (f"DELETE FROM orders WHERE {retail.on(4, 1)}", "invalid", "missing rows"),
        (f"DELETE FROM orders WHERE {retail.on(3.5, 4.9)}", "invalid", "missing rows"),
        (
            f"DELETE FROM orders WHERE {retail.on(2, 7)} AND order_id % 20 > 0",
            "invalid",
            "missing rows",
        ),
        (f"DELETE FROM orders WHERE {retail.on(0, 14)}", "invalid", "missing rows"),
        (
            f"DELETE FROM orders WHERE {retail.on(6, 10.5)} OR order_id % 9 > 0 AND {retail.on(6, 20)}",
            None,
            "stalled",
        ),
        (f"INSERT INTO orders SELECT * FROM orders WHERE {retail.on(3, 1)}", "invalid", "twice"),
        ("INSERT INTO orders TABLE orders", "invalid", "twice"),
    ):
        retail.sql(damage)
        found = retail.reviewed()
        assert (found["verdict"], cause in found["reason"]) == (verdict, True), damage
        retail.sql("TRUNCATE orders; INSERT INTO orders TABLE whole")
    assert retail.reviewed()["realized_lift"] == pytest.approx(retail.clean["realized_lift"])


def test_a_key_a_closed_day_or_a_persons_word_gets_a_review(retail):
    retail.sql("INSERT INTO orders TABLE orders")
    retail.apply(history=None, outcome={"key": "order_id"})
    assert retail.reviewed()["realized_lift"] == pytest.approx(retail.clean["realized_lift"])
    retail.sql(f"DELETE FROM orders WHERE {retail.on(4, 1)}")
    assert retail.reviewed()["verdict"] == "invalid" != retail.reviewed(trust_feed=True)["verdict"]
    closed = (retail.first.starts_at + timedelta(days=4)).date()
    retail.apply(history=None, outcome={"key": "order_id", "closed": [closed]})
    assert retail.reviewed()["verdict"] != "invalid"


def test_one_huge_order_in_the_holdout_changes_little_and_is_named(retail):
    customer = int(np.flatnonzero(~retail.listed(retail.first))[1]) + 1
    retail.sql(
        f"INSERT INTO orders VALUES (-1, {customer}, '{retail.first.starts_at}', 100000, 'home')"
    )
    found = review(retail.context, "retail", campaign=retail.first.name, again=True).summary()
    [row] = found.data["reviews"]
    assert row["unbounded_lift"] < -40
    assert row["realized_lift"] == pytest.approx(retail.clean["realized_lift"], abs=0.2)
    assert f"'{customer}'" in found.warnings[-1]
    assert f"'{customer}'" not in row["reason"]


def test_customers_logged_under_both_arms_are_left_out_and_counted(shop):
    shop.open(4000).sql("ALTER TABLE tests ADD test text DEFAULT 'spring'")
    shop.apply(history={"experiment": "test"})
    shop.sql(
        "INSERT INTO tests SELECT id, home, a, b, region, CASE arm WHEN 'none' THEN 'coupon' ELSE 'none' END, y FROM tests WHERE id % 10 < 3"
    )
    result = shop.run(train)
    assert result.data["n_rows"] == 2800
    assert any("1,200 customers are logged under two arms" in note for note in result.warnings)


def test_the_names_of_experiments_do_not_change_the_list(shop):
    shop.open(2000).sql(
        "ALTER TABLE tests ADD test text; UPDATE tests SET y = true WHERE id % 2 = 0 AND id % 3 > 0"
    )
    baselines = []
    for start, name in ((0, "test_9"), (20, "test_09")):
        shop.sql(f"UPDATE tests SET test = CASE id % 2 WHEN 0 THEN '{name}' ELSE 'test_10' END")
        shop.trained(history={"experiment": "test"}).run(target, day(start), name)
        baselines.append(
            shop.assigned(name).set_index("id")[["baseline", "recommended_arm"]].sort_index()
        )
    assert baselines[0].equals(baselines[1])
