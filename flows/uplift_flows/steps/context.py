"""What every step is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from uplift.program import Program
from uplift_db import programs
from uplift_db.database import Database

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")


class Stages(Protocol):
    def __call__(self, name: str, work: Callable[[], T], /) -> T:
        """Run one named stage of a step; the flows make it a Prefect task."""


def _directly(name: str, work: Callable[[], T], /) -> T:
    return work()


@dataclass(frozen=True)
class Context:
    database: Database
    stage: Stages = _directly
    flow_run_id: str | None = None

    def program(self, name: str, version: int | None = None) -> programs.Applied:
        with self.database.begin() as connection:
            return programs.get(connection, name, version)

    def moment(self, as_of: datetime | None, program: Program) -> datetime:
        """`as_of`, read in the program's zone if it has none; else now."""
        if as_of is None:
            return self.database.now()
        return as_of if as_of.tzinfo else as_of.replace(tzinfo=program.zone)

    def lineage(self) -> dict[str, Any]:
        return {"package_version": version("uplift-campaigns"), "flow_run_id": self.flow_run_id}


@dataclass
class Result:
    """`data` is what `--json` prints and the flow returns; the rest is for people."""

    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    charts: list[Callable[[], "Figure"]] = field(default_factory=list)

    def include(self, name: str, other: "Result") -> None:
        self.data[name] = other.data
        self.lines += other.lines
        self.warnings += other.warnings
        self.events += other.events
        self.charts += other.charts

    def document(self) -> dict[str, Any]:
        return self.data | {"summary": self.lines, "warnings": self.warnings}


def local(moment: datetime, program: Program) -> str:
    return f"{moment.astimezone(program.zone):%Y-%m-%d %H:%M %Z}"
