"""Reading who must not be contacted."""

import re
from dataclasses import dataclass, replace

from uplift.campaign.ids import Ids, Keys
from uplift.errors import UpliftError
from uplift.program.settings import IdMatch
from uplift_db.postgres.server import SERVER_IDENTITY
from uplift_db.sources.catalog import AS_OF_SETTING
from uplift_db.sources.keys import both_keys, id_sample
from uplift_db.sources.reader import Sources

_SPELLINGS = {"integer": "^-?[0-9]+$", "uuid": "^[0-9a-f]{8}-"}


@dataclass(frozen=True)
class LiveQuery:
    """How the source read the opt-outs, for the store to do the same if it is that database."""

    sql: str
    settings: dict[str, str]
    server: str


@dataclass(frozen=True)
class OptOuts:
    ids: Ids
    sample: list[str]
    live: LiveQuery

    def keys(self, rule: IdMatch) -> Keys:
        return Keys(self.ids.under(rule))


def read_opt_outs(sources: Sources) -> OptOuts | None:
    """All of them or an error, never some; None if the program names none."""
    audience, snapshot = sources.program.audience, sources.snapshot
    if not (audience and audience.exclude):
        return None
    source = sources.tables.source(audience.exclude)
    own, reference = source.column(sources.program.id), sources.audience_id()
    rows = _ids(source.sql, sources.matching_id(source))
    snapshot.execute("SET LOCAL row_security = off")  # An error, in place of hidden rows.
    try:
        keys = snapshot.table(f"SELECT {both_keys('id')} FROM {rows}")
    except UpliftError as error:
        if "row-level security" not in str(error):
            raise
        raise UpliftError(
            f"Row-level security may hide some of the opt-outs in {audience.exclude}. Read them "
            "as a role with BYPASSRLS, or through a view that the table's owner made."
        ) from None
    snapshot.execute("SET LOCAL row_security = on")
    sample = snapshot.table(id_sample(rows))["id"].to_pylist()
    pattern = _SPELLINGS.get(reference.kind)
    if sample and pattern and not any(re.search(pattern, text) for text in sample):
        raise UpliftError(
            f"No opt-out could match: the audience's {reference.name!r} is {reference.type}, "
            f"and none in {audience.exclude} is spelled as one. Make the two alike in a SELECT."
        )
    [about] = snapshot.table(
        f"SELECT {SERVER_IDENTITY} AS server, current_setting('TimeZone') AS zone, "
        "array_to_string(ARRAY(SELECT quote_ident(s) FROM unnest(current_schemas(false)) s) "
        "|| 'pg_temp'::text, ', ') AS path"
    ).to_pylist()
    if own.kind in ("integer", "uuid"):
        # As text, so that the query outlives a rebuild of the table with another type.
        rows = _ids(source.sql, replace(own, kind="text").id_like(reference))
    live = LiveQuery(
        rows,
        {"search_path": about["path"], "TimeZone": about["zone"], AS_OF_SETTING: ""},
        about["server"],
    )
    return OptOuts(Ids(keys["key"].to_numpy(), keys["folded"].to_numpy()), sample, live)


def _ids(source: str, customer: str) -> str:
    # OFFSET 0 has the id worked out once.
    return (
        f"(SELECT * FROM (SELECT {customer} AS id FROM {source} OFFSET 0) s WHERE id NOTNULL) ids"
    )
