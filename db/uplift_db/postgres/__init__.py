"""Postgres itself: connections, COPY and the embedded server."""
