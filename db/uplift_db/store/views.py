"""Rows of the small public views, as `--json` and the report pass them on."""

from typing import Any, Literal

import sqlalchemy as sa

from uplift.campaign.lifecycle import Campaign
from uplift_db.database import Connection

_ORDER = {
    "campaigns": "starts_at",
    "follow_ups": "arm",
    "_later": "arm",
    "impact": "program",
    "models": "model_id",
    "reviews": "starts_at, reviewed_at",
    "rules": "rule",
    "spend": "starts_at",
    "portfolio_impact": "period_start",
    "_running_impact": "n_campaigns",
}
View = Literal[
    "campaigns",
    "follow_ups",
    "_later",
    "impact",
    "models",
    "reviews",
    "rules",
    "spend",
    "portfolio_impact",
    "_running_impact",
]


def rows(
    connection: Connection, view: View, name: str, of: str = "program"
) -> list[dict[str, Any]]:
    table = sa.table(view, sa.column(of), schema="uplift")
    query = sa.select(sa.text("*")).where(table.c[of] == name).order_by(sa.text(_ORDER[view]))
    return [dict(row) for row in connection.execute(query.select_from(table)).mappings()]


def review(connection: Connection, campaign: Campaign) -> dict[str, Any]:
    found = rows(connection, "reviews", campaign.program)
    return next(row for row in found if row["campaign"] == campaign.name)
