"""A result as the terminal, `--json` and the Prefect UI take it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift.report.document import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Summary:
    """`data` is what `--json` prints and the flow returns; the rest is for people."""

    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    charts: list[Callable[[], Figure]] = field(default_factory=list)
    outcome: str = ""
    """A few words, which name the run."""
    tables: list[Table] = field(default_factory=list)

    def include(self, name: str, other: Summary) -> None:
        self.data[name] = other.data
        self.lines += other.lines
        self.warnings += [warning for warning in other.warnings if warning not in self.warnings]
        self.charts += other.charts
        self.outcome = "; ".join(filter(None, [self.outcome, other.outcome]))

    def document(self) -> dict[str, Any]:
        lines = [*self.lines, *(line for table in self.tables for line in table.lines())]
        return self.data | {"summary": lines, "warnings": self.warnings}


class Result(Protocol):
    def summary(self) -> Summary: ...


def local(moment: datetime, program: Program | Portfolio) -> str:
    return f"{moment.astimezone(program.zone):%Y-%m-%d %H:%M %Z}"
