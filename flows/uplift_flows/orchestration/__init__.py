"""Prefect: its settings and server, deployments, events, and steps as flow runs."""
