"""Keeping a program's lists in step with its opt-outs."""

from dataclasses import dataclass
from datetime import datetime

from uplift.campaign.lifecycle import Campaign
from uplift.errors import UpliftError
from uplift.program.settings import IdMatch
from uplift_db.sources.opt_outs import OptOuts, read_opt_outs
from uplift_db.store import frozen, lists, programs
from uplift_flows.context import Context


@dataclass(frozen=True)
class Reading:
    """The opt-outs under a program's latest version."""

    version: int
    opt_outs: OptOuts | None
    rule: IdMatch
    read_at: datetime

    @property
    def count(self) -> int:
        return len(self.opt_outs.ids) if self.opt_outs else 0

    def on_list(self, context: Context, campaign: Campaign) -> list[str]:
        if not (self.opt_outs and self.count):
            return []
        keys = self.opt_outs.keys(self.rule)
        return frozen.customers_where(
            context.database, campaign, lambda ids: ids.among(keys, self.rule)
        )


def read(context: Context, name: str) -> Reading:
    applied, now = context.applied(name), context.database.now()
    if not (applied.program.audience and applied.program.audience.exclude):
        return Reading(applied.version, None, "exact", now)
    with context.sources(applied.program) as sources:
        return Reading(applied.version, read_opt_outs(sources), context.id_rule(sources), now)


def refresh(context: Context, name: str, accept_fewer: bool = False) -> int:
    """Take new opt-outs off every list that may yet be sent, for good. Returns how many."""
    now = context.database.now()
    if not (unexpired := [c for c in context.campaigns(name) if c.unexpired(now)]):
        return 0
    try:
        reading = read(context, name)
    except UpliftError as error:
        with context.database.begin() as connection:
            lists.note_problem(connection, name, str(error))
        raise
    gone = [reading.on_list(context, campaign) for campaign in unexpired]
    with context.database.begin() as connection:
        programs.lock(connection, name)
        whole = lists.track(connection, name, reading.version, reading.opt_outs, accept_fewer)
        return sum(
            lists.opt_out(connection, campaign, customers, reading.read_at if whole else None)
            for campaign, customers in zip(unexpired, gone, strict=True)
        )
