"""What a page is made of. The HTML report and the Prefect UI show the same parts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["plain", "good", "bad", "doubt", "quiet"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"
    label: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    caption: str = ""

    def lines(self) -> list[str]:
        """For a terminal."""
        every = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*every, strict=True)]
        return ["  " + "  ".join(map(str.rjust, row, widths, strict=True)) for row in every]


@dataclass(frozen=True)
class Chart:
    title: str
    draw: Callable[[], Figure]
    says: str
    """In words, for those who cannot see it too."""
    main: bool = False
    """Whether the Prefect UI shows it too."""


Part = Text | Heading | Table | Chart


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    parts: list[Part]

    @classmethod
    def of(cls, anchor: str, title: str, parts: Iterable[Part]) -> Section:
        return cls(anchor, title, [p for p in parts if not isinstance(p, Table) or p.rows])


@dataclass(frozen=True)
class Document:
    title: str
    opening: list[Text]
    sections: list[Section] = field(default_factory=list)
    footnote: str = ""
