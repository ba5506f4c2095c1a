"""Money, lifts and conditions as a person would write them."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from uplift.estimate import Estimate
from uplift.learn.evidence.rules import Condition
from uplift.program.settings import Program
from uplift.review.verdict import amount

Kind = Literal["number", "integer", "date"]


@dataclass(frozen=True)
class Words:
    currency: str | None = None
    outcome: str = "the outcome"
    binary: bool = False
    avoid: bool = False

    @classmethod
    def of(cls, program: Program, binary: bool) -> Words:
        outcome = program.outcome
        name = outcome.name or ("the event to avoid" if outcome.avoid else "the outcome")
        return cls(program.currency, name, binary, outcome.avoid)

    def money(self, value: float | None) -> str:
        """A symbol goes before the number, and a code or a word after it."""
        if value is None or not math.isfinite(value):
            return "unknown"
        sign, number, unit = "−" * (round(value) < 0), f"{abs(value):,.0f}", self.currency or ""
        return f"{sign}{number} {unit}" if unit.isalpha() else f"{sign}{unit}{number}"

    def ranged(self, found: Estimate) -> str:
        if not found.estimable:
            return "unknown"
        return f"{self.money(found.estimate)} ({self.money(found.low)} to {self.money(found.high)})"

    def lift(self, value: float | None) -> str:
        """Short, for tables whose headings give the unit."""
        return amount(math.nan if value is None else value, self.binary).removesuffix(" points")

    def lift_range(self, found: Estimate) -> str:
        if not found.estimable:
            return "not estimable"
        return f"{self.lift(found.estimate)} ({self.lift(found.low)} to {self.lift(found.high)})"

    @property
    def unit(self) -> str:
        return ", points" if self.binary else ""

    def change(self, lift: float) -> str:
        """Such as "the rate of purchases up 3.10 points"."""
        size, way = amount(abs(lift), self.binary)[1:], "up" if (lift > 0) != self.avoid else "down"
        if self.binary:
            return f"the rate of {self.outcome} {way} {size}"
        return f"{self.outcome} {way} {size} a customer"


def interval(*values: float | None) -> Estimate:
    """From three columns of a view."""
    return Estimate(*(math.nan if value is None else value for value in values))


def condition(rule: Condition, kind: Kind) -> str:
    name, value, first = rule.feature, rule.value, rule.operator in ("<", "in")
    if value is None:
        return f"{name} is {'empty' if rule.nulls else 'filled in'}"
    if isinstance(value, list):
        text = f"is {'' if first else 'not '}{' or '.join(value)}"
    elif rule.yes_no:
        text = f"is {'no' if first else 'yes'}"
    elif kind == "date":
        day = datetime.fromtimestamp(value * 86400, UTC)
        text = f"{'before' if first else 'from'} {day:%Y-%m-%d}"
    elif kind == "integer" and value % 1:
        text = f"at most {value // 1:,.0f}" if first else f"at least {value // 1 + 1:,.0f}"
    else:
        text = f"{'under' if first else 'at least'} {value:,.15g}"
    return f"{name} {text}{' (or empty)' if rule.nulls and rule.seen_null else ''}"
