"""The private tables, the public views, and the views' comments."""

import tomllib
from pathlib import Path

from alembic import op

from uplift_db.database import literal, run, verbatim

revision = "0001_initial"
down_revision = None


def upgrade() -> None:
    connection, here = op.get_bind(), Path(__file__)
    verbatim(connection, here.with_suffix(".sql").read_text("utf-8"))
    comments = tomllib.loads(here.with_suffix(".toml").read_text("utf-8"))
    shared = comments.pop("shared")
    for view, own in comments.items():
        verbatim(connection, f"COMMENT ON VIEW uplift.{view} IS {literal(own['_'])}")
        for column in run(connection, f"SELECT * FROM uplift.{view} LIMIT 0").keys():  # noqa: SIM118
            text = literal((shared | own)[column])
            verbatim(connection, f"COMMENT ON COLUMN uplift.{view}.{column} IS {text}")
