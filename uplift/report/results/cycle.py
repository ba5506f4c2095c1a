"""`cycle`: one turn of the loop."""

from dataclasses import dataclass

from uplift.report.results.models import Trained
from uplift.report.results.reviews import Reviewed
from uplift.report.results.summary import Result, Summary


@dataclass(frozen=True)
class Cycled:
    reviewed: Reviewed
    trained: Trained | None
    not_trained_because: str | None
    targeted: Result

    def summary(self) -> Summary:
        summary = Summary({"program": self.reviewed.program, "train": None})
        summary.include("review", self.reviewed.summary())
        if self.trained:
            summary.include("train", self.trained.summary())
        if self.not_trained_because:
            summary.warnings.append(self.not_trained_because)
        summary.include("target", self.targeted.summary())
        return summary
