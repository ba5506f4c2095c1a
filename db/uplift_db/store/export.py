"""Who is to be contacted now."""

import io

import pyarrow as pa
import pyarrow.csv

from uplift_db.database import Connection
from uplift_db.postgres.sql import literal

COLUMNS = ["campaign", "customer_id", "arm"]


def sendable(connection: Connection, program: str, claim: bool) -> pa.Table:
    """Best first. With `claim`, only what nobody has claimed, which this transaction then has."""
    rows = (
        f"SELECT {', '.join(COLUMNS)} FROM uplift.targeting "
        f"WHERE program = {literal(program)} AND send ORDER BY starts_at, campaign, rank"
    )
    if claim:
        rows = f"SELECT * FROM uplift.claim({literal(program)}, {2**31 - 1})"
    buffer = io.BytesIO()
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.copy_expert(f"COPY ({rows}) TO STDOUT (FORMAT csv, HEADER)", buffer)
    return pyarrow.csv.read_csv(
        pa.BufferReader(buffer.getbuffer()),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(COLUMNS, pa.string())
        ),
    )
