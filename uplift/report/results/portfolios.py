"""What is said of a portfolio."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from uplift.events import Event
from uplift.program.portfolio import Cap, Portfolio
from uplift.report.results.summary import Result, Summary
from uplift.report.words import Words, interval

Row = dict[str, Any]


@dataclass(frozen=True)
class PortfolioApplied:
    portfolio: Portfolio
    version: int
    unchanged: bool
    changes: list[str]
    taken_off_lists: int

    def summary(self) -> Summary:
        name, state = self.portfolio.name, "unchanged at" if self.unchanged else "stored as"
        summary = Summary(
            {"portfolio": name, "portfolio_version": self.version, "changes": self.changes},
            [
                f"{name!r} is {state} version {self.version}.",
                *(f"  {line}" for line in self.changes),
            ],
        )
        if self.taken_off_lists:
            summary.lines.append(
                f"{self.taken_off_lists:,} in the global holdout were taken off open lists."
            )
        if self.portfolio.holdout and not self.portfolio.outcome:
            summary.warnings.append("With no [outcome], nothing is measured against the holdout.")
        return summary


@dataclass(frozen=True)
class MemberFailed:
    program: str
    cause: str

    def summary(self) -> Summary:
        return Summary(
            {"program": self.program, "error": self.cause},
            warnings=[self._message()],
            outcome="failed",
        )

    def events(self) -> list[Event]:
        return [Event("run.failed", self.program, self._message(), {"flow": None})]

    def _message(self) -> str:
        return f"{self.program!r} failed, and the others went on without it. {self.cause}"


@dataclass(frozen=True)
class Standing:
    """`impact` holds its rows of `portfolio_impact`; `spent` is this period's."""

    portfolio: Portfolio
    version: int
    spent: float
    impact: list[Row]

    def data(self) -> Row:
        return {
            "portfolio": self.portfolio.name,
            "portfolio_version": self.version,
            "programs": self.portfolio.programs,
            "spent": self.spent,
            "impact": self.impact,
        }

    def limits(self) -> list[str]:
        portfolio, money = self.portfolio, Words(self.portfolio.currency).money
        lines = [f"At most {cap_in_words(cap)}." for cap in portfolio.caps]
        of = f" of {money(portfolio.budget.amount)}" if portfolio.budget else ""
        lines.append(f"Planned this {portfolio.period}: {money(self.spent)}{of}.")
        if portfolio.holdout:
            lines.append(f"{portfolio.holdout.share:.1%} of customers are in the global holdout.")
        return lines

    def earned(self) -> list[str]:
        lines, words = [], Words(self.portfolio.currency)
        for row in self.impact[-2:]:
            found = interval(row["incremental_profit"], row["profit_low"], row["profit_high"])
            start, until = (
                row[at].astimezone(self.portfolio.zone).date()
                for at in ("period_start", "counted_until")
            )
            lines.append(
                f"From {start} to {until}, extra profit against the global holdout: "
                f"{words.ranged(found)}. The {row['n_reviewed']} campaigns reviewed so far "
                f"add up to {words.money(row['programs_profit'] or 0)}."
            )
        return lines

    def lines(self) -> list[str]:
        title = (
            f"{self.portfolio.name} (version {self.version}: {', '.join(self.portfolio.programs)})"
        )
        return [title, *(f"  {line}" for line in (*self.limits(), *self.earned()))]


@dataclass(frozen=True)
class Together:
    """One step's result for each of a portfolio's programs."""

    portfolio: str
    results: Mapping[str, Result]
    standing: Standing | None = None
    apart: bool = False
    """Whether each result leaves the other programs out of account."""

    def summary(self) -> Summary:
        summary = Summary({"portfolio": self.portfolio, "programs": {}})
        for name, result in self.results.items():
            own = result.summary()
            summary.data["programs"][name] = own.data
            summary.lines += [f"{name}: {line}" for line in own.lines]
            summary.warnings += [f"{name}: {warning}" for warning in own.warnings]
            summary.charts += own.charts
            summary.outcome += f"{'; ' if summary.outcome else ''}{name} {own.outcome}"
        if self.apart:
            summary.lines.append(
                "Each plan is for its program alone: caps and a shared budget can shorten its list."
            )
        if self.standing:
            summary.data["impact"] = self.standing.impact
            summary.lines += self.standing.earned()
        return summary


def cap_in_words(cap: Cap) -> str:
    kind = f"{cap.channel} contact" if cap.channel else "contact"
    return (
        f"{cap.contacts} {kind}{'s' * (cap.contacts > 1)} in {cap.days} day{'s' * (cap.days > 1)}"
    )
