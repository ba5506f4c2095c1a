"""Simulated data with known truth, and a shop whose tables hold it."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import sqlalchemy as sa
from playwright.sync_api import sync_playwright
from scipy.special import expit

from uplift.program.settings import Program
from uplift_db.database import Database
from uplift_db.files.table import write_table
from uplift_db.postgres.sql import verbatim
from uplift_flows.steps.apply import apply

ROOT = Path(__file__).parents[1]
START = datetime(2025, 3, 3, 9, tzinfo=UTC)
UPLIFT = [sys.executable, "-m", "uplift_flows"]


def day(n):
    return START + timedelta(days=n)


def experiment(
    n, seed=0, share=0.5, effect=lambda X: 0.2 * (X.a > 0), base=lambda X: expit(X.b - 1)
):
    """Features, arms, a yes/no outcome and the true effect. `share` may depend on the features."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    treated = rng.random(n) < (share(X) if callable(share) else share)
    p0 = np.broadcast_to(base(X), n)
    truth = np.clip(p0 + effect(X), 0, 1) - p0
    y = (rng.random(n) < p0 + treated * truth).astype(int)
    return X, np.where(treated, "email", "none"), y, np.asarray(truth)


def on_server(sql):
    with Database(os.environ["UPLIFT_TEST_DATABASE_URL"]).store.connect() as connection:
        verbatim(connection.execution_options(isolation_level="AUTOCOMMIT"), sql)


@contextmanager
def new_database(name, template="template0"):
    on_server(f"CREATE DATABASE {name} TEMPLATE {template}")
    url = sa.make_url(os.environ["UPLIFT_TEST_DATABASE_URL"]).set(database=name)
    try:
        yield url.render_as_string(hide_password=False)
    finally:
        on_server(f"DROP DATABASE {name} WITH (FORCE)")


def command(*arguments, env=None, cwd=None):
    return subprocess.run(
        [*UPLIFT, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )


@contextmanager
def running(arguments, env=None, **options):
    with subprocess.Popen(arguments, env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            # A worker passes this on as SIGINT, which a script's background jobs ignore.
            family = (
                psutil.Process(process.pid).children(recursive=True)
                if process.poll() is None
                else []
            )
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            for member in (process, *family):
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def blocks(page, language):
    """The fenced examples of a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def eventually(check, seconds=120, pause=0.3):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return found


@contextmanager
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


class Shop:
    """Customers with a > 0 respond to a coupon by 30 points; the others not at all."""

    def __init__(self, context):
        self.context, self.database = context, context.database
        self.rng = np.random.default_rng(1)

    def sql(self, text):
        with self.database.begin() as connection:
            result = verbatim(connection, text)
            return (
                pd.DataFrame(result.all(), columns=list(result.keys()))
                if result.returns_rows
                else None
            )

    def one(self, text):
        return self.sql(text).iloc[0, 0]

    def write(self, table, frame, mode="replace"):
        rows = pa.Table.from_pandas(frame, preserve_index=False).to_reader()
        write_table(self.database.source, table, rows, mode)

    def chance(self, customers, arm):
        return 0.1 + 0.2 * (customers.b > 0) + 0.3 * (customers.a > 0) * (arm == "coupon")

    def open(self, n=3000, arms=("none", "coupon"), outcome=None):
        """Write the tables. `outcome` draws outcomes for customers on arms."""
        self.outcome = outcome or (lambda c, arm: self.rng.random(len(c)) < self.chance(c, arm))
        self.customers = pd.DataFrame(
            {
                "id": np.arange(1, n + 1),
                "home": np.arange(n) // 3,
                "a": self.rng.normal(size=n),
                "b": self.rng.normal(size=n),
                "region": self.rng.choice(["north", "south", None], n),
            }
        )
        arm = self.rng.choice(arms, n)
        self.write("customers", self.customers)
        self.write("tests", self.customers.assign(arm=arm, y=self.outcome(self.customers, arm)))
        self.sql(
            "CREATE TABLE opt_outs (id bigint); CREATE TABLE orders (id bigint, at timestamptz, total float8);"
            "CREATE TABLE sends (id bigint, at timestamptz, arm text, status text)"
        )
        return self

    def apply(self, **changes):
        """Apply the program; a section is merged into the default one, and None removes it."""
        document = {
            "name": "p",
            "id": "id",
            "features": ["a", "b", "region"],
            "control": "none",
            "timezone": "UTC",
            "history": {"source": "tests", "arm": "arm", "outcome": "y", "randomized": True},
            "audience": {"source": "customers", "exclude": "opt_outs"},
            "outcome": {"value": 10, "source": "orders", "time": "at", "window_days": 14},
            "delivery": {"source": "sends", "time": "at"},
            "arms": {"coupon": {"cost": 1}},
            "campaign": {"holdout": 0.3},
            "model": {"learner": "x"},  # Several times quicker than `auto`.
        }
        for key, value in changes.items():
            merge = isinstance(value, dict) and key != "arms"
            document[key] = document.get(key, {}) | value if merge else value
        return apply(self.context, Program.model_validate(document)).summary()

    def run(self, step, *arguments, **options):
        return step(self.context, "p", *arguments, **options).summary()

    def events(self):
        """The names of those written since the last call."""
        sql = "WITH taken AS (DELETE FROM uplift._outbox RETURNING *) SELECT name FROM taken ORDER BY occurred_at"
        return self.sql(sql).name.tolist()

    def pass_days(self, days):
        """Move all that has happened into the past, which is how the store's clock sees time pass."""
        ago = f"interval '{days} days'"
        times = [
            "as_of",
            "created_at",
            "starts_at",
            "ends_at",
            "busy_until",
            "send_until",
            "closed_at",
            "opt_outs_read_at",
        ]
        self.sql(
            f"UPDATE uplift._campaigns SET {', '.join(f'{t} = {t} - {ago}' for t in times)};"
            f"UPDATE orders SET at = at - {ago}; UPDATE sends SET at = at - {ago}"
        )

    def trained(self, **changes):
        from uplift_flows.steps.train import train

        self.apply(**changes)
        self.run(train)
        return self

    def assigned(self, campaign):
        rows = self.sql(f"SELECT * FROM uplift.assignments WHERE campaign = '{campaign}'")
        return rows.assign(id=rows.customer_id.astype(int)).merge(self.customers, on="id")

    def respond(self, campaign, feed_days=16, sender=None):
        """Send a campaign, let its customers act on its third day, and let the feed run on.

        `sender` gives the arm that each row is really sent.
        """
        rows = self.assigned(campaign)
        got, start = pd.Series(sender(rows) if sender else rows.arm), rows.starts_at[0]
        y = np.asarray(self.outcome(rows, got), float)
        sent = pd.DataFrame({"id": rows.id, "at": start, "arm": got, "status": "delivered"})
        if len(sent := sent[~got.isin(["none", "なし"])]):
            self.write("sends", sent, "append")
        orders = pd.DataFrame({"id": rows.id, "at": start + timedelta(days=2), "total": y})[y != 0]
        self.write("orders", orders, "append")
        self.sql(f"INSERT INTO orders VALUES (NULL, '{start + timedelta(days=feed_days)}', 1)")
        return rows.assign(y=y)

    def to_send(self):
        return set(
            self.sql(
                "SELECT customer_id FROM uplift.targeting WHERE program = 'p' AND send"
            ).customer_id
        )
