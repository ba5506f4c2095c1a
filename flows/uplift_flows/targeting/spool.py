"""Features on their way to being frozen, which wait in a file as Parquet chunks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from uplift.arrays import Array
from uplift_db.sources.shard import Shard
from uplift_db.store import chunks
from uplift_flows.scoring.scorer import Scorer, Scores


@dataclass
class Spool:
    file: IO[bytes]
    sizes: list[int] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)
    """Where each chunk starts, and its length."""

    def score(self, scorer: Scorer, shards: Iterable[Shard]) -> list[Scores]:
        """Each shard's scores; its features stay here."""
        parts = []
        stream = scorer.stream(shards, lambda shard, scores: (scores, chunks.pack(shard.features)))
        with closing(stream):
            for scores, packed in stream:
                parts.append(scores)
                self._add(len(scores), packed)
        return parts

    def _add(self, rows: int, packed: bytes) -> None:
        self.sizes.append(rows)
        self.places.append((self.file.seek(0, os.SEEK_END), self.file.write(packed)))

    def keep(self, rows: Array) -> None:
        """Chunks that lose a row are written again, at the end of the file."""
        before = list(zip(self.places, np.split(rows, np.cumsum(self.sizes)[:-1]), strict=True))
        self.sizes, self.places = [], []
        for place, kept in before:
            if kept.all():
                self.sizes.append(len(kept))
                self.places.append(place)
            elif kept.any():
                self._add(
                    int(kept.sum()), chunks.pack(chunks.unpack(self._read(*place)).filter(kept))
                )

    def __iter__(self) -> Iterator[bytes]:
        return (self._read(*place) for place in self.places)

    def _read(self, start: int, length: int) -> bytes:
        self.file.seek(start)
        return self.file.read(length)
