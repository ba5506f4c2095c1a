"""How ids match, and whether two tables spell them alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array
from uplift.program.settings import IdMatch

_TWIN_SHARE, _FEWEST_TWINS = 0.01, 10
"""More ids than this that differ only in case or zeros are a scheme; fewer are typing."""
_COMMON_SHARE = 0.005
"""A pattern rarer than this is no part of a spelling."""
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def match_rule(customers: int, twins: int, addresses: bool) -> IdMatch:
    """E-mail addresses that differ in case are one mailbox, however many there are."""
    scheme = twins >= max(_FEWEST_TWINS, _TWIN_SHARE * customers) and not addresses
    return "exact" if scheme else "folded"


class Keys:
    """A set of 64-bit keys, sorted once and probed a shard at a time."""

    def __init__(self, keys: Sequence[Array]) -> None:
        self.sorted = np.concatenate([np.zeros(0, np.int64), *keys])
        self.sorted.sort()

    def count(self, keys: Array) -> Array:
        """How often each is in the set."""
        found = np.zeros(len(keys), np.int64)
        if len(self.sorted):
            order = np.argsort(keys)
            first, end = (np.searchsorted(self.sorted, keys[order], side) for side in _SIDES)
            found[order] = end - first
        return found

    def holds(self, keys: Array) -> Array:
        found = np.zeros(len(keys), bool)
        if len(self.sorted):
            # Probing in order keeps the search in the processor's cache.
            order = np.argsort(keys)
            places = np.searchsorted(self.sorted, keys[order]).clip(max=len(self.sorted) - 1)
            found[order] = self.sorted[places] == keys[order]
        return found


@dataclass(frozen=True)
class Ids:
    """Customers, by the hash of each id and that of its folded form."""

    key: Array
    folded: Array

    def __len__(self) -> int:
        return len(self.key)

    def under(self, rule: IdMatch) -> list[Array]:
        """Every key by which the rule knows them. Ids that are not text are stored unfolded."""
        if rule == "exact":
            return [self.key]
        return [self.key, self.folded[self.folded != self.key]]

    def rows_in(self, others: Ids, rule: IdMatch) -> Array:
        """For each of `others`, the position of the customer that it is, or -1.

        An exact match comes first, so that of two ids that fold alike each keeps its own.
        """
        found = _positions(self.key, others.key)
        if rule == "folded" and (rest := found < 0).any():
            found[rest] = _positions(self.folded, others.folded[rest])
        return found

    def seconds(self, rule: IdMatch) -> Array:
        """Of ids that are one customer, all but one: the folded form, else the lowest key."""
        found = np.zeros(len(self), bool)
        if rule == "folded" and (self.folded != self.key).any():
            rows = np.flatnonzero(pd.Index(self.folded).duplicated(keep=False))
            key, folded = self.key[rows], self.folded[rows]
            order = np.lexsort((key, key != folded, folded))
            found[rows[order[1:]]] = np.diff(folded[order]) == 0
        return found

    def among(self, others: Keys, rule: IdMatch) -> Array:
        found = others.holds(self.key)
        if rule == "folded" and (differs := self.folded != self.key).any():
            found[differs] |= others.holds(self.folded[differs])
        return found


def _positions(keys: Array, wanted: Array) -> Array:
    index = pc.index_in(pa.array(wanted, pa.int64()), pa.array(keys, pa.int64()))
    return index.fill_null(-1).to_numpy().copy()


@dataclass(frozen=True)
class IdSpelling:
    """The patterns that a table's ids follow. It holds no id."""

    rule: IdMatch
    detail: str
    """The finest of `_DETAILS` at which a few patterns cover the ids."""
    patterns: list[str]

    @classmethod
    def of(cls, ids: Sequence[str], rule: IdMatch) -> IdSpelling:
        for detail in _DETAILS:
            counts = Counter(_pattern(text, detail, rule) for text in ids)
            fewest = max(_COMMON_SHARE * len(ids), 5) if detail != "kind" else 1
            common = [pattern for pattern, n in counts.items() if n >= fewest]
            if len(common) <= 8 and sum(counts[p] for p in common) >= 0.98 * len(ids):
                break
        return cls(rule, detail, sorted(common))

    def strangers(self, ids: Sequence[str]) -> float:
        """The share of these ids that follow none of the patterns."""
        odd = sum(_pattern(text, self.detail, self.rule) not in self.patterns for text in ids)
        return odd / max(len(ids), 1)


_DETAILS = ("template", "length", "kind")


def _pattern(text: str, detail: str, rule: IdMatch) -> str:
    if detail == "template":
        if rule == "folded":
            return re.sub(r"\d+", "9", text.lower())
        return "0" * text.startswith("0") + re.sub(r"\d+", "9", text)
    if "@" in text:
        return "address"
    kind = "digits" if text.isdigit() else "text"
    if rule == "exact":
        kind += " upper" * (text != text.lower()) + " lower" * (text != text.upper())
    return f"{kind} {len(text)}" if detail == "length" else kind
