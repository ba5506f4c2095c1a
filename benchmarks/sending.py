"""Senders at work: eight that share a list, and one that reads among many stored campaigns.

uv run python benchmarks/sending.py claims
PYTHONPATH=tests uv run python benchmarks/sending.py stored    # on the system's Postgres, with JIT
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

from harness import sql, workspace
from uplift.program.settings import Program
from uplift_db.database import Database
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.target import target

SENDERS, LISTED, BATCH = 8, 1_000_000, 2000
QUERY = "SELECT campaign, customer_id, arm FROM uplift.targeting WHERE program = 'p' AND send"


def program(database: Database, customers: int, opt_outs: int) -> Context:
    """A cold start, so that half of the customers are listed."""
    sql(
        database,
        f"CREATE TABLE customers AS SELECT i::bigint AS id, random() AS x FROM generate_series(1, {customers + opt_outs}) i;"
        f"CREATE TABLE opt_outs AS SELECT id, clock_timestamp() AS at FROM customers WHERE id > {customers};"
        "CREATE TABLE orders (id bigint, at timestamptz); CREATE TABLE sent (customer_id text, at timestamptz DEFAULT statement_timestamp()); ANALYZE",
    )
    document = {
        "name": "p",
        "id": "id",
        "features": ["x"],
        "control": "none",
        "audience": {"source": "customers", "exclude": "opt_outs"},
        "outcome": {"source": "orders", "time": "at", "window_days": 7},
        "arms": {"offer": {}},
    }
    apply(context := Context(database), Program.model_validate(document))
    return context


def claims() -> None:
    rng = random.Random(0)
    with workspace(prefect=False) as (_, database):
        context = program(database, 2 * LISTED, 10_000)
        target(context, "p", campaign="c")
        sql(
            database,
            "CREATE ROLE sender LOGIN PASSWORD 'sender'; GRANT USAGE ON SCHEMA uplift TO sender;"
            "GRANT EXECUTE ON FUNCTION uplift.claim TO sender; GRANT INSERT ON sent TO sender",
        )
        url = f"postgresql://sender:sender@{database.store.url.split('@')[1]}"
        command = [sys.executable, Path(__file__).with_name("sender.py"), url, "p", str(BATCH)]

        def start() -> subprocess.Popen:
            return subprocess.Popen(command, stdout=subprocess.PIPE)

        started, senders, kills = time.perf_counter(), [start() for _ in range(SENDERS)], 0
        while sql(database, "SELECT count(*) FROM sent")[0][0] < 0.9 * LISTED:
            victim = senders.pop(rng.randrange(SENDERS))
            victim.stdout.readline()
            victim.kill()
            victim.wait()
            senders.append(start())
            kills += 1
            ids = ", ".join(f"({rng.randrange(1, 2 * LISTED)})" for _ in range(300))
            sql(database, f"INSERT INTO opt_outs (id) VALUES {ids}")
            sql(
                database, "UPDATE opt_outs SET at = clock_timestamp() WHERE at IS NULL"
            )  # After the commit.
            time.sleep(0.3)
        cancel(context, "p", "c")
        cancelled = database.now()
        for sender in senders:
            sender.communicate()
        seconds = time.perf_counter() - started
        listed = "uplift.assignments WHERE arm = 'offer'"
        counts = {
            "claimed": "SELECT count(*) FROM sent",
            "twice": "SELECT count(*) - count(DISTINCT customer_id) FROM sent",
            "after an opt-out": "SELECT count(*) FROM sent s JOIN opt_outs o ON o.id::text = customer_id WHERE s.at > o.at",
            "after the cancel": f"SELECT count(*) FROM sent WHERE at > '{cancelled}'",
            "marked but lost": f"SELECT count(claimed_at) - (SELECT count(*) FROM sent) FROM {listed}",
            # A killed sender's rows have a better rank than those still being claimed at the end.
            "passed over": f"SELECT count(*) FROM (SELECT * FROM {listed} ORDER BY rank LIMIT {0.8 * LISTED}) a "
            "WHERE claimed_at IS NULL AND customer_id NOT IN (SELECT id::text FROM opt_outs)",
        }
        found = ", ".join(
            f"{sql(database, query)[0][0]:,} {name}" for name, query in counts.items()
        )
        print(f"{seconds:.0f} s, {kills} senders killed: {found}")


def stored() -> None:
    import servers

    def seconds() -> float:
        times = []
        for _ in range(9):
            started = time.perf_counter()
            sql(database, QUERY)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    for customers in (20_000, 100_000):
        with workspace(prefect=False), servers.postgres() as cluster:
            database = Database(cluster.url())
            context = program(database, customers, 100_000)
            target(context, "p")
            one = seconds()
            for week in range(1, 156):
                target(context, "p", database.now() - timedelta(weeks=week))
            sql(database, "ANALYZE")
            many, [[jit]] = seconds(), sql(database, "SELECT pg_jit_available()")
            print(
                f"{customers:,} customers, JIT {jit}: {one:.3f} s with 1 campaign, {many:.3f} s with 156: {many / one:.2f}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (claims, stored)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
