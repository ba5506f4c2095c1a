"""Writing rows as Parquet, or as CSV in which no spreadsheet takes a cell for a formula."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from uplift.errors import UpliftError

_FORMULA, _NUMBER = r"^[-=+@\t\r]", r"^[-+][0-9 ().-]+$"


def write_rows(tables: Iterator[pa.Table], output: IO[bytes], path: Path) -> int:
    """In the format that `path` ends in. Returns the number of rows."""
    kind, rows = path.suffix.lower(), 0
    if kind not in (".csv", ".parquet", ".pq"):
        raise UpliftError(
            f"The name of the output must end in .parquet or .csv, not {path.name!r}."
        )
    if kind == ".csv":
        for table in tables:
            write_csv(table, output, header=not rows)
            rows += len(table)
        return rows
    first = next(tables)
    text = [field.name for field in first.schema if pa.types.is_string(field.type)]
    with pq.ParquetWriter(
        output, first.schema, use_dictionary=text[1:], write_statistics=False
    ) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def write_csv(table: pa.Table, output: IO[bytes], header: bool = True) -> None:
    names = pa.table([[name] for name in table.column_names], table.column_names)
    for batch in [*(names.to_batches() if header else []), *table.to_batches(65_536)]:
        text = io.StringIO()
        cells = (_as_text(column).to_pylist() for column in batch.columns)
        csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
        output.write(text.getvalue().encode())
    output.flush()


def _as_text(cells: pa.Array) -> pa.Array:
    """Signed numbers, such as phones, are no formulas and stay as they are."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    if not pa.types.is_string(cells.type):
        return cells.cast(pa.string())
    formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
