"""Which events count, and when a review may be made."""

from datetime import timedelta

import pytest

from support import day
from uplift import UpliftError
from uplift_db.store import campaigns, frozen
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target


def started(shop, **changes):
    shop.apply(history=None, delivery=None, **changes)
    shop.run(target, campaign="c")
    shop.pass_days(
        (shop.one("SELECT starts_at FROM uplift.campaigns") - day(0)) / timedelta(days=1)
    )
    shop.sql(f"UPDATE uplift._campaigns SET starts_at = '{day(0)}'")
    return shop


def buyers(shop):
    with shop.database.begin() as connection:
        row = campaigns.get(connection, "p", "c")
    ids = frozen.columns(shop.database, row, ["customer_id"])["customer_id"]
    return set(ids.filter(frozen.outcomes(shop.database, row) > 0).to_pylist())


def test_a_window_is_half_open(shop):
    started(shop.open(100))
    tick = timedelta(microseconds=1)
    for customer, at in enumerate((day(0) - tick, day(0), day(14) - tick, day(14)), 1):
        shop.sql(f"INSERT INTO orders VALUES ({customer}, '{at}')")
    shop.run(review, day(14))
    assert buyers(shop) == {"2", "3"}


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("date", ("2025-03-03", "2025-03-04", "2025-03-17", "2025-03-18")),
        (
            "timestamp",
            ("2025-03-03 17:59", "2025-03-03 18:00", "2025-03-17 17:59", "2025-03-17 18:00"),
        ),
    ],
)
def test_dates_and_zoneless_times_are_local(shop, kind, times):
    shop.open(100).sql(f"ALTER TABLE orders ALTER at TYPE {kind}")
    with pytest.raises(UpliftError, match="needs a timezone"):
        shop.apply(timezone=None)
    started(shop, timezone="Asia/Tokyo")
    shop.sql(
        "INSERT INTO orders VALUES " + ", ".join(f"({i}, '{at}')" for i, at in enumerate(times, 1))
    )
    shop.run(review, day(15))
    assert buyers(shop) == {"2", "3"}


def test_a_review_waits_for_the_window_the_settling_and_the_feed(shop):
    started(shop.open(600), outcome={"settle_days": 2}).respond("c", feed_days=15)
    shop.sql("INSERT INTO orders VALUES (1, '2199-01-01')")
    assert "is due for review" in shop.run(review, day(15)).lines[0]
    shop.events()
    shop.run(review, day(30))
    assert shop.events() == ["feed.stalled"]
    assert shop.one("SELECT count(*) FROM uplift.reviews") == 0
    shop.sql(f"INSERT INTO orders VALUES (1, '{day(16)}')")
    assert len(shop.run(review, day(30)).data["reviews"]) == 1
    assert shop.run(review, day(31)).data["reviews"] == []


@pytest.mark.parametrize(("stops", "resumes"), [(3, 14), (11, 20)])
def test_a_hole_in_the_feed_is_invalid_until_it_is_filled(shop, stops, resumes):
    started(shop.open(600))
    daily = "INSERT INTO orders SELECT id, '{}'::timestamptz + d * interval '1 day' FROM customers, generate_series({}, {}) d WHERE id % 25 = (d + 25) % 25"
    shop.sql(daily.format(day(0), -14, stops) + ";" + daily.format(day(0), resumes, 21))
    assert shop.run(review, day(22)).data["reviews"][0]["verdict"] == "invalid"
    assert shop.one("SELECT count(*) FROM uplift.impact") == 0
    shop.sql(daily.format(day(0), stops + 1, 13))
    assert shop.run(review, day(22), "c").data["reviews"][0]["verdict"] != "invalid"


def test_late_rows_change_a_review_only_when_it_is_made_again(shop):
    started(shop.open(600)).respond("c")

    def lift(**options):
        return shop.run(review, day(16), "c", **options).data["reviews"][0]["realized_lift"]

    first = lift()
    shop.sql(
        f"INSERT INTO orders SELECT customer_id::int, '{day(3)}' FROM uplift.assignments WHERE arm = 'coupon'"
    )
    assert lift() == first < lift(again=True) - 0.4
    assert shop.one("SELECT n_campaigns FROM uplift.impact") == 1


def test_events_that_match_nobody_are_invalid(shop):
    started(shop.open(600)).respond("c")
    shop.sql("UPDATE orders SET id = id + 100000")
    assert "spell ids alike" in shop.run(review, day(16)).data["reviews"][0]["reason"]


def test_a_null_amount_stops_the_review(shop):
    started(shop.open(100), outcome={"amount": "total"}).respond("c")
    shop.sql(f"INSERT INTO orders VALUES (5, '{day(1)}', NULL)")
    with pytest.raises(UpliftError, match="'total' is NULL"):
        shop.run(review, day(16))
    assert shop.run(cycle, day(16)).data["target"]["created"]


def test_harm_is_warned_of_before_the_window_closes_with_no_verdict(shop):
    shop.open(600, outcome=lambda c, arm: shop.rng.random(len(c)) < 0.5 - 0.4 * (arm == "coupon"))
    result = started(shop).respond("c", feed_days=3) is not None and shop.run(review, day(4))
    assert shop.events()[-1] == "campaign.harmful"
    assert result.data["reviews"] == []


def test_a_campaign_is_reviewed_under_the_version_that_it_ran_with(shop):
    rows = started(shop.open(600)).respond("c")
    shop.apply(
        history=None,
        delivery=None,
        features=["b"],
        outcome={"window_days": 1, "value": 99},
        arms={"other": {}},
    )
    shop.sql("ALTER TABLE customers RENAME TO people")
    shop.apply(history=None, delivery=None, audience={"source": "people"}, outcome={"value": 99})
    found = shop.run(review, day(16)).data["reviews"][0]
    lift = rows.y[rows.arm == "coupon"].mean() - rows.y[rows.arm == "none"].mean()
    assert found["realized_lift"] == pytest.approx(lift)
    assert found["realized_profit"] == pytest.approx(300 * (10 * lift - 1))
