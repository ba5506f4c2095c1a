"""What leads a stored row back to the run that wrote it."""

from dataclasses import dataclass, field
from importlib.metadata import version


@dataclass(frozen=True)
class Lineage:
    flow_run_id: str | None = None
    package_version: str = field(default_factory=lambda: version("uplift-campaigns"))
