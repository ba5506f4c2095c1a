"""Stored versions of program files."""

from dataclasses import dataclass

from uplift.errors import UpliftError, listing, near
from uplift.program import Program
from uplift_db.database import Connection, insert, lock_program, run


@dataclass(frozen=True)
class Applied:
    program: Program
    version: int


def names(connection: Connection) -> list[str]:
    sql = "SELECT DISTINCT program FROM uplift._programs ORDER BY 1"
    return list(run(connection, sql).scalars())


def find(connection: Connection, name: str, version: int | None = None) -> Applied | None:
    row = run(
        connection,
        "SELECT definition, program_version FROM uplift._programs WHERE program = :name "
        "AND program_version = coalesce(:version, program_version) ORDER BY 2 DESC LIMIT 1",
        name=name,
        version=version,
    ).first()
    return Applied(Program.model_validate(row[0]), row[1]) if row else None


def get(connection: Connection, name: str, version: int | None = None) -> Applied:
    """The given version, else the latest."""
    if applied := find(connection, name, version):
        return applied
    known = names(connection)
    others = f" There is {listing(known)}." if known else " Store one with `uplift apply FILE`."
    raise UpliftError(f"There is no program {name!r}.{near(name, known) or others}")


def store(connection: Connection, program: Program) -> tuple[Applied | None, Applied]:
    """The version before, and the version now, which is the same one if nothing changed."""
    lock_program(connection, program.name)
    before = find(connection, program.name)
    if before and before.program == program:
        return before, before
    version = before.version + 1 if before else 1
    row = {"program": program.name, "program_version": version}
    insert(connection, "_programs", [row | {"definition": program.model_dump_json()}])
    return before, Applied(program, version)


def delete(connection: Connection, name: str) -> None:
    """Delete a program with all that it stored; its partitions are left for `bulk.sweep`."""
    lock_program(connection, name)
    run(connection, "DELETE FROM uplift._campaigns WHERE program = :name", name=name)
    run(connection, "DELETE FROM uplift._programs WHERE program = :name", name=name)
