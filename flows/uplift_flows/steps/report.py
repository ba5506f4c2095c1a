"""Writing a program's report from what is stored. No customer-level table is read."""

from pathlib import Path

from uplift import archive
from uplift.learn.estimators import UpliftModel
from uplift.report.page import Contents, render
from uplift_db import campaigns, models
from uplift_db.database import run
from uplift_db.settings import home
from uplift_flows.output import replacing
from uplift_flows.steps.context import Context, Result, local

_OUTLOOK = """
SELECT payload, made_at FROM (
    SELECT payload, scored_at AS made_at, true AS plans FROM uplift._score_runs
    WHERE program = :name
    UNION ALL
    SELECT payload, created_at, origin = 'target' FROM uplift._campaigns WHERE program = :name
) scored ORDER BY plans DESC, made_at DESC LIMIT 1
"""
_REVIEW = """
SELECT r.payload FROM uplift._reviews r JOIN uplift._campaigns USING (campaign_id)
WHERE program = :name AND campaign = :campaign
"""


def report(context: Context, name: str, output: Path | None = None) -> Result:
    program = context.program(name).program
    with context.database.begin() as connection:
        run(connection, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reviews = campaigns.view(connection, "reviews", name, "starts_at, reviewed_at")
        latest = (
            reviews and run(connection, _REVIEW, name=name, campaign=reviews[-1]["campaign"]).one()
        )
        live, scored = models.live(connection, name), run(connection, _OUTLOOK, name=name).first()
        model = UpliftModel.from_bytes(bytes(live.payload)) if live else None
        contents = Contents(
            program=name,
            made_at=local(context.database.now(), program),
            binary=model.fitted_.binary if model else program.outcome.amount is None,
            reviews=reviews,
            running=campaigns.view(connection, "_running_impact", name, "n_campaigns"),
            latest=archive.loads(bytes(latest.payload)) if latest else None,
            waiting=[
                f"The window of the campaign {row.campaign} ends {local(row.ends_at, program)}."
                for row in campaigns.of_program(connection, name)
                if row.status == "published"
            ],
            outlook=archive.loads(bytes(scored.payload)) if scored else None,
            outlook_at=local(scored.made_at, program) if scored else None,
            model=live._asdict() if live else None,
            evidence=model.evidence_ if model else None,
            rules=campaigns.view(connection, "rules", name, "rule"),
            date_features=live.date_features if live else [],
        )
    output = output or home() / "reports" / f"{name}.html"
    with replacing(output) as file:
        file.write(render(contents).encode())
    return Result({"program": name, "path": str(output.resolve())}, [f"Wrote {output.resolve()}"])
