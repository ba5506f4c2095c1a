"""Time and memory of whole commands, beside hand-written pipelines on the same Postgres.

uv run --no-dev --group peers python benchmarks/speed.py main|memory|scale|limits|shapes|load|lookups|idle
"""

import argparse
import statistics
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from harness import UPLIFT, Cost, measure, sql, workspace
from shapes import MAIN, OTHERS, REVIEWED, START, Shape
from uplift_db.postgres.sql import verbatim


def loop(name: str, program: Path) -> None:
    commands = {
        "apply": ["apply", program],
        "train": ["train", name],
        "score": ["score", name],
        "target": ["target", name, "--as-of", START],
        "review": ["review", name, "--as-of", REVIEWED],
        "report": ["report", name],
    }
    for step, arguments in commands.items():
        print(f"{name:9} {step:8} {measure(*UPLIFT, *arguments)}", flush=True)


def main_case() -> None:
    def pipeline(kind: str) -> Cost:
        sql(database, f"DROP TABLE IF EXISTS {kind}")
        script = Path(__file__).with_name("pipelines.py")
        return measure(sys.executable, script, kind, database.store.url)

    with workspace() as (home, database):
        loop("main", MAIN.create(database, home, "main"))
        print(f"report size {(home / 'reports' / 'main.html').stat().st_size / 1e6:.2f} MB")
        rounds: dict[str, list[Cost]] = {"ours": [], "expert": []}
        for name in ("first", "second", "third"):
            file = home / f"{name}.toml"
            file.write_text((home / "main.toml").read_text().replace('"main"', f'"{name}"'))
            measure(*UPLIFT, "apply", file)
            rounds["ours"].append(measure(*UPLIFT, "train", name) + measure(*UPLIFT, "score", name))
            rounds["expert"].append(pipeline("expert"))
        rounds |= {kind: [pipeline(kind)] for kind in ("floor", "usual")}
    medians = {kind: statistics.median(c.seconds for c in costs) for kind, costs in rounds.items()}
    for kind, costs in rounds.items():
        print(f"{kind:7}", *costs, f" {medians[kind] / medians['ours']:.2f} times ours")


def in_memory() -> None:
    from xgboost import XGBRegressor

    import peers
    import uplift

    def seconds(work) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    rng = np.random.default_rng(0)
    X = rng.random((1_000_000, 20))
    x, treated = X.T, rng.integers(0, 2, len(X))
    effect = 0.08 * x[4] * (x[0] > 0.4) + 0.03 * x[1] - 0.02
    base = 0.04 + 0.15 * x[0] * x[1] + 0.05 * (x[2] > 0.6) + 0.03 * np.sin(6 * x[3])
    y = (rng.random(len(X)) < base + treated * effect).astype(float)
    uplift.UpliftModel(0).fit(X[:500], treated[:500], y[:500])  # Imports, for both sides.
    peers.causalml_x(X[:500], treated[:500], y[:500], 0.5)
    peers.econml_forest(X[:500], treated[:500], y[:500], 0.5)

    def compare(title: str, ours, theirs: dict) -> str:
        """Returns the name of the fastest peer."""
        mine, times = seconds(ours), {name: seconds(work) for name, work in theirs.items()}
        listed = ", ".join(f"{name} {value:.1f} s" for name, value in times.items())
        print(
            f"{title}: {mine:.1f} s; {listed}; {min(times.values()) / mine:.1f} times", flush=True
        )
        return min(times, key=times.get)

    boosters = {"LightGBM": peers.lightgbm(), "XGBoost": XGBRegressor()}
    for share in (0.5, None):
        faster = compare(
            f"XLearner, propensity {'given' if share else 'estimated'}",
            lambda share=share: uplift.XLearner(0).fit(X, treated, y, share).predict(X),
            {
                name: lambda m=model, share=share: peers.causalml_x(X, treated, y, share, m)(X)
                for name, model in boosters.items()
            },
        )
        boosters = {faster: boosters[faster]}
    few = X[:200_000], treated[:200_000], y[:200_000], 0.5
    compare(
        "auto, 200,000 rows",
        lambda: uplift.UpliftModel(0).fit(*few).predict(few[0]),
        {"causal forest": lambda: peers.econml_forest(*few)(few[0])},
    )
    small = X[:5000], treated[:5000], y[:5000], 0.5
    compare(
        "auto, 5,000 rows",
        lambda: uplift.UpliftModel(0).fit(*small),
        {"BCF": lambda: peers.bcf(*small)},
    )
    print(f"evaluate: {seconds(lambda: uplift.evaluate(effect, treated, y, 0)):.2f} s")


def scale() -> None:
    for history, audience in ((1_000_000, 2_000_000), (10_000_000, 20_000_000)):
        with workspace() as (home, database):
            measure(*UPLIFT, "apply", Shape(history, audience).create(database, home, "p"))
            print(f"train  {history:>10,} {measure(*UPLIFT, 'train', 'p')}", flush=True)
            cost = measure(*UPLIFT, "target", "p")
            print(f"target {audience:>10,} {cost} {cost.seconds / audience * 1e6:.2f} s a million")
            cost = measure(*UPLIFT, "record", "p", "--source=history", "--campaign=again")
            print(f"record {history:>10,} {cost}", flush=True)


def limits() -> None:
    """Each stated limit of size. A command fails past an hour, or 20 GB of data segments."""
    capped = ["timeout", "1h", "prlimit", "--data=20000000000", *UPLIFT]
    for name, shape in {
        "1,000 features": Shape(120_000, 100_000, numbers=1000),
        "32 arms": Shape(400_000, 1_000_000, arms=31),
        "100M customers": Shape(100_000, 100_000_000, numbers=5),
    }.items():
        with workspace() as (home, database):
            measure(*UPLIFT, "apply", shape.create(database, home, "p"))
            for step in ("train", "target"):
                print(f"{name:15} {step:7} {measure(*capped, step, 'p')}", flush=True)


def copy(database, statement: str, path: Path, mode: str) -> None:
    with database.store.begin() as connection, path.open(mode) as file:
        connection.connection.cursor().copy_expert(statement, file, 1 << 20)


def load() -> None:
    """The wide file, beside DuckDB's own read of it and a COPY of it into a ready table."""
    with workspace(prefect=False) as (home, database):
        replace(OTHERS["wide"], history=1).create(database, home, "p")
        copy(database, "COPY audience TO STDOUT CSV HEADER", path := home / "a.csv", "wb")
        sql(database, "TRUNCATE audience")
        started = time.perf_counter()
        duckdb.execute("CREATE TABLE t AS FROM read_csv(?)", [str(path)])
        read = time.perf_counter() - started
        copy(database, "COPY audience FROM STDIN CSV HEADER", path, "rb")
        theirs = time.perf_counter() - started
        ours = measure(*UPLIFT, "load", path, "--table", "loaded")
    print(f"DuckDB {read:.1f} s, with the COPY {theirs:.1f} s; ours {ours}")
    print(f"{ours.seconds / theirs:.2f} times")


def shapes() -> None:
    with workspace() as (home, database):
        for name, shape in OTHERS.items():
            loop(name, shape.create(database, home, name))
            copy(database, "COPY audience TO STDOUT CSV HEADER", home / "a.csv", "wb")
            sql(database, "UPDATE orders SET at = at + interval '5 years'")
            others = {
                "load": ["load", home / "a.csv", "--table", "loaded", "--replace"],
                "init": [
                    "init",
                    name,
                    "--history=history",
                    "--audience=audience",
                    "--output",
                    home / f"{name}.draft",
                ],
                "record": ["record", name, "--source=history", "--campaign=again"],
                "cycle": ["cycle", name],  # With nothing to learn; released.py times one that has.
                "export": ["export", name],
                "forget": ["forget", sql(database, "SELECT id FROM audience LIMIT 1")[0][0]],
                "prune": ["prune", name],
            }
            for step, arguments in others.items():
                print(f"{name:9} {step:8} {measure(*UPLIFT, *arguments)}", flush=True)


def idle() -> None:
    """Small commands after the first, with `serve` and with nothing running."""
    for served in (True, False):
        with workspace(prefect=served) as (home, database):
            measure(*UPLIFT, "apply", OTHERS["small"].create(database, home, "p"))
            measure(*UPLIFT, "train", "p")
            for step in ("train", "score", "review"):
                seconds = statistics.median(measure(*UPLIFT, step, "p").seconds for _ in range(3))
                print(f"{'serve' if served else 'nothing':8} {step:7} {seconds:.2f} s", flush=True)


def lookups() -> None:
    from uplift_flows.context import Context
    from uplift_flows.steps.target import target

    with workspace() as (home, database):
        measure(*UPLIFT, "apply", Shape(20_000, 500_000, numbers=5).create(database, home, "p"))
        measure(*UPLIFT, "train", "p")
        for past in range(19, -1, -1):
            target(Context(database), "p", datetime.now(UTC) - timedelta(days=14 * past))
        with database.begin() as connection:
            for view in ("assignments", "targeting"):
                times = []
                for customer in range(1, 500_000, 5000):
                    started = time.perf_counter()
                    verbatim(
                        connection, f"SELECT * FROM uplift.{view} WHERE customer_id = '{customer}'"
                    ).all()
                    times.append(time.perf_counter() - started)
                print(f"one customer in {view}: {1000 * statistics.median(times):.1f} ms")
        query = (
            "SELECT campaign, customer_id, arm FROM uplift.targeting WHERE program = 'p' AND send"
        )
        plan = pd.Series([row[0] for row in sql(database, f"EXPLAIN ANALYZE {query}")])
        read = plan.str.contains(" on _assignments_") & ~plan.str.contains("never executed")
        print(f"the sender's query reads {read.sum()} partition; {plan.iloc[-1]}")
        for arguments in (["--help"], ["status"]):
            print(f"{arguments[0]}: {measure(*UPLIFT, *arguments).seconds:.2f} s")


if __name__ == "__main__":
    parts = {
        "main": main_case,
        "memory": in_memory,
        "scale": scale,
        "limits": limits,
        "shapes": shapes,
        "load": load,
        "lookups": lookups,
        "idle": idle,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
