"""Users' tables as they come, and as they go wrong."""

import uuid

import numpy as np
import pytest

from support import day, new_database
from uplift import UpliftError
from uplift.errors import Interrupted
from uplift.program.reading import read_definition
from uplift_db.database import Database
from uplift_db.postgres.snapshot import snapshot
from uplift_db.sources.drafting.draft import draft
from uplift_db.sources.drafting.given import NamedSources
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

STORED = "SELECT (SELECT count(*) FROM uplift.models), (SELECT count(*) FROM uplift.scores), (SELECT count(*) FROM uplift.programs), (SELECT count(*) FROM pg_tables WHERE schemaname = 'uplift')"


@pytest.mark.parametrize(
    ("damage", "step", "message"),
    [
        ("DROP TABLE tests", train, "no table or view 'tests'"),
        (
            "ALTER TABLE tests RENAME region TO regions",
            train,
            "no column 'region'. Did you mean 'regions'",
        ),
        ("UPDATE tests SET y = NULL WHERE id = 5", train, "'y' is NULL"),
        ("UPDATE tests SET arm = 'nothing' WHERE arm = 'none'", train, "'coupon', 'nothing'"),
        ("DELETE FROM tests", train, "has no rows"),
        ("DELETE FROM customers", score, "has no rows"),
        ("UPDATE customers SET id = 6 WHERE id = 5", score, "duplicate ids.*'6'"),
        ("UPDATE customers SET id = 6 WHERE id = 5", target, "duplicate ids.*'6'"),
        ("UPDATE customers SET id = NULL WHERE id = 5", target, "'id' is NULL"),
        (
            "ALTER TABLE customers ALTER b TYPE jsonb USING to_jsonb(b)",
            score,
            "'b' has the type jsonb",
        ),
        ("ALTER TABLE customers ALTER b TYPE text", score, "'b'.*text"),
    ],
)
def test_a_broken_source_gets_one_message_and_changes_nothing(shop, damage, step, message):
    shop.open(200).trained().sql(damage)
    before = shop.sql(STORED)
    for attempt in (lambda: shop.run(step), lambda: shop.apply(campaign={"budget": 1})):
        with pytest.raises(UpliftError, match=message) as caught:
            attempt()
        assert not isinstance(caught.value, Interrupted)
    assert shop.sql(STORED).equals(before)


def test_apply_reports_every_problem_and_then_what_changed(shop):
    with pytest.raises(UpliftError, match="4 problems") as caught:
        shop.open(200).apply(features=["a", "regoin"], control="None", outcome={"source": "order"})
    assert all(hint in str(caught.value) for hint in ("'region'?", "'none'?", "'orders'?"))
    assert shop.apply().data["program_version"] == shop.apply().data["program_version"] == 1
    assert shop.apply(campaign={"budget": 5}).data["changes"] == ["campaign.budget: unset -> 5.0"]


@pytest.mark.parametrize(
    "source",
    [
        "SELECT * FROM customers; DELETE FROM customers",
        "SELECT * FROM customers; COMMIT; DELETE FROM customers; COMMIT; SELECT 1",
        "SELECT * FROM customers) x; COMMIT; DELETE FROM customers; COMMIT; SELECT * FROM (SELECT 1",
        "customers; DROP TABLE customers",
        "WITH gone AS (DELETE FROM customers RETURNING *) SELECT * FROM gone",
        "DELETE FROM customers RETURNING *",
        "SELECT * INTO copied FROM customers",
        "SELECT * FROM customers WHERE wipe()",
    ],
)
def test_a_source_can_never_write(shop, source):
    shop.open(200).sql(
        "CREATE FUNCTION wipe() RETURNS bool LANGUAGE sql AS 'DELETE FROM customers; SELECT true'"
    )
    with pytest.raises(UpliftError, match=r"refused|cannot be read"):
        shop.apply(audience={"source": source})
    assert shop.one("SELECT count(*) FROM customers") == 200
    assert shop.one("SELECT to_regclass('copied')") is None


def test_a_select_keeps_its_colons_percent_signs_and_comments(shop):
    source = (
        "-- who\nselect * from customers where id::text like '1%' and ':a;' <> '%s $1' ; -- all"
    )
    assert shop.open(200).trained(audience={"source": source}).run(score).data["n_scored"] == 111


def test_a_reload_during_the_snapshot_is_not_taken_for_an_empty_table(shop):
    shop.open(200).sql("INSERT INTO opt_outs VALUES (1)")

    def read():
        with snapshot(shop.database.source) as reader:
            reader.table("SELECT * FROM customers")
            shop.sql("TRUNCATE opt_outs; INSERT INTO opt_outs VALUES (1)")
            assert len(reader.table("SELECT * FROM opt_outs")) == 0

    with pytest.raises(Interrupted, match="opt_outs was reloaded"):
        read()


def test_odd_names_and_types_work_and_each_rule_selects_its_customers(shop):
    from uplift import UpliftModel

    def outcome(c, arm):
        return shop.rng.random(len(c)) < 0.2 + (arm == "coupon") * (
            0.3 * (c.a > 0) + 0.3 * c.region.isna()
        )

    shop.open(4000, outcome=outcome).sql(
        """
        CREATE SCHEMA "CRM"; CREATE TYPE tier AS ENUM ('o''hare', '南 50%');
        CREATE VIEW "CRM"."顧客 List" AS SELECT md5(id::text)::uuid AS "Id",
            CASE WHEN id % 50 = 0 THEN 'NaN' WHEN id % 51 = 0 THEN NULL ELSE round(a::numeric, 1) END AS "来店: a%",
            CASE WHEN id % 40 = 0 THEN 'Infinity' ELSE b::real END AS b,
            CASE region WHEN 'north' THEN 'o''hare'::tier WHEN 'south' THEN '南 50%' END AS tier,
            b > 0 AS flag, date '2020-01-01' + id::int AS joined, 'infinity'::timestamp AS seen,
            NULL::int AS empty, 7 AS constant, 'z' || id % 1500 AS zip,
            (CASE arm WHEN 'none' THEN ' 0' ELSE '1' END)::char(4) AS "Arm",
            CASE WHEN y THEN 'Yes' ELSE 'no' END AS y
        FROM tests;
        CREATE TABLE stops AS SELECT upper(md5('1')::uuid::text) AS id;
        ALTER TABLE orders ALTER id TYPE uuid USING NULL; ALTER TABLE sends ALTER id TYPE uuid USING NULL
        """
    )
    view = '"CRM"."顧客 List"'
    features = ["来店: a%", "b", "tier", "flag", "joined", "seen", "empty", "constant", "zip"]
    shop.trained(
        id="Id",
        features=features,
        control=0,
        arms={"1": {"cost": 1}},
        history={"source": view, "arm": "arm"},
        audience={"source": "CRM.顧客 List", "exclude": "stops"},
    )
    assert shop.run(target).data["n_audience"] == 3999
    from uplift_db.sources.shard import Shard

    with shop.context.sources(shop.context.program("p")) as sources:
        rows = Shard.join(list(sources.audience(features)))
    rules = UpliftModel.from_bytes(
        bytes(shop.one("SELECT payload FROM uplift._models"))
    ).evidence_.rules
    clauses = shop.sql("SELECT where_clause FROM uplift.rules ORDER BY rule").where_clause
    assert len(clauses) >= 4
    selected = []
    for rule, clause in zip(rules, clauses, strict=True):
        met = np.all([condition.holds(rows.features) for condition in rule.conditions], axis=0)
        selected += (found := shop.sql(f'SELECT "Id"::text FROM {view} WHERE {clause}').Id.tolist())
        assert set(found) == set(rows.about["id"].filter(met).to_pylist())
    assert len(selected) == len(set(selected)) == 4000


def test_ids_match_across_types_or_are_refused(shop):
    shop.open(200).sql(
        "ALTER TABLE opt_outs ALTER id TYPE text; INSERT INTO opt_outs VALUES (' 007'), ('8.0'); ALTER TABLE orders ALTER id TYPE numeric(9, 2)"
    )
    shop.apply(history=None)
    assert shop.run(target, day(0), "c").data["n_audience"] == 198
    shop.respond("c")
    assert shop.run(review, day(16)).data["reviews"][0]["realized_lift"] > 0
    with pytest.raises(UpliftError, match="cannot match audience ids such as '0001'"):
        shop.apply(
            history=None,
            audience={"source": "SELECT to_char(id, 'FM0000') AS id, a, b, region FROM customers"},
        )


def test_the_source_can_be_another_database(shop, url):
    shop.open(300)
    with new_database(f"store_{uuid.uuid4().hex}") as store:
        shop.context = Context(Database(store, url))
        assert shop.trained().run(target).data["n_audience"] == 300
    assert shop.one("SELECT count(*) FROM uplift.campaigns") == 0


def test_a_drafted_program_applies_and_says_what_it_left_out(shop, tmp_path):
    shop.open(1000).sql(
        "ALTER TABLE tests ADD paid float8, ADD email text, ADD tags jsonb, ADD clicked int;"
        "ALTER TABLE customers ADD paid float8, ADD email text, ADD tags jsonb;"
        "UPDATE tests SET paid = y::int * (1 + random()), email = id || '@example.com', clicked = id % 2"
    )
    found = draft(
        shop.database.source, "p", NamedSources("tests", "customers", "orders", "opt_outs")
    )
    assert (set(found.arms), found.features) == ({"none", "coupon"}, ["a", "b", "region"])
    reasons = {
        "home": "household",
        "paid": "leak",
        "email": "an id",
        "tags": "jsonb",
        "clicked": "not in the audience",
    }
    assert all(why in found.left_out[name] for name, why in reasons.items())
    (path := tmp_path / "p.toml").write_text(found.text)
    apply(shop.context, read_definition(path))
    assert shop.run(train).data["live"]


def test_an_opt_out_holds_even_if_its_leading_zeros_were_lost(shop):
    shop.open(200).sql(
        "ALTER TABLE customers ALTER id TYPE text USING to_char(id, 'FM000'); ALTER TABLE orders ALTER id TYPE text; ALTER TABLE sends ALTER id TYPE text;"
        "ALTER TABLE opt_outs ALTER id TYPE text; INSERT INTO opt_outs VALUES ('7'), ('008'), ('0123'), ('x')"
    )
    shop.apply(history=None)
    shop.run(target, campaign="c")
    assert set(range(1, 201)) - set(shop.assigned("c").id) == {7, 8, 123}


def test_init_asks_where_it_cannot_tell(shop):
    shop.open(1000).sql(
        "ALTER TABLE tests ALTER y TYPE float8 USING y::int * (9 + random()); UPDATE tests SET arm = 'NA' WHERE id % 20 = 0;"
        "ALTER TABLE tests ADD opened int; ALTER TABLE customers ADD opened int; UPDATE tests SET opened = (arm = 'coupon' AND id % 4 = 0)::int;"
        "ALTER TABLE orders ADD quantity int; ALTER TABLE opt_outs ADD action text; INSERT INTO opt_outs VALUES (1, 'unsubscribe'), (1, 'resubscribe')"
    )

    def drafted(exclude=None, **answers):
        return draft(
            shop.database.source,
            "p",
            NamedSources("tests", "customers", "orders", exclude, **answers),
        )

    with pytest.raises(UpliftError, match=r"--amount: perhaps 'total', 'quantity'"):
        drafted()
    with pytest.raises(UpliftError, match="Has everyone in opt_outs opted out"):
        drafted("opt_outs", amount="total")
    found = drafted(amount="total")
    assert '"NA"' not in found.text
    assert "only among the treated" in found.left_out["opened"]
    assert all(f"'{word}'" in " ".join(found.todo) for word in ("NA", "home"))
    with pytest.raises(UpliftError, match="Is 'NA' in the history an offer"):
        shop.apply(arms={}, outcome={"amount": "total"})
