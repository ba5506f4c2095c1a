"""Reading the outcome feed: each customer's outcome, and the signs of its health."""

from datetime import datetime, time, timedelta

import numpy as np
import pyarrow as pa

from uplift.arrays import Array
from uplift.campaign.ids import Ids
from uplift.campaign.windows import Window
from uplift.program.settings import IdMatch
from uplift.review.feed import Repeats, Volume
from uplift_db.postgres.sql import timestamp
from uplift_db.sources.events import EventQuery
from uplift_db.sources.keys import both_keys, id_sample
from uplift_db.sources.reader import Sources

_USUAL = timedelta(weeks=8)


class Feed:
    def __init__(self, sources: Sources, side_effect: str | None = None) -> None:
        """Of the program's outcome, or of one of its side effects."""
        program = sources.program
        program.need_window()
        self.sources, self.snapshot = sources, sources.snapshot
        self.outcome = program.side_effects[side_effect] if side_effect else program.outcome
        section = f"side_effects.{side_effect}" if side_effect else "outcome"
        self.source = sources.tables.source(self.outcome.source or "")
        self.time = self.source.column(self.outcome.time or "").moment(
            f"{section}.time", program.timezone
        )

    @property
    def by_date(self) -> bool:
        return self.time.type == "date"

    def totals(self, window: Window) -> pa.Table:
        """`key`, `folded` and `y` of each customer with an event; NULL amounts give NaN."""
        value = "sum(amount)" if self.outcome.amount else "1::float8"
        self.snapshot.execute("SET LOCAL work_mem = '128MB'")
        return self.snapshot.table(
            f"SELECT {both_keys('id')}, {value} AS y FROM {self._events(window)} "
            "WHERE id NOTNULL GROUP BY id"
        )

    def daily(self, window: Window, ids: Ids, rule: IdMatch) -> tuple[Array, Array, Array]:
        """For each customer and day with events: their place in `ids` or -1, the day, the total."""
        self.snapshot.execute("SET LOCAL work_mem = '128MB'")
        # On the local clock, as windows are.
        since = f"date_part('epoch', at::timestamp - ({timestamp(window.start)})::timestamp)"
        table = self.snapshot.table(
            f"SELECT {both_keys('id')}, floor({since} / 86400)::int AS day, sum(amount)::float8 "
            f"FROM {self._events(window)} WHERE id NOTNULL GROUP BY id, 3"
        )
        key, folded, day_of, total = (column.to_numpy() for column in table.columns)
        return ids.rows_in(Ids(key, folded), rule), day_of.clip(0), total

    def per_customer(self, window: Window, ids: Ids, rule: IdMatch) -> Array | None:
        """A side effect's events or amounts; None if its table does not reach the window.

        It has stopped if it is silent a day beyond twice its longest recent silence.
        """
        reach = self.reach(self.sources.as_of)
        if not (reach and reach.start < window.end and reach.end >= window.start):
            return None
        if reach.end < window.end:
            counts = self.volume(Window(window.start - _USUAL, window.end)).counts
            hours = np.diff(np.flatnonzero(counts), prepend=0).max(initial=0)
            if window.end - reach.end > timedelta(days=1, hours=2 * int(hours)):
                return None
        place, _, total = self.daily(window, ids, rule)
        return np.bincount(place[place >= 0], np.nan_to_num(total[place >= 0]), len(ids)) * 1.0

    def query(self, span: Window) -> EventQuery:
        return EventQuery(
            self._events(span), self.sources.match_key("id"), "at", ["amount::float8"]
        )

    def reach(self, until: datetime) -> Window | None:
        """From its first event to its last, leaving out those dated in the future."""
        at = self.time.sql
        row = self.snapshot.row(
            f"SELECT min({at})::timestamptz AS first, max({at})::timestamptz AS last "
            f"FROM {self.source.sql} WHERE {at} <= {timestamp(until)} AND {at} > '0002-01-01'"
        )
        return Window(row["first"], row["last"]) if row and row["last"] else None

    def volume(self, span: Window) -> Volume:
        first = datetime.combine(span.start.astimezone(self.sources.program.zone).date(), time())
        table = self.snapshot.table(
            f"SELECT floor(date_part('epoch', at::timestamp - '{first}') / 3600)::int AS hour, "
            f"count(*) AS n FROM {self._events(span)} GROUP BY 1"
        )
        counts = np.bincount(table["hour"].to_numpy(), table["n"].to_numpy(), 1)
        # A date stands for its whole day.
        return Volume(first, np.append(counts, np.zeros(23 * self.by_date)))

    def repeats(self, span: Window) -> Repeats:
        table = self.snapshot.table(
            "SELECT at::date AS day, count(*) AS events, "
            "count(*) FILTER (WHERE n % 2 = 0) AS doubled FROM ("
            f"SELECT at, count(*) AS n FROM {self._events(span)} WHERE id NOTNULL "
            "GROUP BY id, at, amount) copies GROUP BY at::date"
        )
        return Repeats(
            table["day"].to_pylist(), table["events"].to_numpy(), table["doubled"].to_numpy()
        )

    def ids(self, span: Window) -> list[str]:
        """A random sample."""
        rows = f"(SELECT DISTINCT id FROM {self._events(span)} WHERE id NOTNULL) ids"
        return self.snapshot.table(id_sample(rows))["id"].to_pylist()

    def _events(self, span: Window) -> str:
        """SQL for the `id`, `at` and `amount` of each event; rows with one key are one event."""
        source, outcome, at = self.source, self.outcome, self.time.sql
        amount = (
            f"coalesce({source.column(outcome.amount).number()}, 'NaN')" if outcome.amount else "1"
        )
        select = (
            f'{self.sources.matching_id(source)} COLLATE "C" AS id, {at} AS at, {amount} AS amount'
        )
        rows = (
            f"{source.sql} WHERE {at} >= {timestamp(span.start)} AND {at} < {timestamp(span.end)}"
        )
        if not outcome.key:
            return f"(SELECT {select} FROM {rows}) events"
        key = source.column(outcome.key).label()
        copy = f'row_number() OVER (PARTITION BY {key} COLLATE "C" ORDER BY {at}, {amount}::float8)'
        return (
            f"(SELECT * FROM (SELECT {select}, {key} ISNULL OR {copy} = 1 AS first FROM {rows}) "
            "copies WHERE first) events"
        )
