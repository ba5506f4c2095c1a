"""From a send log and event logs to features, outcomes and a list."""

import tomllib
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from retail import Retail
from uplift import UpliftError
from uplift.campaign.windows import days_after
from uplift.program.settings import Program
from uplift_db.sources.drafting.draft import draft
from uplift_db.sources.drafting.given import NamedSources
from uplift_flows.steps.apply import apply
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.features import features
from uplift_flows.steps.record import record
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

DAYS = [1, 7]
# Hours around the night on which Berlin's clocks go forward, so that ties and edges are common.
moments = st.builds(
    lambda days, hours: datetime(2025, 3, 30, tzinfo=UTC) + timedelta(days=days, hours=hours),
    st.integers(-8, 2),
    st.sampled_from([0, 1, 2, 22, 23]),
)
amounts = st.sampled_from([None, 5.0, 19.5, -5.0])
events = st.lists(
    st.tuples(st.integers(1, 3), moments, amounts, st.sampled_from(["a", "b", None])), max_size=14
)


def slowly(rows, customer, decision, zone, by_date):
    """The obvious computation."""

    def day(moment):
        return (
            datetime.combine(moment.astimezone(zone), time(), zone).astimezone(UTC)
            if by_date
            else moment
        )

    end, found = day(decision), []
    earlier = [(who, day(at), amount, kind) for who, at, amount, kind in rows if day(at) < end]
    began = min((at for _, at, _, _ in earlier), default=end)
    for value in (None, "a"):
        own = [
            (at, amount or 0)
            for who, at, amount, kind in earlier
            if who == customer and value in (None, kind)
        ]
        for days in DAYS:
            start = days_after(end, -days, zone)
            inside = [amount for at, amount in own if at >= start]
            found += [len(inside), sum(inside)] if start >= began else [np.nan, np.nan]
        ages = [(end - at) / timedelta(days=1) for at, _ in own] or [np.nan]
        found += [np.round(age) if by_date else age for age in (min(ages), max(ages))]
    return found


@pytest.mark.parametrize(
    ("kind", "zone"),
    [("timestamptz", "Europe/Berlin"), ("timestamp", "Asia/Tokyo"), ("date", "Europe/Berlin")],
)
def test_features_equal_the_obvious_ones_ignore_the_future_and_agree_with_the_audiences(
    shop, tmp_path, kind, zone
):
    shop.sql(
        f"CREATE TABLE log (id int, at {kind}, total numeric, kind text); CREATE TABLE people AS SELECT generate_series(1, 3) AS id;"
        "CREATE TABLE past AS SELECT id, arm, now() AS at, 1 AS y, arm AS test FROM people, unnest('{none,x}'::text[]) arm"
    )
    log = {
        "source": "log",
        "time": "at",
        "days": DAYS,
        "sum": ["total"],
        "by": "kind",
        "values": ["a"],
    }
    history = {"source": "past", "arm": "arm", "time": "at", "outcome": "y", "experiment": "test"}
    document = {
        "name": "p",
        "id": "id",
        "control": "none",
        "timezone": zone,
        "history": history,
        "audience": {"source": "people"},
        "events": {"log": log},
    }
    apply(shop.context, Program.model_validate(document))

    def load(rows):
        values = (
            f"({who}, '{at}'::timestamptz, {amount or 'NULL'}::numeric, {repr(value) if value else 'NULL'})"
            for who, at, amount, value in rows
        )
        shop.sql(
            f"SET LOCAL timezone = '{zone}'; TRUNCATE log;"
            + "".join(f"INSERT INTO log VALUES {row};" for row in values)
        )

    def written(**options):
        features(shop.context, "p", tmp_path / "f.parquet", **options)
        return pd.read_parquet(tmp_path / "f.parquet")

    @given(events, events, st.lists(moments, min_size=1, max_size=3, unique=True))
    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    def check(rows, more, decisions):
        load(rows)
        sent = (
            f"INSERT INTO past SELECT id, 'none', '{at}', 1, {n} FROM people;"
            for n, at in enumerate(decisions)
        )
        shop.sql("TRUNCATE past;" + "".join(sent))
        past = written(history=True)
        assert len(past) == 3 * len(decisions)
        for row in past.itertuples(index=False):
            expected = slowly(
                rows, int(row.id), row.at.to_pydatetime(), ZoneInfo(zone), kind == "date"
            )
            assert list(row[5:]) == pytest.approx(expected, nan_ok=True, rel=1e-6)
        cut = decisions[0]
        load([row for row in rows if row[1] < cut] + [row for row in more if row[1] >= cut])
        then = past[past["at"] == cut].iloc[:, 5:].to_numpy()
        assert np.array_equal(written(as_of=cut).iloc[:, 1:].to_numpy(), then, equal_nan=True)

    check()


@pytest.fixture
def raw(shop):
    world = Retail(shop.database, 5000, seed=3, tests=2)
    world.write("customers", world.shop.customers())
    named = NamedSources(audience="customers", sends="sends", events=("orders",), timezone="UTC")
    world.draft = draft(shop.database.source, "retail", named)
    world.document = tomllib.loads(world.draft.text)
    world.use = lambda **changes: apply(
        world.context, Program.model_validate(world.document | changes)
    )
    world.train = lambda: train(world.context, "retail", as_of=world.shop.now).summary()
    return world


def test_a_drafted_program_runs_the_loop_from_raw_tables(raw, tmp_path):
    assert raw.draft.features == ["age", "region"]
    assert all(
        "later events" in raw.draft.left_out[name]
        for name in ("lifetime_spend", "last_order_at", "tier")
    )
    raw.use(delivery={"source": "sends", "time": "sent_at"})
    features(raw.context, "retail", tmp_path / "h.csv", history=True)
    built = pd.read_csv(tmp_path / "h.csv").sort_values(["campaign", "customer_id"])
    for ours, by_hand in {
        "outcome": "spend",
        "orders_count_30d": "orders_30d",
        "orders_total_90d": "spend_90d",
        "age": "age",
    }.items():
        assert np.allclose(built[ours], raw.history[by_hand], atol=1e-3)
    assert built.orders_count_365d.isna().all()
    first = cycle(raw.context, "retail", raw.shop.now).targeted.campaign
    raw.send(first)
    raw.advance(16)
    second = cycle(raw.context, "retail", raw.shop.now).summary()
    assert (second.data["train"]["n_rows"], second.data["target"]["status"]) == (
        15_000,
        "published",
    )
    assert not any("no control" in note for note in second.warnings)


def test_todays_totals_are_refused_unless_they_are_declared_fixed(raw):
    raw.use(features=["age", "region", "lifetime_spend", "last_order_at", "tier"])
    with pytest.raises(UpliftError, match=r"^'lifetime_spend', 'last_order_at', 'tier' cannot be"):
        raw.train()
    raw.use(features=["age", "tier"], history=raw.document["history"] | {"fixed": ["tier"]})
    assert raw.train().data["live"]


def test_rows_that_cannot_be_learned_from_are_left_out_and_counted(raw):
    copy = "INSERT INTO sends SELECT customer_id, '{}', variant, {}, status FROM sends WHERE campaign = 'test 0' AND {};"
    raw.sql(
        copy.format("blast", "sent_at", "variant = 'coupon'")
        + copy.format("open", f"'{raw.shop.now - timedelta(days=3)}'", "customer_id <= 300")
        + copy.format("ancient", "'2001-01-01'", "customer_id <= 200")
        + copy.format("test 0", "sent_at + interval '2 days'", "customer_id <= 100")
        + "DELETE FROM orders WHERE ordered_at - (SELECT min(sent_at) FROM sends WHERE campaign = 'test 1') BETWEEN '3 days' AND '6 days';"
        + "DELETE FROM customers WHERE customer_id > 4500"
    )
    raw.use()
    result = raw.train()
    said = " ".join(result.warnings)
    for part in (
        "'blast', with no control",
        "300 history rows have a window that the",
        "200 history rows have a window that begins",
        "100 history rows repeat",
        "'test 1', when the outcome feed",
        "500 history rows are of customers",
    ):
        assert part in said
    assert result.data["n_rows"] == 5000


def test_a_model_keeps_its_own_features_and_a_recorded_log_gets_them_too(raw):
    raw.use(
        history=raw.document["history"]
        | {"source": "SELECT * FROM sends WHERE campaign = 'test 0'"}
    )
    raw.train()
    made = record(
        raw.context, "retail", "SELECT * FROM sends WHERE campaign = 'test 1'", "later"
    ).campaign
    assert (made.starts_at, made.invalid_reason) == (raw.shop.sends.sent_at.max(), None)
    raw.use(events={"orders": {"source": "orders", "time": "ordered_at", "days": [7]}})
    assert target(raw.context, "retail", raw.shop.now).campaign.model_id == 1


def test_any_select_may_use_the_time_of_the_run(cold):
    source = "SELECT *, ':as_of' AS text FROM customers WHERE id <= extract(day FROM :as_of) * 10 -- :as_of"
    cold.sql("ALTER TABLE opt_outs ADD at timestamptz")
    cold.apply(
        history=None,
        audience={"source": source, "exclude": "SELECT id FROM opt_outs WHERE at <= :as_of"},
    )
    assert cold.run(target, datetime.combine(date(2025, 1, 20), time())).data["n_audience"] == 200
    cold.apply(history=None, audience={"exclude": "SELECT id FROM opt_outs WHERE at <= :as_of"})
    cold.run(target)
    gone = min(cold.to_send())
    cold.sql(f"INSERT INTO opt_outs VALUES ({gone}, now())")
    assert gone not in cold.to_send() != set()
