"""Each mishap of a sender, a feed or a history, through `cycle`, beside a clean campaign.

uv run python benchmarks/mishaps.py [--seeds 101 102 103] [--only TEXT]
"""

import argparse
import copy
import uuid
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness import workspace
from retail import Retail
from uplift.simulate.retailer import Sender
from uplift_db.database import Database
from uplift_db.postgres.sql import verbatim
from uplift_flows.context import Context
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.review import review
from uplift_flows.steps.train import train

CUSTOMERS, DAYS = 40_000, 17


@dataclass(frozen=True)
class Mishap:
    named_by: str = ""
    """What the message must hold."""
    sender: Sender = field(default_factory=Sender)
    feed: str = ""
    """SQL that breaks the orders; `{}` is the campaign's start."""
    history: str = ""


def during(first: float, days: float) -> str:
    return f"ordered_at - '{{0}}' BETWEEN '{first} days' AND '{first + days} days'"


def missing(first: float, days: float, share: float = 1) -> Mishap:
    return Mishap(
        "missing rows",
        feed=f"DELETE FROM orders WHERE {during(first, days)} AND order_id % 100 < {100 * share}",
    )


def twice(first: float, days: float) -> Mishap:
    return Mishap(
        "twice", feed=f"INSERT INTO orders SELECT * FROM orders WHERE {during(first, days)}"
    )


def one_order(amount: float, role: str) -> Mishap:
    customer = f"SELECT min(customer_id)::int FROM uplift.assignments WHERE role = '{role}'"
    return Mishap(
        "cannot decide",
        feed=f"INSERT INTO orders VALUES (-1, ({customer}), timestamptz '{{0}}' + '2 days', {amount}, 'home')",
    )


def buyers(every: int) -> Mishap:
    whom = f"customer_id % {every} = 7"
    return Mishap(
        "cannot decide",
        feed=f"UPDATE orders SET total = 100 * total WHERE {whom}",
        history=f"UPDATE tests SET spend = 100 * spend WHERE {whom}",
    )


MISHAPS = {
    "clean": Mishap(),
    **{
        f"{s:.0%} of the holdout mailed": Mishap("also contacted", Sender(holdout_share=s))
        for s in (0.2, 0.6, 1)
    },
    **{f"{d} days late": Mishap("went out late", Sender(delay_days=d)) for d in (1, 2)},
    **{f"{s:.0%} sent": Mishap("of the list", Sender(sent_share=s)) for s in (0.8, 0.6, 0.3)},
    "30% bounced": Mishap("delivered", Sender(bounce_share=0.3)),
    "1 day missing": missing(2, 1),
    "3 days missing": missing(0, 3),
    "4.9 days missing, from noon": missing(3.5, 4.9),
    "95% of a week missing": missing(4, 7, 0.95),
    "70% of a week missing": missing(4, 7, 0.7),
    "no orders in the window": Mishap("feed", feed=f"DELETE FROM orders WHERE {during(0, 14)}"),
    "a dead feed, one row ahead": Mishap(
        "stalled",
        feed=f"DELETE FROM orders WHERE {during(6, 99)}; INSERT INTO orders VALUES (-1, 1, timestamptz '{{0}}' + '17.5 days', 9, 'home')",
    ),
    "2 days loaded twice": twice(3, 2),
    "everything loaded twice": twice(-999, 9999),
    "25 business buyers": buyers(1600),
    "100 business buyers": buyers(400),
    "10,000 in the holdout": one_order(1e4, "holdout"),
    "1e9 among the treated": one_order(1e9, "treated"),
    "50,000 in the history's control": Mishap(
        "cannot decide",
        history="UPDATE tests SET spend = 50000 WHERE ctid = (SELECT min(ctid) FROM tests WHERE arm = 'none')",
    ),
    "a history that was not random": Mishap(
        "estimated instead",
        history="DELETE FROM tests WHERE arm = 'coupon' AND orders_90d = 0 AND customer_id % 3 > 0",
    ),
    "30% under both arms": Mishap(
        "two arms",
        history="CREATE TEMP TABLE t ON COMMIT DROP AS SELECT * FROM tests WHERE customer_id % 10 < 3; UPDATE t SET arm = CASE arm WHEN 'none' THEN 'coupon' ELSE 'none' END; INSERT INTO tests TABLE t",
    ),
}


def cloned(world: Retail, admin: Database) -> Retail:
    """The same retailer, random numbers included, over a copy of its database."""
    store, name = world.context.database.store, f"d{uuid.uuid4().hex}"
    store.engine.dispose()
    on_server(admin, f"CREATE DATABASE {name} TEMPLATE {store.options['dbname']}")
    twin = copy.copy(world)
    twin.shop, twin.context = (
        copy.deepcopy(world.shop),
        Context(Database(f"{store.url.rsplit('/', 1)[0]}/{name}")),
    )
    return twin


def on_server(admin: Database, statement: str) -> None:
    with admin.store.connect() as connection:
        verbatim(connection.execution_options(isolation_level="AUTOCOMMIT"), statement)


def suffer(world: Retail, first, mishap: Mishap) -> dict:
    context = world.context
    world.send(first, mishap.sender)
    world.advance(DAYS)
    world.sql("CREATE TABLE whole AS TABLE orders")
    for damage in filter(None, (mishap.feed, mishap.history)):
        world.sql(damage.format(first.starts_at))
    result = cycle(context, "retail", world.shop.now)
    said, reviews = result.summary(), result.summary().data["review"]["reviews"]
    found = {
        "profit": world.true_profit(result.targeted.campaign),
        "verdict": reviews[0]["verdict"] if reviews else "not due",
        "lift": reviews[0]["realized_lift"] if reviews else None,
        "blamed": bool(reviews and reviews[0]["shifted"]),
        "named": mishap.named_by in " ".join(said.lines + said.warnings),
    }
    if mishap.feed:
        world.sql("TRUNCATE orders; INSERT INTO orders TABLE whole")
        again = review(context, "retail", campaign=first.name, again=True)
        found["mended_lift"] = again.summary().data["reviews"][0]["realized_lift"]
    return found


def trials(admin: Database, seed: int, only: str) -> pd.DataFrame:
    on_server(admin, f"CREATE DATABASE seed{seed}")
    world = Retail(
        Database(f"{admin.store.url.rsplit('/', 1)[0]}/seed{seed}"), CUSTOMERS, seed
    ).apply()
    train(world.context, "retail")
    first, rows = cycle(world.context, "retail", world.shop.now).targeted.campaign, {}
    for name, mishap in MISHAPS.items():
        if name == "clean" or only in name:
            twin = cloned(world, admin)
            rows[name] = suffer(twin, first, mishap)
            on_server(
                admin, f"DROP DATABASE {twin.context.database.store.options['dbname']} WITH (FORCE)"
            )
            print(seed, name, rows[name], flush=True)
    table = pd.DataFrame(rows).T
    clean = table.loc["clean"]
    mended = [
        np.nan if pd.isna(lift) else np.isclose(lift, clean.lift)
        for lift in table.get("mended_lift", table.lift * np.nan)
    ]
    return table.assign(share=table.profit / clean.profit, mended=mended)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--only", default="", help="mishaps whose name holds this")
    args = parser.parse_args()
    with workspace(prefect=False) as (_, database):
        table = pd.concat(trials(database, seed, args.only) for seed in args.seeds)
    by_mishap = table.groupby(level=0, sort=False).agg(
        share=("share", "mean"),
        worst=("share", "min"),
        blamed=("blamed", "sum"),
        named=("named", "sum"),
        mended=("mended", "sum"),
        verdicts=("verdict", " ".join),
    )
    print(by_mishap.infer_objects().to_string(float_format="{:.2f}".format))
