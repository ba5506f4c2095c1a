"""Bringing a stored document up to the format that this release writes."""

from collections.abc import Callable, Sequence
from typing import Any

from uplift.errors import UpliftError

Upgrade = Callable[[Any], Any]


def current(upgrades: Sequence[Upgrade]) -> int:
    """Formats count from 1, and each upgrade leads to the next."""
    return len(upgrades) + 1


def upgraded(document: Any, found: int, upgrades: Sequence[Upgrade]) -> Any:
    if found > current(upgrades):
        raise UpliftError(f"This was stored in format {found} by a newer uplift. Upgrade.")
    for upgrade in upgrades[found - 1 :]:
        document = upgrade(document)
    return document
