"""The work of each command, as plain functions. Nothing here imports Prefect."""
