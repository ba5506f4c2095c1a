"""Rows of a source as they stream past."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array, sampled
from uplift.campaign.ids import Ids
from uplift.errors import UpliftError


@dataclass(frozen=True)
class Shard:
    """Some rows of a source: `about` holds id, key, folded, unit and, from history, the results."""

    about: pa.Table
    features: pa.Table

    def __len__(self) -> int:
        return len(self.about)

    def array(self, name: str) -> Array:
        return self.about[name].to_numpy()

    @property
    def ids(self) -> Ids:
        return Ids(self.array("key"), self.array("folded"))

    def where(self, keep: Array) -> Shard:
        if keep.all():
            return self
        return Shard(
            self.about.filter(keep),
            self.features.filter(keep) if self.features.num_columns else self.features,
        )

    def with_features(self, names: list[str], made: Mapping[str, Any]) -> Shard:
        """These features in this order, from its own or else from `made`."""
        own = dict(zip(self.features.column_names, self.features.columns, strict=True))
        return Shard(
            self.about, pa.table({name: own[name] if name in own else made[name] for name in names})
        )

    def with_about(self, name: str, values: Array) -> Shard:
        about = self.about.drop_columns([name] if name in self.about.column_names else [])
        return Shard(about.append_column(name, [values]), self.features)

    @classmethod
    def join(cls, shards: list[Shard]) -> Shard:
        return cls(
            pa.concat_tables(shard.about for shard in shards),
            pa.concat_tables(shard.features for shard in shards),
        )


class Sample:
    """A random sample of whole units, halved as it grows so that memory stays bounded."""

    def __init__(self, at_least: int) -> None:
        self.at_least, self.rate, self.seen = at_least, 1.0, 0
        self._shards: list[Shard] = []

    def add(self, shard: Shard) -> None:
        self.seen += len(shard)
        self._shards.append(self._thinned(shard))
        while sum(map(len, self._shards)) > 2 * self.at_least:
            self.rate /= 2
            kept = [self._thinned(shard) for shard in self._shards]
            if not any(map(len, kept)):  # A few very large clusters.
                self.rate *= 2
                break
            self._shards = kept

    def rows(self) -> Shard:
        return Shard.join(self._shards)

    def _thinned(self, shard: Shard) -> Shard:
        return shard.where(sampled(shard.array("unit"), self.rate)) if self.rate < 1 else shard


class Spill:
    """Rows that wait in a file, so that their connection is free for other queries."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []

    def add(self, shard: Shard) -> None:
        pickle.dump(shard, self._file)
        self._sizes.append(len(shard))

    def parts(self, most: int) -> Iterator[Shard]:
        """Of even size, up to about `most` rows."""
        self._file.seek(0)
        count = min(len(self._sizes), -(-sum(self._sizes) // most))
        for sizes in np.array_split(self._sizes, count):
            yield Shard.join([pickle.load(self._file) for _ in sizes])


def refuse_repeats(key: Array, ids: pa.ChunkedArray, rule: str) -> None:
    ordered = np.sort(key)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        example = ids[int((key == repeated[0]).argmax())].as_py()
        raise UpliftError(
            f"{rule}, but it has {len(repeated):,} duplicate ids, such as {example!r}."
        )


def codes(column: pa.ChunkedArray) -> Array:
    """A number for each distinct value."""
    return pc.index_in(column, column.unique()).to_numpy().astype(np.intp)
