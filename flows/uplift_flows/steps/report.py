"""`report`: one page, from what is stored. No customer-level table is read."""

from pathlib import Path

from uplift import archive
from uplift.campaign.lifecycle import State
from uplift.learn.estimators import UpliftModel
from uplift.report.page import Contents, render, render_portfolio
from uplift.report.results.housekeeping import ReportWritten
from uplift_db.settings import home
from uplift_db.store import campaigns, models, reviews, scores, views
from uplift_db.store.portfolios import AppliedPortfolio
from uplift_flows.context import Context
from uplift_flows.output import replacing
from uplift_flows.steps.status import standing


def report(context: Context, name: str, output: Path | None = None) -> ReportWritten:
    applied = context.portfolio(name)
    page = _portfolio_page(context, applied) if applied else _program_page(context, name)
    output = output or home() / "reports" / f"{name}.html"
    with replacing(output) as file:
        file.write(page.encode())
    return ReportWritten(name, output.resolve())


def _portfolio_page(context: Context, applied: AppliedPortfolio) -> str:
    with context.database.reading() as connection:
        spend = views.rows(connection, "spend", applied.portfolio.name, of="portfolio")
        reviewed = [
            row
            for name in applied.portfolio.programs
            for row in views.rows(connection, "impact", name)
        ]
    return render_portfolio(standing(context, applied), spend, reviewed, context.database.now())


def _program_page(context: Context, name: str) -> str:
    program, now = context.program(name), context.database.now()
    with context.database.reading() as connection:
        past = campaigns.of_program(connection, name)
        reviewed = {c.name: c for c in past if c.state is State.REVIEWED}
        rows = [
            row for row in views.rows(connection, "reviews", name) if row["campaign"] in reviewed
        ]
        live, scored = models.live(connection, name), scores.latest_outlook(connection, name)
        model = UpliftModel.from_bytes(live.payload) if live else None
        contents = Contents(
            program=program,
            made_at=now,
            binary=model.fitted_.binary if model else program.outcome.amount is None,
            reviews=rows,
            running=views.rows(connection, "_running_impact", name),
            latest=reviews.load(connection, reviewed[rows[-1]["campaign"]]) if rows else None,
            campaigns=past,
            outlook=archive.loads(scored.payload) if scored else None,
            outlook_at=scored.made_at if scored else None,
            model=next(
                (row for row in views.rows(connection, "models", name) if row["live"]), None
            ),
            evidence=model.evidence_ if model else None,
            rules=views.rows(connection, "rules", name),
            date_features=live.date_features if live else [],
        )
    return render(contents)
