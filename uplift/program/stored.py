"""A program's stored form. A new key needs a default; a renamed or removed one needs an upgrade."""

from typing import Any

from uplift import formats
from uplift.program.settings import Program

UPGRADES: list[formats.Upgrade] = []


def dump(program: Program) -> tuple[dict[str, Any], int]:
    """The definition, and its format."""
    return program.model_dump(mode="json"), formats.current(UPGRADES)


def load(definition: dict[str, Any], found: int) -> Program:
    return Program.model_validate(formats.upgraded(definition, found, UPGRADES))
