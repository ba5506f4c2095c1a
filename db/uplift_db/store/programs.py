"""Stored versions of program files, and what is known of each program apart from its file."""

from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from uplift.errors import Interrupted, UpliftError, listing, suggestion
from uplift.program import stored
from uplift.program.settings import IdMatch, Program
from uplift_db.database import Connection
from uplift_db.store.tables import campaigns, notices, portfolios, program_state, programs


@dataclass(frozen=True)
class Applied:
    program: Program
    version: int


@dataclass(frozen=True)
class ProgramState:
    id_match: IdMatch | None
    """None until the audience has been read."""
    opt_outs_seen: int
    """The most opt-outs since a person last accepted fewer."""
    erasures: int


def lock(connection: Connection, name: str) -> None:
    """Wait to be the program's only writer, until the transaction ends. Hold it briefly."""
    func = sa.func
    connection.execute(
        sa.select(func.pg_advisory_xact_lock(func.hashtext("uplift"), func.hashtext(name)))
    )


def names(connection: Connection) -> list[str]:
    return list(connection.scalars(sa.select(programs.c.program).distinct().order_by("program")))


def find(connection: Connection, name: str, version: int | None = None) -> Applied | None:
    query = sa.select(programs).where(programs.c.program == name)
    if version is not None:
        query = query.where(programs.c.program_version == version)
    row = connection.execute(query.order_by(programs.c.program_version.desc()).limit(1)).first()
    return (
        Applied(stored.load(Program, row.definition, row.format), row.program_version)
        if row
        else None
    )


def get(connection: Connection, name: str, version: int | None = None) -> Applied:
    """The given version, else the latest."""
    if applied := find(connection, name, version):
        return applied
    if connection.scalar(sa.select(sa.exists().where(portfolios.c.portfolio == name))):
        raise UpliftError(
            f"{name!r} is a portfolio; name one of its programs, which `uplift status` lists."
        )
    known = names(connection)
    others = f" There is {listing(known)}." if known else " Store one with `uplift apply FILE`."
    raise UpliftError(f"There is no program {name!r}.{suggestion(name, known) or others}")


def trained_for(connection: Connection, name: str, version: int) -> Program:
    """A model's program. If that named no outcome source, the first that was named since."""
    program = get(connection, name, version).program
    while not program.outcome.source and (later := find(connection, name, version := version + 1)):
        if later.program.outcome.source:
            keys = ("source", "time", "amount", "window_days")
            given = {key: getattr(later.program.outcome, key) for key in keys}
            return program.model_copy(update={"outcome": program.outcome.model_copy(update=given)})
    return program


def store(connection: Connection, program: Program) -> tuple[Applied | None, Applied]:
    """The version before, and the version now, which is the same one if nothing changed."""
    lock(connection, program.name)
    before = find(connection, program.name)
    if before and before.program == program:
        return before, before
    version, (definition, stored_as) = before.version + 1 if before else 1, stored.dump(program)
    connection.execute(
        programs.insert().values(
            program=program.name, program_version=version, definition=definition, format=stored_as
        )
    )
    connection.execute(insert(program_state).values(program=program.name).on_conflict_do_nothing())
    return before, Applied(program, version)


def delete(connection: Connection, name: str) -> None:
    """Delete a program with all that it stored; its partitions are left for `partitions.sweep`."""
    lock(connection, name)
    for table in (campaigns, programs, program_state):
        connection.execute(table.delete().where(table.c.program == name))
    connection.execute(notices.delete().filter_by(name=name))


def state(connection: Connection, name: str) -> ProgramState:
    row = connection.execute(program_state.select().where(program_state.c.program == name)).one()
    return ProgramState(row.id_match, row.opt_outs_seen, row.erasures)


def id_match(connection: Connection, name: str) -> IdMatch | None:
    return connection.scalar(sa.select(program_state.c.id_match).filter_by(program=name))


def set_id_match(connection: Connection, name: str, rule: IdMatch) -> None:
    connection.execute(
        program_state.update().where(program_state.c.program == name).values(id_match=rule)
    )


def refuse_if_erased_since(connection: Connection, name: str, then: ProgramState) -> None:
    """Rows that were read before a customer was forgotten must not be stored after."""
    if state(connection, name).erasures != then.erasures:
        raise Interrupted("A customer was forgotten while the audience was being read.")
