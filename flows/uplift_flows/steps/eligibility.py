"""Who may be in the next campaign."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uplift.arrays import Array, scramble
from uplift.program import Program
from uplift_db.database import Database, Row
from uplift_flows.steps import frozen


class Keys:
    """A set of 64-bit keys, sorted once and probed a shard at a time."""

    def __init__(self, keys: list[Array]) -> None:
        self.sorted = np.concatenate([np.zeros(0, np.int64), *keys])
        self.sorted.sort()

    def holds(self, keys: Array) -> Array:
        found = np.zeros(len(keys), bool)
        if len(self.sorted):
            # Probing in order keeps the search in the processor's cache.
            order = np.argsort(keys)
            places = np.searchsorted(self.sorted, keys[order]).clip(max=len(self.sorted) - 1)
            found[order] = self.sorted[places] == keys[order]
        return found


@dataclass(frozen=True)
class Eligibility:
    program: Program
    wave: int
    excluded: Keys
    busy: Keys
    """Customers, and their clusters, whose window in another campaign is open."""
    loosely: bool
    """Whether ids that differ in case or leading zeros are taken for one busy customer."""

    @classmethod
    def of(
        cls,
        database: Database,
        program: Program,
        past: list[Row],
        open_: list[Row],
        excluded: Array,
    ) -> "Eligibility":
        busy, loosely = [], True
        for row in open_:
            if row.pruned:
                continue
            table = frozen.column(database, row, ["key", "loose", "unit"])
            key, loose, unit = (column.to_numpy() for column in table.columns)
            busy += [key, pd.unique(unit[unit != key]), np.array(row.held, np.int64)]
            if loosely and (differs := loose != key).any():
                # Two such ids in one campaign show that the spelling tells customers apart.
                loosely = pd.Index(loose).is_unique
                if loosely:
                    busy.append(loose[differs])
        # A campaign that was withdrawn unsent gives its wave back.
        ran = sum(row.origin == "target" and row.busy_until > row.starts_at for row in past)
        return cls(program, ran % program.campaign.waves, Keys([excluded]), Keys(busy), loosely)

    def reasons(self, key: Array, loose: Array, unit: Array) -> Array:
        """Per customer: 0 if eligible, else 1 excluded, 2 in an open campaign, 3 another wave."""
        reason = np.zeros(len(key), np.int8)
        if (waves := self.program.campaign.waves) > 1:
            reason[scramble(unit, self.program.name, "wave") % np.uint64(waves) != self.wave] = 3
        reason[self.busy.holds(key)] = 2
        if self.loosely and (loose != key).any():
            reason[self.busy.holds(loose)] = 2
        if self.program.cluster:
            reason[self.busy.holds(unit)] = 2
        reason[self.excluded.holds(loose)] = 1
        return reason
