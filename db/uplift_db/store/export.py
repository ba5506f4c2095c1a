"""Who is to be contacted now, as a table and as CSV."""

import csv
import io
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from uplift_db.database import Connection
from uplift_db.postgres.sql import literal

COLUMNS = ["campaign", "customer_id", "arm"]
_FORMULA, _NUMBER = r"^[-=+@\t\r]", r"^[-+][0-9 ().-]+$"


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


def write_csv(table: pa.Table, output: IO[bytes]) -> None:
    """No spreadsheet takes a cell for a formula. Signed numbers, such as phones, are unchanged."""
    header = pa.table({name: [name] for name in table.column_names})
    for batch in [*header.to_batches(), *table.to_batches(65_536)]:
        text = io.StringIO()
        cells = (_defused(column).to_pylist() for column in batch.columns)
        csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
        output.write(text.getvalue().encode())
    output.flush()


def _defused(cells: pa.Array) -> pa.Array:
    formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
