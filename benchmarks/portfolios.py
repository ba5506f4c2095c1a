"""Several programs over the same customers.

uv run python benchmarks/portfolios.py races      # limits under races, kills and late approvals
uv run python benchmarks/portfolios.py priority   # true profit against every fixed priority order
uv run python benchmarks/portfolios.py speed      # one joint target against three separate ones
uv run python benchmarks/portfolios.py year       # a target as a year of contacts piles up
"""

import argparse
import multiprocessing
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from itertools import permutations
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa

from harness import UPLIFT, measure, sql, workspace
from shapes import Shape
from uplift.campaign.shared import holdout_draw
from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift.program.reading import read_definition
from uplift.program.settings import Program
from uplift.simulate.cafe import Cafe
from uplift_db.database import Database
from uplift_db.files.table import write_table
from uplift_db.sources.keys import key_of
from uplift_db.store import frozen
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.apply_portfolio import apply_portfolio
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

VALUE = 10
ARMS = {
    "coupon": {"cost": 0.4, "channel": "email"},
    "winback": {"cost": 0.3, "channel": "sms"},
    "news": {"cost": 0.05, "channel": "email"},
}


def effects(cafe):
    news = 0.06 * (1 - cafe.baseline) * (0.3 + cafe.customers.app_user.to_numpy())
    return {"coupon": cafe.effect, "winback": cafe.shifted_effect, "news": news}


def write(database, table, frame):
    write_table(database.source, table, pa.Table.from_pandas(frame).to_reader(), "replace")


def open_programs(database, n, rng, tested=60_000, **changes):
    """Three programs over a café's customers, each trained on a test of its own."""
    context = Context(database)
    write(database, "customers", Cafe.open(n, rng).customers)
    sql(database, "CREATE TABLE orders (customer_id bigint, at timestamptz)")
    for name, arm in ARMS.items():
        cafe, given = Cafe.open(tested, rng), rng.random(tested) < 0.5
        bought = rng.random(tested) < cafe.baseline + given * effects(cafe)[name]
        write(database, name, cafe.customers.assign(arm=np.where(given, name, "none"), y=bought))
        document = {
            "name": name,
            "id": "customer_id",
            "features": list(cafe.customers.columns[1:]),
            "control": "none",
            "timezone": "UTC",
            "history": {"source": name, "arm": "arm", "outcome": "y", "randomized": True},
            "audience": {"source": "customers"},
            "outcome": {"value": VALUE, "source": "orders", "time": "at", "window_days": 7},
            "arms": {name: arm},
        }
        for section, more in changes.get(name, {}).items():
            document[section] = document.get(section, {}) | more
        apply(context, Program.model_validate(document))
        train(context, name)
    return context


def join(context, **limits):
    portfolio = Portfolio.model_validate({"portfolio": "crm", "programs": list(ARMS)} | limits)
    apply_portfolio(context, portfolio)
    return portfolio


def act(step, arguments):
    with suppress(UpliftError):
        step(Context(Database.from_environment()), *arguments)


def races(rounds=100):
    rng, processes, done = (
        np.random.default_rng(101),
        multiprocessing.get_context("forkserver"),
        Counter(),
    )
    processes.set_forkserver_preload(["portfolios"])
    short = {"outcome": {"window_days": 2}}
    changes = {
        "coupon": short | {"campaign": {"approval": True}},
        "winback": short | {"arms": {"winback": ARMS["winback"] | {"eligible": "app_user"}}},
        "news": short,
    }
    with workspace(prefect=False) as (_, database):
        context = open_programs(database, 2000, rng, 10_000, **changes)
        caps = [{"contacts": 2, "days": 7}, {"contacts": 1, "days": 4, "channel": "email"}]
        portfolio = join(
            context, caps=caps, budget={"amount": 300, "per": "week"}, holdout={"share": 0.1}
        )
        for index in range(rounds):
            steps = [
                (
                    target,
                    (
                        str(name),
                        database.now() + timedelta(days=int(rng.integers(7))),
                        f"{index}.{k}",
                    ),
                )
                for k, name in enumerate(rng.choice([*ARMS, "crm", "crm"], 3))
            ]
            recent = sql(
                database,
                "SELECT program, campaign, status FROM uplift.campaigns WHERE status <> 'cancelled' ORDER BY created_at DESC LIMIT 12",
            )
            for program, campaign, status in recent:
                if rng.random() < (0.3 if status == "draft" else 0):
                    steps.append((approve, (program, campaign)))
                if rng.random() < 0.04:
                    steps.append((cancel, (program, campaign, bool(rng.random() < 0.5))))
            running = [processes.Process(target=act, args=step) for step in steps]
            for process in running:
                process.start()
            if rng.random() < 0.5:
                time.sleep(rng.uniform(0, 0.8))
                done["killed"] += (victim := running[rng.integers(len(running))]).is_alive()
                victim.kill()
            for process in running:
                process.join()
                done["crashed"] += process.exitcode > 0
            done.update(step.__name__ for step, _ in steps)
            done.update(breaches(context, portfolio))
            print(index + 1, dict(done), flush=True)
            if rng.random() < 0.25:  # A week passes.
                times = ["as_of", "starts_at", "ends_at", "busy_until", "send_until", "closed_at"]
                earlier = ", ".join(f"{t} = {t} - interval '7 days'" for t in times)
                sql(database, f"UPDATE uplift._campaigns SET {earlier}")
        print(sql(database, "SELECT status, count(*) FROM uplift.campaigns GROUP BY 1"))


def breaches(context, portfolio):
    """Counted from the public views alone, but for the holdout's draw."""
    database = context.database
    columns = "customer_id::bigint, starts_at::date - date '2000-01-01', channel, program"
    rows = pd.DataFrame(
        sql(database, f"SELECT {columns} FROM uplift.contacts"),
        columns=["id", "day", "channel", "program"],
    )
    found = {"over a cap": 0}
    for cap in portfolio.caps:
        own = rows[rows.channel == cap.channel] if cap.channel else rows
        own = own.sort_values(["id", "day"])
        found["over a cap"] += int((own.groupby("id").day.diff(cap.contacts) < cap.days).sum())
    weeks = sql(
        database,
        "SELECT sum(planned_cost) FROM uplift.spend GROUP BY date_trunc('week', starts_at)",
    )
    found["over the budget"] = sum(spent > portfolio.budget.amount + 1e-3 for (spent,) in weeks)
    everyone = f"SELECT customer_id, app_user, {key_of('customer_id::text')} FROM customers"
    customers = pd.DataFrame(sql(database, everyone), columns=["id", "app_user", "key"])
    held = holdout_draw(portfolio, customers.key.to_numpy(), None) < portfolio.holdout.share
    found["in the holdout"] = int(rows.id.isin(customers.id[held]).sum())
    found["outside a rule"] = int(
        rows[rows.program == "winback"].id.isin(customers.id[~customers.app_user]).sum()
    )
    return found


def priority(n=20_000, weeks=13):
    """Each week every order is tried on the same customers, and withdrawn again."""
    rng = np.random.default_rng(101)
    with workspace(prefect=False) as (_, database):
        context = open_programs(database, n, rng)
        for contacts in (1, 2):
            join(context, caps=[{"contacts": contacts, "days": 7}])
            earned = Counter()
            for week in range(weeks):
                write(database, "customers", (cafe := Cafe.open(n, rng)).customers)
                moment = database.now() + timedelta(weeks=week + 1)
                for order in [("crm",), *permutations(ARMS)]:
                    campaign = f"{contacts} {week} {' '.join(order)}"
                    for name in order:
                        target(context, name, moment, campaign)
                    for made in (
                        c for name in ARMS for c in context.campaigns(name) if c.name == campaign
                    ):
                        table = frozen.columns(database, made, ["customer_id", "arm"]).to_pandas()
                        sent = table.customer_id[table.arm > 0].astype(int) - 1
                        earned[order] += np.sum(
                            VALUE * effects(cafe)[made.program][sent] - ARMS[made.program]["cost"]
                        )
                        cancel(context, made.program, campaign, unsent=True)
            ours, (order, best) = earned.pop(("crm",)), earned.most_common(1)[0]
            print(
                f"{contacts} a week: {ours:,.0f}; {order}: {best:,.0f}; {ours / best:.3f} times; the worst order {min(earned.values()):,.0f}",
                flush=True,
            )


def speed():
    with workspace() as (home, database):
        text = Shape(200_000, 2_000_000).create(database, home, "main").read_text()
        context = Context(database)
        for index, name in enumerate(ARMS):
            (file := home / "main.toml").write_text(
                text.replace('"main"', f'"{name}"').replace("value = 10", f"value = {10 + index}")
            )
            apply(context, read_definition(file))
            train(context, name)
        apart = reduce(
            add, (measure(*UPLIFT, "target", name, "--campaign", "apart") for name in ARMS)
        )
        for name in ARMS:
            cancel(context, name, "apart", unsent=True)
        join(
            context,
            caps=[{"contacts": 2, "days": 7}],
            budget={"amount": 4e5},
            holdout={"share": 0.05},
        )
        together = measure(*UPLIFT, "target", "crm")
        print(f"apart {apart}; together {together}: {together.seconds / apart.seconds:.2f} times")


def year(n=50_000):
    with workspace(prefect=False) as (_, database):
        context = open_programs(database, n, np.random.default_rng(101), 20_000)
        join(context, caps=[{"contacts": 2, "days": 7}])
        seconds = []
        for week in range(52):
            started = time.perf_counter()
            target(context, "crm", database.now() + timedelta(weeks=week))
            seconds.append(time.perf_counter() - started)
        print(
            f"weeks 2 to 8: {np.median(seconds[1:8]):.2f} s; the last 7: {np.median(seconds[-7:]):.2f} s"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (races, priority, speed, year)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
