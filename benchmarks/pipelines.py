"""The hand-written pipelines that speed.py compares with: python pipelines.py KIND URL.

KIND is usual, expert, or floor: the expert's reads and writes with no model.
"""

import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv

kind, url = sys.argv[1:]
engine = sa.create_engine(url.replace("postgresql://", "postgresql+psycopg2://"))


def read(table: str) -> pd.DataFrame:
    if kind == "usual":
        return pd.read_sql(f"SELECT * FROM {table}", engine)
    buffer = io.BytesIO()
    with engine.connect() as connection, connection.connection.cursor() as cursor:
        cursor.copy_expert(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)", buffer)
    return csv.read_csv(pa.BufferReader(buffer.getbuffer())).to_pandas()


history = read("history")
if kind != "floor":
    from peers import causalml_x

    features = [name for name in history if name.startswith("x")]
    treated = (history.arm != "none").to_numpy(int)
    predict = causalml_x(history[features].to_numpy(), treated, history.y.to_numpy(float), 0.5)
audience = read("audience")
uplift = audience.x0 if kind == "floor" else predict(audience[features].to_numpy())
scores = pd.DataFrame({"id": audience.id, "uplift": uplift})
scores["contact"] = np.where(scores.uplift * 10 > 0.2, "coupon", "none")

with engine.begin() as connection:
    connection.exec_driver_sql(f"CREATE TABLE {kind} (id bigint, uplift float8, contact text)")
    key = f"ALTER TABLE {kind} ADD PRIMARY KEY (id)"
    if kind == "usual":
        connection.exec_driver_sql(key)
        scores.to_sql(kind, connection, if_exists="append", index=False, chunksize=100_000)
    else:
        buffer = io.BytesIO()
        csv.write_csv(pa.Table.from_pandas(scores), buffer)
        buffer.seek(0)
        with connection.connection.cursor() as cursor:
            cursor.copy_expert(f"COPY {kind} FROM STDIN (FORMAT csv, HEADER)", buffer, 1 << 20)
        connection.exec_driver_sql(key)
