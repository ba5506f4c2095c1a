"""`report`: one page, from what is stored. No customer-level table is read."""

from pathlib import Path

from uplift import archive
from uplift.campaign.lifecycle import State
from uplift.decide.preview import Outlook
from uplift.report import documents
from uplift.report.contents import Contents
from uplift.report.document import Document
from uplift.report.page import render
from uplift.report.results.housekeeping import ReportWritten
from uplift_db.settings import home
from uplift_db.store import models, notices, portfolios, reviews, scores, views
from uplift_flows.context import Context
from uplift_flows.output import replacing
from uplift_flows.scoring.scorer import Scorer
from uplift_flows.steps.status import program_status, standing


def report(context: Context, name: str, output: Path | None = None) -> ReportWritten:
    page, output = render(document(context, name)), output or home() / "reports" / f"{name}.html"
    with replacing(output) as file:
        file.write(page.encode())
    return ReportWritten(name, output.resolve())


def document(context: Context, name: str) -> Document:
    if (applied := context.portfolio(name)) is None:
        return documents.of_program(_contents(context, name))
    with context.database.reading() as connection:
        spend, said = (
            views.rows(connection, "spend", name, "portfolio"),
            notices.of(connection, name),
        )
    members = [_contents(context, each) for each in applied.portfolio.programs]
    return documents.of_portfolio(
        standing(context, applied), members, spend, said, context.database.now()
    )


def _contents(context: Context, name: str) -> Contents:
    status = program_status(context, name, now := context.database.now())
    scorer, program = Scorer.live(context, status.program, required=False), status.program
    reviewed = {c.name: c for c in status.campaigns if c.state is State.REVIEWED}
    in_order = [reviewed[row["campaign"]] for row in status.reviews if row["campaign"] in reviewed]
    followed = [c for c in in_order if c.counts and c.finding and c.finding.followed][-1:]
    with context.database.reading() as connection:
        scored, newest = scores.latest_outlook(connection, name), models.newest(connection, name)
        outlook: Outlook | None = archive.loads(scored.payload) if scored else None
        follow_up = reviews.load_follow_up(connection, followed[0]) if followed else None
        follows = program.outcome.days_followed > 0
        governing = portfolios.of_program(connection, name)
        return Contents(
            status=status,
            made_at=now,
            binary=scorer.model.fitted_.binary if scorer.model else program.outcome.amount is None,
            latest=reviews.load(connection, in_order[-1]) if in_order else None,
            followed=(followed[0].name, follow_up) if follow_up else None,
            shares=reviews.later_shares(connection, name) if follows else {},
            later=views.rows(connection, "_later", name) if follows else [],
            running=views.rows(connection, "_running_impact", name),
            rules=views.rows(connection, "rules", name),
            outlook=outlook,
            outlook_at=scored.made_at if scored else None,
            evidence=scorer.model.evidence_ if scorer.model else None,
            date_features=scorer.stored.date_features if scorer.stored else [],
            seen_reviews=newest.seen_reviews if newest else [],
            cautions=scorer.cautions(outlook.drift if outlook else []),
            notices=notices.of(connection, name),
            portfolio=governing.portfolio.name if governing else None,
        )
