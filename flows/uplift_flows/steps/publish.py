"""Storing a decided campaign in one transaction: all of it appears at once, or none."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from uplift.arrays import Array
from uplift.decide.assign import shown_arm
from uplift.decide.economics import Economics, pick
from uplift.errors import UpliftError
from uplift.program import Program
from uplift.review.window import days_after
from uplift.threads import pipeline
from uplift_db import bulk, campaigns, chunks
from uplift_db.database import Connection, Row, insert, lock_program, next_id
from uplift_db.wire import Encoded, as_binary
from uplift_flows.steps.context import Context, Result, local
from uplift_flows.steps.scoring import Scorer, Scores

_PUBLIC = (
    "program",
    "program_version",
    "campaign",
    "model_id",
    "status",
    "starts_at",
    "ends_at",
    "n_audience",
    "n_to_send",
    "contact_cost",
    "expected_cost",
    "predicted_profit",
)


@dataclass(frozen=True)
class Decided:
    """Arrays follow `scores`; `sizes` are the rows in each chunk of frozen features."""

    scorer: Scorer
    economics: Economics
    scores: Scores
    arm: Array
    recommended: Array
    rank: Array
    chances: Callable[[slice], tuple[Array, Array]]
    """For some rows: the probability of the arm that they got, and of every arm."""
    sizes: list[int]
    outcomes: list[bytes] | None = None


def check_name(name: str) -> str:
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise UpliftError(f"A campaign's name is 1 to 100 printable characters, not {name!r}.")
    return name.strip()


class Publication:
    """One transaction. The features are written in the background while the caller decides."""

    def __init__(
        self,
        context: Context,
        connection: Connection,
        features: Iterable[bytes],
        background: Executor,
    ) -> None:
        self.context, self.connection = context, connection
        self.id = next_id(connection, "_campaigns", "campaign_id")
        self.frozen = background.submit(chunks.write, connection, self.id, "features", features)

    def publish(
        self, row: dict[str, Any], decided: Decided, past: list[Row] | None
    ) -> tuple[Row, bool]:
        """The stored campaign, and whether this run made it. None may have come since `past`."""
        connection, program, name = self.connection, row["program"], row["campaign"]
        self.frozen.result()
        lock_program(connection, program)
        if existing := campaigns.find(connection, program, name):
            connection.rollback()
            return existing, False
        if past is not None and _windows(campaigns.of_program(connection, program)) - _windows(
            past
        ):
            raise UpliftError(
                f"Another campaign of {program!r} appeared while {name!r} was being decided, so "
                "nothing was published. Run it again if it is still wanted."
            )
        insert(connection, "_campaigns", [row | self.context.lineage() | self._totals(decided)])
        bulk.index(
            connection,
            bulk.fill_partition(connection, "_assignments", self.id, self._rows(decided)),
        )
        chunks.write(connection, self.id, "outcomes", decided.outcomes or [])
        bulk.attach_partition(connection, "_assignments", self.id)
        stored = campaigns.get(connection, program, name)
        connection.commit()
        return stored, True

    def withdraw(self) -> None:
        self.frozen.result()
        self.connection.rollback()

    def _totals(self, decided: Decided) -> dict[str, Any]:
        economics, n = decided.economics, len(decided.arm)
        counts = np.bincount(decided.arm, minlength=len(economics.labels))
        return {
            "campaign_id": self.id,
            "model_id": decided.scorer.model_id,
            "arms": economics.labels,
            "contacts": economics.send,
            "n_audience": n,
            "n_to_send": int(counts @ economics.send),
            "contact_cost": float(counts @ economics.contact),
            "prediction_se": decided.scorer.prediction_se(float(np.mean(decided.recommended > 0))),
        }

    def _rows(self, decided: Decided) -> Iterator[Encoded]:
        edges = np.cumsum([0, *decided.sizes])
        parts = pipeline(map(slice, edges, edges[1:]), lambda part: _encode(decided, part))
        for position, (encoded, chunk) in enumerate(parts):
            chunks.put(self.connection, self.id, "decisions", position, chunk)
            yield encoded


@contextmanager
def publication(context: Context, features: Iterable[bytes]) -> Iterator[Publication]:
    with context.database.begin() as connection, ThreadPoolExecutor(1) as background:
        yield Publication(context, connection, features, background)


def describe(context: Context, row: Row, created: bool) -> Result:
    program = context.program(row.program, row.program_version).program
    data = {name: getattr(row, name) for name in _PUBLIC} | {"created": created}
    if not created:
        return Result(data, [f"The campaign {row.campaign!r} already exists, as {row.status}."])
    profit = (
        "" if row.predicted_profit is None else f", predicted profit {row.predicted_profit:,.2f}"
    )
    state = {"draft": "is a draft", "published": "is published"}[row.status]
    return Result(
        data,
        [
            f"The campaign {row.campaign!r} {state if row.origin == 'target' else 'is recorded'}: "
            f"{row.n_to_send:,} of {row.n_audience:,} customers on a contact, expected cost "
            f"{row.expected_cost:,.2f}{profit}.",
            _when(row, program),
        ],
    )


def _when(row: Row, program: Program) -> str:
    if row.origin == "backtest":
        return "Its outcomes are in, so it is due for review."
    first = days_after(row.ends_at, -program.need_window(), program.zone)
    counted = f"Outcomes count from {local(first, program)} to {local(row.ends_at, program)}."
    if first.astimezone(program.zone).date() == row.starts_at.astimezone(program.zone).date():
        return counted
    return f"{counted} They have only dates, so those of the start day are left out."


def _windows(rows: list[Row]) -> set[tuple[object, ...]]:
    return {(row.campaign_id, row.starts_at) for row in rows if row.origin != "backtest"}


def _encode(decided: Decided, part: slice) -> tuple[Encoded, bytes]:
    """One chunk's rows of `uplift.assignments`, and its frozen decisions."""
    scores, recommended = decided.scores, decided.recommended[part]
    baseline, profits = (
        scores.baseline[part],
        decided.economics.profit(scores.baseline[part], scores.uplift[part]),
    )
    shown = shown_arm(profits, recommended)
    uplift, profit = pick(scores.uplift[part].T, shown - 1), pick(profits, shown)
    probability, chances = decided.chances(part)
    both = {
        "customer_id": scores.ids[part],
        "arm": decided.arm[part].astype(np.int16),
        "recommended_arm": recommended.astype(np.int16),
        "probability": probability,
        "uplift": pa.array(uplift, from_pandas=True),
        "baseline": pa.array(baseline, from_pandas=True),
        "segment": decided.scorer.segments(baseline, uplift, profit).astype(np.int16),
    }
    listed = {"expected_profit": pa.array(profit, from_pandas=True), "rank": decided.rank[part]}
    key, loose, unit = scores.key[part], scores.loose[part], scores.unit[part]
    frozen = {
        "key": key,
        "loose": pa.array(loose, mask=loose == key),
        "unit": pa.array(unit, mask=unit == key),
        "shown": shown,
    }
    frozen |= {f"chance_{arm}": column for arm, column in enumerate(chances.T)}
    return as_binary(pa.table(both | listed)), chunks.pack(pa.table(both | frozen))
