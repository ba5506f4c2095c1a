"""What stands between a published list and its sender: opt-outs and claims."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from uplift.campaign.lifecycle import Campaign
from uplift_db.database import Connection
from uplift_db.postgres.server import SERVER_IDENTITY
from uplift_db.postgres.sql import run, verbatim
from uplift_db.store import programs
from uplift_db.store.tables import campaigns, program_state

if TYPE_CHECKING:
    from uplift_db.sources.opt_outs import LiveQuery, OptOuts


def track(
    connection: Connection, program: str, version: int, found: OptOuts | None, accept_fewer: bool
) -> bool:
    """Note where a version's opt-outs are, and how many, unless a later one has been applied.

    Returns whether they seem whole. Under half of the most seen is not, as in `_opt_outs_now`.
    """
    if programs.get(connection, program).version != version:
        return False
    live = found.live if found and _can_run(connection, found.live) else None
    count = len(found.ids) if found else 0
    seen = count if accept_fewer else max(count, programs.state(connection, program).opt_outs_seen)
    whole = 2 * count >= seen
    _update(
        connection,
        program,
        has_opt_outs=found is not None,
        opt_out_query=live and live.sql,
        opt_out_settings=live and live.settings,
        opt_outs_seen=seen,
        opt_out_problem=None if whole else f"they fell from {seen} to {count}",
    )
    return whole


def is_live(connection: Connection, program: str) -> bool:
    """Whether `send` needs no copy of the opt-outs to be kept fresh."""
    live = ~program_state.c.has_opt_outs | program_state.c.opt_out_query.is_not(None)
    return bool(connection.scalar(sa.select(live).where(program_state.c.program == program)))


def note_problem(connection: Connection, program: str, problem: str) -> None:
    _update(connection, program, opt_out_problem=problem)


def opt_out(
    connection: Connection, campaign: Campaign, customers: Sequence[str], read_at: datetime | None
) -> int:
    """Take customers off a list for good; returns how many contacts were still on it.

    `read_at` is when the opt-outs were read, if that reading can be trusted to be whole.
    """
    if read_at:
        this = campaigns.c.campaign_id == campaign.campaign_id
        connection.execute(campaigns.update().where(this).values(opt_outs_read_at=read_at))
    if not customers:
        return 0
    return run(
        connection,
        f"INSERT INTO uplift._opt_outs SELECT campaign_id, customer_id "
        f"FROM uplift._assignments_{campaign.campaign_id:d} "
        "WHERE customer_id = ANY(:customers) AND (:contacts)[arm + 1] ON CONFLICT DO NOTHING",
        customers=list(customers),
        contacts=campaign.contacts,
    ).rowcount


def is_taken_off(connection: Connection, campaign: Campaign, customer: str) -> bool:
    sql = (
        "SELECT count(*) FROM uplift._opt_outs WHERE campaign_id = :id AND customer_id = :customer"
    )
    return bool(run(connection, sql, id=campaign.campaign_id, customer=customer).scalar())


def closed_because(connection: Connection, campaign: Campaign) -> str | None:
    """What is wrong with the opt-outs, if that keeps the whole list from being sent."""
    sql = (
        "SELECT problem FROM uplift._campaigns, uplift._opt_outs_now(token) WHERE campaign_id = :id"
    )
    return run(connection, sql, id=campaign.campaign_id).scalar()


def claimed(connection: Connection, campaign: Campaign) -> bool:
    """Whether a sender has claimed any of it, or is doing so. None can start until we commit."""
    if campaign.pruned:
        return False
    alone = "SELECT pg_try_advisory_xact_lock(hashtext('uplift claims'), :id)"
    some = f"SELECT FROM uplift._assignments_{campaign.campaign_id:d} WHERE claimed_at IS NOT NULL"
    if not run(connection, alone, id=campaign.campaign_id).scalar():
        return True
    return bool(run(connection, f"SELECT EXISTS ({some})").scalar())


def _update(connection: Connection, program: str, **values: object) -> None:
    connection.execute(program_state.update().filter_by(program=program).values(values))


def _can_run(connection: Connection, live: LiveQuery) -> bool:
    if verbatim(connection, f"SELECT {SERVER_IDENTITY}").scalar() != live.server:
        return False
    trial = connection.begin_nested()
    try:
        for name, value in (live.settings | {"row_security": "off", "lock_timeout": "2s"}).items():
            connection.execute(sa.select(sa.func.set_config(name, value, True)))
        verbatim(connection, f"SELECT FROM {live.sql} LIMIT 0")
    except DBAPIError:
        return False
    finally:
        trial.rollback()
    return True
