"""Which type a column of text is, from how every one of its values is spelled."""

import re
from dataclasses import dataclass
from typing import Literal

import duckdb

from uplift.errors import UpliftError, listing
from uplift_db.sources.catalog import ID_NAME

_MISSING = "'na', 'n/a', '#n/a', 'null', 'nan', '-', '\\n'"
_WIDE, _NARROW = "０１２３４５６７８９．，－／：", "0123456789.,-/:"
# {0} is the mark for thousands, and {1} the one for decimals.
_WHOLE = r"(0|[1-9]\d*|[1-9]\d{{0,2}}([{0} '\x{{a0}}\x{{202f}}]\d{{3}})+)"
_NUMBER = r"[-+]?((" + _WHOLE + r"([{1}]\d*)?|[{1}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))"
_PATTERNS = {".": _NUMBER.format(",", "."), ",": _NUMBER.format(".", ",")}
_SIGNS = "$€£¥￥円"
_UNITS = rf"-?[{_SIGNS}] ?-?\d[\d., ]*|-?\d[\d., ]*[{_SIGNS}%]"
_ZONED = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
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
    text: tuple[str, ...] = ()


class Cells:
    """A column of the table `cells`.

    Words for "missing" become NULL only in a column that is not text, so NA can be a region.
    """

    def __init__(self, duck: duckdb.DuckDBPyConnection, column: str, name: str) -> None:
        self.duck, self.column, self.name = duck, column, name
        self.value = column

    def typed(self, separator: str, spelling: Spelling) -> str:
        """SQL that converts the column; it stays text unless every value fits one type."""
        if self.name in spelling.text or self._dotted_ids():
            return self.column
        if self._plain_decimals(spelling, separator):
            return f"{self.column}::DOUBLE"
        if self._first(f"strlen({self.column}) > length({self.column})"):
            self.value = f"translate({self.column}, '{_WIDE}', '{_NARROW}')"
        self.value = f"(CASE WHEN lower({self.column}) NOT IN ({_MISSING}) THEN {self.value} END)"
        if (example := self._first("true")) is None:
            return self.column
        if self._odd("(?i)true|false") is None:
            return f"{self.value}::BOOLEAN"
        if self._odd(r"[-+]?\d+") is None:
            fits = not (
                self._odd(r"-?(0|[1-9]\d*)")
                or self._first(f"try_cast({self.value} AS BIGINT) ISNULL")
            )
            return f"{self.value}::BIGINT" if fits else self.column
        if re.fullmatch(_UNITS, example) and self._odd(_UNITS) is None:
            return self._without_unit(separator, spelling) or self.column
        dated = re.search(r"\d.*[-/. 年].*\d", example) and len(example) < 40
        sql = self._number(separator, spelling) or (dated and self._time(spelling))
        if not sql:
            self._refuse_strays()
        return sql or self.column

    def _dotted_ids(self) -> bool:
        """Ids such as 1.10 and 1.1, which would be one number."""
        column = self.column
        if re.search(ID_NAME, self.name):
            return self._first(rf"regexp_full_match({column}, '\d+\.\d*[1-9]\d*')") is not None
        if column != "c0" or self._odd(r"\d+\.\d+"):
            return False
        counts = (
            f"count(DISTINCT {column}) = count(*) AND count(DISTINCT {column}::DOUBLE) < count(*)"
        )
        return bool(self.duck.execute(f"SELECT {counts} FROM cells").fetchall()[0][0])

    def _plain_decimals(self, spelling: Spelling, separator: str) -> bool:
        """The commonest case, which needs no pattern and is several times faster without."""
        column = self.column
        if (spelling.decimal or ("." if separator == "," else None)) != ".":
            return False
        odd = (
            f"(NOT contains({column}, '.') OR ({column} >= '00' AND {column} < '0:') OR "
            f"contains({column}, '_') OR coalesce(abs(try_cast({column} AS DOUBLE)) > 9e15, true))"
        )
        return self._first(odd) is None and self._first("true") is not None

    def _without_unit(self, separator: str, spelling: Spelling) -> str | None:
        """Money as its amount, and 15% as 0.15."""
        unit = f"translate(regexp_extract({self.value}, '[{_SIGNS}%]'), '￥円', '¥¥')"
        [(units,)] = self.duck.execute(f"SELECT list(DISTINCT {unit}) FROM cells").fetchall()
        if len(units := sorted(filter(None, units))) > 1:
            raise UpliftError(
                f"The column {self.name!r} mixes the units {listing(units)}. Convert them to one, "
                f"or keep the column as text with --text {self.name!r}."
            )
        percent = units == ["%"]
        self.value = f"trim(regexp_replace({self.value}, '[{_SIGNS}%]', '', 'g'))"
        number = self._number(separator, spelling)
        return f"{number} / 100" if number and percent else number

    def _number(self, separator: str, spelling: Spelling) -> str | None:
        marks = [mark for mark, pattern in _PATTERNS.items() if self._odd(pattern) is None]
        if not marks:
            return None
        mark = marks[0]
        if len(marks) == 2 and (odd := self._first(f"regexp_matches({self.value}, '[.,]')")):
            # A file that separates with commas writes decimal points.
            if not (spelling.decimal or (separator == "," and "." in odd)):
                raise UpliftError(
                    f"The column {self.name!r} holds {odd!r}, whose mark may be for decimals or "
                    "for thousands. Say which is for decimals: --decimal . or --decimal ,"
                )
            mark = spelling.decimal or "."
        number = f"replace(regexp_replace({self.value}, '[^-+0-9a-zA-Z{mark}]', '', 'g'), ',', '.')"
        if self._first(f"try_cast({number} AS BIGINT)::VARCHAR IS DISTINCT FROM {number}") is None:
            return f"{number}::BIGINT"
        if not self._odd(rf"-?\d+(\{mark}0+)?") and self._first(f"abs({number}::DOUBLE) > 9e15"):
            return f"split_part({number}, '.', 1)"  # Ids that a float would round.
        return f"{number}::DOUBLE"

    def _time(self, spelling: Spelling) -> str | None:
        if self._odd(_ZONED) is None:
            return f"regexp_replace({self.value}, ' ?(Z|UTC)$', '+00')::TIMESTAMPTZ"
        text, readings = rf"regexp_replace({self.value}, '(\d)T(\d)', '\1 \2')", {}
        for order, days in _DAYS.items():
            formats = ", ".join(f"'{day}{clock}'" for day in days for clock in _CLOCKS)
            sql = f"try_strptime({text}, [{formats}])"
            if self._first(f"coalesce(year({sql}), 0) < 1000") is None:
                readings[order] = sql
        if "dmy" in readings and "mdy" in readings:
            if not spelling.dates and (
                odd := self._first(f"{readings['dmy']} <> {readings['mdy']}")
            ):
                raise UpliftError(
                    f"The column {self.name!r} holds {odd!r}, which may have the day or the month "
                    "first. Say which: --dates dmy or --dates mdy."
                )
            readings = {"chosen": readings[spelling.dates or "dmy"]}
        if not readings:
            return None
        timed = self._first(f"contains({self.value}, ':')")
        return next(iter(readings.values())) + ("" if timed else "::DATE")

    def _refuse_strays(self) -> None:
        """One word among numbers, such as a total's label or a unit, must not make them text."""
        numeric = r"[-+]?\d[\d.,]*"
        word = f"NOT regexp_full_match({self.value}, '{numeric}')"
        sample = f"SELECT count(*), count_if({word}) FROM cells WHERE {self.value} NOTNULL"
        [(filled, words)] = self.duck.execute(sample).fetchall()
        if filled >= 5 and 0 < words <= max(1, filled // 1000):
            raise UpliftError(
                f"The column {self.name!r} holds numbers, but also {self._first(word)!r}. Mend or "
                f"remove that row, or keep the column as text with --text {self.name!r}."
            )

    def _first(self, condition: str) -> str | None:
        sql = f"SELECT {self.value} FROM cells WHERE {self.value} NOTNULL AND {condition} LIMIT 1"
        return next((found for (found,) in self.duck.execute(sql).fetchall()), None)

    def _odd(self, pattern: str) -> str | None:
        """A value that does not match."""
        quoted = pattern.replace("'", "''")
        return self._first(f"NOT regexp_full_match({self.value}, '{quoted}')")
