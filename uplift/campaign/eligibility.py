"""Who may be in the next campaign, and why the others may not."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from uplift.arrays import Array, scramble
from uplift.campaign.ids import Ids, Keys
from uplift.campaign.shared import Shared, footprint
from uplift.program.settings import IdMatch, Program


class Reason(IntEnum):
    ELIGIBLE = 0
    OPTED_OUT = 1
    IN_OPEN_CAMPAIGN = 2
    OTHER_WAVE = 3
    GLOBAL_HOLDOUT = 4
    CAPPED = 5
    SECOND_ID = 6
    """Known only once every row is read; see `Ids.seconds`."""


@dataclass(frozen=True)
class Eligibility:
    program: Program
    rule: IdMatch
    wave: int
    opted_out: Keys
    busy: Keys
    """Customers, and their clusters, whose window in another campaign is open."""
    shared: Shared | None = None

    def reasons(self, ids: Ids, unit: Array) -> Array:
        """Each customer's first `Reason` that applies."""
        reason = np.full(len(ids), Reason.ELIGIBLE, np.int8)
        if shared := self.shared:
            key = shared.key(ids)
            uses = footprint(shared.portfolio.caps, self.program.contacts, self.program.channels)
            fits: Array = np.asarray((shared.room(key)[:, None, :] >= uses[:, :, None]).all(axis=0))
            reason[~(fits[0] & fits[1:].any(axis=0))] = Reason.CAPPED
            reason[shared.held_out(ids)] = Reason.GLOBAL_HOLDOUT
        if (waves := self.program.campaign.waves) > 1:
            wave = scramble(unit, self.program.name, "wave") % np.uint64(waves)
            reason[wave != self.wave] = Reason.OTHER_WAVE
        reason[ids.among(self.busy, self.rule)] = Reason.IN_OPEN_CAMPAIGN
        if self.program.cluster:
            reason[self.busy.holds(unit)] = Reason.IN_OPEN_CAMPAIGN
        reason[ids.among(self.opted_out, self.rule)] = Reason.OPTED_OUT
        return reason
