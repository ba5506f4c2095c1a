"""Postgres: the schema, source reads, bulk writes and the embedded server."""
