"""Creating and upgrading the schema, and refusing one that this release does not know."""

import tomllib
from pathlib import Path

import sqlalchemy as sa

from uplift.errors import UpliftError
from uplift_db.postgres.server import Server
from uplift_db.postgres.sql import literal, verbatim

_FOLDER = Path(__file__).parent / "migrations"
REVISIONS = sorted(path.stem for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def check(store: Server) -> None:
    """Create the schema if it is absent; otherwise it must be this release's."""
    with store.begin() as connection:
        found = _revision(connection)
    if found is None:
        upgrade(store)
    elif found != REVISIONS[-1]:
        raise UpliftError(f"The schema is at {found}. Back it up, then run `uplift db upgrade`.")


def upgrade(store: Server) -> str:
    """In one transaction, so that an upgrade that is cut off changes nothing."""
    from alembic import command
    from alembic.config import Config

    with store.begin() as connection:
        connection.execute(sa.text("SELECT pg_advisory_xact_lock(hashtext('uplift'), 0)"))
        if (version := connection.dialect.server_version_info or ()) < (15,):
            raise UpliftError(f"Postgres 15 or later is needed; this server is {version[0]}.")
        _revision(connection)
        if connection.scalar(sa.text("SELECT to_regnamespace('uplift')")) is None:
            connection.execute(sa.text("CREATE SCHEMA uplift"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
    return REVISIONS[-1]


def run_files(connection: sa.Connection, migration: Path, suffixes: list[str]) -> None:
    """Run the SQL that lies beside a migration, then set the comments in its `.toml`."""
    for suffix in suffixes:
        verbatim(connection, migration.with_suffix(suffix).read_text("utf-8"))
    for view, comments in tomllib.loads(migration.with_suffix(".toml").read_text("utf-8")).items():
        for column, text in comments.items():
            subject = f"VIEW uplift.{view}" if column == "_" else f"COLUMN uplift.{view}.{column}"
            verbatim(connection, f"COMMENT ON {subject} IS {literal(text)}")


def _revision(connection: sa.Connection) -> str | None:
    if connection.scalar(sa.text("SELECT to_regclass('uplift.alembic_version')")) is None:
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM uplift.alembic_version"))
    if found is not None and found not in REVISIONS:
        raise UpliftError(
            f"The schema is at {found}, written by a newer uplift than this one, which knows "
            f"up to {REVISIONS[-1]}. Upgrade uplift."
        )
    return found
