"""Removing customer-level rows while keeping the aggregates."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import pyarrow.compute as pc
import sqlalchemy as sa

from uplift import archive
from uplift.campaign.lifecycle import Campaign, State
from uplift_db.database import Connection, Database, clock
from uplift_db.postgres.sql import run
from uplift_db.store import campaigns, chunks, frozen, partitions, portfolios, programs, tables


@dataclass(frozen=True)
class Erased:
    assignments: int
    scores: int
    programs: list[str]
    hashed_in: list[str]
    """Open campaigns that keep a hash of the id, so that the customer is not contacted twice."""
    models: list[int]
    """Those that hold the id as the value of a feature."""


def _cap_reach(connection: Connection, program: str) -> timedelta:
    """How long after its send days a campaign's contacts still count against a cap."""
    caps = [
        cap
        for latest in portfolios.every(connection)
        if program in portfolios.ever_members(connection, latest.portfolio.name)
        for cap in latest.portfolio.caps
    ]
    return timedelta(days=max((cap.days + 1 for cap in caps), default=0))


def prune(database: Database, program: str, before: datetime) -> list[str]:
    """Drop the rows of finished campaigns whose windows ended before `before`."""
    with database.begin() as connection:
        programs.lock(connection, program)
        capped_from = clock(connection) - _cap_reach(connection, program)
        old = [
            c
            for c in campaigns.of_program(connection, program)
            if not (c.awaits_review or c.state is State.DRAFT or c.pruned)
            and c.ends_at < before
            and c.sending.end < capped_from
        ]
        for campaign in old:
            closed_at = campaign.closed_at or clock(connection)
            campaigns.save(
                connection, replace(campaign, pruned=True, erased_keys=[], closed_at=closed_at)
            )
            for table in (tables.chunks, tables.opt_outs):
                connection.execute(table.delete().filter_by(campaign_id=campaign.campaign_id))
    partitions.sweep(database, "_assignments")
    partitions.sweep(database, "_scores")
    return [campaign.name for campaign in old]


def drop_spent_hashes(connection: Connection, program: str) -> None:
    """A forgotten customer's hash goes once its campaign's window is over."""
    table = tables.campaigns
    spent = (table.c.busy_until < sa.func.now()) & (sa.func.cardinality(table.c.erased_keys) > 0)
    sent_by = sa.func.coalesce(table.c.send_until, table.c.starts_at)
    spent &= sent_by < sa.func.now() - _cap_reach(connection, program)
    connection.execute(
        table.update().filter_by(program=program).where(spent).values(erased_keys=[])
    )


def forget(database: Database, customer: str) -> Erased:
    """Erase a customer from every table and chunk, in one transaction."""
    with database.begin() as connection:
        names = programs.names(connection)
        for name in sorted(names):
            programs.lock(connection, name)
        state = tables.program_state
        connection.execute(state.update().values(erasures=state.c.erasures + 1))
        delete = "DELETE FROM uplift.{} WHERE customer_id = :id RETURNING *"
        assigned = run(connection, delete.format("_assignments"), id=customer).all()
        scored = run(connection, delete.format("_scores"), id=customer).all()
        parents = ("_assignments", "_scores")
        detached = [name for p in parents for name, _ in partitions.orphans(connection, p)]
        for table in ("_opt_outs", *detached):
            run(connection, delete.format(table), id=customer)
        runs = tables.score_runs
        in_scores = runs.c.run_id.in_([row.run_id for row in scored])
        scored_in = list(connection.scalars(sa.select(runs.c.program).where(in_scores)))
        numbers = {row.campaign_id for row in assigned}
        every = (c for name in names for c in campaigns.of_program(connection, name))
        theirs = [c for c in every if c.campaign_id in numbers and not c.pruned]
        hashed = [c.name for c in theirs if _erase(database, connection, c, customer)]
        named = tables.notices.c.message.contains(repr(customer), autoescape=True)
        connection.execute(tables.notices.delete().where(named))
        stored = connection.execute(
            sa.select(*tables.models.c["model_id", "payload", "side_effects"])
        )
        models = [
            number
            for number, *payloads in stored
            if any(archive.holds_text(data, customer) for data in payloads if data)
        ]
    found_in = sorted({*scored_in, *(campaign.program for campaign in theirs)})
    return Erased(len(assigned), len(scored), found_in, hashed, sorted(models))


def _erase(database: Database, connection: Connection, campaign: Campaign, customer: str) -> bool:
    """Take the customer out of a campaign's chunks. Returns whether a hash is kept."""
    table = frozen.columns(database, campaign, ["customer_id", "key", "folded"])
    for position, ids in enumerate(table["customer_id"].chunks):
        if pc.any(theirs := pc.equal(ids, customer)).as_py():
            at = tables.chunks.delete().filter_by(
                campaign_id=campaign.campaign_id, position=position
            )
            for kind, data in connection.execute(
                at.returning(*tables.chunks.c["kind", "data"])
            ).all():
                rest = chunks.pack(chunks.unpack(data).filter(pc.invert(theirs)))
                chunks.put(connection, campaign.campaign_id, kind, position, rest)
    keys: set[int] = set()
    needed_until = max(
        campaign.busy_until, campaign.sending.end + _cap_reach(connection, campaign.program)
    )
    if campaign.reserves_customers and clock(connection) < needed_until:
        own = table.filter(pc.equal(table["customer_id"], customer))
        keys = {*own["key"].to_pylist(), *own["folded"].to_pylist()}
    erased = replace(
        campaign, erased=campaign.erased + 1, erased_keys=[*campaign.erased_keys, *keys]
    )
    campaigns.save(connection, erased)
    return bool(keys)
