"""Checking a program against the live tables, and storing it."""

from collections.abc import Iterator
from contextlib import contextmanager

from uplift.errors import UpliftError, listing, near
from uplift.program import Arm, History, Program, changes, problems_in
from uplift_db import bulk, programs
from uplift_db.catalog import Source
from uplift_db.database import Interrupted
from uplift_db.snapshot import Snapshot, snapshot
from uplift_db.sources import Sources
from uplift_flows.steps.context import Context, Result

DEMO_SCHEMA = "uplift_demo"


def apply(context: Context, program: Program) -> Result:
    with snapshot(context.database.source, program.timezone) as reader:
        check = _Check(reader, program)
        program = check.run()
    if check.problems:
        raise problems_in(f"The program {program.name!r}", list(dict.fromkeys(check.problems)))
    with context.database.begin() as connection:
        old = programs.find(connection, program.name)
        # The demo's model and list must never pass for those of a real program of its name.
        if replaced := bool(old and is_demo(old.program) and not is_demo(program)):
            programs.delete(connection, program.name)
        before, now = programs.store(connection, program)
    if replaced:
        bulk.sweep(context.database, "_assignments")
        check.notes.append("The demo program of this name was removed.")
    differences = changes(before.program, program) if before else []
    if before and program.history and program.history == before.program.history:
        was, days = before.program.outcome.window_days, program.outcome.window_days
        if was and days and was != days:
            check.notes.append(
                f"The history's outcome is now taken as that of {days} days, not {was}. "
                "Recount it before training, or predictions will be for the wrong window."
            )
    same = before is not None and before.version == now.version
    return Result(
        {"program": program.name, "program_version": now.version, "changes": differences},
        [
            f"{program.name!r} is {'unchanged at' if same else 'stored as'} version {now.version}.",
            *(f"  {line}" for line in differences),
        ],
        check.notes,
    )


def is_demo(program: Program) -> bool:
    sections = [section for section in (program.history, program.audience) if section]
    return bool(sections) and all(f"{DEMO_SCHEMA}." in section.source for section in sections)


def kind_problem(program: Program, yes_no: bool) -> str | None:
    """Whether the costs and the outcome's source suit a yes/no outcome, or an amount."""
    arms, outcome = program.arms.values(), program.outcome
    if yes_no and any(arm.discount for arm in arms):
        return "discount is for amounts, but the outcome is yes/no; use cost_per_conversion."
    if yes_no and outcome.amount:
        return "outcome.amount is set, but the history's outcome is yes/no; they must be alike."
    if not yes_no and any(arm.cost_per_conversion for arm in arms):
        return "cost_per_conversion is for yes/no outcomes, but this is an amount; use discount."
    if not yes_no and (outcome.avoid or (outcome.source and not outcome.amount)):
        return "The history's outcome is an amount, so [outcome] needs amount, and cannot avoid."
    return None


class _Check:
    """Collects every problem, so that one edit can mend them all."""

    def __init__(self, reader: Snapshot, program: Program) -> None:
        self.reader, self.program, self.sources = reader, program, Sources(reader, program)
        self.problems: list[str] = []
        self.notes: list[str] = []

    def run(self) -> Program:
        """The program, with the history's arms filled in if it lists none."""
        program, outcome = self.program, self.program.outcome
        is_text: dict[str, set[bool]] = {}
        for section in (program.history, program.audience):
            if section is None:
                continue
            with self._noting():
                source = self.reader.source(section.source)
                for name in program.features:
                    with self._noting():
                        (column := source.column(name)).feature()
                        is_text.setdefault(name, set()).add(column.kind in ("text", "uuid"))
                if program.cluster:
                    with self._noting():
                        source.column(program.cluster).label()
                self._ids(source, unique=section is program.audience)
        if mixed := [name for name, kinds in is_text.items() if len(kinds) > 1]:
            self.problems.append(f"{listing(mixed)} is text in only one of history and audience.")
        with self._noting():
            self.sources.opt_outs()
        if outcome.source:
            with self._noting():
                self.sources.matching_id(self.reader.source(outcome.source))
            with self._noting():
                self.sources.outcome_time()
            if outcome.amount:
                with self._noting():
                    self.reader.source(outcome.source).column(outcome.amount).number()
        if program.history:
            with self._noting():
                return self._history(program.history)
        elif outcome.source and (problem := kind_problem(program, not outcome.amount)):
            self.problems.append(problem)
        return program

    def _ids(self, source: Source, unique: bool) -> None:
        name, customer = self.program.id, self.sources.matching_id(source)
        if not self.reader.row(f"SELECT 1 FROM {source.sql} LIMIT 1"):
            raise UpliftError(f"{source.name} has no rows.")
        if self.reader.row(f"SELECT 1 FROM {source.sql} WHERE {customer} IS NULL LIMIT 1"):
            raise UpliftError(f"{source.name} has rows where the id {name!r} is NULL.")
        repeated = unique and self.reader.row(
            f'SELECT {customer} COLLATE "C" AS id FROM {source.sql} GROUP BY 1 '
            "HAVING count(*) > 1 LIMIT 1"
        )
        if repeated:
            raise UpliftError(
                f"{source.name} needs one row per customer, but has duplicate ids in {name!r}, "
                f"such as {repeated['id']!r}."
            )

    def _history(self, history: History) -> Program:
        program, source = self.program, self.reader.source(history.source)
        before = len(self.problems)
        for name in (history.arm, history.outcome, history.propensity, history.experiment):
            if name:
                with self._noting():
                    source.column(name)
        if len(self.problems) > before:
            return program
        y = source.column(history.outcome).number()
        p = source.column(history.propensity).number() if history.propensity else "1"
        rows = self.reader.table(
            f"SELECT {source.column(history.arm).label()} AS arm, "
            f"bool_and(({y}) IN (0, 1)) AS yes_no, count(*) - count({y}) AS nulls, "
            f"bool_or(abs({y}) >= 'Infinity') AS odd, "
            f"bool_and(coalesce(({p}) > 0 AND ({p}) <= 1, false)) AS valid "
            f"FROM {source.sql} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 40"
        ).to_pylist()
        if not rows:
            return program
        found = sorted(row["arm"] for row in rows if row["arm"] is not None)
        nulls, odd = sum(row["nulls"] for row in rows), any(row["odd"] for row in rows)
        checks = {
            f"The arm {history.arm!r} is NULL in some rows.": len(found) < len(rows),
            f"The outcome {history.outcome!r} is NULL in {nulls:,} rows. Filter them.": nulls,
            f"The outcome {history.outcome!r} must be numbers, booleans or yes/no.": odd,
            f"The propensity {history.propensity!r} must be above 0 and at most 1 in every row.": (
                not all(row["valid"] for row in rows)
            ),
            f"The control label {program.control!r} is not among the arms found: {listing(found)}."
            + near(program.control, found): program.control not in found,
            f"{history.arm!r} must hold 2 to 32 arms; found {listing(found)}.": (
                not 2 <= len(found) <= 32
            ),
        }
        self.problems += [message for message, broken in checks.items() if broken]
        yes_no = all(row["yes_no"] is not False for row in rows)
        if not odd and (problem := kind_problem(program, yes_no)):
            self.problems.append(problem)
        return self._arms([label for label in found if label != program.control])

    def _arms(self, found: list[str]) -> Program:
        program = self.program
        if not program.treatments:
            self.notes.append(f"No [arms] are listed, so {listing(found)} count as free.")
            return program.model_copy(update={"arms": program.arms | dict.fromkeys(found, Arm())})
        unlisted = [label for label in found if label not in program.arms]
        for label in program.treatments:
            if label not in found:
                self.notes.append(
                    f"The arm {label!r} is not in the history, so it starts by exploration."
                    + near(label, unlisted)
                )
        if unlisted:
            self.notes.append(f"{listing(unlisted)} in the history is not in [arms]: never sent.")
        return program

    @contextmanager
    def _noting(self) -> Iterator[None]:
        self.reader.execute("SAVEPOINT checking")
        try:
            yield
        except Interrupted:
            raise
        except UpliftError as error:
            self.problems.append(str(error))
            self.reader.execute("ROLLBACK TO checking")
