"""Drafting a program from a history that already has its features and outcomes."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from uplift.errors import UpliftError, listing
from uplift.learn.evidence.leaks import find_leaks
from uplift.learn.features import as_table
from uplift.learn.training import MIN_ARM_ROWS, prepare
from uplift.observed import observe
from uplift_db.sources.catalog import ID_NAME, NO_LABEL, Column, Source
from uplift_db.sources.drafting.given import NamedSources
from uplift_db.sources.drafting.guess import choose, groups_customers, reasons, toml, useless
from uplift_db.sources.keys import key_of
from uplift_db.sources.tables import Tables

_SAMPLE_ROWS = 50_000
_ARM = r"^arm$|treat|variant|group|cohort|offer|coupon|segment|cell|施策|群"
_OUTCOME = r"outcome|conver|bought|purchas|respon|churn|order|visit|^y$|revenue|spend|購入"
_CONTROL = r"none|control|ctrl|hold.?out|no([-_ ].*)?|nothing|untreated|false|0|なし|対照群?|.*なし"
_OPTED_IN = r"(re)?[-_ ]?subscribed?|opt(ed)?[-_ ]?in|consent(ed)?|active|再開"
_PROPENSITY = r"^p$|propensity|probab"


@dataclass(frozen=True)
class Draft:
    text: str
    arms: dict[str, int]
    features: list[str]
    left_out: dict[str, str]
    todo: list[str]


class Drafter:
    def __init__(self, found: Tables, given: NamedSources) -> None:
        self.tables, self.reader, self.given = found, found.snapshot, given
        self.history, self.audience, self.events = (
            found.source(text) if text else None
            for text in (given.history or given.sends, given.audience, given.outcomes)
        )
        tables = [table for table in (self.history, self.audience) if table]
        self.main = tables[0]
        shared = [c for c in self.main.columns if all(t.find(c.name) for t in tables)]
        others = [self.events, found.source(given.exclude) if given.exclude else None]
        everywhere = [c for c in shared if all(t.find(c.name) for t in others if t)]
        patterns = [r"^(customer|user|member|client)?_?id$", ID_NAME, *["."] * any(others)]
        self.id = choose(self.main, given.id, everywhere, patterns, "id")
        self.todo: list[str] = []
        self.roles = {self.id: "it is the id"}
        if given.cluster:
            self.roles[(self.audience or self.main).column(given.cluster)] = "it is the cluster"
        if opt_outs := others[1]:
            self._refuse_consent_log(opt_outs)
        self.arms: dict[str, int] = {}
        self.control, self.yes_no = given.control or "none", not given.amount

    def draft(self, name: str) -> Draft:
        history = self._history(self.history) if self.history else []
        features, left_out = self._features()
        if not (features or self.given.events):
            raise UpliftError(f"No column can be a feature: {reasons(left_out)}.")
        zone = self.given.timezone
        lines = [
            f"name = {toml(name)}",
            f"id = {toml(self.id.name)}",
            "features = [  # as they were before each campaign, never after",
            *(f"    {toml(feature)}," for feature in features),
            *(f"    # {toml(feature)}: left out, {why}" for feature, why in left_out.items()),
            "]",
            f"control = {toml(self.control)}" if self.control else '# control = "..."  # required',
            f"timezone = {toml(zone)}"
            if zone
            else '# timezone = "Asia/Tokyo"  # for schedules and dates',
            *([f"cluster = {toml(self.given.cluster)}"] if self.given.cluster else []),
            *history,
            "",
            *self._audience(),
            "",
            "[outcome]",
            '# name = "purchases"  # for the report',
            "value = 1.0  # margin per unit of outcome",
            *self._events(),
            *self._logs(),
        ]
        empty = [arm for arm in self.arms if arm != self.control and NO_LABEL.fullmatch(arm)]
        if empty:
            self.todo.append(
                f"Is {listing(empty)} an offer, or a missing value? It is not under [arms], so it "
                "is never sent. If it means control or unknown, mend it in a SELECT."
            )
        for label in [arm for arm in self.arms if arm not in (self.control, *empty)] or ["offer"]:
            redemption = "cost_per_conversion = 1.0" if self.yes_no else "discount = 0.10"
            lines += ["", f"[arms.{toml(label)}]", "cost = 0.0  # per contact", f"# {redemption}"]
        lines += ["", "[campaign]", "# budget = 5000"]
        lines += ["# approval = true  # campaigns wait as drafts", "", "# [schedule]"]
        lines += ['# cron = "0 6 * * 1"', ""]
        self.todo.append(
            "Set outcome.value and each arm's cost: they decide who is worth contacting."
        )
        return Draft("\n".join(lines), self.arms, features, left_out, self.todo)

    def _history(self, source: Source) -> list[str]:
        own = [c for c in source.columns if c != self.id and c.kind not in ("time", "other")]
        own = [c for c in own if not (self.audience and self.audience.find(c.name))] or own
        few = self._find_arm(source, own)
        numeric = [c for c in own if c != self.arm and (c.kind != "text" or c in few)]
        numeric = [c for c in numeric if not re.search(_PROPENSITY, c.name, re.I)]
        self.outcome = choose(source, self.given.outcome, numeric, [_OUTCOME, "."], "outcome")
        self.roles[self.outcome] = "it is the outcome"
        [found] = self.reader.table(
            f"SELECT bool_and(({self.outcome.number()}) IN (0, 1)) AS yes_no FROM {source.sql}"
        ).to_pylist()
        self.yes_no = bool(found["yes_no"])
        logged = [
            c
            for c in own
            if c.kind in ("float", "numeric") and re.search(_PROPENSITY, c.name, re.I)
        ]
        self.roles |= dict.fromkeys(logged, "it looks like a logged probability")
        return [
            "",
            "[history]",
            f"source = {toml(self.given.history)}",
            f"arm = {toml(self.arm.name)}",
            f"outcome = {toml(self.outcome.name)}",
            "# With neither of the next two, each row's chance of its arm is estimated.",
            "# randomized = true  # a plain A/B test",
            f"# propensity = {toml(logged[0].name if logged else 'p')}  # of its own arm",
            '# experiment = "test_name"  # pooled tests whose splits or base rates differ',
        ]

    def _find_arm(self, source: Source, own: list[Column]) -> list[Column]:
        """Sets the arm, its labels and the control. Returns the columns with few values."""
        few = [c for c in own if c.kind != "float" and 2 <= len(self._labels(source, c)) <= 32]
        named = [c for c in few if c.kind == "text" and self._control_in(source, c)]
        options = named if len(named) == 1 else few
        self.arm = choose(source, self.given.arm, options, [r"^arm$", _ARM, "."], "arm")
        self.roles[self.arm] = "it is the arm"
        rows = self.reader.table(
            f"SELECT {self.arm.label()} AS arm, count(*) AS n FROM {source.sql} "
            f"WHERE {self.arm.label()} IS NOT NULL GROUP BY 1 ORDER BY 1 LIMIT 33"
        ).to_pylist()
        self.arms = {row["arm"]: row["n"] for row in rows}
        self.control = self.given.control or self._control_in(source, self.arm) or ""
        self.todo.append(
            f"Check that {self.control!r} is the control, the reference arm."
            if self.control
            else f"Set control to one of {listing(self.arms)}, and remove its [arms] section."
        )
        return few

    def _logs(self) -> list[str]:
        return []

    def _features(self) -> tuple[list[str], dict[str, str]]:
        candidates = [
            column
            for column in self.main.columns
            if column.name not in {c.name for c in self.roles}
        ]
        left_out = {c.name: why for c in candidates if (why := self._unreadable(c))}
        usable = [column for column in candidates if column.name not in left_out]
        if not usable:
            return [], left_out
        select = [column.feature() for column in usable]
        if self.given.history:
            select += [self.arm.label(), self.outcome.number()]
        [count] = self.reader.table(f"SELECT count(*) AS n FROM {self.main.sql}").to_pylist()
        rows = self.reader.table(
            f"SELECT {', '.join(f'{sql} AS c{i}' for i, sql in enumerate(select))} "
            f"FROM {self.main.sql} "
            f"WHERE {key_of(self.id.label())} % {count['n'] // _SAMPLE_ROWS + 1} = 0"
        )
        table = as_table(pa.table(rows.columns[: len(usable)], names=[c.name for c in usable]))
        left_out |= {c.name: why for c in usable if (why := useless(c, table[c.name]))}
        if homes := [c.name for c in usable if groups_customers(c, table[c.name])]:
            left_out |= dict.fromkeys(homes, "it looks like a household's number")
            self.todo.append(
                f"Does {listing(homes)} group customers who share a mailbox or a basket? If so, "
                f"set cluster = {toml(homes[0])}; if it is a measurement, add it to features."
            )
        table = table.drop_columns([name for name in table.column_names if name in left_out])
        if self.given.history and table.num_columns:
            arm, y = (column.to_pandas() for column in rows.columns[-2:])
            known = (np.isfinite(y) & (arm.map(arm.value_counts()) >= MIN_ARM_ROWS)).to_numpy()
            if arm[known].nunique() >= 2:
                control = self.control if self.control in set(arm[known]) else arm[known].iloc[0]
                observed = observe(arm[known], y[known], control)
                for leak in find_leaks(prepare(table.filter(known), observed, seed=0)):
                    left_out[leak.feature] = f"a likely leak: {leak.reason}"
        return [c.name for c in usable if c.name not in left_out], left_out

    def _unreadable(self, column: Column) -> str | None:
        other = self.audience.find(column.name) if self.audience else column
        if other is None:
            return "it is not in the audience"
        if column.kind == "other":
            return f"its type, {column.type}, cannot be used"
        if (column.kind in ("text", "uuid")) != (other.kind in ("text", "uuid")):
            return f"it is {column.type} in the history and {other.type} in the audience"
        return None

    def _audience(self) -> list[str]:
        if not self.audience:
            self.todo.append("Add [audience], a row per eligible customer, before `uplift score`.")
            return ["# [audience]", '# source = "crm.customers"']
        exclude = self.given.exclude
        return [
            "[audience]",
            f"source = {toml(self.given.audience)}",
            f"exclude = {toml(exclude)}"
            if exclude
            else '# exclude = "crm.opt_outs"  # never contacted',
        ]

    def _events(self) -> list[str]:
        if not self.events:
            self.todo.append("Give [outcome] a source of events before `uplift target`.")
            return ['# source = "crm.orders"', '# time = "ordered_at"', "# window_days = 14"]
        times = [c for c in self.events.columns if c.is_date]
        if not times:
            raise UpliftError(f"{self.events.name} has no date or timestamp column.")
        time = choose(self.events, self.given.time, times, ["."], "time")
        if time.type != "timestamptz" and not self.given.timezone:
            self.todo.append(f"Set timezone: {time.name!r} has no zone.")
        self.todo.append(
            "Set outcome.window_days to "
            + (
                "the history's outcome window."
                if self.given.history
                else "how long a contact has an effect."
            )
        )
        amounts = self._amounts(self.events)
        amount = '# amount = "total"'
        if self.given.amount or not self.yes_no:
            column = choose(self.events, self.given.amount, amounts, ["."], "amount")
            amount = f"amount = {toml(column.name)}"
        return [
            f"source = {toml(self.given.outcomes)}",
            f"time = {toml(time.name)}",
            "window_days = 14",
            f"{amount}  # to sum, not count",
            "# avoid = true  # the event is bad, such as churn",
        ]

    def _amounts(self, source: Source) -> list[Column]:
        numbers = [c for c in source.columns if c.kind in ("float", "numeric", "integer")]
        return [c for c in numbers if not re.search(ID_NAME, c.name) and c.name != self.id.name]

    def _refuse_consent_log(self, source: Source) -> None:
        """In a log of leaving and coming back, only a customer's last row says where they stand."""
        if source.sql.startswith("("):  # A SELECT is the answer.
            return
        for column in (c for c in source.columns if c.kind in ("text", "boolean")):
            labels = self._labels(source, column)
            both = column.kind == "boolean" or any(re.fullmatch(_OPTED_IN, v, re.I) for v in labels)
            if 2 <= len(labels) <= 8 and both:
                raise UpliftError(
                    f"Has everyone in {self.given.exclude} opted out? Its {column.name!r} holds "
                    f"{listing(labels)}. Give --exclude a SELECT of those who have; for all of "
                    f'them, "SELECT * FROM {self.given.exclude}".'
                )

    def _labels(self, source: Source, column: Column) -> list[str]:
        sql = f"SELECT DISTINCT {column.label()} AS label FROM {source.sql} LIMIT 40"
        return self.reader.table(sql)["label"].drop_null().to_pylist()

    def _control_in(self, source: Source, column: Column) -> str | None:
        found = [
            label for label in self._labels(source, column) if re.fullmatch(_CONTROL, label, re.I)
        ]
        return found[0] if len(found) == 1 else None
