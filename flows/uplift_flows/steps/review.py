"""Reviewing every campaign that is due."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from uplift import archive
from uplift.arrays import Array
from uplift.decide.economics import Economics
from uplift.errors import UpliftError
from uplift.program import Program
from uplift.review import feed, measure
from uplift.review.result import Group, Review
from uplift.review.verdict import with_interval
from uplift.review.window import Window, days_after, outcome_window
from uplift_db import campaigns, chunks
from uplift_db.database import Interrupted, Row, lock_program
from uplift_db.snapshot import snapshot
from uplift_db.sources import Sources
from uplift_flows.steps import frozen
from uplift_flows.steps.context import Context, Result, local

_LATE = timedelta(days=1)
"""A feed is stalled, not just quiet, once a review has waited this long for it."""


@dataclass(frozen=True)
class _Outcomes:
    y: Array
    doubt: str | None = None


def review(
    context: Context,
    name: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    again: bool = False,
    *,
    strict: bool = True,
) -> Result:
    """One campaign's fault stops no other review; if `strict`, it is raised when none was made."""
    if again and campaign is None:
        raise UpliftError("Name the campaign to review again, with --campaign.")
    moment = context.moment(as_of, context.program(name).program)
    with context.database.begin() as connection:
        if campaign is None:
            rows = [
                row for row in campaigns.of_program(connection, name) if row.status == "published"
            ]
        else:
            rows = [campaigns.get(connection, name, campaign)]
    result = Result({"program": name, "reviews": [], "waiting": []})
    faults = []
    for row in rows:
        if row.status in ("draft", "cancelled"):
            raise UpliftError(f"The campaign {row.campaign!r} is {row.status}; it has no review.")
        if row.status == "reviewed" and (row.pruned or not (again or row.verdict == "invalid")):
            _report(context, row, result)
            repeat = "its rows are pruned" if row.pruned else "--again reads the outcomes anew"
            result.lines.append(f"This is the stored review; {repeat}.")
            continue
        try:
            context.stage(f"review {row.campaign}", _Reviewer(context, row, moment, result).run)
        except Interrupted:
            raise
        except UpliftError as error:
            faults.append(f"{row.campaign!r} cannot be reviewed: {error}")
            result.events.append(
                ("review.failed", {"campaign": row.campaign, "reason": str(error)})
            )
    if faults and strict and not result.data["reviews"]:
        raise UpliftError(faults[0])
    result.warnings += faults
    if not rows:
        result.lines.append("No campaign is waiting for a review.")
    return result


class _Reviewer:
    """One campaign, under the version of the program that it ran with."""

    def __init__(self, context: Context, row: Row, moment: datetime, result: Result) -> None:
        self.context, self.row, self.moment, self.result = context, row, moment, result
        self.program: Program = context.program(row.program, row.program_version).program

    def run(self) -> None:
        database, row = self.context.database, self.row
        if row.origin == "backtest":
            self._conclude(
                frozen.load(database, row), _Outcomes(frozen.outcomes(database, row), row.doubt)
            )
            return
        with snapshot(database.source, self.program.timezone) as reader:
            # The audience only says how ids are spelled, and the old one's table may be gone.
            latest = self.context.program(row.program).program
            audience = {"audience": latest.audience} if latest.id == self.program.id else {}
            sources = Sources(reader, self.program.model_copy(update=audience))
            days, zone = self.program.need_window(), self.program.zone
            window = outcome_window(
                row.starts_at, days, zone, sources.outcome_time().type == "date"
            )
            if not (last := self._feed_if_due(sources, window)):
                return
            stored = frozen.load(database, row)
            outcomes = self._outcomes(sources, window, stored.key)
            if np.isnan(outcomes.y).any():
                raise UpliftError(
                    f"The amount {self.program.outcome.amount!r} is NULL or not a number in events "
                    f"of the campaign {row.campaign!r}. Fill or filter them, and review again."
                )
            before = Window(
                window.start - max(window.end - window.start, timedelta(14)), window.start
            )
            since = Window(window.start, min(last, window.end + timedelta(14)))
            gap = feed.gap(sources.events_per_day(before), sources.events_per_day(since), days)
        self._conclude(stored, _Outcomes(outcomes.y, outcomes.doubt or gap))

    def _feed_if_due(self, sources: Sources, window: Window) -> datetime | None:
        """How far the feed has come, if that is far enough."""
        program, name = self.program, self.row.campaign
        due = days_after(window.end, program.outcome.settle_days, program.zone)
        if self.moment < due:
            self._wait(f"{name!r} is due for review at {local(due, program)}.", self.result.lines)
            if window.start + timedelta(days=1) <= self.moment:
                self._look_for_harm(sources, Window(window.start, min(self.moment, window.end)))
            return None
        last = sources.last_event(max(self.moment, self.context.database.now()) + _LATE)
        if last is not None and last >= due:
            return last
        reached = f"stops at {local(last, program)}" if last else "is empty"
        reason = f"{name!r} cannot be reviewed until the outcome feed passes {local(due, program)}"
        if self.moment - (last or window.start) < _LATE * (
            2 if sources.outcome_time().type == "date" else 1
        ):
            self._wait(f"{reason}.", self.result.lines)
        else:
            self._wait(f"{reason}, and it {reached}: it may have stalled.", self.result.warnings)
            self.result.events.append(("feed.stalled", {"campaign": name, "last_event": last}))
        return None

    def _wait(self, reason: str, where: list[str]) -> None:
        self.result.data["waiting"].append({"campaign": self.row.campaign, "reason": reason})
        where.append(reason)

    def _look_for_harm(self, sources: Sources, so_far: Window) -> None:
        stored, name = frozen.load(self.context.database, self.row), self.row.campaign
        y = np.nan_to_num(self._outcomes(sources, so_far, stored.key).y)
        if lift := measure.early_harm(stored.frozen, y):
            self.result.warnings.append(
                f"{name!r} seems to do harm: lift so far is {with_interval(lift, self.row.yes_no)}."
            )
            self.result.events.append(
                ("campaign.harmful", {"campaign": name, "lift": lift.estimate})
            )

    def _outcomes(self, sources: Sources, window: Window, key: Array) -> _Outcomes:
        events = sources.outcomes(window)
        place = pd.Index(events["key"].to_numpy()).get_indexer(pd.Index(key, copy=False))
        y = np.append(events["y"].to_numpy(), 0)[place]
        doubt = feed.unmatched(len(key), len(events), int((place >= 0).sum()))
        return _Outcomes(1 - y if self.program.outcome.avoid else y, doubt)

    def _conclude(self, stored: frozen.Stored, outcomes: _Outcomes) -> None:
        context, row = self.context, self.row
        economics = Economics.of(self.program, row.arms)
        found = measure.review(stored.frozen, outcomes.y, economics, row.yes_no, outcomes.doubt)
        packed = frozen.outcome_chunks(outcomes.y, stored.sizes)
        with context.database.begin() as connection:
            lock_program(connection, row.program)
            now = campaigns.get(connection, row.program, row.campaign)
            if (now.status, now.verdict) != (row.status, row.verdict):
                return  # Another run reviewed or cancelled it meanwhile.
            if now.erased != row.erased:
                raise Interrupted(f"A customer of {row.campaign!r} was erased during its review.")
            chunks.write(connection, row.campaign_id, "outcomes", packed)
            summary = _summary(found) | {"flow_run_id": context.flow_run_id}
            policies = [
                {"policy": name, "profit": p.estimate, "profit_low": p.low, "profit_high": p.high}
                for name, p in found.policies.items()
            ]
            groups = [_group(group) for group in found.groups]
            campaigns.store_review(connection, row.campaign_id, summary, groups, policies)
        _report(context, row, self.result)
        if found.by("decile") and found.verdict != "invalid":
            self.result.charts.append(found.plot)
        about = {"campaign": row.campaign, "verdict": found.verdict, "reason": found.reason}
        self.result.events.append((f"review.{found.verdict}", about))


def _report(context: Context, row: Row, result: Result) -> None:
    with context.database.begin() as connection:
        reviews = campaigns.view(connection, "reviews", row.program)
    found = next(item for item in reviews if item["campaign"] == row.campaign)
    result.data["reviews"].append(found)
    bad = found["verdict"] in ("below", "invalid")
    (result.warnings if bad else result.lines).append(
        f"{row.campaign!r} is {found['verdict']}. {found['reason']}"
    )


def _lift(group: Group) -> dict[str, Any]:
    return {
        "n": group.n,
        "predicted_lift": group.predicted,
        "realized_lift": group.realized.estimate,
        "lift_low": group.realized.low,
        "lift_high": group.realized.high,
    }


def _group(group: Group) -> dict[str, Any]:
    names = ("dimension", "value", "n_treated", "n_control")
    return _lift(group) | {name: getattr(group, name) for name in names}


def _summary(found: Review) -> dict[str, Any]:
    return _lift(found.headline) | {
        "verdict": found.verdict,
        "reason": found.reason,
        "realized_outcome": found.outcome.estimate,
        "outcome_se": found.outcome.se,
        "realized_profit": found.profit.estimate,
        "profit_se": found.profit.se,
        "slope": found.slope.estimate,
        "slope_low": found.slope.low,
        "slope_high": found.slope.high,
        "shifted": found.shifted,
        "payload": archive.dumps(found),
    }
