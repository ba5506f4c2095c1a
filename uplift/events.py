"""Something that happened, for Prefect's automations to act on."""

from dataclasses import dataclass, field
from typing import Any

from uplift.jsonable import jsonable


@dataclass(frozen=True)
class Event:
    name: str
    """Such as `campaign.published`."""
    program: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def payload(self) -> dict[str, Any]:
        return jsonable(self.details | {"program": self.program, "message": self.message})
