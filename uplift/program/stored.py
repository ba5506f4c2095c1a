"""Definitions as stored. A new key needs a default; a renamed or removed one needs an upgrade."""

from typing import Any

from uplift import formats
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program

UPGRADES: dict[type, list[formats.Upgrade]] = {Program: [], Portfolio: []}


def dump(definition: Program | Portfolio) -> tuple[dict[str, Any], int]:
    """The document, and its format."""
    return definition.model_dump(mode="json"), formats.current(UPGRADES[type(definition)])


def load[Definition: (Program, Portfolio)](
    kind: type[Definition], document: dict[str, Any], found: int
) -> Definition:
    return kind.model_validate(formats.upgraded(document, found, UPGRADES[kind]))
