"""Gathering training data: the history table, and each reviewed campaign once."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from uplift.arrays import Array, sampled
from uplift.campaign.lifecycle import Campaign, Origin
from uplift.campaign.windows import outcome_window
from uplift.errors import UpliftError, listing
from uplift.history.clock import DAY
from uplift.learn.features import is_text
from uplift.learn.follow_up import Followed
from uplift.learn.retraining import Batch, in_two_arms, repeats, row_limit
from uplift.observed import observe
from uplift.program.estimand import estimand_changes, kind_problem
from uplift.program.settings import History, Program
from uplift.report import refusals
from uplift_db.sources.feed import Feed
from uplift_db.sources.history import HistoryReader
from uplift_db.sources.reader import Sources
from uplift_db.sources.shard import Shard, codes
from uplift_db.store import chunks, frozen
from uplift_flows.context import Context

_NAMED = 5


@dataclass
class Gathered:
    """Oldest first; `campaigns` has None for the history."""

    batches: list[Batch] = field(default_factory=list)
    campaigns: list[Campaign | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    history_mean: float | None = None
    largest: dict[str, float] = field(default_factory=dict)
    """The customers with each batch's largest outcomes."""
    followed: Followed | None = None

    def note_largest(self, customer_id: pa.ChunkedArray, y: Array) -> None:
        size = np.abs(y)
        top = np.argpartition(size, -min(_NAMED, len(y)))[-_NAMED:]
        for customer, amount in zip(customer_id.take(top).to_pylist(), size[top], strict=True):
            self.largest[customer] = max(float(amount), self.largest.get(customer, 0))

    def customers_from(self, amount: float) -> list[str]:
        ranked = sorted(self.largest, key=lambda customer: -self.largest[customer])
        return [customer for customer in ranked if self.largest[customer] >= amount][:_NAMED]


def gather(context: Context, sources: Sources, learnable: list[Campaign]) -> Gathered:
    """At most `row_limit` rows in all, the newest campaigns first."""
    program, found = sources.program, Gathered()
    limit = row_limit(len(program.all_features))
    history = None
    if program.history:
        reader = HistoryReader(sources, program.history, found.notes)
        rows = reader.for_training(limit, context.own_lists(program.name))
        if moved := reader.moved_columns(rows):
            raise refusals.moved_by_aftermath(moved)
        if program.history.experiment:
            rows = _without_double_entries(rows, found)
        history, found.history_mean = (
            as_batch(rows, program, program.history),
            rows.array("y").mean(),
        )
        found.note_largest(rows.about["id"], history.y)
        if program.history.time and program.outcome.source:
            history = _with_aftermath(context, reader, rows, history, found)
    room = limit - (min(len(history), limit // 4) if history else 0)
    reference = history.features if history else None
    left_out: dict[str, list[str]] = {}
    for campaign in reversed(learnable):
        if room < limit // 20:
            found.notes.append(f"Campaigns up to {campaign.name!r} are beyond the row limit.")
            break
        batch = _read_campaign(context, sources, campaign, min(room, limit // 3), reference, found)
        if isinstance(batch, Batch) and any(repeats(batch, b).mean() > 0.9 for b in found.batches):
            batch = "a later campaign holds the same rows"
        if isinstance(batch, str):
            left_out.setdefault(batch, []).append(campaign.name)
            continue
        if history and (again := repeats(history, batch)).any():
            history = history.where(~again)
            found.notes.append(
                f"{again.sum():,} history rows are the campaign {campaign.name!r}, and count once."
            )
        reference = batch.features
        found.batches.insert(0, batch)
        found.campaigns.insert(0, campaign)
        room -= len(batch)
    found.notes += [f"Not learned from {listing(names)}: {why}." for why, names in left_out.items()]
    if history:
        found.batches.insert(0, history.sample(limit - sum(map(len, found.batches))))
        found.campaigns.insert(0, None)
    return found


def _without_double_entries(rows: Shard, found: Gathered) -> Shard:
    key, arm = rows.array("key"), codes(rows.about["arm"])
    torn = in_two_arms(key, codes(rows.about["experiment"]), arm, rows.array("y"))
    if torn.all():
        raise refusals.all_in_two_arms()
    if torn.any():
        found.notes.append(
            f"{len(np.unique(key[torn])):,} customers are logged under two arms of one experiment, "
            f"and their {torn.sum():,} rows are left out."
        )
    return rows.where(~torn)


def _experiments(rows: Shard, y: Array) -> Array:
    """Numbered by their rows and not by their names, so that renaming one changes nothing."""
    named = codes(rows.about["experiment"])
    content = np.bincount(named, (rows.array("key") >> 44) + y)
    return np.argsort(np.lexsort((content, np.bincount(named))))[named]


def as_batch(rows: Shard, program: Program, history: History) -> Batch:
    """Rows shaped like history. Without an outcome column, `y` is 0."""
    about = rows.about
    has = set(about.column_names)
    y = rows.array("y") if "y" in has else np.zeros(len(rows))
    timed = "experiment" in has and pa.types.is_integer(about["experiment"].type)
    observed = observe(
        about["arm"].dictionary_encode().to_pandas(),
        y,
        program.control,
        rows.array("p") if history.propensity else "randomized" if history.randomized else None,
        experiment=(rows.array("experiment") if timed else _experiments(rows, y))
        if "experiment" in has
        else None,
    )
    if "y" in has and history.outcome and (problem := kind_problem(program, observed.binary)):
        raise UpliftError(problem)
    return Batch(
        rows.features,
        rows.array("key"),
        rows.array("unit"),
        observed.labels,
        observed.arm,
        1 - y if program.outcome.avoid else y,
        observed.logged,
        observed.experiment,
        in_time_order=timed,
    )


def _read_campaign(
    context: Context,
    sources: Sources,
    campaign: Campaign,
    limit: int,
    reference: pa.Table | None,
    found: Gathered,
) -> Batch | str:
    """A sample of the campaign's rows, or the reason why they cannot be used."""
    program = sources.program
    then = context.trained_for(program.name, campaign.program_version)
    if campaign.pruned:
        return "pruned"
    if changed := estimand_changes(then, program):
        return f"{listing(changed)} has changed since"
    if lacking := [name for name in program.all_features if name not in then.all_features]:
        return f"the feature {listing(lacking)} was not frozen then"
    database, chances = context.database, frozen.chance_columns(campaign)
    about = frozen.columns(
        database, campaign, ["key", "folded", "unit", "arm", "customer_id", *chances]
    )
    keep = sampled(about["unit"].to_numpy(), limit / max(len(about), 1))
    parts, at = [], 0
    for part in chunks.read(database, campaign.campaign_id, "features", program.all_features):
        parts.append(part.filter(keep[at : (at := at + len(part))]))
    y = frozen.outcomes(database, campaign)
    if not len(y) == at == len(keep):
        raise refusals.erased_meanwhile(campaign.name)
    found.note_largest(about["customer_id"], y)
    features, about = pa.concat_tables(parts), about.filter(keep)
    if not len(features):
        return "no rows are left"
    reference = features if reference is None else reference
    if changed := [
        n for n in program.all_features if is_text(features[n]) != is_text(reference[n])
    ]:
        return f"the feature {listing(changed)} has changed its type since"
    logged = np.column_stack([about[name].to_numpy() for name in chances])
    return Batch(
        features.select(program.all_features),
        about["key"].to_numpy(),
        about["unit"].to_numpy(),
        campaign.arms,
        about["arm"].to_numpy(),
        y[keep],
        logged * np.nan if campaign.estimated else logged,
        np.zeros(len(about), np.intp),
        sides={} if campaign.origin is Origin.BACKTEST else _sides(sources, campaign, about),
    )


def _sides(sources: Sources, campaign: Campaign, about: pa.Table) -> dict[str, Array]:
    """Read anew, so that a side effect is learned from campaigns that ran before it was named."""
    program, found = sources.program, {}
    for name in program.side_effects:
        feed = Feed(sources, name)
        window = outcome_window(
            campaign.starts_at, program.need_window(), program.zone, feed.by_date
        )
        if (y := feed.per_customer(window, frozen.ids_in(about), sources.rule)) is not None:
            found[name] = y
    return found


def _with_aftermath(
    context: Context, reader: HistoryReader, rows: Shard, history: Batch, found: Gathered
) -> Batch:
    """A history with times has its side effects counted, and is followed up to our first list."""
    program = reader.sources.program
    if program.outcome.days_followed:
        ours = [
            c.starts_at for c in context.campaigns(program.name) if c.send_until and c.takes_room
        ]
        later = reader.later_outcomes(rows, min([reader.sources.as_of, *ours]))
        found.followed = Followed(history, rows.array("time") / DAY, later)
    return replace(
        history, sides={name: reader.side_effect(rows, name) for name in program.side_effects}
    )
