"""Alembic's entry point; `uplift_db.migrate` supplies the connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="uplift")
with context.begin_transaction():
    context.run_migrations()
