"""Removing customer-level rows while keeping the aggregates."""

from datetime import datetime
from typing import Any

import pyarrow.compute as pc

from uplift_db import bulk, campaigns, chunks, programs
from uplift_db.database import Database, lock_program, run
from uplift_db.sources import key_of


def prune(database: Database, program: str, before: datetime) -> list[str]:
    """Drop the rows of finished campaigns whose windows ended before `before`."""
    with database.begin() as connection:
        lock_program(connection, program)
        old = [
            row
            for row in campaigns.of_program(connection, program)
            if row.status in ("reviewed", "cancelled") and row.ends_at < before and not row.pruned
        ]
        for row in old:
            campaigns.update(connection, row.campaign_id, pruned=True, held=[])
            for table in ("_chunks", "_opt_outs"):
                sql = f"DELETE FROM uplift.{table} WHERE campaign_id = :id"
                run(connection, sql, id=row.campaign_id)
    bulk.sweep(database, "_assignments")
    bulk.sweep(database, "_scores")
    return [row.campaign for row in old]


def forget(database: Database, customer: str) -> dict[str, Any]:
    """Erase a customer from every table and chunk, in one transaction."""
    with database.begin() as connection:
        for program in programs.names(connection):
            lock_program(connection, program)
        key = run(connection, f"SELECT {key_of('CAST(:id AS text)')}", id=customer).scalar_one()
        sql = (
            "SELECT program FROM uplift.assignments WHERE customer_id = :id "
            "UNION SELECT program FROM uplift.scores WHERE customer_id = :id ORDER BY 1"
        )
        found = list(run(connection, sql, id=customer).scalars())
        delete = "DELETE FROM uplift.{} WHERE customer_id = :id RETURNING *"
        assigned = run(connection, delete.format("_assignments"), id=customer).all()
        scored = run(connection, delete.format("_scores"), id=customer).rowcount
        detached = [n for p in ("_assignments", "_scores") for n, _ in bulk.orphans(connection, p)]
        for table in ("_opt_outs", *detached):
            run(connection, delete.format(table), id=customer)
        for row in assigned:
            run(
                connection,
                "UPDATE uplift._campaigns SET erased = erased + 1, held = CASE status "
                "WHEN 'reviewed' THEN held ELSE held || CAST(:key AS bigint) END "
                "WHERE campaign_id = :id",
                id=row.campaign_id,
                key=key,
            )
            keys = chunks.read(database, row.campaign_id, "decisions", ["key"])
            for position, keep in enumerate([pc.not_equal(table["key"], key) for table in keys]):
                if pc.all(keep).as_py() is not False:
                    continue
                for kind, data in run(
                    connection,
                    "DELETE FROM uplift._chunks WHERE campaign_id = :id AND position = :position "
                    "RETURNING kind, data",
                    id=row.campaign_id,
                    position=position,
                ).all():
                    rest = chunks.pack(chunks.unpack(bytes(data)).filter(keep))
                    chunks.put(connection, row.campaign_id, kind, position, rest)
    return {"assignments": len(assigned), "scores": scored, "programs": found}
