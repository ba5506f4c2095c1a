"""Which type a column of text is, from how every one of its values is spelled."""

import re
from dataclasses import dataclass
from typing import Literal

import duckdb

from uplift.errors import UpliftError

_MISSING = "'na', 'n/a', '#n/a', 'null', 'nan', '-', '\\n'"
# {0} is the mark for thousands, and {1} the one for decimals.
_WHOLE = r"(0|[1-9]\d*|[1-9]\d{{0,2}}([{0} '\x{{a0}}\x{{202f}}]\d{{3}})+)"
_NUMBER = r"[-+]?((" + _WHOLE + r"([{1}]\d*)?|[{1}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))"
_DAYS = {
    "ymd": ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"),
    "named": ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y"),
    "dmy": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"),
    "dotted": ("%d.%m.%y", "%d.%m.%Y"),
    "mdy": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
}
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")


@dataclass(frozen=True)
class Spelling:
    """Answers for files that can be read two ways."""

    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy"] | None = None


def typed(
    duck: duckdb.DuckDBPyConnection, column: str, name: str, separator: str, spelling: Spelling
) -> str:
    """SQL that converts a column of the view `cells`; text unless every value fits a type.

    Words for "missing" become NULL only in a column that is not text, so NA can be a region.
    """
    value = f"(CASE WHEN lower({column}) NOT IN ({_MISSING}) THEN {column} END)"

    def first(condition: str) -> str | None:
        row = duck.sql(f"SELECT {column} FROM cells WHERE {value} NOTNULL AND {condition} LIMIT 1")
        return next((found for (found,) in row.fetchall()), None)

    def all_match(pattern: str) -> bool:
        return first(f"NOT regexp_full_match({column}, $re${pattern}$re$)") is None

    if (example := first("true")) is None:
        return column
    if all_match("(?i)true|false"):
        return f"{value}::BOOLEAN"
    if all_match(r"[-+]?\d+"):
        fits = (
            all_match(r"-?(0|[1-9]\d*)") and first(f"try_cast({column} AS BIGINT) ISNULL") is None
        )
        return f"{value}::BIGINT" if fits else column

    patterns = {".": _NUMBER.format(",", "."), ",": _NUMBER.format(".", ",")}
    marks = [mark for mark, pattern in patterns.items() if all_match(pattern)]
    if len(marks) == 2 and (odd := first(f"regexp_matches({column}, '[.,]')")):
        # A file that separates with commas writes decimal points.
        mark = spelling.decimal or ("." if separator == "," and "." in odd else None)
        if mark is None:
            raise UpliftError(
                f"The column {name!r} holds {odd!r}, whose mark may be for decimals or for "
                "thousands. Say which is for decimals: --decimal . or --decimal ,"
            )
        marks = [mark]
    if marks:
        digits = f"regexp_replace({value}, '[^-+0-9a-zA-Z{marks[0]}]', '', 'g')"
        number = f"replace({digits}, ',', '.')"
        if all_match(rf"-?\d+(\{marks[0]}0+)?") and first(f"abs({number}::DOUBLE) > 9e15"):
            return f"split_part({number}, '.', 1)"  # Ids that a float would round.
        return f"{number}::DOUBLE"

    if not (re.search(r"\d.*[-/. 年].*\d", example) and len(example) < 40):
        return column
    if all_match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)"):
        return f"regexp_replace({value}, ' ?(Z|UTC)$', '+00')::TIMESTAMPTZ"
    text = rf"regexp_replace({value}, '(\d)T(\d)', '\1 \2')"
    readings = {}
    for order, days in _DAYS.items():
        formats = ", ".join(f"'{day}{clock}'" for day in days for clock in _CLOCKS)
        sql = f"try_strptime({text}, [{formats}])"
        if first(f"coalesce(year({sql}), 0) < 1000") is None:
            readings[order] = sql
    if "dmy" in readings and "mdy" in readings:
        if spelling.dates is None and (odd := first(f"{readings['dmy']} <> {readings['mdy']}")):
            raise UpliftError(
                f"The column {name!r} holds {odd!r}, which may have the day or the month first. "
                "Say which: --dates dmy or --dates mdy."
            )
        readings = {"chosen": readings[spelling.dates or "dmy"]}
    if not readings:
        return column
    return next(iter(readings.values())) + ("" if first(f"contains({column}, ':')") else "::DATE")
