"""Reading a file as people save it. DuckDB does the parsing."""

import csv
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from uplift.errors import UpliftError, listing
from uplift.threads import parallel_map
from uplift_db.files.formats import to_csv
from uplift_db.files.spelling import Cells, Spelling
from uplift_db.postgres.sql import quote

_BATCH_CELLS = 2_000_000
_NUMERIC = re.compile(r"[\W\d]*\d[\W\d]*")
_NO_NAME = re.compile(r"[\W\d].*|(?i:n/?a|null|nan|inf(inity)?)")
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "合計", "総計")


@contextmanager
def read_file(
    path: Path, scratch: Path, encoding: str, spelling: Spelling
) -> Iterator[pa.RecordBatchReader]:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with pq.ParquetFile(path) as file:
                _check_names(file.schema_arrow.names, path)
                yield pa.RecordBatchReader.from_batches(
                    file.schema_arrow, file.iter_batches(_BATCH_CELLS // len(file.schema_arrow))
                )
            return
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            plain = Path(folder, "plain.csv")
            if to_csv(path, plain, encoding):
                spelling = replace(spelling, decimal=spelling.decimal or ".")
            settings = {"temp_directory": folder, "autoinstall_known_extensions": False}
            with duckdb.connect(config=settings) as duck:
                yield _read_csv(duck, plain, path, spelling)
    except UnicodeError:
        raise UpliftError(
            f"{path} is not {encoding} text. Name its encoding, such as --encoding cp932 for "
            "Shift JIS as Windows writes it, cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, LookupError, csv.Error, pa.ArrowInvalid, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).strip().splitlines()[:3])
        raise UpliftError(f"Cannot read {path}: {reason}") from None


def _read_csv(
    duck: duckdb.DuckDBPyConnection, plain: Path, path: Path, spelling: Spelling
) -> pa.RecordBatchReader:
    separator, width = _shape(plain)
    columns = [f"c{index}" for index in range(width + 1)]
    cells = ", ".join(f"{_trimmed(column)} AS {column}" for column in columns)
    # A row of dashes is a rule, or a row of empty cells.
    dashed = " AND ".join(f"coalesce(trim({column}, ' -=–—') = '', true)" for column in columns)
    filled = f"coalesce({', '.join(map(_trimmed, columns))}) IS NOT NULL AND NOT ({dashed})"
    # Every row as text, none skipped: left to guess, DuckDB skips rows until their widths agree.
    duck.execute(
        f"CREATE TABLE cells AS SELECT {cells} FROM (FROM read_csv(?, delim = ?, columns = ?, "
        "parallel = ?, header = false, auto_detect = false, null_padding = true, "
        f"""quote = '"', escape = '"') WHERE {filled})""",
        [str(plain), separator, dict.fromkeys(columns, "VARCHAR"), not _has_quotes(plain)],
    )
    top = duck.sql("SELECT rowid, * FROM cells LIMIT 200").fetchall()
    if len(top) < 2:
        raise UpliftError(f"{path} needs a header and at least one row.")
    widths = [sum(cell is not None for cell in row[1:]) for row in top]
    # A title fills fewer cells than the rows below it; a header may lack only an index's name.
    usual = sorted(widths)[len(widths) * 3 // 4]
    start, *header = next(
        r for r, w in zip(top, widths, strict=True) if w >= max(usual - 1, min(usual, 2))
    )
    if usual == 1:  # Widths tell nothing here, but a list of ids has digits in every row.
        wordy = [row for row in top if not re.search(r"\d", row[1] or "0")]
        start, *header = (
            wordy[-1] if 0 < len(wordy) < len(top) and wordy == top[: len(wordy)] else top[0]
        )
    start, *header = _under_title([row for row in top if row[0] >= start], path) or (start, *header)
    duck.execute(f"DELETE FROM cells WHERE rowid <= {start}")
    _refuse_headless(duck, header[0], path)
    _refuse_total(duck, path)
    named = {}
    for place, (column, name) in enumerate(zip(columns, header, strict=True), 1):
        stray = (
            name is None
            and duck.execute(f"SELECT {column} FROM cells WHERE {column} NOTNULL").fetchone()
        )
        if stray and place > 1:
            raise UpliftError(
                f"Column {place} of {path} has no header, but holds {stray[0]!r}. Name it, or "
                f"quote values that contain {separator!r}."
            )
        if name is not None or stray:
            named[column] = name or "column_1"
    _check_names(list(named.values()), path)

    def typed(column: str, name: str) -> str:
        with duck.cursor() as own:
            return f"{Cells(own, column, name).typed(separator, spelling)} AS {quote(name)}"

    select = ", ".join(parallel_map(typed, named, named.values()))
    return duck.sql(f"SELECT {select} FROM cells").to_arrow_reader(_BATCH_CELLS // len(named))


def _has_quotes(plain: Path) -> bool:
    """They may hold line breaks, which DuckDB cannot read in parallel among short rows."""
    with plain.open("rb") as file:
        return any(b'"' in block for block in iter(lambda: file.read(1 << 24), b""))


def _under_title(rows: list[tuple[Any, ...]], path: Path) -> tuple[Any, ...] | None:
    """The second row, if it is words above columns of numbers: then the first was a title."""
    if len(rows) < 3:
        return None
    second, body = rows[1][1:], [row[1:] for row in rows[2:]]
    numeric = [
        place
        for place in range(len(second))
        if (cells := [row[place] for row in body if row[place]])
        and all(map(_NUMERIC.fullmatch, cells))
    ]
    words = [cell for place in numeric if (cell := second[place]) and not _NO_NAME.fullmatch(cell)]
    if (
        not numeric
        or len(words) < len(numeric)
        or [*map(bool, rows[0][1:])] != [*map(bool, second)]
    ):
        return None
    if len(numeric) < min(2, sum(map(bool, second))):
        raise UpliftError(
            f"{path} has {words[0]!r} in its second row, above numbers. If the first row is a "
            "title, remove it; if not, mend that cell."
        )
    return rows[1]


def _trimmed(column: str) -> str:
    # Trimming is slow, so cells that begin and end in visible ASCII go around it.
    return (
        f"CASE WHEN {column} >= '!' AND {column} < '~' AND {column}[-1] BETWEEN '!' AND '~' "
        f"THEN {column} ELSE nullif(trim({column}, ' \t\u00a0\u3000'), '') END"
    )


def _refuse_headless(duck: duckdb.DuckDBPyConnection, name: str | None, path: Path) -> None:
    """A first cell that is spelled like the one under it is a value, which would be lost."""
    [(below,)] = duck.sql("SELECT first(c0 ORDER BY rowid) FROM cells").fetchall()
    shapes = {re.sub(r".+@.+|[\da-fA-F]*\d[\da-fA-F]*", "0", cell or "") for cell in (name, below)}
    if len(shapes) == 1 and "0" in shapes.pop():
        raise UpliftError(f"{path} seems to have no header: it starts with {name!r}. Add one.")


def _refuse_total(duck: duckdb.DuckDBPyConnection, path: Path) -> None:
    """A last row is a total if it says so, or has no id and adds up a column."""
    last = duck.sql("SELECT rowid, * FROM cells WHERE rowid = (SELECT max(rowid) FROM cells)")
    if not (rows := last.fetchall()):
        return
    place, *cells = rows[0]
    label, has_id = next(filter(None, cells)), re.search(r"\d", cells[0] or "")
    if label.casefold().rstrip(":") in _TOTALS or (not has_id and _adds_up(duck, place)):
        raise UpliftError(f"The last row of {path} is a total ({label!r}). Remove it.")


def _adds_up(duck: duckdb.DuckDBPyConnection, place: int) -> bool:
    """Whether, in some column, this row holds the sum of the others."""
    sums = duck.sql(
        f"""
        WITH numbers AS (
            SELECT rowid = {place} AS last, try_cast(replace(COLUMNS(*), ',', '.') AS DOUBLE)
            FROM cells
        )
        SELECT count_if(COLUMNS('^c') > 0) > 5
            AND abs(sum(COLUMNS('^c')) - 2 * max(COLUMNS('^c'))) < 0.005
            AND max(COLUMNS('^c')) = max(COLUMNS('^c')) FILTER (last)
        FROM numbers
        """
    )
    return any(sums.fetchall()[0])


def _shape(plain: Path) -> tuple[str, int]:
    """The separator that splits a header and the rows alike, and the most cells in a row."""

    def fit(separator: str) -> tuple[tuple[bool, int], str, int]:
        with plain.open(encoding="utf-8-sig") as file:
            lines = file.read(1 << 17).splitlines()
        rows = [row for row in islice(csv.reader(lines, delimiter=separator), 200) if any(row)]
        widths = [len(row) for row in rows] or [1]
        usual = max(set(widths), key=lambda width: (widths.count(width), width))
        # Rows with decimal commas split evenly on commas too, but their header does not.
        header = any(
            len(row) == usual and not (row[0].strip().isdigit() or row[-1].strip().isdigit())
            for row in rows[:20]
        )
        return (usual > 1 and header, usual), separator, max(widths)

    return max(map(fit, ",;\t|"), key=lambda found: found[0])[1:]


def _check_names(names: list[str], path: Path) -> None:
    folded = [name.casefold() for name in names]
    if repeated := sorted({name for name in names if folded.count(name.casefold()) > 1}):
        raise UpliftError(f"{path} has more than one column named {listing(repeated)}.")
    if long := [name for name in names if len(name.encode()) > 63]:
        raise UpliftError(f"Postgres cuts names at 63 bytes; shorten {listing(long)} in {path}.")
