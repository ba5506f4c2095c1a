"""Campaigns whose inputs broke, and how ids match."""

import pytest

from support import day
from uplift_flows.steps.approve import approve
from uplift_flows.steps.review import review
from uplift_flows.steps.status import status
from uplift_flows.steps.target import target

TEXT_IDS = "".join(
    f"ALTER TABLE {t} ALTER id TYPE text;" for t in ("customers", "opt_outs", "orders", "sends")
)
# As Salesforce counts: in base 62, so that neighbours differ only in case.
CASED = "'003X' || lpad((id::int / 4)::text, 4, '0') || (ARRAY['ab', 'aB', 'Ab', 'AB'])[id::int % 4 + 1]"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("TRUNCATE opt_outs", "opt-outs fell from 100 to 0"),
        ("DELETE FROM opt_outs WHERE id > 70", "opt-outs fell from 100 to 70"),
        ("UPDATE customers SET a = NULL", "'a' is empty for 100%"),
        ("UPDATE customers SET a = a * 100", "'a' is typically"),
        ("UPDATE customers SET a = 0", "'a' is typically 0"),
        (
            "INSERT INTO customers SELECT id + 5000, home, a, b, region FROM customers",
            "from 1,500 customers to 3,000",
        ),
    ],
)
def test_a_broken_input_holds_the_campaign_until_it_is_approved(shop, damage, reason):
    shop.open(1500).sql("INSERT INTO opt_outs SELECT generate_series(1, 100)")
    assert shop.trained().run(target, day(0)).data["status"] == "published"
    shop.sql(damage)
    shop.run(target, campaign="c")
    assert reason in shop.one("SELECT held_reason FROM uplift.campaigns WHERE status = 'draft'")
    assert reason in " ".join(shop.run(status).lines)
    assert ("campaign.held" in shop.events(), shop.to_send()) == (True, set())
    shop.run(approve, "c")
    assert shop.to_send()
    shop.pass_days(14)
    assert shop.run(target, campaign="next").data["status"] == "published"


@pytest.mark.parametrize(
    "damage",
    ["TRUNCATE opt_outs", "UPDATE customers SET a = NULL", "UPDATE customers SET a = a * 100"],
)
def test_a_first_campaign_is_held_too_and_a_mended_one_takes_its_place(shop, damage):
    shop.open(1500).sql(
        "INSERT INTO opt_outs SELECT generate_series(1, 100); CREATE TABLE good AS TABLE customers"
    )
    shop.trained().sql(damage)
    assert shop.run(target, campaign="broken").data["held_reason"]
    shop.sql(
        "TRUNCATE customers, opt_outs; INSERT INTO customers TABLE good; INSERT INTO opt_outs SELECT generate_series(1, 100)"
    )
    assert shop.run(target, campaign="mended").data["n_audience"] == 1400
    assert shop.sql("SELECT state FROM uplift.campaigns ORDER BY created_at").state.tolist() == [
        "withdrawn",
        "published",
    ]


def test_a_jump_in_spend_is_held_unless_the_budget_asked_for_it(shop):
    shop.open(1500).sql("UPDATE customers SET a = -abs(a) WHERE id % 3 > 0")
    shop.trained().run(target, day(0))
    shop.sql("UPDATE customers SET a = abs(a) WHERE id % 3 = 1")
    assert "expected cost went from" in shop.run(target, campaign="a").data["held_reason"]
    assert shop.run(target, campaign="b", budget=5000).data["status"] == "published"


def test_a_draft_is_held_if_the_opt_outs_are_emptied_before_its_approval(cold):
    cold.sql("INSERT INTO opt_outs SELECT generate_series(1, 100)")
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, campaign="c")
    cold.sql("TRUNCATE opt_outs")
    assert [cold.run(approve, "c").data["status"] for _ in range(2)] == ["draft", "published"]


def test_opt_outs_in_another_spelling_are_held_though_one_matches(cold):
    cold.sql(
        f"{TEXT_IDS} UPDATE customers SET id = 'C' || id; INSERT INTO opt_outs SELECT 'CUST-' || generate_series(1, 200) UNION SELECT 'C5'"
    )
    assert "spelled unlike" in cold.run(target).data["held_reason"]


def test_case_sensitive_ids_leave_out_only_their_own(cold):
    cold.sql(
        f"{TEXT_IDS} UPDATE customers SET id = {CASED}; INSERT INTO opt_outs SELECT id FROM customers WHERE home % 4 = 0"
    )
    assert cold.apply(history=None).data["match_ids"] == "exact"
    assert cold.run(target, campaign="c").data["n_audience"] == 450
    gone, *rest = cold.to_send()
    cold.sql(f"INSERT INTO opt_outs VALUES ('{gone}')")
    assert cold.to_send() == set(rest)
    cold.sql("UPDATE customers SET id = id || 'AAQ'; UPDATE opt_outs SET id = id || 'AAQ'")
    assert "contacted twice" in cold.run(target, campaign="d").data["held_reason"]


def test_one_pair_of_twins_does_not_let_respelled_ids_in_twice(cold):
    cold.sql(
        f"{TEXT_IDS} UPDATE customers SET id = CASE id WHEN '2' THEN 'user1' ELSE 'User' || id END"
    )
    cold.apply(history=None)
    cold.run(target, campaign="a")
    cold.sql("DELETE FROM customers WHERE id = 'user1'; UPDATE customers SET id = lower(id)")
    assert cold.run(target, campaign="b").data["campaign"] is None


@pytest.mark.parametrize(
    ("respelled", "invalid"),
    [("ltrim(id, '0')", False), ("CASE WHEN id < '0300' THEN 'C-' || id ELSE id END", True)],
)
def test_ids_respelled_while_a_campaign_is_open_give_its_true_profit_or_invalid(
    cold, respelled, invalid
):
    cold.sql("ALTER TABLE customers ALTER id TYPE text USING to_char(id, 'FM0000')")
    cold.sql(TEXT_IDS)
    cold.apply(history=None)
    cold.run(target, day(0), "c")
    rows = cold.respond("c")
    cold.sql("UPDATE orders SET id = lpad(id, 4, '0'); UPDATE sends SET id = lpad(id, 4, '0')")
    true = cold.run(review).data["reviews"][0]["realized_profit"]
    rates = rows.groupby("arm").y.mean()
    assert true == pytest.approx(
        (rows.arm == "coupon").sum() * (10 * (rates.coupon - rates.none) - 1)
    )
    cold.sql(
        f"UPDATE orders SET id = {respelled}; UPDATE customers SET id = {'chr(67) || chr(45) || id' if invalid else respelled}"
    )
    found = cold.run(review, campaign="c", again=True).data["reviews"][0]
    assert found["verdict"] == "invalid" if invalid else found["realized_profit"] == true
