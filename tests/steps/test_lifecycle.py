"""A campaign's life: lists side by side, stopping, rehearsing and undoing."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from support import day
from uplift import UpliftError
from uplift_db.postgres.wire import as_binary, copy
from uplift_db.store import models
from uplift_flows.context import Context
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.record import record
from uplift_flows.steps.review import review
from uplift_flows.steps.status import status
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train
from uplift_flows.steps.void import void


def lists(shop):
    return set(shop.sql("SELECT campaign FROM uplift.targeting WHERE send").campaign)


def counted(shop):
    return shop.one("SELECT coalesce(sum(n_campaigns), 0) FROM uplift.impact")


def effect(result):
    return result["effects"]["coupon"]["doubly_robust"]["estimate"]


def test_no_list_hides_another(cold):
    cold.apply(history=None, campaign={"waves": 2})
    cold.run(target, campaign="a")
    cold.run(target, campaign="b")
    cold.run(target, cold.database.now() + timedelta(weeks=5), "ahead")
    assert lists(cold) == {"a", "b"}
    assert cold.one("SELECT count(DISTINCT campaign) FROM uplift.targeting") == 3
    cold.run(cancel, "b")
    assert lists(cold) == {"a"}


@pytest.mark.parametrize("year", [1, 2372, 9999])
@pytest.mark.parametrize("step", [target, cycle])
def test_a_mistyped_year_is_refused(cold, step, year):
    with pytest.raises(UpliftError, match="Check the year"):
        cold.run(step, datetime(year, 12, 30))


def test_a_review_as_of_the_future_is_judged_as_of_now(cold):
    cold.run(target, campaign="c")
    cold.respond("c")
    assert "is due for review" in cold.run(review, datetime(9999, 12, 30, tzinfo=UTC)).lines[0]
    assert cold.events() == ["campaign.published"]


def test_a_withdrawn_campaign_gives_back_its_own_wave(cold):
    cold.apply(history=None, campaign={"waves": 2})
    for name in "ab":
        cold.run(target, campaign=name)
    cold.run(cancel, "a", unsent=True)
    cold.run(target, campaign="c")
    assert set(cold.assigned("c").id) == set(cold.assigned("a").id)


def test_a_draft_is_approved_after_a_draft_of_another_wave(cold):
    cold.apply(history=None, campaign={"waves": 2, "approval": True})
    for name in "ab":
        cold.run(target, campaign=name)
    for name in "ab":
        cold.run(approve, name)
    assert lists(cold) == {"a", "b"}


@pytest.mark.parametrize("log", [{}, {"delivery": None}])
def test_a_stopped_list_that_did_harm_is_counted_and_not_repeated(shop, log):
    shop.open(4000).trained(**log)
    shop.chance = lambda c, arm: 0.4 - 0.3 * (arm == "coupon")
    first = shop.run(target, campaign="c").data
    shop.respond("c")
    shop.run(cancel, "c")
    shop.pass_days(17)
    second = shop.run(cycle).data["target"]
    assert shop.one("SELECT incremental_profit FROM uplift.impact") < -2000
    assert second.get("n_to_send", 0) < first["n_to_send"] / 3


def test_a_list_stopped_early_counts_for_what_went_out_and_teaches_nothing(shop):
    shop.open(4000).trained().run(target, campaign="c")
    shop.respond("c", sender=lambda rows: rows.arm.where(rows.id % 4 == 0, "none"))
    shop.run(cancel, "c")
    shop.pass_days(17)
    found = shop.run(review).data["reviews"][0]
    assert (found["counted"], found["learned_from"]) == (True, False)


def test_a_rehearsal_is_reviewed_and_nothing_is_learned(shop):
    before = effect(shop.open().trained(delivery=None).run(train).data)
    assert before == pytest.approx(0.15, abs=0.05)
    assert shop.run(target, day(0), "c").data["rehearsal"]
    shop.respond("c", sender=lambda rows: ["none"] * len(rows))
    found = shop.run(review).data["reviews"][0]
    assert (found["verdict"], found["learned_from"], counted(shop)) == ("below", False, 0)
    assert effect(shop.run(train).data) == before


def learned(shop):
    shop.open(2000).trained().run(target, day(0), "c")
    shop.respond("c")
    assert shop.run(cycle, day(16)).data["train"]["n_rows"] == 4000
    return shop


@pytest.mark.parametrize("undo", [void, lambda *given: cancel(*given, unsent=True)])
def test_what_was_learned_can_be_unlearned(shop, undo):
    learned(shop).run(undo, "c")
    assert counted(shop) == 0
    trained = shop.run(cycle, day(16)).data["train"]
    assert (trained["n_rows"], trained["live"]) == (2000, True)
    assert shop.run(cycle, day(16)).data["train"] is None


def test_a_void_is_undone(shop):
    learned(shop).run(void, "c", "wrong coupon")
    assert shop.one("SELECT void_reason FROM uplift.reviews") == "wrong coupon"
    assert "void" in " ".join(shop.run(status).lines)
    shop.run(void, "c", undo=True)
    assert (counted(shop), shop.run(cycle, day(16)).data["train"]) == (1, None)


def test_a_model_of_a_revised_review_is_replaced_with_no_contest(shop):
    learned(shop).sql("DELETE FROM orders WHERE id % 2 = 0")
    shop.run(review, campaign="c", again=True)
    assert shop.run(cycle, day(16)).data["train"]["live"]


def test_a_cold_start_whose_only_evidence_is_voided_experiments_again(cold):
    cold.run(target, day(0), "c")
    cold.respond("c")
    assert cold.run(cycle, day(16)).data["target"]["model_id"] == 1
    cold.run(void, "c")
    assert cold.run(cycle, day(32)).data["target"]["model_id"] is None


@pytest.mark.parametrize("columns", ["*", "id, a, b, region, arm"])
def test_one_table_is_not_recorded_under_two_names(shop, columns):
    shop.open(2000).trained(history={"source": "SELECT * FROM tests WHERE id % 2 = 0"})
    shop.run(record, source := f"SELECT {columns} FROM tests WHERE id % 2 = 1", "first")
    with pytest.raises(UpliftError, match="already stored, as the campaign 'first'"):
        shop.run(record, source, "second")
    shop.run(void, "first")
    assert shop.run(record, source, "second").data["created"]


def test_a_reviews_event_outlives_a_target_that_fails(shop):
    shop.open().trained().run(target, day(0), "c")
    shop.chance = lambda c, arm: 0.2 + 0 * c.a
    shop.respond("c")
    shop.sql("UPDATE customers SET id = 1 WHERE id = 2")
    with pytest.raises(UpliftError, match="duplicate ids"):
        shop.run(cycle, day(16))
    assert "clearly less" in shop.one(
        "SELECT payload->>'message' FROM uplift._outbox WHERE name = 'review.below'"
    )


def test_only_the_demos_own_program_is_ever_removed(shop):
    shop.open(300).sql(
        "CREATE SCHEMA acme_uplift_demo; CREATE VIEW acme_uplift_demo.customers AS TABLE customers"
    )
    shop.apply(history=None, audience={"source": "acme_uplift_demo.customers"})
    shop.run(target)
    shop.apply(history=None)
    assert len(shop.to_send()) == 150


def test_a_cold_start_with_a_tiny_arm_keeps_experimenting(cold):
    cold.apply(history=None, campaign={"budget": 8})
    cold.respond(cold.run(cycle, day(0)).data["target"]["campaign"])
    second = cold.run(cycle, day(16)).data
    assert (second["train"], second["target"]["created"]) == (None, True)


def test_a_rollback_during_training_is_kept(shop):
    shop.open(600).trained().run(train)

    def stage(name, work):
        if name == "store the model":
            with shop.database.begin() as connection:
                models.promote(connection, "p", None)
        return work()

    assert not train(Context(shop.database, stage), "p").summary().data["live"]
    assert shop.one("SELECT model_id FROM uplift.models WHERE live") == 1


def test_a_column_with_some_nulls_is_written(shop):
    shop.sql("CREATE TABLE t (n bigint, s text, nothing real)")
    rows = pa.table({"n": [1, None, 3], "s": [None, "", "é"], "nothing": pa.nulls(3, pa.float32())})
    with shop.database.begin() as connection:
        copy(connection, "t", as_binary(rows))
    assert shop.one("SELECT json_agg(t) FROM t") == rows.to_pylist()


def test_the_one_draft_needs_no_name_and_a_later_date_is_no_name_for_today(cold):
    cold.apply(history=None, campaign={"approval": True})
    with pytest.raises(UpliftError, match="has no draft"):
        cold.run(approve)
    with pytest.raises(UpliftError, match="is a later date"):
        cold.run(target, campaign="2999-01-01")
    cold.run(target, campaign="spring\n")
    assert cold.run(approve).outcome == "spring published"
