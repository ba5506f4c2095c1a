"""Turning each kind of file that `load` reads into plain UTF-8 CSV."""

import csv
import gzip
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from uplift.errors import UpliftError, listing

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson")
_OTHERS = """
.7z .arrow .avro .bz2 .db .docx .feather .html .json .numbers .orc .pdf .sqlite .xml .xz .zip .zst
"""


def to_csv(path: Path, plain: Path, encoding: str) -> bool:
    """Returns whether the file's numbers had a type, and so are written with a decimal point."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in _OTHERS.split():
        raise UpliftError(
            f"{path} is a {kind} file. load reads CSV and its kin, JSON Lines (.jsonl), "
            "Excel and Parquet."
        )
    with plain.open("w", encoding="utf-8", newline="") as copy:
        if kind in _WORKBOOKS:
            csv.writer(copy, lineterminator="\n").writerows(_sheet(path))
        elif kind in _JSON_LINES:
            names = list(dict.fromkeys(name for row in _objects(path, encoding) for name in row))
            writer = csv.DictWriter(copy, names, lineterminator="\n")
            writer.writeheader()
            writer.writerows(_objects(path, encoding))
        else:
            with _text(path, encoding) as source:
                shutil.copyfileobj(source, copy)
    return kind in _WORKBOOKS + _JSON_LINES


def _text(path: Path, encoding: str) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _sheet(path: Path) -> Iterator[list[Any]]:
    try:
        book = CalamineWorkbook.from_path(path)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in every if sheet.start]
    except CalamineError as error:
        raise UpliftError(f"Cannot read {path}: {error}") from None
    if len(sheets) > 1:
        names = listing(sheet.name for sheet in sheets)
        raise UpliftError(
            f"{path} has rows in the sheets {names}. Save the one to load on its own."
        )
    for sheet in sheets:
        yield from ([_cell(value) for value in row] for row in sheet.iter_rows())


def _cell(value: Any) -> Any:
    """A workbook holds every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _objects(path: Path, encoding: str) -> Iterator[dict[str, Any]]:
    with _text(path, encoding) as lines:
        for number, line in enumerate(lines, 1):
            if not (line := line.strip("\ufeff \t\n")):
                continue
            try:
                # Numbers keep their digits, and get their type with the rest of their column.
                row = dict(json.loads(line, parse_float=str).items())
            except ValueError, AttributeError:
                raise UpliftError(f"Line {number} of {path} is not a JSON object.") from None
            nested = {
                k: json.dumps(v, ensure_ascii=False)
                for k, v in row.items()
                if isinstance(v, dict | list)
            }
            yield row | nested
