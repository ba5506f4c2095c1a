"""Choosing how to draft."""

from uplift.errors import UpliftError
from uplift_db.postgres.server import Server
from uplift_db.sources.drafting.given import NamedSources
from uplift_db.sources.drafting.prepared import Draft, Drafter
from uplift_db.sources.drafting.raw import RawDrafter
from uplift_db.sources.tables import read_tables


def draft(server: Server, name: str, given: NamedSources) -> Draft:
    if not (given.history or given.audience):
        raise UpliftError(
            "Show it your customers with --audience, or past campaigns with --history."
        )
    raw = given.sends or given.events
    if raw and given.history:
        raise UpliftError("--history is a prepared table. With --events, give the log as --sends.")
    with read_tables(server, given.timezone) as tables:
        return (RawDrafter if raw else Drafter)(tables, given).draft(name)
