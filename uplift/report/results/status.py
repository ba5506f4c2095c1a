"""`status`: where each program stands."""

from dataclasses import dataclass
from typing import Any

from uplift.campaign.lifecycle import Campaign, State
from uplift.program.settings import Program
from uplift.report.results.portfolios import Standing
from uplift.report.results.summary import Summary, local

_RECENT = 8
Row = dict[str, Any]


@dataclass(frozen=True)
class OpenList:
    campaign: Campaign
    started: bool
    closed_because: str | None


@dataclass(frozen=True)
class ProgramStatus:
    """`live_model`, `rows` and `impact` are from the public views."""

    program: Program
    version: int
    live_model: Row | None
    lists: list[OpenList]
    opt_outs_copied: bool
    campaigns: list[Campaign]
    rows: list[Row]
    reviews: list[Row]
    impact: Row | None

    def data(self) -> Row:
        verdicts = {row["campaign"]: row["verdict"] for row in self.reviews}
        started = [each for each in self.lists if each.started]
        return {
            "program": self.program.name,
            "program_version": self.version,
            "live_model": self.live_model,
            "current_list": (started or self.lists)[-1].campaign.name if self.lists else None,
            "lists": [
                {"campaign": each.campaign.name, "closed_because": each.closed_because}
                for each in self.lists
            ],
            "campaigns": [row | {"verdict": verdicts.get(row["campaign"])} for row in self.rows],
            "impact": self.impact,
        }

    def lines(self) -> list[str]:
        program, live = self.program, self.live_model
        lines = ["No model yet."]
        if live:
            ranking = "proven" if live["proven"] else "unproven"
            lines = [
                f"Live model {live['model_id']}: {live['n_rows']:,} rows, trained "
                f"{local(live['trained_at'], program)}, ranking {ranking}."
            ]
        lines += [self.about_list(each) for each in self.lists] or ["No list to send."]
        if self.opt_outs_copied:
            lines.append(
                "The store cannot read the opt-outs, so lists stay open only while `uplift serve` "
                "or `export` copies them."
            )
        lines += [self._campaign(campaign) for campaign in self.campaigns[-_RECENT:]]
        if self.impact:
            lines.append(
                "Extra profit so far: {incremental_profit:,.0f} "
                "(95% interval {profit_low:,.0f} to {profit_high:,.0f}).".format(**self.impact)
            )
        if self.impact and self.impact["lasting_profit"] is not None:
            lines.append(
                "With what followed the windows: {lasting_profit:,.0f} "
                "({lasting_low:,.0f} to {lasting_high:,.0f}).".format(**self.impact)
            )
        cron = f", runs at '{program.schedule.cron}' {program.timezone}" if program.schedule else ""
        return [f"{program.name} (version {self.version}{cron})", *(f"  {line}" for line in lines)]

    def about_list(self, each: OpenList) -> str:
        campaign = each.campaign
        if each.closed_because:
            return (
                f"The list {campaign.name!r} is closed for want of its opt-outs: "
                f"{each.closed_because.rstrip('.')}."
            )
        start, end = (
            local(moment or campaign.starts_at, self.program)
            for moment in (campaign.starts_at, campaign.send_until)
        )
        return f"The list {campaign.name!r} may be sent from {start} to {end}."

    def _campaign(self, campaign: Campaign) -> str:
        state, why = campaign.status, ""
        if campaign.held:
            state, why = "held", f". {campaign.held_reason}"
        elif campaign.void_reason is not None:
            state, why = "void", f". {campaign.void_reason}"
        elif campaign.finding and campaign.state is State.REVIEWED:
            state = campaign.finding.verdict
            row = next(row for row in self.reviews if row["campaign"] == campaign.name)
            why = "" if row["learned_from"] else f". {row['reason']}"
        return (
            f"{campaign.name}: {state}, {campaign.n_to_send:,} of {campaign.n_audience:,} on a "
            f"contact, window ends {local(campaign.ends_at, self.program)}{why}"
        )


@dataclass(frozen=True)
class Status:
    programs: list[ProgramStatus]
    portfolios: list[Standing]

    def summary(self) -> Summary:
        lines = [line for each in self.portfolios for line in each.lines()]
        lines += [line for each in self.programs for line in each.lines()]
        return Summary(
            {
                "programs": [program.data() for program in self.programs],
                "portfolios": [portfolio.data() for portfolio in self.portfolios],
            },
            lines or ["There are no programs. Try `uplift demo`, or `uplift init`."],
        )
