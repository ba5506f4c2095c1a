"""The results of commands that decide nothing."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from uplift.errors import listing
from uplift.program.portfolio import Portfolio
from uplift.program.settings import IdMatch, Program
from uplift.report.results.summary import Summary, local


@dataclass(frozen=True)
class ProgramApplied:
    program: Program
    version: int
    unchanged: bool
    changes: list[str]
    notes: list[str]
    id_match: IdMatch
    replaced_demo: bool
    outcome_changes: list[str]
    """The keys by which the live model is of another outcome."""

    def summary(self) -> Summary:
        name, warnings = self.program.name, list(self.notes)
        if self.replaced_demo:
            warnings.append("The demo program of this name was removed.")
        if self.outcome_changes:
            warnings.append(
                f"With {listing(self.outcome_changes)} changed, the live model is of another "
                "outcome, and is not used until `train` has fitted one for this."
            )
        if self.id_match == "exact" and not self.program.match_ids:
            warnings.append(
                "Many of the audience's ids differ only in letter case or leading zeros, so ids "
                'must match exactly. If such ids are one customer, set match_ids = "folded".'
            )
        data = {"program": name, "program_version": self.version, "changes": self.changes}
        state = "unchanged at" if self.unchanged else "stored as"
        lines = [
            f"{name!r} is {state} version {self.version}.",
            *(f"  {line}" for line in self.changes),
        ]
        return Summary(data | {"match_ids": self.id_match}, lines, warnings)


@dataclass(frozen=True)
class Exported:
    program: str
    rows: int
    only_new: bool
    not_in_audience: int

    def summary(self) -> Summary:
        summary = Summary(
            {"program": self.program, "rows": self.rows}, [f"Exported {self.rows:,} customers."]
        )
        if not self.rows:
            who = "Nobody new" if self.only_new else "Nobody"
            summary.warnings.append(
                f"{who} is to be contacted now; `uplift status` shows the lists."
            )
        if self.not_in_audience:
            summary.warnings.append(
                f"{self.not_in_audience:,} have left the audience, so their columns are empty."
            )
        return summary


@dataclass(frozen=True)
class FeaturesWritten:
    program: str
    path: Path
    rows: int
    features: list[str]
    notes: list[str]

    def summary(self) -> Summary:
        data = {
            "program": self.program,
            "path": self.path,
            "rows": self.rows,
            "features": self.features,
        }
        line = f"Wrote {self.rows:,} rows of {len(self.features)} features to {self.path}."
        return Summary(data, [line], self.notes)


@dataclass(frozen=True)
class ReportWritten:
    program: str
    path: Path

    def summary(self) -> Summary:
        return Summary({"program": self.program, "path": str(self.path)}, [f"Wrote {self.path}"])


@dataclass(frozen=True)
class Promoted:
    program: str
    model_id: int

    def summary(self) -> Summary:
        return Summary(dict(vars(self)), [f"Model {self.model_id} is live."])


@dataclass(frozen=True)
class Pruned:
    program: str
    pruned: list[str]

    def summary(self) -> Summary:
        line = (
            f"Pruned: {', '.join(self.pruned)}."
            if self.pruned
            else "No finished campaign is that old."
        )
        return Summary(dict(vars(self)), [line])


@dataclass(frozen=True)
class Forgotten:
    customer: str
    assignments: int
    scores: int
    programs: list[str]
    hashed_in: list[str]
    models: list[int]

    def summary(self) -> Summary:
        line = (
            f"Nothing is stored for {self.customer!r}; ids must match exactly, leading zeros too."
        )
        if self.programs:
            line = (
                f"Erased {self.assignments} assignments and {self.scores} scores of "
                f"{self.customer!r}, in {', '.join(self.programs)}."
            )
        warnings = [
            "Remove the customer from your own tables too, or the next run reads them again."
        ]
        if self.hashed_in:
            warnings.append(
                f"A hash of the id remains in {listing(self.hashed_in)} until the window ends, so "
                "that they are not contacted twice."
            )
        if self.models:
            warnings.append(
                f"The id remains as a feature's value in the model {listing(self.models)}, and "
                "perhaps in its rules."
            )
        warnings.append(
            "The id remains wherever it is another customer's feature, such as a referrer, until "
            "that campaign is pruned; and in Prefect's logs and summaries, if a run quoted it."
        )
        return Summary({k: v for k, v in vars(self).items() if k != "customer"}, [line], warnings)


@dataclass(frozen=True)
class Upgraded:
    revision: str
    unread: dict[str, str]
    """Programs whose opt-outs could not be read, and why."""

    def summary(self) -> Summary:
        warnings = [
            f"The opt-outs of {name!r} cannot be read, so its lists close within the hour: {why}"
            for name, why in self.unread.items()
        ]
        return Summary(
            {"revision": self.revision}, [f"The schema is at {self.revision}."], warnings
        )


@dataclass(frozen=True)
class TickSkipped:
    program: Program | Portfolio
    tick: datetime
    later: datetime | None
    """The next tick, if that is due too; None if the schedule no longer has this one."""

    def summary(self) -> Summary:
        why = "which the program's schedule no longer has"
        if self.later:
            why = f"and that of {local(self.later, self.program)} is due too"
        warning = (
            f"This run was due at {local(self.tick, self.program)}, {why}, so it does nothing."
        )
        return Summary(
            {"program": self.program.name, "train": None, "target": None},
            [],
            [warning],
            outcome="skipped",
        )
