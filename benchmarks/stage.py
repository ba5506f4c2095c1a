"""A world's tables in Postgres, so that the product plays it through its own `cycle`."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from uplift.program.settings import Program
from uplift_db.files.table import write_table
from uplift_db.store import frozen
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.cycle import cycle
from worlds import World

START = datetime(2024, 1, 8, 9, tzinfo=UTC)


def program_for(world: World, name: str, **sections) -> Program:
    outcome = {
        "value": world.value,
        "source": f"{name}_orders",
        "time": "at",
        "window_days": world.window_days,
    }
    history = {
        "source": f"{name}_tests",
        "arm": "arm",
        "outcome": "y",
        "randomized": world.randomized,
    }
    document = {
        "name": name,
        "id": "id",
        "features": list(world.features),
        "control": "none",
        "timezone": "UTC",
        "history": None if world.past is None else history,
        "audience": {"source": f"{name}_customers"},
        "outcome": outcome | ({} if world.basket is None else {"amount": "total"}),
        "delivery": {"source": f"{name}_sends", "time": "at"},
        "arms": world.arms,
        "campaign": {"budget": world.budget},
    }
    for key, section in sections.items():
        document[key] = document.get(key, {}) | section
    return Program.model_validate(document)


class Stage:
    """Campaigns run back to back."""

    def __init__(self, context: Context, world: World, program: Program, past_y, rng):
        self.context, self.world, self.program, self.rng = context, world, program, rng
        self.now, self.ids = START, np.arange(len(world.baseline))
        people = world.features.assign(id=self.ids)
        self.write("customers", people, "replace")
        if world.past is not None:
            arm = np.array(program.labels)[world.past]
            self.write("tests", people[: len(arm)].assign(arm=arm, y=past_y), "replace")
        long_ago = pd.DataFrame({"id": [0], "at": START - timedelta(days=900), "total": 1.0})
        for table in ("orders", "sends", *program.side_effects):
            self.write(table, long_ago, "replace")
        apply(context, program)

    def write(self, table, frame, mode="append"):
        rows = pa.Table.from_pandas(frame, preserve_index=False).to_reader()
        write_table(self.context.database.source, f"{self.program.name}_{table}", rows, mode)

    def decide(self):
        """Each customer's arm. A held campaign is not sent."""
        made = cycle(self.context, self.program.name, self.now).targeted
        arm = np.zeros(len(self.ids), int)
        if (campaign := getattr(made, "campaign", None)) and not campaign.held:
            table = frozen.columns(self.context.database, campaign, ["customer_id", "arm"])
            arm[table["customer_id"].cast(pa.int64()).to_numpy()] = table["arm"].to_numpy()
            self.write(
                "sends", pd.DataFrame({"id": self.ids[arm > 0], "at": self.now, "total": 0.0})
            )
        return arm

    def let_pass(self, **outcomes):
        """One window, with each table's totals spread over it."""
        days = self.world.window_days
        for table, y in outcomes.items():
            ids = np.flatnonzero(y)
            at = self.now + pd.to_timedelta(self.rng.integers(0, days * 86400, len(ids)), unit="s")
            self.write(table, pd.DataFrame({"id": ids, "at": at, "total": y[ids] * 1.0}))
        self.now += timedelta(days=days)
        self.write("orders", pd.DataFrame({"id": [-1], "at": self.now, "total": 1.0}))
