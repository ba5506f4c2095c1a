"""Drafting a program from raw tables: today's customers, a send log and event logs."""

import re
import tomllib
from dataclasses import replace

from pydantic import ValidationError

from uplift.errors import Interrupted, UpliftError, listing
from uplift.learn.retraining import row_limit
from uplift.program.settings import Program
from uplift_db.sources.catalog import Source, split_name
from uplift_db.sources.drafting.given import NamedSources
from uplift_db.sources.drafting.guess import choose, toml
from uplift_db.sources.drafting.prepared import Draft, Drafter
from uplift_db.sources.history import HistoryReader
from uplift_db.sources.reader import Sources
from uplift_db.sources.tables import Tables

_PURCHASES = r"order|purchas|sale|transaction|payment|booking|receipt|注文|購"
_CAMPAIGN = r"campaign|experiment|test|mailing|blast|施策"
_CATEGORY = r"categor|department|type|kind|genre|カテゴリ"
_SENT = r"sent|send|配信"
_MOST_SUMS = 3


class RawDrafter(Drafter):
    def __init__(self, found: Tables, given: NamedSources) -> None:
        if not given.audience:
            raise UpliftError("With --sends or --events, name today's customers with --audience.")
        super().__init__(found, replace(given, outcomes=given.outcomes or _outcomes(given.events)))
        self.main, self.moved = found.source(given.audience), list[str]()
        self.roles = {self.main.column(c.name): why for c, why in self.roles.items()}
        self.yes_no = not (self.events and (given.amount or self._amounts(self.events)))

    def draft(self, name: str) -> Draft:
        """Twice, since the first draft is what tells which of today's columns have moved."""
        first = super().draft(name)
        self.todo = []
        self.moved = self._moved(first)
        return super().draft(name)

    def _moved(self, first: Draft) -> list[str]:
        document = tomllib.loads(first.text)
        try:
            program = Program.model_validate({"timezone": "UTC"} | document)
        except ValidationError:
            return []  # `apply` says what is lacking, and `train` makes this test too.
        if program.history is None:
            return []
        reader = HistoryReader(Sources(self.tables, program), program.history)
        try:
            return reader.moved_columns(
                reader.for_training(row_limit(1000), features=program.features)
            )
        except Interrupted:
            raise
        except UpliftError as error:
            reader.notes = [str(error)]
            return []
        finally:
            self.todo += reader.notes

    def _features(self) -> tuple[list[str], dict[str, str]]:
        features, left_out = super()._features()
        why = "later events have moved it, so it gives away past outcomes"
        return [f for f in features if f not in self.moved], left_out | dict.fromkeys(
            self.moved, why
        )

    def _history(self, source: Source) -> list[str]:
        own = [
            c for c in source.columns if c.name != self.id.name and c.kind not in ("time", "other")
        ]
        named = [
            c for c in own if re.search(_CAMPAIGN, c.name, re.I) and not self._control_in(source, c)
        ]
        if not (
            self.given.control
            or any(self._control_in(source, c) for c in own if c.kind == "text")
            or self.given.arm
        ):
            raise UpliftError(
                f"Which rows of {self.given.sends} were left alone? No column holds a label such "
                "as 'none' or 'control'. Name them with --arm and --control. If only sends were "
                "logged, add who else was eligible, as docs/your-data.md shows."
            )
        self._find_arm(source, [c for c in own if c not in named] or own)
        times = [c for c in source.columns if c.is_date]
        time = choose(source, self.given.sent_at, times, [_SENT, "."], "sent-at")
        named.sort(key=lambda column: (column.kind != "text", column.name))
        experiment = f"experiment = {toml(named[0].name)}" if named else '# experiment = "campaign"'
        self.todo.append(
            "If your sender logs its messages in the send log too, fill in [delivery]."
        )
        return [
            "",
            "[history]",
            f"source = {toml(self.given.sends)}",
            f"arm = {toml(self.arm.name)}",
            f"time = {toml(time.name)}",
            experiment,
            "# randomized = true  # if every past campaign drew its arms at random",
            "",
            "# [delivery]  # what was really sent",
            f"# source = {toml(self.given.sends)}",
            f"# time = {toml(time.name)}",
            f"# arm = {toml(self.arm.name)}",
        ]

    def _logs(self) -> list[str]:
        lines = []
        for index, text in enumerate(self.given.events, 1):
            source = self.tables.source(text)
            source.column(self.id.name)
            times = [c for c in source.columns if c.is_date]
            named = self.given.time if source.find(self.given.time or "") else None
            time = choose(source, named, times, ["."], "time")
            sums = ", ".join(toml(c.name) for c in self._amounts(source)[:_MOST_SUMS])
            kinds = [
                c for c in source.columns if c.kind == "text" and re.search(_CATEGORY, c.name, re.I)
            ]
            name = f"events_{index}" if source.sql.startswith("(") else split_name(text)[-1]
            lines += [
                "",
                f"[events.{toml(name)}]",
                f"source = {toml(text)}",
                f"time = {toml(time.name)}",
            ]
            lines += ["days = [30, 90, 365]", f"sum = [{sums}]"]
            lines.append(f"by = {toml(kinds[0].name)}" if kinds else '# by = "category"')
        return lines


def _outcomes(events: tuple[str, ...]) -> str:
    """The log whose events are what a campaign is for."""
    likely = [text for text in events if re.search(_PURCHASES, text, re.I)] or list(events)
    if len(likely) != 1:
        perhaps = f": perhaps {listing(likely)}" if likely else ""
        raise UpliftError(
            f"Which events is a campaign meant to cause? Name them with --outcomes{perhaps}."
        )
    return likely[0]
