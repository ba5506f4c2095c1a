"""`apply`: check a program against the live tables, and store it."""

from uplift.program.estimand import estimand_changes
from uplift.program.reading import changes
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.housekeeping import ProgramApplied
from uplift.simulate.demo_program import is_demo
from uplift_db.sources.checks import Check
from uplift_db.store import lists, models, partitions, portfolios, programs
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.portfolio.members import check_members


def apply(context: Context, program: Program) -> ProgramApplied:
    with context.database.begin() as connection:
        old = programs.find(connection, program.name)
    with context.sources(program) as sources:
        check = Check(sources, old.program if old else None)
        program, rule = check.passed(), sources.id_rule()
    name, found = program.name, check.opt_outs
    with context.database.begin() as connection:
        programs.lock(connection, name)
        if portfolios.find(connection, name):
            raise refusals.name_taken(name, "portfolio")
        if governing := portfolios.of_program(connection, name):
            others = [each for each in governing.portfolio.programs if each != name]
            check_members([program, *map(context.program, others)])
        # The demo's model and list must never pass for those of a real program of its name.
        if replaced := bool(old and is_demo(old.program) and not is_demo(program)):
            programs.delete(connection, name)
        before, now = programs.store(connection, program)
        programs.set_id_match(connection, name, rule)
        moved = before is None or _exclude(before.program) != _exclude(program)
        lists.track(connection, name, now.version, found, accept_fewer=moved)
        live = models.live(connection, name)
        then = programs.trained_for(connection, name, live.program_version) if live else program
    if replaced:
        partitions.sweep(context.database, "_assignments")
    if moved:
        opt_outs.refresh(context, name)
    return ProgramApplied(
        program,
        now.version,
        unchanged=before is now,
        changes=changes(before.program, program) if before else [],
        notes=check.notes,
        id_match=rule,
        replaced_demo=replaced,
        outcome_changes=estimand_changes(then, program),
    )


def _exclude(program: Program) -> str | None:
    return program.audience.exclude if program.audience else None
