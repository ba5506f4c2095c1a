"""No list is half written, sent twice, or sent after an opt-out."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from support import day
from uplift import UpliftError
from uplift_db.postgres.sql import verbatim
from uplift_db.store import chunks, retention
from uplift_flows import opt_outs
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.export import export
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train


@pytest.mark.parametrize("seed", range(3))
def test_the_excluded_are_never_assigned_even_by_exploration(cold, seed):
    cold.sql(
        f"INSERT INTO opt_outs SELECT id FROM customers WHERE id % 3 = {seed} UNION SELECT NULL"
    )
    cold.run(target, campaign=f"c{seed}")
    assert set(cold.assigned(f"c{seed}").id % 3) == {0, 1, 2} - {seed}


def test_a_repeat_returns_the_campaign_and_another_finds_nobody(cold):
    first, listed = cold.run(target).data, cold.to_send()
    again = cold.run(target).data
    assert (again["campaign"], again["created"]) == (first["campaign"], False)
    assert (
        "600 in a campaign whose window is open" in cold.run(target, campaign="more").data["reason"]
    )
    assert cold.to_send() == listed
    assert len(listed) == first["n_to_send"] == 300


@pytest.mark.parametrize("names", [("a", "a"), ("a", "b")])
def test_two_runs_at_once_make_one_campaign(cold, names):
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(cold.run, target, campaign=name) for name in names]
    for run in runs:
        assert run.exception() is None or "Another campaign" in str(run.exception())
    assert cold.one("SELECT count(*) FROM uplift.campaigns") == 1
    assert cold.one("SELECT count(*) FROM uplift.assignments") == 600


def test_a_list_is_sent_only_between_its_start_and_its_expiry(cold):
    cold.run(target, cold.database.now() - timedelta(days=20), "old")
    assert cold.one("SELECT count(*) FROM uplift.targeting") == 600
    assert not cold.to_send()
    cold.apply(history=None, campaign={"start_delay_days": 2})
    cold.run(target, campaign="delayed")
    assert not cold.to_send()


def test_a_cancel_brings_back_no_older_list(cold):
    cold.run(target, campaign="now")
    cold.run(target, cold.database.now() - timedelta(days=20), "before")
    assert set(cold.sql("SELECT campaign FROM uplift.targeting").campaign) == {"now"}
    cold.run(cancel, "now")
    assert cold.one("SELECT count(*) FROM uplift.targeting") == 0


def test_a_cancelled_list_holds_its_customers_unless_it_was_unsent(cold):
    cold.run(target, campaign="a")
    cold.run(cancel, "a")
    assert cold.run(target, campaign="b").data["campaign"] is None
    cold.run(cancel, "a", unsent=True)
    assert cold.run(target, campaign="b").data["n_audience"] == 600


def test_a_draft_waits_and_its_window_starts_at_approval_less_new_opt_outs(cold):
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, cold.database.now() - timedelta(days=5), "c")
    assert cold.one("SELECT count(*) FROM uplift.targeting") == 0
    cold.sql("INSERT INTO opt_outs SELECT id FROM customers WHERE id <= 300")
    before = cold.database.now()
    cold.run(approve, "c")
    assert min(map(int, cold.to_send())) > 300
    assert cold.one("SELECT ends_at FROM uplift.campaigns") >= before + timedelta(days=14)


def test_an_overtaken_draft_cannot_be_approved(cold):
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, cold.database.now() - timedelta(days=15), "stale")
    cold.run(target, campaign="fresh")
    with pytest.raises(UpliftError, match="overtaken by 'fresh'"):
        cold.run(approve, "stale")


def test_a_late_opt_out_leaves_the_list_for_good_and_the_decision_stands(cold):
    cold.run(target, campaign="c")
    gone = min(cold.to_send())
    cold.sql(f"INSERT INTO opt_outs VALUES ({gone})")
    assert cold.run(export, io.BytesIO()).data["rows"] == 299
    cold.sql("UPDATE opt_outs SET id = -1")
    opt_outs.refresh(cold.context, "p")
    assert gone not in cold.to_send() != set()
    assert cold.one(f"SELECT arm FROM uplift.assignments WHERE customer_id = '{gone}'") == "coupon"


def test_an_export_holds_no_formulas(cold):
    cold.sql(
        "ALTER TABLE customers ALTER id TYPE text USING '=1+' || id; ALTER TABLE opt_outs ALTER id TYPE text; ALTER TABLE orders ALTER id TYPE text; ALTER TABLE sends ALTER id TYPE text"
    )
    cold.apply(history=None, arms={"@all": {}})
    cold.run(target, campaign="-x")
    cold.run(export, output := io.BytesIO())
    header, *rows = output.getvalue().decode().splitlines()
    assert (header, len(rows)) == ("campaign,customer_id,arm", 300)
    assert all(cell.startswith("'") for row in rows for cell in row.split(","))


def test_publishing_and_scoring_do_not_wait_for_a_reader(shop):
    shop.open(600).trained()
    shop.run(target, day(0), "old")
    shop.run(score)
    with shop.database.begin() as reader:
        verbatim(
            reader, "SELECT count(*) FROM uplift.targeting, (SELECT count(*) FROM uplift.scores) s"
        )
        shop.run(target, campaign="new")
        shop.run(score)
        assert shop.one("SELECT count(*) FROM uplift.scores") == 600
    shop.run(score)
    assert shop.one(r"SELECT count(*) FROM pg_tables WHERE tablename ~ '^_scores_\d'") == 1


def test_the_senders_query_plans_for_one_partition(cold):
    for week in range(4):
        cold.run(target, day(14 * week))
    plan = cold.sql(
        "EXPLAIN ANALYZE SELECT campaign, customer_id, arm FROM uplift.targeting WHERE program = 'p' AND send OR false"
    )
    scans = [line for line in plan.iloc[:, 0] if " on _assignments_" in line]
    assert len(scans) == 1


def test_forgetting_erases_every_trace_and_the_loop_goes_on(shop):
    shop.open(1000).trained()
    shop.run(target, day(0), "done")
    shop.respond("done")
    reviewed = shop.run(review, day(16)).data["reviews"]
    shop.run(target, day(16), "open")
    shop.respond("open")
    shop.run(score)
    assert retention.forget(shop.database, "77") == retention.Erased(2, 1, ["p"], [], [])
    for campaign in (1, 2):
        features = next(chunks.read(shop.database, campaign, "features"))
        assert len(features) == 999
        assert shop.customers.a[76].astype("f4") not in features["a"].to_numpy()
        assert (
            "77"
            not in next(chunks.read(shop.database, campaign, "decisions"))[
                "customer_id"
            ].to_pylist()
        )
    assert shop.run(review, campaign="done").data["reviews"] == reviewed
    assert shop.run(review, day(32)).data["reviews"][0]["verdict"] != "invalid"
    assert shop.run(train).data["n_rows"] == 1000 + 2 * 999


def test_pruning_drops_finished_rows_and_keeps_reviews_and_open_campaigns(cold):
    cold.run(target, day(0), "done")
    cold.respond("done")
    cold.run(review, day(16))
    cold.run(target, day(16), "open")
    assert retention.prune(cold.database, "p", day(99)) == ["done"]
    assert set(cold.sql("SELECT campaign FROM uplift.assignments").campaign) == {"open"}
    assert cold.one(r"SELECT count(*) FROM pg_tables WHERE tablename ~ '^_assignments_\d'") == 1
    assert cold.one("SELECT n_campaigns FROM uplift.impact") == 1


def test_a_delayed_list_does_not_hide_the_one_being_sent_and_misses_no_opt_out(cold):
    cold.apply(history=None, campaign={"waves": 2, "start_delay_days": 2})
    cold.run(target, cold.database.now() - timedelta(days=3), "sending")
    sending = cold.to_send()
    cold.run(target, campaign="waiting")
    assert cold.to_send() == sending != set()
    cold.sql("INSERT INTO opt_outs SELECT id FROM customers")
    assert opt_outs.refresh(cold.context, "p") == cold.one(
        "SELECT sum(n_to_send) FROM uplift.campaigns"
    )


def test_a_list_cancelled_before_its_start_hides_no_other(cold):
    cold.run(target, cold.database.now() + timedelta(days=365), "typo")
    cold.run(cancel, "typo")
    assert cold.run(target).data["n_to_send"] == len(cold.to_send())


def test_a_list_expires_with_its_window(cold):
    cold.apply(history=None, outcome={"window_days": 1})
    cold.run(target, cold.database.now() - timedelta(days=2))
    assert not cold.to_send()


def test_a_forgotten_customer_is_not_contacted_twice(cold):
    cold.run(target, campaign="a")
    retention.forget(cold.database, "7")
    assert cold.run(target, campaign="b").data["campaign"] is None


@pytest.mark.parametrize("view", ["assignments", "targeting", "scores"])
def test_one_customer_is_found_through_the_index(shop, view):
    shop.open(3000).trained().run(score)
    shop.run(target)
    plan = shop.sql(f"EXPLAIN SELECT * FROM uplift.{view} WHERE customer_id = '7'").iloc[:, 0]
    assert plan.str.contains("Index Cond: .customer_id = '7'").any()


def spell(shop, expression):
    shop.sql(
        "ALTER TABLE orders ALTER id TYPE text; ALTER TABLE opt_outs ALTER id TYPE text; ALTER TABLE sends ALTER id TYPE text;"
        f"DROP VIEW IF EXISTS spelled; CREATE VIEW spelled AS SELECT {expression} AS id, a, b, region FROM customers"
    )
    shop.apply(history=None, audience={"source": "spelled"})


@pytest.mark.parametrize(
    "spellings",
    [("to_char(id, 'FM000')", "id"), ("id", "to_char(id, 'FM000')"), ("'M' || id", "'m' || id")],
)
def test_respelled_ids_are_not_contacted_twice(cold, spellings):
    for name, expression in zip("ab", spellings, strict=True):
        spell(cold, expression)
        cold.run(target, campaign=name)
    assert cold.one("SELECT count(*) FROM uplift.assignments") == 600


def test_ids_that_differ_only_in_case_each_get_their_wave(cold):
    spell(cold, "CASE id % 2 WHEN 0 THEN 'm' ELSE 'M' END || id / 2")
    cold.apply(history=None, audience={"source": "spelled"}, campaign={"waves": 2})
    assert sum(cold.run(target, campaign=name).data["n_audience"] for name in "ab") == 600


def test_an_opt_out_holds_in_any_letter_case_before_and_after_the_list(cold):
    spell(cold, "'User' || id || '@example.org'")
    opt_out = "INSERT INTO opt_outs SELECT 'USER' || id || '@example.org' FROM customers WHERE {}"
    cold.sql(opt_out.format("id <= 100"))
    assert cold.run(target).data["n_audience"] == 500
    cold.sql(opt_out.format("id > 100"))
    opt_outs.refresh(cold.context, "p")
    assert not cold.to_send()


def test_opt_outs_that_cannot_match_are_refused_and_those_that_do_not_are_named(cold):
    cold.sql("ALTER TABLE opt_outs ALTER id TYPE text; INSERT INTO opt_outs VALUES ('M-1')")
    with pytest.raises(UpliftError, match="No opt-out could match"):
        cold.run(target)
    spell(cold, "'N-' || id")
    assert "spelled unlike" in cold.run(target, campaign="odd").data["held_reason"]
    cold.sql("UPDATE opt_outs SET id = 'N-0'")
    assert "No opt-out is in the audience" in cold.run(target).warnings[0]


def test_a_campaign_without_contacts_is_not_published_and_holds_nobody(cold):
    assert "nothing was published" in cold.run(target, budget=0).data["reason"]
    assert cold.one("SELECT count(*) FROM uplift._chunks") == 0
    assert cold.run(target).data["n_audience"] == 600


def test_a_draft_of_a_dropped_arm_is_refused_and_other_changes_are_named(cold):
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, campaign="c")
    cold.apply(history=None, campaign={"approval": True}, arms={"gift": {}})
    with pytest.raises(UpliftError, match="'coupon', which the program no longer has"):
        cold.run(approve, "c")
    cold.apply(history=None, campaign={"approval": True, "budget": 1})
    assert "campaign.budget" in cold.run(approve, "c").warnings[0]
