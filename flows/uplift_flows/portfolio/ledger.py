"""What a portfolio's campaigns have used of its caps and its budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import count

from uplift.arrays import Array
from uplift.campaign import periods
from uplift.campaign.ids import Keys
from uplift.campaign.lifecycle import Campaign
from uplift.campaign.shared import Shared, footprint
from uplift.campaign.windows import Dates
from uplift.program.portfolio import Portfolio
from uplift.program.settings import IdMatch, Program
from uplift_db.store import frozen, portfolios, programs
from uplift_db.store.portfolios import AppliedPortfolio
from uplift_flows.context import Context


@dataclass(frozen=True)
class Ledger:
    """It stays true only while its reader holds the portfolio's lock."""

    context: Context
    portfolio: Portfolio
    version: int
    members: dict[str, Program]
    rule: IdMatch
    campaigns: list[Campaign]

    @classmethod
    def read(cls, context: Context, applied: AppliedPortfolio) -> Ledger:
        portfolio = applied.portfolio
        with context.database.begin() as connection:
            members = {name: programs.get(connection, name).program for name in portfolio.programs}
            rules = {programs.id_match(connection, name) for name in members}
            every = portfolios.their_campaigns(connection, portfolio)
        rule: IdMatch = "exact" if "exact" in rules else "folded"
        return cls(context, portfolio, applied.version, members, rule, every)

    def shared(self, dates: Sequence[Dates]) -> Shared:
        """For lists of these dates. Only campaigns within a cap's reach are read."""
        caps, zone = self.portfolio.caps, self.portfolio.zone
        taken: list[list[Array]] = [[] for _ in caps]
        for campaign in self.campaigns:
            near = [
                any(
                    periods.within_days(campaign.sending, each.sending, cap.days, zone)
                    for each in dates
                )
                for cap in caps
            ]
            if campaign.takes_room and any(near):
                for keys, slots, counts in zip(taken, self.slots(campaign), near, strict=True):
                    keys += [slots] * counts
        times = [
            at for each in dates for at in (each.starts_at, each.send_until - timedelta.resolution)
        ]
        return Shared(self.portfolio, self.rule, times, [Keys(keys) for keys in taken])

    def slots(self, campaign: Campaign) -> list[Array]:
        """Per cap, who used a slot in it. An arm that had no channel then has today's."""
        arms = self.members[campaign.program].arms if campaign.program in self.members else {}
        then = dict(zip(campaign.arms, campaign.channels, strict=False))
        channels = [
            then.get(arm) or (arms[arm].channel if arm in arms else None) for arm in campaign.arms
        ]
        uses = footprint(self.portfolio.caps, campaign.contacts, channels)
        return frozen.slots(self.context.database, campaign, uses, self.rule)

    def budget(self, running: Mapping[str, datetime]) -> float:
        """What these members may spend between them, given when their lists start."""
        return min(
            periods.paced(
                self.portfolio,
                self.campaigns,
                start,
                list(running),
                partial(self._later, self.members[name]),
            )
            for name, start in running.items()
        )

    def _later(self, program: Program, start: datetime) -> Iterator[datetime]:
        """When its next lists will start: by a schedule, else as often as its window allows."""
        delay = timedelta(days=program.campaign.start_delay_days)
        ticks = self.context.ticks
        if found := ticks(self.portfolio, start - delay) or ticks(program, start - delay):
            return (tick + delay for tick in found)
        step = timedelta(days=program.need_window() / program.campaign.waves)
        return (start + turn * step for turn in count(1))
