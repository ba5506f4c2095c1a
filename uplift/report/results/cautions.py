"""What a reader should know before acting on a model's scores."""

from dataclasses import dataclass, field

from uplift.errors import listing
from uplift.events import Event
from uplift.report.results.summary import Summary


@dataclass(frozen=True)
class Cautions:
    program: str
    evidence: list[str] = field(default_factory=list)
    program_changed: bool = False
    retracted: bool = False
    drifted: dict[str, float] | None = None
    """None with no model."""
    unpriced: list[str] = field(default_factory=list)

    def add_to(self, summary: Summary) -> None:
        summary.warnings += self.evidence
        if self.program_changed:
            summary.warnings.append("The program has changed since the live model was trained.")
        if self.retracted:
            summary.warnings.append(
                "The live model learned from a campaign that has since been voided, withdrawn or "
                "reviewed again. The next train or cycle replaces it."
            )
        if self.unpriced:
            summary.warnings.append(
                f"No model knows the side effect {listing(self.unpriced)} yet, so it is not priced."
            )
        if self.drifted is not None:
            summary.data["drift"] = self.drifted
        summary.warnings += [event.message for event in self.events()]

    def events(self) -> list[Event]:
        if not self.drifted:
            return []
        message = f"Drift: the audience differs from the training data in {listing(self.drifted)}."
        return [Event("drift.detected", self.program, message, {"features": self.drifted})]
