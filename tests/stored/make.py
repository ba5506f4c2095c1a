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
from uplift_db.database import Database
from uplift_flows.context import Context
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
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

options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
dump = subprocess.check_output(["pg_dump", *options, sys.argv[1]], text=True)
plain = "".join(line for line in dump.splitlines(True) if not line.startswith(("\\", "--")))
path = Path(__file__).with_name(f"{version('uplift-campaigns')}.sql.xz")
path.write_bytes(lzma.compress(plain.encode()))
