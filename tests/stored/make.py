"""Dump what this release stores: PYTHONPATH=tests python tests/stored/make.py URL_OF_AN_EMPTY_DB.

Run it once per release that changes a format, against the oldest Postgres supported, and never
replace an earlier release's dump.
"""

import lzma
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from support import Shop, day
from uplift.program.portfolio import Portfolio
from uplift_db.database import Database
from uplift_flows.context import Context
from uplift_flows.steps.apply_portfolio import apply_portfolio
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.together import review_together
from uplift_flows.steps.train import train

shop = Shop(Context(Database(sys.argv[1]))).open(700)
shop.sql("UPDATE customers SET a = round(a::numeric, 2), b = round(b::numeric, 2)")
shop.sql("UPDATE tests SET a = round(a::numeric, 2), b = round(b::numeric, 2)")
for name in ("x", "t", "s"):
    few = {"source": "SELECT * FROM customers WHERE id <= 50"}
    shop.apply(name=name, features=["a"], model={"learner": name}, audience=few)
    train(shop.context, name)
    score(shop.context, name)
shop.trained().run(score)
for start, name in ((0, "done"), (16, "open")):
    shop.run(review, day(start))
    shop.run(target, day(start), name)
    shop.respond(name)

# A program with today's defaults, a follow-up and a side effect, in a portfolio.
start = day(-200)
shop.sql(
    f"""
    CREATE TABLE log AS SELECT *, timestamptz '{start}' AS at FROM tests;
    CREATE TABLE visits AS SELECT id, at FROM log WHERE y
        UNION ALL SELECT id, at + id % 150 * interval '1 day' FROM log;
    CREATE TABLE complaints AS SELECT id, at FROM log WHERE arm = 'coupon' AND b > 0.5
        UNION ALL SELECT id, at + id % 150 * interval '1 day' FROM log WHERE id % 2 = 0;
    CREATE TABLE mailed (id bigint, at timestamptz)
    """
)
visits = {"source": "visits", "time": "at"}
shop.apply(
    name="auto",
    history={"source": "log", "time": "at", "fixed": ["a", "b", "region"]},
    outcome=visits,
    side_effects={"complaints": {"source": "complaints", "time": "at", "value": -1}},
    delivery={"source": "mailed"},
    campaign={"holdout": "auto"},
    model={"learner": "auto"},
)
crm = {
    "portfolio": "crm",
    "programs": ["auto"],
    "caps": [{"contacts": 1, "days": 7}],
    "budget": {"amount": 5000, "per": "year"},
    "holdout": {"share": 0.2},
    "outcome": visits,
}
apply_portfolio(shop.context, Portfolio.model_validate(crm))
train(shop.context, "auto")
target(shop.context, "crm", day(-130), "together")
shop.sql(
    "INSERT INTO mailed SELECT customer_id::int, starts_at FROM uplift.assignments "
    "WHERE program = 'auto' AND arm = 'coupon'"
)
review_together(shop.context, shop.context.portfolio("crm"))
train(shop.context, "auto")
score(shop.context, "auto")

options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
dump = subprocess.check_output(["pg_dump", *options, sys.argv[1]], text=True)
plain = "".join(line for line in dump.splitlines(True) if not line.startswith(("\\", "--")))
path = Path(__file__).with_name(f"{version('uplift-campaigns')}.sql.xz")
path.write_bytes(lzma.compress(plain.encode()))
