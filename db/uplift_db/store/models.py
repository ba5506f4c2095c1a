"""Stored models, and which one is live."""

from dataclasses import asdict, dataclass, fields

import sqlalchemy as sa

from uplift.errors import UpliftError, listing
from uplift_db.database import Connection
from uplift_db.store import programs
from uplift_db.store.lineage import Lineage
from uplift_db.store.tables import models, next_id, rules


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    model_id: int
    program: str
    program_version: int
    learner: str
    n_rows: int
    qini: float | None
    qini_low: float | None
    qini_high: float | None
    proven: bool
    notes: list[str]
    seen_reviews: list[int]
    """Every review that it could learn from when it was trained."""
    since_campaign: int | None
    """Evidence before this one was thinned, after a shift."""
    date_features: list[str]
    history_mean: float | None
    """The history's mean outcome, by which a recount is told."""
    payload: bytes
    side_effects: bytes | None
    later_shares: dict[str, list[float]]
    """What the history's follow-up found for each arm, and its standard error."""


@dataclass(frozen=True)
class StoredRule:
    description: str
    where_clause: str
    n: int
    share: float
    lift: float
    lift_low: float
    lift_high: float


def live(connection: Connection, program: str) -> StoredModel | None:
    return _newest(connection, models.c.program == program, models.c.live)


def newest(connection: Connection, program: str) -> StoredModel | None:
    return _newest(connection, models.c.program == program)


def by_id(connection: Connection, model_id: int) -> StoredModel | None:
    return _newest(connection, models.c.model_id == model_id)


def new_id(connection: Connection) -> int:
    return next_id(connection, models.c.model_id)


def store(
    connection: Connection, model: StoredModel, its_rules: list[StoredRule], lineage: Lineage
) -> None:
    connection.execute(models.insert().values(**vars(model), **asdict(lineage)))
    for number, rule in enumerate(its_rules, 1):
        connection.execute(
            rules.insert().values(model_id=model.model_id, rule=number, **vars(rule))
        )


def promote(connection: Connection, program: str, model_id: int | None) -> int:
    """Make a model live; with no id, the one before the live one."""
    programs.lock(connection, program)
    columns = sa.select(models.c.model_id, models.c.live, models.c.promoted)
    rows = connection.execute(columns.where(models.c.program == program).order_by("model_id")).all()
    current = next((row.model_id for row in rows if row.live), 0)
    earlier = [row for row in rows if row.promoted and row.model_id < current]
    chosen = earlier[-1:] if model_id is None else [r for r in rows if r.model_id == model_id]
    if not chosen:
        wanted = "earlier model to go back to" if model_id is None else f"model {model_id}"
        found = listing(row.model_id for row in rows) or "none"
        raise UpliftError(f"{program!r} has no {wanted}. Its models: {found}.")
    retire(connection, program)
    made_live = models.update().values(live=True, promoted=True)
    connection.execute(made_live.where(models.c.model_id == chosen[0].model_id))
    return int(chosen[0].model_id)


def retire(connection: Connection, program: str) -> None:
    """Leave the program with no live model."""
    connection.execute(
        models.update().where(models.c.program == program, models.c.live).values(live=False)
    )


def _newest(connection: Connection, *conditions: sa.ColumnElement[bool]) -> StoredModel | None:
    query = sa.select(*(models.c[field.name] for field in fields(StoredModel))).where(*conditions)
    row = connection.execute(query.order_by(models.c.model_id.desc()).limit(1)).first()
    return StoredModel(**row._asdict()) if row else None
