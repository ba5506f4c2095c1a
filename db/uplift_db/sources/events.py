"""Reading an event log once, into a scratch file from which a few customers come at a time."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.history.events import record_type
from uplift.threads import parallel_map, pipeline
from uplift_db.postgres.snapshot import Snapshot
from uplift_db.settings import scratch

_BUCKETS = 256
_GROUP_ROWS = 150_000
"""Events and rows that are worked on together: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class EventQuery:
    """SQL for each part of an event. `rows` is what follows FROM."""

    rows: str
    key: str
    time: str
    amounts: Sequence[str] = ()
    by: str | None = None
    values: Sequence[str] = ()

    @property
    def sql(self) -> str:
        parts = [self.key, f"{self.time}::timestamptz", *self.amounts, *filter(None, [self.by])]
        columns = ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(parts))
        return f"SELECT {columns} FROM {self.rows}"


class EventFile:
    """Each batch lies in the file in order of bucket, the top byte of the customer's key."""

    def __init__(self, file: IO[bytes], query: EventQuery, batches: Iterator[pa.Table]) -> None:
        self._file, self._query, self.type = file, query, record_type(len(query.amounts))
        self.began, edges, self._rows = np.inf, [], 0
        with closing(pipeline(batches, self._records)) as done:
            for records, starts in done:
                file.write(records.data)
                edges.append(self._rows + starts)
                self._rows += len(records)
                self.began = min(self.began, records["time"].min() if len(records) else np.inf)
        file.flush()
        self._edges = np.array(edges)

    def map[T](self, work: Callable[[Array, Array], T], key: Array) -> list[T]:
        """`work` is given some customers' events, and the positions in `key` of their rows."""
        order = np.argsort(key)
        starts = np.searchsorted(_bucket(key[order]), np.arange(_BUCKETS + 1))
        groups = min(_BUCKETS, 1 + (self._rows + len(key)) // _GROUP_ROWS)

        def run(buckets: tuple[int, int]) -> T:
            first, last = buckets
            return work(self._read(first, last), order[starts[first] : starts[last]])

        return parallel_map(run, pairwise(np.linspace(0, _BUCKETS, groups + 1).astype(int)))

    def _read(self, first: int, last: int) -> Array:
        size, descriptor = self.type.itemsize, self._file.fileno()
        spans = self._edges[:, [first, last]] * size
        return np.frombuffer(b"".join(os.pread(descriptor, b - a, a) for a, b in spans), self.type)

    def _records(self, batch: pa.Table) -> tuple[Array, Array]:
        if batch.column(0).null_count:
            batch = batch.filter(batch.column(0).is_valid())
        key, time, *rest = batch.columns
        bucket = _bucket(key.to_numpy())
        order, records = np.argsort(bucket, kind="stable"), np.empty(len(batch), self.type)
        records["key"], records["time"] = (
            key.to_numpy()[order],
            time.cast(pa.int64()).to_numpy()[order],
        )
        for index, _ in enumerate(self._query.amounts):
            records["amounts"][:, index] = rest[index].fill_null(0).to_numpy()[order]
        records["value"] = -1
        if self._query.by:
            places = pc.index_in(rest[-1], pa.array(self._query.values, pa.string()))
            records["value"] = places.fill_null(-1).to_numpy()[order]
        return records, np.append(0, np.cumsum(np.bincount(bucket, minlength=_BUCKETS)))


@contextmanager
def read_events(snapshot: Snapshot, query: EventQuery) -> Iterator[EventFile]:
    with tempfile.TemporaryFile(dir=scratch()) as file:
        yield EventFile(file, query, snapshot.stream(query.sql))


def _bucket(key: Array) -> Array:
    return ((key >> 56) + 128).astype(np.uint8)
