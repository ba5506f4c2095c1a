"""Features from raw tables: what they earn, what is refused, and how fast they are built.

uv run python benchmarks/raw_tables.py profit|refusals|speed|scale
"""

import argparse
import subprocess
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from harness import UPLIFT, measure, sql, workspace
from retail import Retail
from uplift.program.settings import Program
from uplift_db.sources.drafting.draft import draft
from uplift_db.sources.drafting.given import NamedSources
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.features import features
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

RAW = NamedSources(
    audience="customers", exclude="opt_outs", sends="sends", events=("orders",), timezone="UTC"
)
DAYS = [7, 14, 30, 60, 90, 365]
SUMS = ["total", "quantity"]
TIMES = [datetime(2025, month, 1, tzinfo=UTC) for month in range(1, 12, 2)]


def profit() -> None:
    for seed in (101, 102, 103):
        with workspace(prefect=False) as (_, database):
            world = Retail(
                database, 60_000, seed, tests=3, warm_up=200, business_share=0.001
            ).apply()
            world.write("customers", world.shop.customers())
            document = tomllib.loads(draft(database.source, "raw", RAW).text)
            document["outcome"]["value"] = world.program.outcome.value
            apply(world.context, Program.model_validate(document | {"arms": world.program.arms}))
            earned = []
            for name in ("raw", "retail"):
                train(world.context, name, as_of=world.shop.now)
                earned.append(
                    world.true_profit(target(world.context, name, world.shop.now).campaign)
                )
            print(
                f"seed {seed}: raw {earned[0]:,.0f}, by hand {earned[1]:,.0f}: {earned[0] / earned[1]:.3f}",
                flush=True,
            )


def refusals() -> None:
    """Over sizes, lengths of log and numbers of campaigns, with a rate that age predicts."""
    rng, found = np.random.default_rng(0), []
    with workspace(prefect=False) as (_, database):
        for seed in range(101, 201):
            world = Retail(
                database,
                int(rng.choice([1500, 4000, 12_000])),
                seed,
                tests=int(rng.integers(1, 4)),
                warm_up=int(rng.choice([30, 100, 300])),
            )
            customers = world.shop.customers()
            keenness = np.log(world.shop.rate)
            customers["age"] = (
                42 + 10 * (keenness - keenness.mean()) + rng.normal(0, 12, len(keenness))
            ).round()
            world.write("customers", customers)
            left_out = draft(database.source, "raw", RAW).left_out
            found.append(
                {name: "later events" in left_out.get(name, "") for name in customers.columns[1:]}
            )
    print(f"Refused, of {len(found)} runs:\n{pd.DataFrame(found).sum().to_string()}")


def tables(database, customers: int, events: int) -> None:
    sql(
        database,
        f"""
        SELECT setseed(0.5); DROP TABLE IF EXISTS orders, sends, people;
        CREATE UNLOGGED TABLE people AS SELECT generate_series(1, {customers})::bigint AS id;
        CREATE UNLOGGED TABLE orders AS SELECT ceil(random() ^ 1.5 * {customers})::bigint AS id,
            timestamptz '2023-12-01' + i::float8 / {events} * interval '730 days' AS at, random() * 90 AS total, 1 + (i % 4)::int AS quantity
        FROM (SELECT generate_series(1, {events}) AS i) s;
        CREATE UNLOGGED TABLE sends AS SELECT id, at, CASE WHEN random() < 0.5 THEN 'none' ELSE 'x' END AS arm, (random() < 0.1)::int AS y
        FROM unnest(ARRAY{[str(t) for t in TIMES]}::timestamptz[]) at, people; ANALYZE
        """,
    )
    document = {
        "name": "p",
        "id": "id",
        "control": "none",
        "history": {"source": "sends", "arm": "arm", "time": "at", "outcome": "y"},
        "audience": {"source": "people"},
        "events": {"orders": {"source": "orders", "time": "at", "days": DAYS, "sum": SUMS}},
    }
    apply(Context(database), Program.model_validate(document))


def by_hand() -> dict[str, str]:
    """Queries for the same 20 features. The rows are counted and thrown away, not sent."""

    def aggregates(at: str) -> str:
        recent = [f"FILTER (WHERE o.at >= {at} - interval '{days} days')" for days in DAYS]
        parts = [
            f"{what} {when}"
            for when in recent
            for what in ("count(*)", *(f"sum({c})" for c in SUMS))
        ]
        return ", ".join(
            f"{part} AS f{i}" for i, part in enumerate([*parts, "max(o.at)", "min(o.at)"])
        )

    def one_campaign(moment: datetime) -> str:
        at = f"timestamptz '{moment}'"
        return f"SELECT * FROM sends s LEFT JOIN (SELECT id, {aggregates(at)} FROM orders o WHERE o.at < {at} GROUP BY id) f USING (id) WHERE s.at = {at}"

    return {
        "a lateral join on a covering index": f"SELECT * FROM sends s, LATERAL (SELECT {aggregates('s.at')} FROM orders o WHERE o.id = s.id AND o.at < s.at) f",
        "one GROUP BY per campaign": " UNION ALL ".join(map(one_campaign, TIMES)),
    }


def speed() -> None:
    with workspace(prefect=False) as (home, database):
        tables(database, 1_000_000, 20_000_000)
        ours = measure(*UPLIFT, "features", "p", "--history", "--output", home / "f.parquet")
        print(f"ours {ours}", flush=True)
        sql(database, "CREATE INDEX ON orders (id, at) INCLUDE (total, quantity)")
        with database.store.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
                "VACUUM ANALYZE"
            )
        for name, query in by_hand().items():
            started = time.perf_counter()
            sql(database, f"SET LOCAL work_mem = '1GB'; EXPLAIN (ANALYZE, TIMING OFF) {query}")
            seconds = time.perf_counter() - started
            print(f"{name}: {seconds:.1f} s, {seconds / ours.seconds:.1f} times", flush=True)

        tables(database, 20_000, 400_000)
        started = time.perf_counter()
        features(Context(database), "p", home / "f.parquet", history=True)
        seconds = time.perf_counter() - started
        for table, columns in (("orders", ["id", "at", *SUMS]), ("sends", ["id", "at"])):
            rows = sql(
                database, f"SELECT {', '.join(columns).replace('at', 'at::timestamp')} FROM {table}"
            )
            pd.DataFrame(rows, columns=columns).to_csv(home / f"{table}.csv", index=False)
        peer = [
            "uv",
            "run",
            "--script",
            Path(__file__).with_name("with_featuretools.py"),
            home,
            *map(str, DAYS),
        ]
        theirs = float(subprocess.check_output(peer))
    print(
        f"20,000 customers, in process: ours {seconds:.2f} s, Featuretools {theirs:.1f} s, {theirs / seconds:.1f} times"
    )


def scale() -> None:
    with workspace(prefect=False) as (home, database):
        for events in (20_000_000, 200_000_000):
            tables(database, 1_000_000, events)
            cost = measure(*UPLIFT, "features", "p", "--history", "--output", home / "f.parquet")
            print(f"{events:,} events: {cost}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (profit, refusals, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
