"""The simulated retailer's tables in Postgres, with a program on features built by hand."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from harness import sql
from uplift.decide.economics import Economics
from uplift.program.settings import Program
from uplift.simulate.retailer import EFFECT_DAYS, Retailer
from uplift_db.files.table import write_table
from uplift_db.store import frozen
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply

START = datetime(2021, 1, 4, tzinfo=UTC)
PROGRAM = {
    "name": "retail",
    "id": "customer_id",
    "control": "none",
    "timezone": "UTC",
    "history": {
        "source": "tests",
        "arm": "arm",
        "outcome": "spend",
        "randomized": True,
        "experiment": "test",
    },
    "audience": {"source": "features", "exclude": "opt_outs"},
    "outcome": {
        "value": 0.35,
        "source": "orders",
        "time": "ordered_at",
        "amount": "total",
        "window_days": EFFECT_DAYS,
    },
    "delivery": {
        "source": "sends",
        "time": "sent_at",
        "campaign": "campaign",
        "arm": "variant",
        "delivered": "status = 'delivered'",
    },
    "arms": {"coupon": {"cost": 0.5, "discount": 0.05}},
}


class Retail:
    def __init__(self, database, n, seed, tests=2, start=START, warm_up=120, **traits):
        self.context, self.shop = Context(database), Retailer(n, start, seed, **traits)
        self.shop.advance(warm_up)
        rows = []
        for index in range(tests):
            features, treated = self.shop.features(), self.shop.run_test(f"test {index}")
            orders = self.shop.advance(EFFECT_DAYS)
            spend = np.bincount(orders.customer_id - 1, orders.total, n)
            rows.append(
                features.assign(arm=np.where(treated, "coupon", "none"), spend=spend, test=index)
            )
            self.shop.advance(7)
        self.history = pd.concat(rows)
        self.write("tests", self.history)
        self.write("orders", self.shop.orders)
        self.write("sends", self.shop.sends)
        self.write("opt_outs", pd.DataFrame({"customer_id": self.shop.ids[::50]}))
        self.refresh()

    def write(self, table, frame, mode="replace"):
        if len(frame):
            rows = pa.Table.from_pandas(frame, preserve_index=False).to_reader()
            write_table(self.context.database.source, table, rows, mode)

    def sql(self, text):
        return sql(self.context.database, text)

    def refresh(self):
        self.write("features", self.shop.features())

    def apply(self, **changes):
        document = PROGRAM | {"features": list(self.history.columns[1:-3])}
        for key, value in changes.items():
            document[key] = document.get(key, {}) | value if isinstance(value, dict) else value
        self.program = Program.model_validate(document)
        apply(self.context, self.program)
        return self

    def listed(self, campaign, column="arm"):
        """For every customer, whether the campaign has them on the coupon."""
        table = frozen.columns(self.context.database, campaign, ["customer_id", column])
        wanted = np.zeros(len(self.shop.ids), bool)
        wanted[table["customer_id"].cast(pa.int64()).to_numpy() - 1] = table[column].to_numpy()
        return wanted

    def send(self, campaign, sender=None):
        self.write("sends", self.shop.send(campaign.name, self.listed(campaign), sender), "append")

    def advance(self, days):
        self.write("orders", self.shop.advance(days), "append")
        self.refresh()

    def true_profit(self, campaign):
        """Of a list made just now, among ordinary customers."""
        shop = self.shop
        profit = Economics.of(self.program).profit(shop.baseline(), shop.effect()[:, None])[1]
        return float(profit[self.listed(campaign) & ~shop.business].sum())
