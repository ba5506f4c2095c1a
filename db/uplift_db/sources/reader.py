"""A program's audience and history, read and checked."""

from collections.abc import Iterator
from functools import cache, cached_property

import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.campaign.ids import match_rule
from uplift.decide import conditions
from uplift.errors import UpliftError
from uplift.program.settings import History, IdMatch, Program
from uplift_db.sources.catalog import Column, Source, with_as_of
from uplift_db.sources.keys import fold, id_sample, key_of
from uplift_db.sources.packing import Packing
from uplift_db.sources.shard import Shard
from uplift_db.sources.tables import Tables

MAX_AUDIENCE = 100_000_000


class Sources:
    def __init__(
        self, tables: Tables, program: Program, stored_rule: IdMatch | None = None
    ) -> None:
        self.as_of, self._stored_rule = tables.as_of, stored_rule
        self.tables, self.snapshot, self.program = tables, tables.snapshot, program
        self.matching_id = cache(self._matching_id)

    def audience(self, features: list[str]) -> Iterator[Shard]:
        """With `conditions`, if the program has arm rules or baselines."""
        source = self.tables.source(self.program.need_audience().source)
        tests, always = conditions.bits(self.program)
        terms = [
            f"({self.condition(source, *test)}::int::bigint << {bit})"
            for bit, test in tests.items()
        ]
        extra = {"conditions": ("conditions", " | ".join([f"{always}::bigint", *terms]))}
        return self._read(source, features, extra if terms else {})

    def condition(self, source: Source, key: str, sql: str) -> str:
        """A user's condition on a source's columns, never NULL. `key` is its place in the file."""
        # The same test as a source's: one query, which writes nothing.
        condition = with_as_of(f"coalesce((\n{sql}\n), false)")
        self.tables.source(f"SELECT FROM {source.sql} WHERE {condition}", f"The condition {key}")
        return condition

    def history(self, history: History, features: list[str]) -> Iterator[Shard]:
        """Rows with `arm`, and each of `y`, `p`, `experiment` and `time` that is named."""
        source = self.tables.source(history.source)
        extra = {"arm": (history.arm, Column.label)}
        if history.outcome:
            extra["y"] = (history.outcome, Column.number)
        if history.propensity:
            extra["p"] = (history.propensity, Column.number)
        if history.experiment:
            extra["experiment"] = (history.experiment, Column.label)
        columns = {
            alias: (name, read(source.column(name))) for alias, (name, read) in extra.items()
        }
        if history.time:
            time = source.column(history.time).moment("history.time", self.program.timezone).sql
            columns["time"] = (
                history.time,
                f"CASE WHEN isfinite({time}) THEN {time}::timestamptz END",
            )
        return self._read(source, features, columns)

    @cached_property
    def rule(self) -> IdMatch:
        return self._stored_rule or self.id_rule()

    def match_key(self, customer: str) -> str:
        """SQL for the key by which events are joined to customers."""
        return key_of(fold(customer) if self._folds else customer)

    def keys_of(self, shard: Shard) -> Array:
        return shard.array("folded" if self._folds else "key")

    def feature_column(self, name: str) -> Column:
        """Where a feature comes from; one made from events is as `uplift features` writes it."""
        if name not in self.program.features:
            return Column(name, "float4", "float")
        sections = self.program.history, self.program.audience
        found = (self.tables.source(section.source).find(name) for section in sections if section)
        return next(filter(None, found), Column(name, "text", "text"))

    @property
    def borrows(self) -> bool:
        """Whether columns that the history lacks come from the audience."""
        return bool(self.program.history and self.program.history.time and self.program.audience)

    @cached_property
    def _folds(self) -> bool:
        return self._text_ids and self.rule == "folded"

    @cached_property
    def _text_ids(self) -> bool:
        section = self.program.audience or self.program.history
        return bool(
            section
            and self.tables.source(section.source).column(self.program.id).kind in ("text", "uuid")
        )

    def audience_id(self) -> Column:
        return self.tables.source(self.program.need_audience().source).column(self.program.id)

    def audience_ids(self) -> list[str]:
        """A random sample."""
        return self.snapshot.table(id_sample(self._audience_ids()))["id"].to_pylist()

    def audience_text(self, names: list[str]) -> pa.Table:
        """Each customer's id, then these columns as text."""
        source = self.tables.source(self.program.need_audience().source)
        select = [self.matching_id(source), *(f"{source.column(name).sql}::text" for name in names)]
        columns = ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(select))
        return self.snapshot.table(f"SELECT {columns} FROM {source.sql}")

    def id_rule(self) -> IdMatch:
        """As the program says, else as the audience's own ids show."""
        if self.program.match_ids:
            return self.program.match_ids
        if not self.program.audience or self.audience_id().kind != "text":
            return "folded"
        [found] = self.snapshot.table(
            f"SELECT count(*) AS n, count(*) - count(DISTINCT {fold('id')}) AS twins, "
            f"2 * count(*) FILTER (WHERE id LIKE '%@%') > count(*) AS addresses "
            f"FROM {self._audience_ids()}"
        ).to_pylist()
        return match_rule(found["n"], found["twins"], found["addresses"])

    def _audience_ids(self) -> str:
        source, customer = (
            self.tables.source(self.program.need_audience().source),
            self.audience_id().label(),
        )
        return f"(SELECT {customer} AS id FROM {source.sql} WHERE {customer} IS NOT NULL) ids"

    def _matching_id(self, source: Source) -> str:
        """SQL for a source's id, spelled as the audience spells it."""
        own = source.column(self.program.id)
        if self.program.audience is None:
            return own.label()
        audience = self.tables.source(self.program.audience.source)
        reference = audience.column(self.program.id)
        if reference.kind == "text" and own.kind != "text":
            odd = self.snapshot.row(
                f"SELECT {reference.label()} AS id FROM {audience.sql} "
                f"WHERE {reference.label()} <> {reference.id_like(own)} LIMIT 1"
            )
            if odd:
                raise UpliftError(
                    f"{source.name} holds {own.name!r} as {own.type}, which cannot match audience "
                    f"ids such as {odd['id']!r}. Make the two alike in a SELECT."
                )
        return own.id_like(reference)

    def _read(
        self, source: Source, features: list[str], extra: dict[str, tuple[str, str]]
    ) -> Iterator[Shard]:
        program = self.program
        customer = self.matching_id(source)
        about = {"id": (program.id, customer), "key": (program.id, key_of(customer))} | extra
        if self._text_ids:
            about["folded"] = (program.id, key_of(fold(customer)))
        if program.cluster and (source.find(program.cluster) or not self.borrows):
            # A customer with no cluster is one of their own.
            cluster = source.column(program.cluster).label()
            unit = key_of(f"coalesce('cluster ' || {cluster}, {customer})")
            about["unit"] = (program.cluster, unit)
        packing = Packing({name: source.column(name) for name in features})
        expressions = [*(sql for _, sql in about.values()), *packing.expressions()]
        select = ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(expressions))
        total = 0
        for table in self.snapshot.stream(f"SELECT {select} FROM {source.sql}"):
            head = dict(zip(about, table.columns, strict=False))
            for alias, column in head.items():
                _refuse_gaps(source, about[alias][0], column)
            if "time" in head:
                head["time"] = head["time"].cast(pa.int64())
            head = dict.fromkeys(("folded", "unit"), head["key"]) | head
            total += len(table)
            if not total:
                raise UpliftError(f"{source.name} has no rows.")
            if total > MAX_AUDIENCE:
                raise UpliftError(f"{source.name} has over {MAX_AUDIENCE:,} rows; split it.")
            yield Shard(pa.table(head), packing.unpack(table.columns[len(about) :]))


def _refuse_gaps(source: Source, name: str, column: pa.ChunkedArray) -> None:
    if column.null_count:
        raise UpliftError(f"{source.name} has rows where {name!r} is NULL. Fill or filter them.")
    if pa.types.is_floating(column.type) and pc.all(pc.is_finite(column)).as_py() is False:
        raise UpliftError(f"{source.name} has rows where {name!r} is not a number, yes or no.")
