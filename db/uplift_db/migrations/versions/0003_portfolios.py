"""Portfolios, channels, realized costs and the gain over other policies."""

from pathlib import Path

from alembic import op

from uplift_db.migrate import run_files

revision = "0003_portfolios"
down_revision = "0002_lifecycle"


def upgrade() -> None:
    run_files(op.get_bind(), Path(__file__), [".sql"])
