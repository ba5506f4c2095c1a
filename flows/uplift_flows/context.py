"""What every step is given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from uplift.campaign.lifecycle import Campaign, Origin
from uplift.events import Event
from uplift.program.portfolio import Portfolio
from uplift.program.settings import IdMatch, Program
from uplift_db.database import Database
from uplift_db.store import campaigns, outbox, portfolios, programs
from uplift_db.store.lineage import Lineage

if TYPE_CHECKING:
    from uplift_db.sources.reader import Sources


class Stages(Protocol):
    def __call__[T](self, name: str, work: Callable[[], T], /) -> T:
        """Run one named stage of a step; the flows make it a Prefect task."""


def _directly[T](name: str, work: Callable[[], T], /) -> T:
    return work()


def _unscheduled(definition: Program | Portfolio, moment: datetime) -> None:
    return None


@dataclass(frozen=True)
class Context:
    database: Database
    stage: Stages = _directly
    flow_run_id: str | None = None
    ticks: Callable[[Program | Portfolio, datetime], Iterator[datetime] | None] = _unscheduled
    """When a schedule runs after a time. Only the flows can read cron."""

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.flow_run_id)

    def applied(self, name: str, version: int | None = None) -> programs.Applied:
        with self.database.begin() as connection:
            return programs.get(connection, name, version)

    def program(self, name: str, version: int | None = None) -> Program:
        return self.applied(name, version).program

    def portfolio(self, name: str) -> portfolios.AppliedPortfolio | None:
        with self.database.begin() as connection:
            return portfolios.find(connection, name)

    def definition(self, name: str) -> Program | Portfolio:
        return found.portfolio if (found := self.portfolio(name)) else self.program(name)

    def trained_for(self, name: str, version: int) -> Program:
        with self.database.begin() as connection:
            return programs.trained_for(connection, name, version)

    def campaigns(self, name: str) -> list[Campaign]:
        with self.database.begin() as connection:
            return campaigns.of_program(connection, name)

    def own_lists(self, name: str) -> list[str]:
        """The names under which a send log may hold this program's own campaigns."""
        return [c.name for c in self.campaigns(name) if c.origin is Origin.TARGET]

    def campaign(self, name: str, campaign: str) -> Campaign:
        with self.database.begin() as connection:
            return campaigns.get(connection, name, campaign)

    def state(self, name: str) -> programs.ProgramState:
        with self.database.begin() as connection:
            return programs.state(connection, name)

    def emit(self, *events: Event) -> None:
        """For events that no change to the store causes."""
        if events:
            with self.database.begin() as connection:
                outbox.add(connection, events, self.lineage)

    @contextmanager
    def sources(self, program: Program, as_of: datetime | None = None) -> Iterator[Sources]:
        """The program's tables in one snapshot, as of the run."""
        # Here, since `status` and `cancel` should not wait for Arrow to load.
        from uplift_db.sources.reader import Sources
        from uplift_db.sources.tables import read_tables

        with self.database.begin() as connection:
            rule = programs.id_match(connection, program.name)
        with read_tables(self.database.source, program.timezone, as_of) as tables:
            yield Sources(tables, program, rule)

    def id_rule(self, sources: Sources) -> IdMatch:
        """The stored rule. A program of the first release gets one when it is first needed."""
        if self.state(name := sources.program.name).id_match is None:
            with self.database.begin() as connection:
                programs.set_id_match(connection, name, sources.rule)
        return sources.rule
