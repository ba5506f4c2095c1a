"""Opt-outs that bind at once or close the list, claims, and exports."""

import io
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Shop, new_database
from uplift import UpliftError
from uplift.errors import Interrupted
from uplift_db.database import Database
from uplift_db.postgres.sql import verbatim
from uplift_db.store import frozen, retention
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.explain import explain
from uplift_flows.steps.export import export
from uplift_flows.steps.score import score
from uplift_flows.steps.status import status
from uplift_flows.steps.target import target

SENDABLE = "SELECT customer_id FROM uplift.targeting WHERE program = 'p' AND send"


def claim(connection, rows):
    return (
        verbatim(connection, f"SELECT customer_id FROM uplift.claim('p', {rows})").scalars().all()
    )


def claimed(shop, rows=1000):
    with shop.database.begin() as connection:
        return claim(connection, rows)


@pytest.fixture
def listed(cold):
    cold.sql("INSERT INTO opt_outs SELECT generate_series(1001, 1100)")
    cold.run(target, campaign="c")
    return cold


def test_an_opt_out_binds_at_once_with_nothing_running(listed):
    gone, *rest = sorted(listed.to_send())
    listed.sql(f"INSERT INTO opt_outs VALUES ({gone})")
    assert listed.to_send() == set(claimed(listed)) == set(rest)


def test_the_opt_outs_can_be_dropped_and_rebuilt_under_a_sender_that_never_commits(listed):
    with listed.database.begin() as sender:
        gone, *rest = verbatim(sender, SENDABLE).scalars()
        listed.sql("SET LOCAL lock_timeout = '2s'; DROP TABLE opt_outs")
        assert not verbatim(sender, SENDABLE).all()
        assert not claim(sender, 10)
        assert "does not exist" in " ".join(listed.run(status).lines)
        listed.sql(
            f"CREATE TABLE opt_outs AS SELECT ' 0' || generate_series(1001, 1100) AS id UNION SELECT '{gone}'"
        )
        assert set(verbatim(sender, SENDABLE).scalars()) == set(rest)


def test_a_sender_that_never_commits_follows_the_clock(cold):
    cold.run(target, campaign="old")
    cold.sql("UPDATE uplift._campaigns SET send_until = clock_timestamp() + interval '1 second'")
    with cold.database.begin() as sender:
        assert verbatim(sender, SENDABLE).all()
        time.sleep(1)
        assert not verbatim(sender, SENDABLE).all()
        cold.pass_days(14)
        cold.run(target, campaign="new")
        assert len(verbatim(sender, SENDABLE).all()) == 300


def test_emptied_opt_outs_close_the_list_until_they_are_back_or_accepted(listed):
    listed.sql("TRUNCATE opt_outs")
    opt_outs.refresh(listed.context, "p")
    assert not listed.to_send()
    assert "fell from 100 to 0" in " ".join(listed.run(status).lines)
    listed.run(approve, "c")
    assert len(listed.to_send()) == 300


def test_reading_the_opt_outs_can_write_nothing(cold):
    cold.sql("CREATE FUNCTION stops() RETURNS TABLE (id bigint) LANGUAGE sql AS 'TABLE opt_outs'")
    cold.apply(history=None, audience={"exclude": "SELECT * FROM stops()"})
    cold.run(target)
    assert cold.to_send()
    cold.sql(
        "CREATE OR REPLACE FUNCTION stops() RETURNS TABLE (id bigint) LANGUAGE sql AS 'DELETE FROM customers RETURNING id'"
    )
    assert (claimed(cold), cold.one("SELECT count(*) FROM customers")) == ([], 600)


def test_a_copy_of_the_opt_outs_closes_its_list_after_an_hour(shop, url):
    shop.open(300)
    with new_database(f"store_{uuid.uuid4().hex}") as address:
        store = Shop(Context(Database(address, url)))
        store.sql("CREATE TABLE opt_outs (id bigint)")  # Of the same name, and not the source's.
        store.apply(history=None)
        store.run(target)
        gone, *rest = store.to_send()
        shop.sql(f"INSERT INTO opt_outs VALUES ({gone})")
        store.sql("UPDATE uplift._campaigns SET opt_outs_read_at = now() - interval '61 minutes'")
        assert (store.to_send(), claimed(store)) == (set(), [])
        assert "over an hour old" in " ".join(store.run(status).lines)
        opt_outs.refresh(store.context, "p")
        assert store.to_send() == set(rest)


def test_senders_share_a_list_and_a_lost_claim_comes_back(listed):
    everyone = listed.to_send()
    with listed.database.begin() as first, listed.database.begin() as second:
        lost, kept = claim(first, 100), claim(second, 100)
        first.rollback()
    assert len({*lost, *kept}) == 200
    with ThreadPoolExecutor(4) as pool:
        rest = [row for rows in pool.map(lambda _: claimed(listed, 17), range(16)) for row in rows]
    assert sorted(kept + rest) == sorted(everyone)


def test_a_list_that_is_being_claimed_is_not_taken_for_unsent(listed):
    with listed.database.begin() as sender:
        claim(sender, 1)
        with pytest.raises(UpliftError, match="has claimed rows"):
            listed.run(cancel, "c", unsent=True)
        listed.run(cancel, "c")
    assert not claimed(listed)
    with pytest.raises(UpliftError, match="has claimed rows"):
        listed.run(cancel, "c", unsent=True)
    listed.run(cancel, "c", unsent=True, force=True)
    assert listed.run(target, campaign="d").data["n_audience"] == 600


def test_export_new_gives_each_customer_once_and_claims_nothing_that_was_not_written(listed):
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OSError, match="No space"):  # noqa: PTH123
        listed.run(export, full, new=True)
    assert [listed.run(export, io.BytesIO(), new=True).data["rows"] for _ in range(2)] == [300, 0]


def test_export_adds_columns_keeps_phone_numbers_and_defuses_formulas(cold):
    cold.sql("ALTER TABLE opt_outs ALTER id TYPE text; ALTER TABLE orders ALTER id TYPE text")
    source = "SELECT '+81' || id AS id, a, b, region, '=cmd|' || id AS name FROM customers"
    cold.apply(history=None, delivery=None, audience={"source": source})
    cold.run(target, campaign="c")
    cold.run(export, output := io.BytesIO(), columns=["name"])
    header, *rows = output.getvalue().decode().splitlines()
    assert header == "campaign,customer_id,arm,name"
    assert set(rows) == {f"c,{phone},coupon,'=cmd|{phone[3:]}" for phone in cold.to_send()}


@pytest.mark.parametrize(("step", "view"), [(target, "assignments"), (score, "scores")])
def test_a_customer_forgotten_during_a_run_is_not_stored_by_it(shop, step, view):
    shop.open(300).trained()

    def stage(name, work):
        retention.forget(shop.database, "7")
        return work()

    with pytest.raises(Interrupted, match="forgotten"):
        step(Context(shop.database, stage), "p")
    assert shop.one(f"SELECT count(*) FROM uplift.{view}") == 0


def test_forget_keeps_a_hash_only_while_it_prevents_a_second_contact(listed):
    kept = "SELECT sum(cardinality(erased_keys)) FROM uplift._campaigns"
    assert retention.forget(listed.database, "7").hashed_in == ["c"]
    listed.run(cancel, "c", unsent=True)
    assert (retention.forget(listed.database, "8").hashed_in, listed.one(kept)) == ([], 0)


def test_forget_names_a_model_that_holds_the_id_as_a_value(shop):
    shop.open(300).sql("UPDATE tests SET region = 'M-7' WHERE id % 5 = 0")
    assert retention.forget(shop.trained().database, "M-7").models == [1]


def test_approval_counts_those_whom_the_list_lost(cold):
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, campaign="c")
    cold.sql("INSERT INTO opt_outs SELECT id FROM customers WHERE id <= 300")
    found = cold.run(approve, "c").data
    assert found["n_to_send"] == len(cold.to_send()) == 300 - found["opted_out"]


def test_two_spellings_of_one_customer_are_listed_once_whatever_their_order(shop):
    shop.open(600).sql(
        "CREATE TABLE people AS SELECT 'U' || id || '@x.jp' AS id, a, b, region FROM customers WHERE id <= 40 "
        "UNION ALL SELECT 'u' || id || '@x.jp', a, b, region FROM customers "
        "UNION ALL SELECT 'u' || id || '@X.jp', a, b, region FROM customers WHERE id <= 10"
    )
    shop.apply(history=None, audience={"source": "people", "exclude": None})
    assert "50 listed under another spelling" in " ".join(shop.run(target).lines)
    listed = shop.sql("SELECT customer_id FROM uplift.assignments").customer_id
    assert sorted(listed) == sorted(f"u{n}@x.jp" for n in range(1, 601))
    assert shop.run(explain, "U1@x.jp").data["because"] == "second_id"
    campaign = shop.context.campaigns("p")[0]
    features = frozen.customer(shop.database, campaign, "u7@x.jp")[1]
    assert features["a"][0].as_py() == pytest.approx(shop.customers.a[6])
