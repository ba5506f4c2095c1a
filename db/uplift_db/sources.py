"""A program's history, audience, exclusions and outcome events, read and checked.

Customers are matched across sources by `key`, a 64-bit hash of the id that Postgres computes.
`loose` is the key of the id in lower case and without leading zeros. It decides only whom to leave
alone, where a wrong match costs far less than a missed one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.errors import UpliftError
from uplift.program import History, Program
from uplift.review.window import Window
from uplift_db.catalog import Column, Source
from uplift_db.database import literal
from uplift_db.snapshot import Snapshot

MAX_AUDIENCE = 100_000_000
_SPELLINGS = {"integer": "^-?[0-9]+$", "uuid": "^[0-9a-f]{8}-"}


def key_of(expression: str) -> str:
    return f'hashtextextended({expression} COLLATE "C", 0)'


def _loose_key_of(expression: str) -> str:
    return key_of(f"""lower(ltrim({expression} COLLATE "C", '0'))""")


@dataclass(frozen=True)
class Shard:
    """Some rows of a source: `about` holds id, key, loose, unit and, from history, the results."""

    about: pa.Table
    features: pa.Table

    def __len__(self) -> int:
        return len(self.about)

    def array(self, name: str) -> Array:
        return self.about[name].to_numpy()

    def where(self, keep: Array) -> "Shard":
        return self if keep.all() else Shard(self.about.filter(keep), self.features.filter(keep))

    @classmethod
    def join(cls, shards: list["Shard"]) -> "Shard":
        return cls(
            pa.concat_tables(shard.about for shard in shards),
            pa.concat_tables(shard.features for shard in shards),
        )


class Sources:
    def __init__(self, snapshot: Snapshot, program: Program) -> None:
        self.snapshot, self.program = snapshot, program

    def audience(self, features: list[str]) -> Iterator[Shard]:
        source = self.snapshot.source(self.program.need_audience().source)
        return self._read(source, features, {})

    def history(
        self, history: History, features: list[str], outcome: bool = True
    ) -> Iterator[Shard]:
        """Rows shaped like history: `arm`, and `y`, `p` and `experiment` where they are named."""
        source = self.snapshot.source(history.source)
        extra = {"arm": (history.arm, Column.label)}
        if outcome:
            extra["y"] = (history.outcome, Column.number)
        if history.propensity:
            extra["p"] = (history.propensity, Column.number)
        if history.experiment:
            extra["experiment"] = (history.experiment, Column.label)
        columns = {
            alias: (name, read(source.column(name))) for alias, (name, read) in extra.items()
        }
        return self._read(source, features, columns)

    def excluded(self) -> Array:
        """The keys, exact and loose, of customers who must not be contacted."""
        if not (ids := self.opt_outs()):
            return np.zeros(0, np.int64)
        keys = self.snapshot.table(
            f"SELECT {key_of('id')} AS key, {_loose_key_of('id')} AS loose FROM {ids}"
        )
        key, loose = (column.to_numpy() for column in keys.columns)
        return np.append(key, loose[loose != key])

    def opt_outs(self) -> str | None:
        """SQL for a table of the excluded `id`s, checked to be of the audience's kind."""
        audience = self.program.audience
        if not (audience and audience.exclude):
            return None
        source = self.snapshot.source(audience.exclude)
        customer = self.matching_id(source)
        ids = f"(SELECT {customer} AS id FROM {source.sql} WHERE {customer} IS NOT NULL) ids"
        reference = self.snapshot.source(audience.source).column(self.program.id)
        spelling = _SPELLINGS.get(reference.kind)
        if spelling and self.snapshot.row(
            f"SELECT 1 WHERE EXISTS (SELECT FROM {ids}) "
            f"AND NOT EXISTS (SELECT FROM {ids} WHERE id ~ '{spelling}')"
        ):
            raise UpliftError(
                f"No opt-out could match: the audience's {reference.name!r} is {reference.type}, "
                f"and none in {audience.exclude} is spelled as one. Make the two alike in a SELECT."
            )
        return ids

    def outcome_time(self) -> Column:
        outcome = self.program.outcome
        column = self._events().column(outcome.time or "")
        if not column.is_date:
            raise UpliftError(
                f"outcome.time must be a date or timestamp, but {column.name!r} is {column.type}."
            )
        if column.type != "timestamptz" and not self.program.timezone:
            raise UpliftError(
                f"{column.name!r} is a {column.type} with no zone, so the program needs a timezone."
            )
        return column

    def outcomes(self, window: Window) -> pa.Table:
        """`key` and `y` of each customer with an event; `y` is NaN where an amount is NULL."""
        source, amount = self._events(), self.program.outcome.amount
        value = f"sum(coalesce({source.column(amount).number()}, 'NaN'))" if amount else "1::float8"
        key = key_of(self.matching_id(source))
        self.snapshot.execute("SET LOCAL work_mem = '128MB'")
        return self.snapshot.table(
            f"SELECT {key} AS key, {value} AS y FROM {source.sql} "
            f"WHERE {self._during(window)} AND {key} IS NOT NULL GROUP BY 1"
        )

    def last_event(self, before: datetime) -> datetime | None:
        """How far the feed has come, leaving out events dated in the future."""
        time = self.outcome_time().sql
        row = self.snapshot.row(
            f"SELECT max({time})::timestamptz AS last FROM {self._events().sql} "
            f"WHERE {time} < {_moment(before)} AND isfinite({time})"
        )
        return row["last"] if row else None

    def events_per_day(self, window: Window) -> Array:
        days = max((window.end - window.start).days, 1)
        time = f"{self.outcome_time().sql}::timestamptz"
        table = self.snapshot.table(
            f"SELECT floor(date_part('epoch', {time} - {_moment(window.start)}) / 86400)::int "
            f"AS day, count(*) AS n FROM {self._events().sql} "
            f"WHERE {self._during(window)} GROUP BY 1"
        )
        return np.bincount(table["day"].to_numpy(), table["n"].to_numpy(), days)[:days]

    def matching_id(self, source: Source) -> str:
        """SQL for a source's id, spelled as the audience spells it."""
        own = source.column(self.program.id)
        if self.program.audience is None:
            return own.label()
        audience = self.snapshot.source(self.program.audience.source)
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

    def _events(self) -> Source:
        self.program.need_window()
        return self.snapshot.source(self.program.outcome.source or "")

    def _during(self, window: Window) -> str:
        time = self.outcome_time().sql
        return f"{time} >= {_moment(window.start)} AND {time} < {_moment(window.end)}"

    def _read(
        self, source: Source, features: list[str], extra: dict[str, tuple[str, str]]
    ) -> Iterator[Shard]:
        program = self.program
        customer = self.matching_id(source)
        about = {"id": (program.id, customer), "key": (program.id, key_of(customer))} | extra
        if source.column(program.id).kind == "text":
            about["loose"] = (program.id, _loose_key_of(customer))
        if program.cluster:
            # A customer with no cluster is one of their own.
            cluster = source.column(program.cluster).label()
            unit = key_of(f"coalesce('cluster ' || {cluster}, {customer})")
            about["unit"] = (program.cluster, unit)
        expressions = [sql for _, sql in about.values()]
        expressions += [source.column(name).feature() for name in features]
        select = ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(expressions))
        total = 0
        for table in self.snapshot.stream(f"SELECT {select} FROM {source.sql}"):
            head = dict(zip(about, table.columns, strict=False))
            for alias, column in head.items():
                _refuse_gaps(source, about[alias][0], column)
            head = dict.fromkeys(("loose", "unit"), head["key"]) | head
            rest = [_narrow(column) for column in table.columns[len(about) :]]
            total += len(table)
            if not total:
                raise UpliftError(f"{source.name} has no rows.")
            if total > MAX_AUDIENCE:
                raise UpliftError(f"{source.name} has over {MAX_AUDIENCE:,} rows; split it.")
            yield Shard(pa.table(head), pa.table(rest, names=features))


def refuse_repeats(key: Array, ids: pa.ChunkedArray, rule: str) -> None:
    ordered = np.sort(key)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        example = ids[int((key == repeated[0]).argmax())].as_py()
        raise UpliftError(
            f"{rule}, but it has {len(repeated):,} duplicate ids, such as {example!r}."
        )


def _refuse_gaps(source: Source, name: str, column: pa.ChunkedArray) -> None:
    if column.null_count:
        raise UpliftError(f"{source.name} has rows where {name!r} is NULL. Fill or filter them.")
    if pa.types.is_floating(column.type) and pc.all(pc.is_finite(column)).as_py() is False:
        raise UpliftError(f"{source.name} has rows where {name!r} is not a number, yes or no.")


def _narrow(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column if pa.types.is_string(column.type) else column.cast(pa.float32(), safe=False)


def _moment(moment: datetime) -> str:
    return f"{literal(moment.isoformat())}::timestamptz"
