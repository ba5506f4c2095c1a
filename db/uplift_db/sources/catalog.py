"""Finding a user's tables and columns, and the SQL that reads each type."""

import re
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.exc import DBAPIError

from uplift.errors import UpliftError, listing, suggestion
from uplift_db.postgres.server import Connection
from uplift_db.postgres.sql import quote, run, verbatim

Kind = Literal["integer", "float", "numeric", "boolean", "text", "uuid", "time", "other"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("numeric", "money"), "numeric"),
    **dict.fromkeys(("date", "timestamp", "timestamptz", "time", "interval"), "time"),
    "bool": "boolean",
    "uuid": "uuid",
}
_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|values|table|insert|update|delete)[\s(*])", re.I)
ID_NAME = r"(^|[_ ])(id|uuid|key|no|number)$|[a-z]I[dD]$|ID$|番号$"
NO_LABEL = re.compile(r"(?i)#?n/?a|null|nan|<na>|\\n|[-?]|unknown|missing")
"""What exports write for an empty cell. It is never taken for an offer."""
AS_OF_SETTING = "uplift.as_of"
# Unset, as it is when a sender's query reads the opt-outs, the time of the run is that query's.
_AS_OF = (
    f"coalesce(nullif(current_setting('{AS_OF_SETTING}', true), '')::timestamptz, "
    "statement_timestamp())"
)
_QUOTED_OR_AS_OF = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
    r"""|(\$\w*\$).*?\1|(?<!:)(:as_of\b)""",
    re.DOTALL,
)
_TRUE, _FALSE = "'1','true','t','yes','y'", "'0','false','f','no','n'"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    kind: Kind
    wide_space: bool = False
    """Whether the database's encoding has U+3000, which Japanese text is padded with."""

    @property
    def sql(self) -> str:
        return quote(self.name)

    @property
    def is_date(self) -> bool:
        return self.type in ("date", "timestamp", "timestamptz")

    def label(self) -> str:
        """As an id or an arm: one spelling whatever the type, padding or scale."""
        if self.kind in ("float", "numeric"):
            return f"trim_scale({self.sql}::numeric)::text"
        if self.kind == "text":
            blanks = " \\t\\r\\n" + "\u3000" * self.wide_space
            return f"nullif(btrim({self.sql}::text, E'{blanks}'), '')"
        self._need("an id or label", "integer", "boolean", "uuid", "time")
        return f"{self.sql}::text"

    def id_like(self, other: Column) -> str:
        """As an id, spelled the way `other`'s type spells it."""
        if self.kind == "text" and other.kind == "uuid":
            return f"lower({self.label()})"
        if self.kind == "text" and other.kind != "text":
            # Most ids can skip the pattern, which is slow.
            return (
                f"CASE WHEN {self.label()} LIKE '0%' OR {self.label()} LIKE '%.%' "
                f"THEN regexp_replace({self.label()}, '^0*([0-9]+)(\\.0*)?$', '\\1') "
                f"ELSE {self.label()} END"
            )
        return self.label()

    def feature(self) -> str:
        """As a number or as text."""
        if self.kind in ("text", "uuid"):
            return f"{self.sql}::text"
        if self.kind == "time":
            return f"(extract(epoch FROM {self.sql}) / 86400)::float8"
        self._need("a feature", "integer", "float", "numeric", "boolean")
        return self.sql if self.kind in ("integer", "float") else self.number()

    def number(self) -> str:
        """As an outcome, amount or probability; text that is no yes, no or number becomes NaN."""
        if self.kind == "text":
            text = f"lower({self.label()})"
            return (
                f"CASE WHEN {text} IN ({_TRUE}) THEN 1 WHEN {text} IN ({_FALSE}) THEN 0 "
                f"WHEN {text} ~ '^[-+]?[0-9]*\\.?[0-9]+$' THEN {text}::float8 "
                f"WHEN {text} IS NOT NULL THEN 'NaN' END"
            )
        self._need("a number", "integer", "float", "numeric", "boolean")
        step = {"bool": "::int", "money": "::numeric"}.get(self.type, "")
        return f"{self.sql}{step}::float8"

    def moment(self, key: str, timezone: str | None) -> Column:
        """This column, checked to be a time that can be placed; `key` names it in the program."""
        if not self.is_date:
            raise UpliftError(
                f"{key} must be a date or timestamp, but {self.name!r} is {self.type}."
            )
        if self.type != "timestamptz" and not timezone:
            raise UpliftError(
                f"{self.name!r} is a {self.type} with no zone, so the program needs a timezone."
            )
        return self

    def _need(self, use: str, *kinds: Kind) -> None:
        if self.kind not in kinds:
            raise UpliftError(
                f"The column {self.name!r} has the type {self.type}, which cannot be {use}. "
                "Convert it in a SELECT, or leave it out."
            )


@dataclass(frozen=True, eq=False)
class Source:
    """A table, a view or one SELECT, known to be only that."""

    name: str
    sql: str
    columns: list[Column]

    def find(self, name: str) -> Column | None:
        """By exact name, else in any letter case."""
        found = [column for column in self.columns if column.name == name] or [
            column for column in self.columns if column.name.casefold() == name.casefold()
        ]
        if len(found) > 1:
            raise UpliftError(f"{self.name} has more than one column named {name!r}.")
        return found[0] if found else None

    def column(self, name: str) -> Column:
        if found := self.find(name):
            return found
        names = [column.name for column in self.columns]
        hint = suggestion(name, names) or f" It has {listing(names)}."
        raise UpliftError(f"{self.name} has no column {name!r}.{hint}")


def describe(connection: Connection, text: str, name: str | None = None) -> Source:
    """Resolve a source inside a read-only transaction."""
    is_query = bool(_QUERY.match(text)) or ";" in text
    brief = " ".join(text.split())
    name = name or f"The source {brief if len(brief) < 60 else brief[:57] + '...'!r}"
    try:
        with connection.begin_nested():
            sql = _one_select(connection, text) if is_query else _relation(connection, text)
            result = verbatim(connection, f"SELECT * FROM {sql} LIMIT 0")
            found = [(item[0], item[1]) for item in result.cursor.description or ()]
    except DBAPIError as error:
        code = getattr(error.orig, "pgcode", None)
        if code is None or (code[:2] in ("08", "40", "55", "57") and code != "55000"):
            raise
        reason = error.orig.diag.message_primary  # type: ignore[union-attr]
        if code in ("42P11", "0A000", "25006"):
            raise UpliftError(
                f"{name} is refused: a source is a table, a view or one SELECT that writes "
                f"nothing ({reason})."
            ) from None
        raise UpliftError(f"{name} cannot be read: {reason}.") from None
    types = {
        oid: (shown if category == "A" else short, category in "SE")
        for oid, short, shown, category in run(
            connection,
            "SELECT oid, typname, format_type(oid, NULL), typcategory FROM pg_type "
            "WHERE oid = ANY(:oids)",
            oids=[oid for _, oid in found],
        )
    }
    encoding = run(connection, "SHOW server_encoding").scalar_one()
    wide_space = encoding.startswith(("UTF8", "EUC"))
    columns = [
        Column(column, short, "text" if is_text else _KINDS.get(short, "other"), wide_space)
        for column, oid in found
        for short, is_text in [types[oid]]
    ]
    return Source(name, sql, columns)


def with_as_of(sql: str) -> str:
    return _QUOTED_OR_AS_OF.sub(lambda found: _AS_OF if found[2] else found[0], sql)


def _one_select(connection: Connection, text: str) -> str:
    text = with_as_of(text)
    # A cursor takes exactly one query that writes nothing, and refuses others without running them.
    run(connection, "SELECT set_config('uplift.source', :text, true)", text=text)
    verbatim(
        connection,
        "DO $$ DECLARE c refcursor; BEGIN "
        "OPEN c FOR EXECUTE 'EXPLAIN ' || current_setting('uplift.source'); CLOSE c; END $$",
    )
    body = re.sub(r";[;\s]*(--[^\n]*\s*)*$", "", text)
    return f"(\n{body}\n) AS source"


def _relation(connection: Connection, text: str) -> str:
    rows = run(
        connection,
        """
        SELECT nspname, relname, pg_table_is_visible(c.oid) AS visible
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema)'
        """,
    )
    known: dict[tuple[str, ...], str] = {}
    for schema, table, visible in rows:
        known[schema, table] = sql = f"{quote(schema)}.{quote(table)}"
        if visible:
            known[table,] = sql
    for parts in (split_name(text), split_name(text, fold=False)):
        if parts in known:
            return known[parts]
    hint = suggestion(text, (".".join(parts) for parts in known))
    raise UpliftError(f"There is no table or view {text!r}.{hint}")


def split_name(text: str, fold: bool = True) -> tuple[str, ...]:
    """The parts of a name such as crm."Coupon Tests"; unquoted ones fold as in SQL."""
    return tuple(
        quoted.replace('""', '"')
        or (re.sub("[A-Z]", lambda m: m[0].lower(), plain) if fold else plain).strip()
        for quoted, plain in re.findall(r'"((?:[^"]|"")+)"|([^."]+)', text.strip())
    )
