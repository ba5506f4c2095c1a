"""The simulated café chain as tables and a program, with a sender and customers who respond."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from uplift.arrays import Array
from uplift.decide.economics import Economics
from uplift.errors import UpliftError
from uplift.program.settings import Program
from uplift.simulate.cafe import Cafe
from uplift.simulate.demo_program import DEMO_SCHEMA, WINDOW_DAYS, demo_program, is_demo
from uplift_db.files.table import Mode, write_table
from uplift_db.postgres.sql import run
from uplift_db.store import frozen, partitions, programs, views
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply

_MARK = "Simulated by uplift demo, which overwrites it."


@dataclass(frozen=True)
class World:
    context: Context
    program: Program
    cafe: Cafe
    history: pd.DataFrame
    rng: np.random.Generator

    @classmethod
    def create(cls, context: Context, n: int, seed: int, budget: float | None = None) -> World:
        """Start afresh, replacing only an earlier demo."""
        with context.database.begin() as connection:
            name = "latte"
            while (found := programs.find(connection, name)) and not is_demo(found.program):
                name += "-demo"
            sql = "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = :s"
            if run(connection, sql, s=DEMO_SCHEMA).scalars().all() not in ([], [_MARK]):
                raise UpliftError(f"The demo needs the schema {DEMO_SCHEMA}, which is not its own.")
            run(connection, f"CREATE SCHEMA IF NOT EXISTS {DEMO_SCHEMA}")
            run(connection, f"COMMENT ON SCHEMA {DEMO_SCHEMA} IS '{_MARK}'")
            programs.delete(connection, name)
        partitions.sweep(context.database, "_assignments")
        rng = np.random.default_rng(seed)
        cafe = Cafe.open(n, rng)
        world = cls(context, demo_program(name, budget), cafe, cafe.history(rng), rng)
        long_ago = context.database.now() - timedelta(days=1000)
        world._write("customers", cafe.customers)
        world._write("coupon_tests", world.history)
        world._write("opt_outs", cafe.customers[["customer_id"]][::100])
        world._write("orders", cafe.orders(np.zeros(n), long_ago, 1, rng).head(1))
        world._write("sends", cafe.customers[["customer_id"]].head(1).assign(sent_at=long_ago))
        apply(context, world.program)
        return world

    def assignments(self, campaign: str) -> tuple[Array, Array]:
        """For every customer: whether they got a coupon, and whether it was recommended."""
        row = self.context.campaign(self.program.name, campaign)
        table = frozen.columns(
            self.context.database, row, ["customer_id", "arm", "recommended_arm"]
        )
        flags = np.zeros((2, len(self.cafe.baseline)), bool)
        flags[:, table["customer_id"].cast(pa.int64()).to_numpy() - 1] = table.columns[1:]
        return flags[0], flags[1]

    def send(self, campaign: str, effect: Array) -> tuple[Array, Array]:
        """Let the window pass, and a day more; returns `assignments`."""
        row = self.context.campaign(self.program.name, campaign)
        contacted, recommended = self.assignments(campaign)
        sent = self.cafe.customers[["customer_id"]][contacted].assign(sent_at=row.starts_at)
        self._write("sends", sent, "append")
        during = self.cafe.orders(effect * contacted, row.starts_at, WINDOW_DAYS, self.rng)
        after = self.cafe.orders(effect * 0, row.ends_at, 1, self.rng)[::WINDOW_DAYS]
        self._write("orders", pd.concat([during, after]), "append")
        return contacted, recommended

    def true_profit(self, effect: Array) -> Array:
        return Economics.of(self.program).profit(self.cafe.baseline, effect[:, None])[1]

    def reviews(self) -> list[dict[str, Any]]:
        with self.context.database.begin() as connection:
            return views.rows(connection, "reviews", self.program.name)

    def _write(self, table: str, frame: pd.DataFrame, mode: Mode = "replace") -> None:
        rows = pa.Table.from_pandas(frame, preserve_index=False).to_reader()
        write_table(self.context.database.source, f"{DEMO_SCHEMA}.{table}", rows, mode)
