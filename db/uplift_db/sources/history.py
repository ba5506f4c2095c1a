"""A history as rows to learn from: prepared by the user, or built here from a send log."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift.arrays import Array, scramble
from uplift.campaign.ids import Keys
from uplift.campaign.windows import Window
from uplift.errors import UpliftError, listing
from uplift.history import aftermath, sends
from uplift.history.clock import DAY, micros, moment, shifted
from uplift.history.events import Timelines
from uplift.program.settings import Events, History, Program
from uplift.review import feed as feed_checks
from uplift_db.sources import features as event_features
from uplift_db.sources.audience import logs_for
from uplift_db.sources.events import read_events
from uplift_db.sources.feed import Feed
from uplift_db.sources.reader import MAX_AUDIENCE, Sources
from uplift_db.sources.shard import Sample, Shard, codes

_CHECKED_CAMPAIGNS = 60
"""The newest so many have their stretch of the outcome feed checked for holes and copies."""
_SAME_TIME = 3 * DAY


@dataclass
class HistoryReader:
    """With `history.time`, rows gain `time` and an `experiment` numbered in order of time."""

    sources: Sources
    history: History
    notes: list[str] = field(default_factory=list)

    def for_training(
        self,
        limit: int | None,
        own_campaigns: Collection[str] = (),
        features: list[str] | None = None,
    ) -> Shard:
        """About `limit` rows. Sends of `own_campaigns` are learned from where they were frozen."""
        features = self.sources.program.all_features if features is None else features
        sample = Sample(limit or MAX_AUDIENCE)
        for shard in self.plain_rows(features, [self.sources.program]):
            sample.add(shard)
        rows = sample.rows()
        if self.history.time:
            rows = self._usable(rows, own_campaigns)
            if not self.history.outcome:
                rows = self._with_outcomes(rows)
        return self._complete(rows, features, [self.sources.program])

    def plain_rows(self, features: list[str], programs: Sequence[Program]) -> Iterator[Shard]:
        """With those of `features` that the table itself holds."""
        sources, plain = self.sources, logs_for(features, programs)[0]
        source = sources.tables.source(self.history.source)
        return sources.history(
            self.history, [n for n in plain if source.find(n) or not sources.borrows]
        )

    def for_record(self, rows: Shard, features: list[str], programs: Sequence[Program]) -> Shard:
        """Some of `plain_rows`, with a time and every feature."""
        if not self.history.time:
            rows = rows.with_about("time", np.full(len(rows), micros(self.sources.as_of)))
        return self._complete(rows, features, programs)

    def side_effect(self, rows: Shard, name: str) -> Array:
        """For rows with times; NaN where its table does not reach the window."""
        feed = Feed(self.sources, name)
        start, end = self._edges(feed, rows, [0, self.sources.program.need_window()])
        if (reach := feed.reach(self.sources.as_of)) is None:
            return np.full(len(rows), np.nan)
        total = np.nan_to_num(self._counted(feed, rows, [start, end])[0, 1])
        return np.where((end > micros(reach.start)) & (start <= micros(reach.end)), total, np.nan)

    def later_outcomes(self, rows: Shard, until: datetime) -> Array:
        """In each row's follow-up, counted as in a review; NaN where it is not over by then."""
        feed, outcome = Feed(self.sources), self.sources.program.outcome
        window = self.sources.program.need_window()
        end = window + outcome.days_followed
        edges = self._edges(feed, rows, [*range(0, end, window), end])
        reach = feed.reach(until)
        if not (
            reach
            and (over := (edges[0] >= micros(reach.start)) & (edges[-1] <= micros(reach.end))).any()
        ):
            return np.full(len(rows), np.nan)
        n, total = self._counted(feed, rows, edges).transpose(1, 0, 2)
        later = total[1:].sum(axis=0) if outcome.amount else (n[1:] > 0).sum(axis=0)
        if outcome.avoid:
            later = -1.0 * ((n[0] == 0) & (later > 0))
        return np.where(over, later, np.nan)

    def as_table(self, rows: Shard) -> pa.Table:
        """Under the user's own column names."""
        history, about = self.history, rows.about
        head = {self.sources.program.id: about["id"], history.arm: about["arm"]}
        if history.experiment:
            head[history.experiment] = about["name" if history.time else "experiment"]
        if history.time:
            head[history.time] = about["time"].cast(pa.timestamp("us", "UTC"))
        head[history.outcome or "outcome"] = about["y"]
        return pa.table(
            [*head.values(), *rows.features.columns], [*head, *rows.features.column_names]
        )

    def moved_columns(self, rows: Shard) -> list[str]:
        """The program's plain features that later events have moved, judged at one campaign."""
        sources, program = self.sources, self.sources.program
        names = [name for name in program.features if name not in self.history.fixed]
        outcome, logs = program.outcome, dict(program.events)
        if outcome.source and all(events.source != outcome.source for events in logs.values()):
            amounts = [outcome.amount] if outcome.amount else []
            logs["outcome"] = Events(source=outcome.source, time=outcome.time or "", sum=amounts)
        if not (self.history.time and names and logs):
            return []
        times, key = rows.array("time"), sources.keys_of(rows)
        near = np.abs(times - np.quantile(times, 0.5, method="lower")) < _SAME_TIME
        near &= rows.array("known") if "known" in rows.about.column_names else True
        places = np.flatnonzero(
            near if near.sum() >= aftermath.ROWS // 10 else np.ones(len(times), bool)
        )
        places = places[np.unique(key[places], return_index=True)[1][: aftermath.ROWS]]
        both = (
            np.tile(key[places], 2),
            np.append(times[places], np.full(len(places), micros(sources.as_of))),
        )
        summaries = np.vstack(
            [event_features.whole_past(sources, log, e, *both) for log, e in logs.items()]
        )
        return aftermath.moved(rows.features.select(names).take(places), *np.hsplit(summaries, 2))

    def _usable(self, rows: Shard, own_campaigns: Collection[str]) -> Shard:
        program, named = self.sources.program, self.history.experiment
        if named:
            own = pc.is_in(rows.about["experiment"], pa.array(own_campaigns, pa.string()))
            rows = self._less(rows, own.to_numpy(), None)
        times = rows.array("time")
        campaign = codes(rows.about["experiment"]) if named else sends.campaigns_by_pause(times)
        if named:
            rows = rows.with_about("name", rows.about["experiment"])
        rows = rows.with_about("experiment", campaign := sends.in_time_order(campaign, times))
        lacking = sends.without_control(
            campaign, pc.equal(rows.about["arm"], program.control).to_numpy()
        )
        window = program.outcome.window_days or 1
        again = sends.reminders(
            rows.array("key"), campaign, codes(rows.about["arm"]), times, window
        )
        why = f"are of {self._names(rows, lacking)}, with no control in the log"
        return self._less(self._less(rows, lacking, why), again[~lacking], "repeat a send")

    def _with_outcomes(self, rows: Shard) -> Shard:
        sources, feed = self.sources, Feed(self.sources)
        program, zone = sources.program, sources.program.zone
        start, end = self._edges(feed, rows, [0, program.need_window()])
        rows = rows.with_about("start", start).with_about("end", end)
        reach = feed.reach(sources.as_of)
        first, last = (micros(reach.start), micros(reach.end)) if reach else (0, 0)
        due = shifted(rows.array("end"), program.outcome.settle_days, zone)
        rows = self._less(rows, due > last, "have a window that the outcome feed has not passed")
        # A feed that starts on the day of a send was there for it.
        early = rows.array("start") < shifted(np.array([first]), 0, zone, midnight=True)
        rows = self._less(rows, early, "have a window that begins before the outcome feed does")
        rows = self._less_broken_feed(rows, feed, last)
        [(n, total)] = self._counted(feed, rows, [rows.array("start"), rows.array("end")])
        y = total if program.outcome.amount else (n > 0).astype(float)
        if np.isnan(y).any():
            raise UpliftError(
                f"The amount {program.outcome.amount!r} is NULL or not a number in events of the "
                "history's windows. Fill or filter them."
            )
        return Shard(rows.about.drop_columns(["start", "end"]), rows.features).with_about("y", y)

    def _edges(self, feed: Feed, rows: Shard, days: Sequence[int]) -> list[Array]:
        """For each row, the times so many days into its window."""
        zone = self.sources.program.zone
        start = shifted(rows.array("time"), int(feed.by_date), zone, midnight=feed.by_date)
        return [shifted(start, each, zone) for each in days]

    def _counted(self, feed: Feed, rows: Shard, edges: list[Array]) -> Array:
        """Between each edge and the next: the number of each row's events, and their total."""
        key, found = self.sources.keys_of(rows), np.zeros((len(edges) - 1, 2, len(rows)))

        def count(events: Array, some: Array) -> None:
            lines = Timelines(events, key[some])
            places = pairwise(lines.until(edge[some]) for edge in edges)
            for out, (first, last) in zip(found, places, strict=True):
                out[:, some] = lines.totals(first, last)

        span = Window(moment(edges[0].min()), moment(edges[-1].max()))
        with read_events(self.sources.snapshot, feed.query(span)) as file:
            file.map(count, key)
        return found

    def _less_broken_feed(self, rows: Shard, feed: Feed, last: int) -> Shard:
        """As a review would find it."""
        program, campaign = self.sources.program, rows.array("experiment")
        start, end, margin = (
            rows.array("start"),
            rows.array("end"),
            timedelta(weeks=feed_checks.USUAL_WEEKS),
        )
        span = Window(
            moment(start.min()) - margin, min(moment(last + 1), moment(end.max()) + margin)
        )
        volume, broken = feed.volume(span), np.zeros(len(rows), bool)
        doubled = (
            feed.repeats(span).doubled_days
            if program.outcome.amount and not program.outcome.key
            else []
        )
        for each in np.unique(campaign)[-_CHECKED_CAMPAIGNS:]:
            own = campaign == each
            window = [
                moment(t).astimezone(program.zone) for t in (start[own].min(), end[own].max())
            ]
            if window[1] - window[0] > margin + timedelta(days=program.need_window()):
                continue  # A steady stream of sends, which one bad day hardly touches.
            around = volume.between(window[0] - margin, window[1] + margin)
            holes = feed_checks.shortfall(around, window[0], window[1], program.outcome.closed)
            if holes or any(window[0].date() <= day <= window[1].date() for day in doubled):
                broken |= own
        why = (
            f"are of {self._names(rows, broken)}, when the outcome feed is missing rows or holds "
            "them twice (see outcome.closed and outcome.key)"
        )
        return self._less(rows, broken, why)

    def _complete(self, rows: Shard, features: list[str], programs: Sequence[Program]) -> Shard:
        sources = self.sources
        plain, logs = logs_for(features, programs)
        made: dict[str, object] = {}
        lacking = [name for name in plain if name not in rows.features.column_names]
        cluster, source = sources.program.cluster, sources.tables.source(self.history.source)
        if lacking or (cluster and not source.find(cluster)):
            today, known, unit = self._from_audience(rows, lacking)
            if cluster and not source.find(cluster):
                rows = rows.with_about("unit", unit)
            rows, made = rows.with_about("known", known), {name: today[name] for name in lacking}
        for log, events in reversed(logs):
            values = event_features.at_times(
                sources, log, events, sources.keys_of(rows), rows.array("time")
            )
            made |= zip(events.names(log), values, strict=True)
        return rows.with_features(features, made) if made else rows

    def _from_audience(self, rows: Shard, names: list[str]) -> tuple[pa.Table, Array, Array]:
        """Today's columns, whether each row's customer has any, and each row's cluster.

        One who has left gets a random other customer's. Left empty or left out, they would tell
        the model who was going to leave.
        """
        sources, key = self.sources, self.sources.keys_of(rows)
        wanted = Keys([key])
        today = Shard.join(
            [s.where(wanted.holds(sources.keys_of(s))) for s in sources.audience(names)]
        )
        if not len(today):
            raise UpliftError(
                f"{listing(names)} must come from the audience, but no id of the history is in it."
            )
        order = np.argsort(theirs := sources.keys_of(today))
        places = np.searchsorted(theirs[order], key).clip(max=len(order) - 1)
        known = theirs[order][places] == key
        places[~known] = scramble(key[~known], "stand-in") % np.uint64(len(order))
        if names and (~known).mean() > 0.01:
            self.notes.append(
                f"{(~known).sum():,} history rows are of customers who are not in the audience, so "
                f"they say nothing about {listing(names)}."
            )
        unit = np.where(known, today.array("unit")[order[places]], rows.array("unit"))
        return today.features.take(order[places]) if names else today.features, known, unit

    def _less(self, rows: Shard, unwanted: Array, why: str | None) -> Shard:
        if why and unwanted.any():
            self.notes.append(f"{unwanted.sum():,} history rows {why}, and are left out.")
        if unwanted.all():
            raise UpliftError(" ".join(["No row of the history can be learned from.", *self.notes]))
        return rows.where(~unwanted)

    def _names(self, rows: Shard, chosen: Array) -> str:
        """The campaigns of these rows, by name or else by date."""
        places = np.flatnonzero(chosen)
        places = places[np.unique(rows.array("experiment")[places], return_index=True)[1]]
        if self.history.experiment:
            return listing(rows.about["name"].take(places).to_pylist())
        zone = self.sources.program.zone
        return listing(moment(time).astimezone(zone).date() for time in rows.array("time")[places])
