"""Named states, several open lists, claims, live opt-outs, delivery and the outbox."""

from pathlib import Path

from alembic import op

from uplift_db.migrate import run_files

revision = "0002_lifecycle"
down_revision = "0001_initial"


def upgrade() -> None:
    run_files(op.get_bind(), Path(__file__), [".tables.sql", ".sending.sql", ".views.sql"])
