"""Follow-ups, side effects and intervals on scores."""

from pathlib import Path

from alembic import op

from uplift_db.migrate import run_files

revision = "0004_lasting"
down_revision = "0003_portfolios"


def upgrade() -> None:
    run_files(op.get_bind(), Path(__file__), [".sql"])
