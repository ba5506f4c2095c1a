"""What a model's effect is of. Models and campaigns serve only programs of their own estimand."""

import math
from dataclasses import dataclass

from uplift.program.settings import Program

# The keys that a history's prepared outcome column was counted under.
_COUNTED = ("outcome.source", "outcome.amount", "outcome.window_days")


@dataclass(frozen=True)
class Estimand:
    control: str
    avoid: bool
    source: str | None
    amount: str | None
    window_days: int | None

    @classmethod
    def of(cls, program: Program) -> Estimand:
        outcome = program.outcome
        source = outcome.source and " ".join(outcome.source.split())
        return cls(program.control, outcome.avoid, source, outcome.amount, outcome.window_days)

    def changes_to(self, other: Estimand) -> list[str]:
        """The keys that differ. Giving a source and a window where there were none is no change."""
        pairs: dict[str, tuple[object, object]] = {
            "control": (self.control, other.control),
            "outcome.avoid": (self.avoid, other.avoid),
        }
        if self.source and other.source:
            pairs["outcome.source"] = self.source, other.source
            pairs["outcome.amount"] = self.amount, other.amount
        if self.window_days and other.window_days:
            pairs["outcome.window_days"] = self.window_days, other.window_days
        return [key for key, (old, new) in pairs.items() if old != new]


def estimand_changes(then: Program, now: Program) -> list[str]:
    return Estimand.of(then).changes_to(Estimand.of(now))


def needs_recount(then: Program, now: Program) -> list[str]:
    """The changed keys that the history's outcome column was counted under, if it is the same."""
    old, new = then.history, now.history
    if not (old and new and new.outcome and (old.source, old.outcome) == (new.source, new.outcome)):
        return []
    return [key for key in estimand_changes(then, now) if key in _COUNTED]


def same_mean(then: float | None, now: float | None) -> bool:
    """Whether a history's mean outcome moved no more than a few more rows would move it."""
    return then is None or now is None or math.isclose(then, now, rel_tol=0.02)


def trains_alike(then: Program, now: Program) -> bool:
    """Whether everything that training depends on is unchanged."""

    def inputs(program: Program) -> tuple[object, ...]:
        cap = program.outcome.cap
        return (
            program.features,
            program.events,
            program.history,
            program.cluster,
            program.model,
            cap,
            {
                name: each.model_dump(exclude={"value"})
                for name, each in program.side_effects.items()
            },
        )

    return not estimand_changes(then, now) and inputs(then) == inputs(now)


def kind_problem(program: Program, yes_no: bool) -> str | None:
    """Whether the costs and the outcome's source suit a yes/no outcome, or an amount."""
    arms, outcome = program.arms.values(), program.outcome
    if yes_no and any(arm.discount for arm in arms):
        return "discount is for amounts, but the outcome is yes/no; use cost_per_conversion."
    if yes_no and outcome.amount:
        return "outcome.amount is set, but the history's outcome is yes/no; they must be alike."
    if not yes_no and any(arm.cost_per_conversion for arm in arms):
        return "cost_per_conversion is for yes/no outcomes, but this is an amount; use discount."
    if not yes_no and (outcome.avoid or (outcome.source and not outcome.amount)):
        return "The history's outcome is an amount, so [outcome] needs amount, and cannot avoid."
    return None
