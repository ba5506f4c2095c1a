"""Gathering training data: the history table, and each reviewed campaign once."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from uplift.errors import UpliftError, listing
from uplift.learn.features import is_text
from uplift.learn.succession import Batch, repeats, row_limit, sampled
from uplift.observed import observe
from uplift.program import History, Program
from uplift_db import chunks
from uplift_db.database import Interrupted, Row
from uplift_db.sources import Shard, Sources
from uplift_flows.steps import frozen
from uplift_flows.steps.apply import kind_problem
from uplift_flows.steps.context import Context


@dataclass
class Gathered:
    """Oldest first; `campaigns` has None for the history."""

    batches: list[Batch] = field(default_factory=list)
    campaigns: list[Row | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def gather(context: Context, sources: Sources, reviewed: list[Row]) -> Gathered:
    """At most `row_limit` rows in all, the newest campaigns first."""
    program, found = sources.program, Gathered()
    limit = row_limit(len(program.features))
    history = read_history(sources, program.history, limit) if program.history else None
    room = limit - (min(len(history), limit // 4) if history else 0)
    reference = history.features if history else None
    left_out: dict[str, list[str]] = {}
    for row in reversed(reviewed):
        if room < limit // 20:
            found.notes.append(f"Campaigns up to {row.campaign!r} are beyond the row limit.")
            break
        batch = _read_campaign(context, program, row, min(room, limit // 3), reference)
        if isinstance(batch, Batch) and any(repeats(batch, b).mean() > 0.9 for b in found.batches):
            batch = "a later campaign holds the same rows"
        if isinstance(batch, str):
            left_out.setdefault(batch, []).append(row.campaign)
            continue
        if history and (again := repeats(history, batch)).any():
            history = history.where(~again)
            found.notes.append(
                f"{again.sum():,} history rows are the campaign {row.campaign!r}, and count once."
            )
        reference = batch.features
        found.batches.insert(0, batch)
        found.campaigns.insert(0, row)
        room -= len(batch)
    found.notes += [f"Not learned from {listing(names)}: {why}." for why, names in left_out.items()]
    if history:
        found.batches.insert(0, history.sample(limit - sum(map(len, found.batches))))
        found.campaigns.insert(0, None)
    return found


def read_history(sources: Sources, history: History, limit: int) -> Batch:
    """A random sample of whole units, thinned while it streams so that memory stays bounded."""
    shards: list[Shard] = []
    rate = 1.0

    def thinned(shard: Shard) -> Shard:
        return shard.where(sampled(shard.array("unit"), rate)) if rate < 1 else shard

    for shard in sources.history(history, sources.program.features):
        shards.append(thinned(shard))
        if sum(map(len, shards)) > 2 * limit:
            rate /= 2
            shards = [thinned(kept) for kept in shards]
    return as_batch(Shard.join(shards), sources.program, history)


def as_batch(rows: Shard, program: Program, history: History) -> Batch:
    """Rows shaped like history. Without an outcome column, `y` is 0."""
    about = rows.about
    has = set(about.column_names)
    y = rows.array("y") if "y" in has else np.zeros(len(rows))
    observed = observe(
        about["arm"].dictionary_encode().to_pandas(),
        y,
        program.control,
        rows.array("p") if history.propensity else "randomized" if history.randomized else None,
        experiment=about["experiment"].to_pandas() if "experiment" in has else None,
    )
    if "y" in has and (problem := kind_problem(program, observed.binary)):
        raise UpliftError(problem)
    return Batch(
        rows.features,
        rows.array("key"),
        rows.array("unit"),
        observed.labels,
        observed.arm,
        1 - y if program.outcome.avoid else y,
        observed.known,
        observed.experiment,
    )


def _read_campaign(
    context: Context, program: Program, row: Row, limit: int, reference: pa.Table | None
) -> Batch | str:
    """A sample of the campaign's rows, or the reason why they cannot be used."""
    then = context.program(program.name, row.program_version).program
    if row.verdict == "invalid" or row.pruned:
        return "pruned" if row.pruned else "the review was invalid"
    window_changed = then.outcome.window_days != program.outcome.window_days
    if then.meaning != program.meaning or (window_changed and row.origin != "backtest"):
        return "the outcome, its window or the control has changed since"
    if lacking := [name for name in program.features if name not in then.features]:
        return f"the feature {listing(lacking)} was not frozen then"
    database, chances = context.database, frozen.chance_columns(row)
    about = frozen.column(database, row, ["key", "unit", "arm", *chances])
    keep = sampled(about["unit"].to_numpy(), limit / max(len(about), 1))
    parts, at = [], 0
    for part in chunks.read(database, row.campaign_id, "features", program.features):
        parts.append(part.filter(keep[at : (at := at + len(part))]))
    y = frozen.outcomes(database, row)
    if not len(y) == at == len(keep):
        raise Interrupted(f"A customer of {row.campaign!r} was erased while it was being read.")
    features, about = pa.concat_tables(parts), about.filter(keep)
    if not len(features):
        return "no rows are left"
    reference = features if reference is None else reference
    if changed := [n for n in program.features if is_text(features[n]) != is_text(reference[n])]:
        return f"the feature {listing(changed)} has changed its type since"
    known = np.column_stack([about[name].to_numpy() for name in chances])
    return Batch(
        features.select(program.features),
        about["key"].to_numpy(),
        about["unit"].to_numpy(),
        row.arms,
        about["arm"].to_numpy(),
        y[keep],
        known * np.nan if row.estimated else known,
        np.zeros(len(about), np.intp),
    )
