"""A program's report, and a portfolio's."""

from datetime import datetime

from uplift.report import campaign_sections, model_sections, opening
from uplift.report.contents import Contents, Row
from uplift.report.document import Document, Heading, Part, Section, Table, Text, Tone
from uplift.report.results.portfolios import Standing
from uplift.report.results.summary import local
from uplift.report.words import Words, interval

_RANGES = "Ranges are 95% intervals. Profit is what a campaign adds over doing nothing."


def of_program(contents: Contents) -> Document:
    warnings = opening.warnings(contents)
    return Document(
        contents.program.name,
        [opening.earned(contents), opening.next_step(contents), opening.attention(warnings)],
        [
            *_more(warnings),
            Section.of("who", "Who is helped, and who is harmed", model_sections.who(contents)),
            Section.of("money", "Campaigns and money", campaign_sections.money(contents)),
            Section.of("next", "The next campaign", campaign_sections.plan(contents)),
            Section.of("review", "The last review", campaign_sections.last_review(contents)),
            Section.of("trust", "Can the model be trusted?", model_sections.trust(contents)),
        ],
        f"As of {contents.when(contents.made_at)}. {_RANGES} Uplift is the expected effect for "
        "customers like these; no individual's is ever known.",
    )


def of_portfolio(
    standing: Standing,
    members: list[Contents],
    spend: list[Row],
    notices: dict[str, str],
    made_at: datetime,
) -> Document:
    """`spend` holds rows of that view."""
    portfolio, words = standing.portfolio, Words(standing.portfolio.currency)
    warnings = opening.failures(notices)
    warnings += [f"{m.program.name}: {said}" for m in members for said in opening.warnings(m)]
    steps = " ".join(f"{m.program.name}: {opening.next_step(m).text}" for m in members)
    programs: list[Part] = []
    for member in members:
        programs += [Heading(member.program.name), opening.earned(member)]
        programs += [Text(member.status.about_list(each)) for each in member.status.lists]
    periods = Table(
        ["Period from", "Counted until", "Cost", "Extra profit", "Sum of the programs' reviews"],
        [
            [
                *(local(row[at], portfolio) for at in ("period_start", "counted_until")),
                words.money(row["cost"]),
                words.ranged(
                    interval(row["incremental_profit"], row["profit_low"], row["profit_high"])
                ),
                f"{words.money(row['programs_profit'] or 0)}, from {row['n_reviewed']}",
            ]
            for row in reversed(standing.impact)
        ],
        "Against the global holdout. That counts sales which one program takes from "
        "another, but it "
        "is less precise than their reviews, and ends with the period.",
    )
    spent = Table(
        ["Start", "Program", "Campaign", "Planned cost", "Realized cost"],
        [
            [
                local(row["starts_at"], portfolio),
                row["program"],
                row["campaign"],
                *(words.money(row[cost]) for cost in ("planned_cost", "realized_cost")),
            ]
            for row in spend[::-1][:60]
        ],
    )
    return Document(
        portfolio.name,
        [
            _earned(standing, members, words),
            Text(steps, label=opening.NEXT),
            opening.attention(warnings),
        ],
        [
            *_more(warnings),
            Section("programs", "The programs", programs),
            Section.of(
                "money", "Limits and money", [*map(Text, standing.limits()), periods, spent]
            ),
        ],
        f"As of {local(made_at, portfolio)}. {_RANGES}",
    )


def _more(warnings: list[str]) -> list[Section]:
    parts = [Text(warning, "doubt") for warning in warnings[1:]]
    return [Section.of("attention", "Also needs attention", parts)] if parts else []


def _earned(standing: Standing, members: list[Contents], words: Words) -> Text:
    # A period that has only begun would show noise.
    for row in reversed([row for row in standing.impact if row["n_reviewed"]] or standing.impact):
        found = interval(row["incremental_profit"], row["profit_low"], row["profit_high"])
        if found.estimable:
            tone: Tone = "good" if found.low > 0 else "bad" if found.high < 0 else "doubt"
            since = row["period_start"].astimezone(standing.portfolio.zone).date()
            return Text(
                f"In the {standing.portfolio.period} from {since}, against the global "
                "holdout, extra "
                f"profit is {words.ranged(found)}.",
                tone,
                "All programs",
            )
    totals = [m.status.impact["incremental_profit"] for m in members if m.status.impact]
    said = f"By their own reviews, extra profit so far is {words.money(sum(totals))}."
    return Text(said if totals else "Nothing has been measured yet.", label="All programs")
