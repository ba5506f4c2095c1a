"""Features from event logs, for rows with times of their own or for everyone at one time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.history.clock import micros, moment
from uplift.history.events import Lookback
from uplift.program.settings import Events
from uplift_db.postgres.sql import timestamp
from uplift_db.sources.events import EventFile, EventQuery, read_events
from uplift_db.sources.reader import Sources


def event_query(sources: Sources, log: str, events: Events, before: int) -> EventQuery:
    """Also checks the columns."""
    source = sources.tables.source(events.source)
    time = source.column(events.time).moment(f"events.{log}.time", sources.program.timezone).sql
    return EventQuery(
        f"{source.sql} WHERE {time} < {timestamp(moment(before))} AND {time} > '-infinity'",
        sources.match_key(sources.matching_id(source)),
        time,
        [f"nullif({source.column(name).number()}, 'NaN')" for name in events.sum],
        source.column(events.by).label() if events.by and events.values else None,
        events.values,
    )


def whole_past(sources: Sources, log: str, events: Events, key: Array, times: Array) -> Array:
    """Summaries by rows, over lengths that customer tables commonly use."""
    overall = events.model_copy(update={"days": [30, 90, 365, 36500], "values": []})
    return at_times(sources, log, overall, key, times, partial=True)


def at_times(
    sources: Sources, log: str, events: Events, key: Array, times: Array, partial: bool = False
) -> Array:
    """Features by rows. With `partial`, a look-back past the log's start takes what there is."""
    found = np.empty((len(events.names(log)), len(key)), np.float32)
    with _opened(sources, log, events, int(times.max())) as (file, lookback):
        lookback = replace(lookback, began=-np.inf) if partial else lookback

        def fill(records: Array, rows: Array) -> None:
            found[:, rows] = lookback.features(records, key[rows], times[rows])

        file.map(fill, key)
    return found


@dataclass(frozen=True)
class Current:
    """Everyone's features as of the run. The last column is that of a customer with no events."""

    keys: pd.Index
    features: Array

    @classmethod
    def read(cls, sources: Sources, log: str, events: Events) -> Current:
        now = micros(sources.as_of)
        with _opened(sources, log, events, now) as (file, lookback):

            def summarize(records: Array, _: Array) -> tuple[Array, Array]:
                key = np.unique(records["key"])
                return key, lookback.features(records, key, np.full(len(key), now))

            keys, parts = zip(*file.map(summarize, np.zeros(0, np.int64)), strict=True)
            nobody = lookback.features(
                np.zeros(0, file.type), np.zeros(1, np.int64), np.array([now])
            )
        return cls(pd.Index(np.concatenate(keys)), np.hstack([*parts, nobody]))

    def of(self, key: Array) -> Array:
        return self.features.take(self.keys.get_indexer(key), axis=1)


@contextmanager
def _opened(
    sources: Sources, log: str, events: Events, before: int
) -> Iterator[tuple[EventFile, Lookback]]:
    by_date = sources.tables.source(events.source).column(events.time).type == "date"
    with read_events(sources.snapshot, event_query(sources, log, events, before)) as file:
        yield (
            file,
            Lookback(events.days, len(events.values), sources.program.zone, by_date, file.began),
        )
