"""Stored models, and which one is live."""

from typing import Any

from uplift.errors import UpliftError, listing
from uplift_db.database import Connection, Row, insert, lock_program, next_id, run


def live(connection: Connection, program: str) -> Row | None:
    sql = "SELECT * FROM uplift._models WHERE program = :program AND live"
    return run(connection, sql, program=program).first()


def newest(connection: Connection, program: str) -> Row | None:
    sql = "SELECT * FROM uplift._models WHERE program = :program ORDER BY model_id DESC LIMIT 1"
    return run(connection, sql, program=program).first()


def store(connection: Connection, model: dict[str, Any], rules: list[dict[str, Any]]) -> int:
    identity = {"model_id": next_id(connection, "_models", "model_id")}
    insert(connection, "_models", [model | identity])
    insert(connection, "_rules", [rule | identity for rule in rules])
    return identity["model_id"]


def promote(connection: Connection, program: str, model_id: int | None) -> Row:
    """Make a model live; with no id, the one before the live one."""
    lock_program(connection, program)
    rows = run(
        connection,
        "SELECT model_id, live, promoted, program_version FROM uplift._models "
        "WHERE program = :program ORDER BY 1",
        program=program,
    ).all()
    current = next((row.model_id for row in rows if row.live), 0)
    earlier = [row for row in rows if row.promoted and row.model_id < current]
    chosen = earlier[-1:] if model_id is None else [r for r in rows if r.model_id == model_id]
    if not chosen:
        wanted = "earlier model to go back to" if model_id is None else f"model {model_id}"
        found = listing(row.model_id for row in rows) or "none"
        raise UpliftError(f"{program!r} has no {wanted}. Its models: {found}.")
    run(connection, "UPDATE uplift._models SET live = false WHERE program = :p AND live", p=program)
    sql = "UPDATE uplift._models SET live = true, promoted = true WHERE model_id = :id"
    run(connection, sql, id=chosen[0].model_id)
    return chosen[0]
