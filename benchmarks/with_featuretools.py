# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["featuretools>=1.31", "pandas<3", "setuptools<81"]
# ///
"""The same features in Featuretools, which needs an older pandas. Prints seconds, less reading."""

import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd

warnings.simplefilter("ignore")
folder, *days = sys.argv[1:]
orders, sends = (
    pd.read_csv(Path(folder, f"{name}.csv"), parse_dates=["at"], date_format="ISO8601")
    for name in ("orders", "sends")
)
started = time.perf_counter()
data = ft.EntitySet().add_dataframe(orders, "orders", "row", make_index=True, time_index="at")
data.add_dataframe(sends[["id"]].drop_duplicates(), "people", "id")
data.add_relationship("people", "id", "orders", "id")
runs = [(["count", "sum"], f"{n} days") for n in days]
for primitives, window in [*runs, (["time_since_last", "time_since_first"], None)]:
    ft.dfs(
        entityset=data,
        target_dataframe_name="people",
        cutoff_time=sends.rename(columns={"at": "time"}),
        agg_primitives=primitives,
        trans_primitives=[],
        training_window=window,
        include_cutoff_time=False,
        max_depth=1,
    )
print(time.perf_counter() - started)
