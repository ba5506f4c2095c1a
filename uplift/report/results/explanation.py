"""`explain`: why a customer got what they got."""

from dataclasses import asdict, dataclass

from uplift.campaign.eligibility import Reason
from uplift.errors import quoted
from uplift.report.results.campaigns import LEFT_OUT
from uplift.report.results.summary import Summary


@dataclass(frozen=True)
class Option:
    """One arm. `uplift` and `profit` are None where no model knew it."""

    arm: str
    chance: float
    uplift: float | None
    profit: float | None
    rule: str | None
    """The arm's `eligible`, if the customer did not meet it."""
    capped: bool
    uplift_low: float | None = None
    uplift_high: float | None = None

    def line(self) -> str:
        parts = [f"chance {self.chance:.1%}"]
        if self.uplift is not None and self.profit is not None:
            ends = (
                ""
                if self.uplift_low is None
                else f" ({self.uplift_low:+.3g} to {self.uplift_high:+.3g})"
            )
            parts += [f"uplift {self.uplift:+.3g}{ends}", f"profit {self.profit:+,.2f}"]
        if self.rule:
            parts.append(f"outside its rule ({self.rule})")
        elif self.capped:
            parts.append("no slot left under a contact cap")
        return f"  {self.arm}: {', '.join(parts)}"


@dataclass(frozen=True)
class Explained:
    """`options` start with control. `reasons` are features, and how far each moves the uplift."""

    program: str
    campaign: str
    customer_id: str
    arm: str
    recommended_arm: str
    options: list[Option]
    reasons: dict[str, float]
    taken_off: bool

    @property
    def because(self) -> tuple[str, str]:
        control, *arms = self.options
        paying = [option for option in arms if (option.profit or 0) > 0]
        if all(option.profit is None for option in arms):
            return "experiment", "No model knew these arms, so the arm was drawn at random."
        if self.arm == control.arm != self.recommended_arm:
            return (
                "holdout",
                f"{quoted(self.recommended_arm)} was recommended, and they were drawn for "
                "the holdout.",
            )
        if self.arm != self.recommended_arm:
            return (
                "exploration",
                f"{quoted(self.recommended_arm)} was recommended, and they were drawn to explore.",
            )
        if self.arm != control.arm:
            if any(option.arm == self.arm for option in paying):
                return "recommended", "It earns most of what the limits allowed."
            return (
                "minimum",
                "It was needed to reach the arm's minimum, or it pays for their cluster.",
            )
        if not paying:
            return "unprofitable", "No arm is expected to pay for itself."
        if any(not (option.rule or option.capped) for option in paying):
            return (
                "budget",
                "A contact would pay, but the budget or the capacity went to those who earn more.",
            )
        if any(option.capped and not option.rule for option in paying):
            return "cap", "A contact would pay, but their slots under a cap went to other contacts."
        return "rule", "A contact would pay, but they are outside its rule."

    def summary(self) -> Summary:
        because, sentence = self.because
        lines = [f"In {self.campaign!r}, {self.customer_id!r} got {quoted(self.arm)}. {sentence}"]
        lines += [option.line() for option in self.options]
        if self.reasons:
            moves = ", ".join(f"{name} {effect:+.3g}" for name, effect in self.reasons.items())
            lines.append(f"What moves their uplift most, from a typical customer's: {moves}.")
        if self.taken_off:
            lines.append("They were later taken off the list, by an opt-out or the global holdout.")
        return Summary(asdict(self) | {"because": because}, lines, outcome=because)


@dataclass(frozen=True)
class LeftOut:
    """`why` is None for an id that is not in the audience."""

    program: str
    campaign: str
    customer_id: str
    why: Reason | None

    def summary(self) -> Summary:
        because, words = "not_in_audience", "not in the audience"
        if self.why is Reason.ELIGIBLE:
            because, words = "eligible_now", "eligible, so they joined, or were freed, since"
        elif self.why:
            because, words = self.why.name.lower(), LEFT_OUT[self.why]
        data = {"program": self.program, "campaign": self.campaign, "customer_id": self.customer_id}
        line = (
            f"{self.customer_id!r} is not in {self.campaign!r}. By the tables as they are now, "
            f"they are {words}."
        )
        return Summary(data | {"arm": None, "because": because}, [line], outcome=because)
