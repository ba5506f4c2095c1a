"""Named states, several open lists, claims, live opt-outs, delivery and the outbox."""

import tomllib
from pathlib import Path

from alembic import op

from uplift_db.postgres.sql import literal, verbatim

revision = "0002_lifecycle"
down_revision = "0001_initial"


def upgrade() -> None:
    connection, here = op.get_bind(), Path(__file__)
    for part in ("tables", "sending", "views"):
        verbatim(connection, here.with_suffix(f".{part}.sql").read_text("utf-8"))
    for view, comments in tomllib.loads(here.with_suffix(".toml").read_text("utf-8")).items():
        for column, text in comments.items():
            subject = f"VIEW uplift.{view}" if column == "_" else f"COLUMN uplift.{view}.{column}"
            verbatim(connection, f"COMMENT ON {subject} IS {literal(text)}")
