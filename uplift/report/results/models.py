"""`train` and `score`."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import Enum
from functools import partial

from uplift.decide.preview import Preview
from uplift.errors import listing
from uplift.estimate import Estimate
from uplift.learn.evidence.held_out import Evidence
from uplift.program.settings import Program
from uplift.report import sentences
from uplift.report.document import Table
from uplift.report.results.cautions import Cautions
from uplift.report.results.summary import Summary, local
from uplift.report.words import Words
lazy from uplift.report.campaign_charts import budget_curve


class Promotion(Enum):
    LIVE = "It is live."
    LOST = "It is not live: it did worse than the live model on the newest campaign."
    OVERTAKEN = "It is not live: another model was made live while it was being trained."


@dataclass(frozen=True)
class Trained:
    program: str
    program_version: int
    model_id: int
    learner: str
    evidence: Evidence
    binary: bool
    promotion: Promotion
    notes: list[str]
    large_customers: list[str]

    @property
    def qini(self) -> Estimate:
        return self.evidence.evaluation.qini if self.evidence.evaluation else Estimate()

    @property
    def stored_notes(self) -> list[str]:
        """They name no customer."""
        why = [] if self.promotion is Promotion.LIVE else [self.promotion.value]
        return self.evidence.warnings + self.notes + why

    def summary(self) -> Summary:
        evidence, kinds = self.evidence, ("naive", "ipw", "doubly_robust")
        data = {
            "program": self.program,
            "program_version": self.program_version,
            "learner": self.learner,
            "n_rows": evidence.n_rows,
            "qini": self.qini.estimate,
            "qini_low": self.qini.low,
            "qini_high": self.qini.high,
            "model_id": self.model_id,
            "live": self.promotion is Promotion.LIVE,
            "proven": evidence.proven,
            "effects": {a.arm: {k: asdict(getattr(a, k)) for k in kinds} for a in evidence.arms},
        }
        lines = [
            f"Model {self.model_id} was fitted on {evidence.n_rows:,} rows. {self.promotion.value}",
            *(sentences.average_effect(arm, self.binary) for arm in evidence.arms),
            *([sentences.ranking(evidence)] if evidence.proven else []),
        ]
        warnings = evidence.warnings + self.notes
        if self.large_customers:
            warnings.append(f"The largest amounts are of {listing(self.large_customers, 5)}.")
        outcome = f"model {self.model_id} is {'live' if data['live'] else 'not live'}"
        return Summary(
            data,
            lines,
            warnings,
            [evidence.evaluation.plot] if evidence.evaluation else [],
            outcome,
        )


@dataclass(frozen=True)
class Scored:
    program: Program
    model_id: int
    n_scored: int
    binary: bool
    preview: Preview | None
    cautions: Cautions
    busy_until: datetime | None = None

    def summary(self) -> Summary:
        data = {"program": self.program.name, "model_id": self.model_id, "n_scored": self.n_scored}
        summary = Summary(data, [f"Scored {self.n_scored:,} customers."], outcome="nobody eligible")
        if plan := self.preview:
            summary.data |= asdict(plan) | {"curve": plan.curve.to_dict("records")}
            words = Words.of(self.program, self.binary)
            summary.data["experiment_price"] = plan.experiment_price
            summary.outcome = (
                f"best budget {words.money(plan.best_budget)}" if plan.pays else "nothing pays"
            )
            summary.lines += sentences.plan(plan, words)
            summary.tables.append(budgets(plan, words))
            if self.busy_until:
                summary.lines.append(
                    f"That holds from {local(self.busy_until, self.program)}, when the "
                    "open campaign "
                    "frees its customers."
                )
            where = summary.lines if plan.power.enough else summary.warnings
            where.extend(sentences.power(plan, self.binary))
            summary.charts.append(partial(budget_curve, plan))
        else:
            summary.warnings.append("Nobody in the audience is eligible, so there is no preview.")
        self.cautions.add_to(summary)
        return summary


def budgets(plan: Preview, words: Words) -> Table:
    points = plan.curve.round().drop_duplicates("budget").to_numpy()
    return Table(
        ["Budget", "Expected extra profit"], [[*map(words.money, point)] for point in points]
    )


def training_notes(too_small: list[str], shifted_at: str | None) -> list[str]:
    notes = []
    if too_small:
        notes.append(f"The arm {listing(too_small)} has too few rows to learn from.")
    if shifted_at:
        notes.append(
            f"Effects shifted at the campaign {shifted_at!r}, so older rows count for little."
        )
    return notes
