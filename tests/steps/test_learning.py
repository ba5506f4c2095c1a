import numpy as np
import pyarrow as pa
import pytest

from support import day
from uplift import UpliftError
from uplift.learn.retraining import Batch, repeats
from uplift_db.store import models
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.record import record
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train
from uplift_flows.steps.void import void


def reviewed(shop, name="c", start=0):
    shop.run(target, day(start), name)
    rows = shop.respond(name)
    shop.run(review, day(start + 16))
    return rows


def test_a_campaign_is_learned_from_once_even_if_copied_into_the_history(shop):
    rows = reviewed(shop.open(1500).trained())
    shop.run(target, day(20), "withdrawn")
    shop.run(cancel, "withdrawn")
    assert shop.run(train).data["n_rows"] == 3000
    shop.write("tests", rows[[*shop.customers, "arm"]].assign(y=rows.y > 0), "append")
    result = shop.run(train)
    assert result.data["n_rows"] == 3000
    assert any("count once" in warning for warning in result.warnings)


def test_a_shift_is_detected_and_the_next_list_follows_it(shop):
    shop.open(6000).trained(campaign={"explore": 0.3})
    shop.chance = lambda c, arm: 0.1 + 0.2 * (c.b > 0) + 0.3 * (c.a < 0) * (arm == "coupon")
    assert reviewed(shop).y.any()
    result = shop.run(cycle, day(16))
    assert shop.one("SELECT verdict FROM uplift.reviews") == "below"
    assert shop.context.campaigns("p")[0].finding.collapsed
    assert any("Effects shifted" in warning for warning in result.warnings)
    rows = shop.assigned(result.data["target"]["campaign"])
    assert ((rows.recommended_arm == "coupon") == (rows.a < 0)).mean() > 0.85


def test_a_worse_challenger_is_stored_but_not_promoted(shop):
    reviewed(shop.open(3000).trained())
    shop.sql("UPDATE tests SET arm = CASE arm WHEN 'none' THEN 'coupon' ELSE 'none' END")
    assert shop.run(train).data["live"] is False
    assert shop.sql("SELECT live FROM uplift.models ORDER BY model_id").live.tolist() == [
        True,
        False,
    ]


def test_a_rollback_holds_until_there_is_new_evidence(shop):
    shop.open(600).trained().run(train)
    with shop.database.begin() as connection:
        assert models.promote(connection, "p", None) == 1
        with pytest.raises(UpliftError, match="no model 9"):
            models.promote(connection, "p", 9)
    result = shop.run(cycle, day(0)).data
    assert (result["train"], result["target"]["model_id"]) == (None, 1)


def test_an_old_campaign_that_lacks_a_feature_is_left_out_by_name(shop):
    reviewed(shop.open(600).trained())
    shop.apply(features=["a", "home"])
    assert shop.run(score).data["n_scored"] == 600
    result = shop.run(train)
    assert result.data["n_rows"] == 600
    assert any(
        "'c'" in warning and "'home' was not frozen" in warning for warning in result.warnings
    )


def test_a_model_of_the_opposite_outcome_is_refused_until_it_is_trained_again(shop):
    shop.open(600).trained().apply(outcome={"avoid": True})
    with pytest.raises(UpliftError, match="changed after training"):
        shop.run(target)
    assert shop.run(train).data["effects"]["coupon"]["doubly_robust"]["high"] < 0


@pytest.mark.parametrize(
    "change", [{"window_days": 7}, {"source": "SELECT * FROM orders WHERE total > 5"}]
)
@pytest.mark.parametrize("recounted", [False, True])
def test_another_outcome_needs_a_history_that_fits_it(shop, change, recounted):
    reviewed(shop.open(600).trained())
    assert "is not used until" in shop.apply(outcome=change).warnings[0]
    for step, why in ((target, "changed after training"), (cycle, "Recount"), (train, "Recount")):
        with pytest.raises(UpliftError, match=why):
            shop.run(step)
    if recounted:
        shop.sql("UPDATE tests SET y = false WHERE id % 3 = 0")
    result = shop.run(train, history_fits=not recounted)
    assert result.data["n_rows"] == 600
    assert any("'c'" in warning and "has changed" in warning for warning in result.warnings)
    assert shop.run(target).data["model_id"] == result.data["model_id"]


def test_a_first_outcome_source_keeps_the_model_and_then_binds_it(shop):
    shop.open(600).trained(outcome={"source": None, "time": None, "window_days": None}).apply()
    assert shop.run(score).data["model_id"] == 1
    shop.apply(outcome={"window_days": 7})
    with pytest.raises(UpliftError, match="window_days' changed"):
        shop.run(score)


def test_a_new_arm_starts_by_exploration_and_a_removed_one_stops(shop):
    shop.open(3000, arms=("none", "coupon", "sms")).trained(
        arms={"coupon": {"cost": 1}, "gift": {"cost": 1}}
    )
    rows = reviewed(shop)
    assert set(rows.arm) == {"none", "coupon", "gift"}
    assert set(rows.role[rows.arm == "gift"]) == {"explore"}
    shop.run(train)
    shop.run(score)
    assert set(shop.sql("SELECT arm FROM uplift.scores").arm) == {"coupon", "gift"}


def test_drift_is_named(shop):
    assert shop.open(2000).trained().run(score).data["drift"] == {}
    shop.sql("UPDATE customers SET b = b + 1, region = NULL")
    result = shop.run(score)
    assert {"b", "region"} <= set(result.data["drift"]) - {"a"}
    assert shop.events() == ["drift.detected"]


def test_a_backtest_is_due_at_once_is_never_sent_and_must_be_new_to_the_model(shop):
    shop.open(4000).trained(history={"source": "SELECT * FROM tests WHERE id % 2 = 0"})
    shop.run(record, "SELECT * FROM tests WHERE id % 2 = 1", "fresh")
    shop.run(record, "tests", "seen")
    verdicts = {row["campaign"]: row["verdict"] for row in shop.run(review).data["reviews"]}
    assert verdicts == {"fresh": "on_track", "seen": "invalid"}
    assert shop.one("SELECT count(*) FROM uplift.targeting") == 0
    assert shop.run(train).data["n_rows"] == 4000


def test_a_campaign_recorded_in_parts_is_the_same_as_in_one(shop, monkeypatch):
    shop.open(3000).trained(history={"source": "SELECT * FROM tests WHERE id > 2000"})
    source = "SELECT * FROM tests WHERE id <= 2000"
    shop.run(record, source, "whole")
    shop.run(void, "whole", "to record it again")
    monkeypatch.setattr("uplift_db.postgres.snapshot._BATCH_BYTES", 10_000)
    monkeypatch.setattr("uplift.learn.retraining.MAX_ROWS", 500)
    shop.run(record, source, "parts")
    sizes = shop.sql("SELECT count(*) FROM uplift._chunks GROUP BY campaign_id ORDER BY 1")
    assert sizes["count"].tolist() == [3, 12]
    whole, parts = (shop.assigned(name)[["id", "arm", "uplift"]] for name in ("whole", "parts"))
    assert len(parts) == 2000
    assert parts.uplift.std() > 0.08
    assert parts.equals(whole)


def test_a_recorded_campaign_must_have_its_planned_sizes(shop):
    logged = {
        "source": "SELECT *, 0.5 AS p FROM tests WHERE id % 2 = 0",
        "randomized": False,
        "propensity": "p",
    }
    shop.open(4000).trained(history=logged)
    shop.run(
        record,
        "SELECT *, 0.5 AS p FROM tests WHERE id % 2 = 1 AND (arm = 'none' OR id % 3 > 0)",
        "c",
    )
    assert "probabilities promise" in shop.run(review).data["reviews"][0]["reason"]


def test_a_confounded_campaign_without_outcomes_is_reviewed_from_the_feed(shop):
    shop.open(6000).trained(history={"randomized": False})
    keen = shop.rng.random(6000) < np.where(shop.customers.b > 0, 0.8, 0.2)
    shop.write("elsewhere", shop.customers.assign(arm=np.where(keen, "coupon", "none")))
    shop.run(record, "elsewhere", "c", day(0))
    assert shop.run(target, day(3)).data["campaign"] is None
    shop.respond("c")
    found = shop.run(review, day(16)).data["reviews"][0]
    assert found["realized_lift"] == pytest.approx(0.29, abs=0.06)
    assert shop.run(train).data["n_rows"] == 12_000


def test_cancelling_a_recorded_campaign_does_not_free_those_it_contacted(shop):
    shop.open(300).trained().run(record, "SELECT id, a, b, region, arm FROM tests", "c")
    shop.run(cancel, "c")
    assert shop.run(target).data["campaign"] is None


@pytest.mark.parametrize("labelled", [False, True])
def test_chance_matches_in_a_long_history_are_not_taken_for_a_copy(labelled):
    rng = np.random.default_rng(0)

    def batch(campaigns):
        n = 500 * campaigns
        key, arm, y = np.arange(n) % 500, rng.integers(0, 2, n), rng.integers(0, 2, n) * 1.0
        tests = np.arange(n) // 500 * labelled
        return Batch(pa.table({"a": y}), key, key, ["a", "b"], arm, y, np.ones((n, 2)), tests)

    history, new = batch(30), batch(1)
    assert not repeats(history, new).any()
    assert not repeats(new, history).any()
    if labelled:
        copy = history.where(history.experiment == 4)
        assert np.array_equal(repeats(history, copy), history.experiment == 4)
