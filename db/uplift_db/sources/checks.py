"""Checking a program against the live tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from uplift.campaign.windows import Window
from uplift.decide import conditions
from uplift.errors import Interrupted, UpliftError, listing, suggestion
from uplift.history.clock import micros
from uplift.program.estimand import kind_problem
from uplift.program.reading import problems_in
from uplift.program.settings import Arm, Events, History, Program
from uplift_db.sources.catalog import NO_LABEL, Column, Source
from uplift_db.sources.delivery import Log
from uplift_db.sources.features import event_query
from uplift_db.sources.feed import Feed
from uplift_db.sources.opt_outs import OptOuts, read_opt_outs
from uplift_db.sources.reader import Sources

_SPLIT_VALUES = 5


class Check:
    """Collects every problem, so that one edit can mend them all."""

    def __init__(self, sources: Sources, before: Program | None) -> None:
        self.before = before.events if before else {}
        self.sources, self.program = sources, sources.program
        self.tables, self.snapshot = sources.tables, sources.snapshot
        self.opt_outs: OptOuts | None = None
        self.problems: list[str] = []
        self.notes: list[str] = []

    def passed(self) -> Program:
        """The program, with the history's arms filled in if it lists none."""
        program = self._run()
        if self.problems:
            raise problems_in(f"The program {program.name!r}", list(dict.fromkeys(self.problems)))
        return program

    def _run(self) -> Program:
        program, outcome = self.program, self.program.outcome
        is_text: dict[str, set[bool]] = {}
        for section in (program.history, program.audience):
            if section is None:
                continue
            with self._noting():
                source = self.tables.source(section.source)
                borrows = section is program.history and self.sources.borrows
                for name in (n for n in program.features if source.find(n) or not borrows):
                    with self._noting():
                        (column := source.column(name)).feature()
                        is_text.setdefault(name, set()).add(column.kind in ("text", "uuid"))
                if program.cluster and (source.find(program.cluster) or not borrows):
                    with self._noting():
                        source.column(program.cluster).label()
                self._ids(source, unique=section is program.audience)
        if mixed := [name for name, kinds in is_text.items() if len(kinds) > 1]:
            self.problems.append(f"{listing(mixed)} is text in only one of history and audience.")
        with self._noting():
            self.opt_outs = read_opt_outs(self.sources)
        if outcome.source:
            with self._noting():
                self._feed(self.tables.source(outcome.source))
        for name in program.side_effects:
            with self._noting():
                now = self.sources.as_of
                Feed(self.sources, name).totals(Window(now, now))
        for log, events in program.events.items():
            with self._noting():
                self.program = program = _with_events(program, log, self._events(log, events))
        for test in conditions.bits(program)[0].values() if program.audience else ():
            with self._noting():
                self.sources.condition(self.tables.source(program.need_audience().source), *test)
        if program.delivery:
            with self._noting():
                Log(self.sources, program.delivery)
        if program.history:
            with self._noting():
                return self._history(program.history)
        elif outcome.source and (problem := kind_problem(program, not outcome.amount)):
            self.problems.append(problem)
        return program

    def _events(self, log: str, events: Events) -> Events:
        """With the values to split by filled in: as they were, else the commonest."""
        rows = event_query(self.sources, log, events, micros(self.sources.as_of)).rows
        if not events.by or events.values:
            return events
        value, old = (
            self.tables.source(events.source).column(events.by).label(),
            self.before.get(log),
        )
        if old and old.values and (old.source, old.by) == (events.source, events.by):
            return events.model_copy(update={"values": old.values})
        commonest = self.snapshot.table(
            f"SELECT {value} AS value FROM {rows} AND {value} NOTNULL GROUP BY 1 "
            f"ORDER BY count(*) DESC, 1 LIMIT {_SPLIT_VALUES}"
        )
        return events.model_copy(update={"values": commonest["value"].to_pylist()})

    def _feed(self, source: Source) -> None:
        outcome = self.program.outcome
        with self._noting():
            self.sources.matching_id(source)
        with self._noting():
            source.column(outcome.time or "").moment("outcome.time", self.program.timezone)
        for name, read in ((outcome.amount, Column.number), (outcome.key, Column.label)):
            if name:
                with self._noting():
                    read(source.column(name))

    def _ids(self, source: Source, unique: bool) -> None:
        name, customer = self.program.id, self.sources.matching_id(source)
        if not self.snapshot.row(f"SELECT 1 FROM {source.sql} LIMIT 1"):
            raise UpliftError(f"{source.name} has no rows.")
        if self.snapshot.row(f"SELECT 1 FROM {source.sql} WHERE {customer} IS NULL LIMIT 1"):
            raise UpliftError(f"{source.name} has rows where the id {name!r} is NULL.")
        repeated = unique and self.snapshot.row(
            f'SELECT {customer} COLLATE "C" AS id FROM {source.sql} GROUP BY 1 '
            "HAVING count(*) > 1 LIMIT 1"
        )
        if repeated:
            raise UpliftError(
                f"{source.name} needs one row per customer, but has duplicate ids in {name!r}, "
                f"such as {repeated['id']!r}."
            )

    def _history(self, history: History) -> Program:
        program, source = self.program, self.tables.source(history.source)
        before = len(self.problems)
        for name in (history.arm, history.outcome, history.propensity, history.experiment):
            if name:
                with self._noting():
                    source.column(name)
        if history.time:
            with self._noting():
                source.column(history.time).moment("history.time", program.timezone)
        if len(self.problems) > before:
            return program
        y = source.column(history.outcome).number() if history.outcome else "0::float8"
        p = source.column(history.propensity).number() if history.propensity else "1"
        rows = self.snapshot.table(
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
            + suggestion(program.control, found): program.control not in found,
            f"{history.arm!r} must hold 2 to 32 arms; found {listing(found)}.": (
                not 2 <= len(found) <= 32
            ),
        }
        self.problems += [message for message, broken in checks.items() if broken]
        yes_no = (
            all(row["yes_no"] is not False for row in rows)
            if history.outcome
            else not program.outcome.amount
        )
        if not odd and (problem := kind_problem(program, yes_no)):
            self.problems.append(problem)
        return self._arms([label for label in found if label != program.control])

    def _arms(self, found: list[str]) -> Program:
        program = self.program
        if not program.treatments:
            if empty := [label for label in found if NO_LABEL.fullmatch(label)]:
                self.problems.append(
                    f"Is {listing(empty)} in the history an offer, or a missing value? List the "
                    "offers under [arms], and filter rows whose arm is unknown."
                )
            self.notes.append(f"No [arms] are listed, so {listing(found)} count as free.")
            return program.model_copy(update={"arms": program.arms | dict.fromkeys(found, Arm())})
        unlisted = [label for label in found if label not in program.arms]
        for label in program.treatments:
            if label not in found:
                self.notes.append(
                    f"The arm {label!r} is not in the history, so it starts by exploration."
                    + suggestion(label, unlisted)
                )
        if unlisted:
            self.notes.append(f"{listing(unlisted)} in the history is not in [arms]: never sent.")
        return program

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            with self.snapshot.savepoint():
                yield
        except Interrupted:
            raise
        except UpliftError as error:
            self.problems.append(str(error))


def _with_events(program: Program, log: str, events: Events) -> Program:
    document = program.model_dump() | {"events": program.events | {log: events}}
    try:
        return Program.model_validate(document)
    except ValidationError as error:
        raise UpliftError(str(error.errors()[0]["ctx"]["error"])) from None
