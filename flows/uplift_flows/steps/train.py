"""Fitting, evaluating, storing and promoting a model."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from uplift.errors import UpliftError, listing
from uplift.estimate import Estimate
from uplift.learn.estimators import UpliftModel
from uplift.learn.succession import Contest, contest, fit_batches
from uplift.program import Program
from uplift.report import sentences
from uplift_db import campaigns, models, rule_text
from uplift_db.catalog import Source
from uplift_db.database import Row
from uplift_db.snapshot import snapshot
from uplift_db.sources import Sources
from uplift_flows.steps.context import Context, Result
from uplift_flows.steps.gather import Gathered, gather


class NothingToLearn(UpliftError):
    """There is neither history nor a usable campaign."""


def train(context: Context, name: str) -> Result:
    applied = context.program(name)
    program = applied.program
    with context.database.begin() as connection:
        reviewed = [row for row in campaigns.of_program(connection, name) if row.verdict]
        live = models.live(connection, name)

    def read() -> tuple[Gathered, Source]:
        with snapshot(context.database.source, program.timezone) as reader:
            found = gather(context, Sources(reader, program), reviewed)
            if not found.batches:
                raise NothingToLearn(
                    f"{name!r} has no [history] and no reviewed campaign to learn from. "
                    + " ".join([*found.notes, "Run `uplift target` for an experiment."])
                )
            return found, reader.source((program.history or program.need_audience()).source)

    data, source = context.stage("read history and campaigns", read)
    new = partial(UpliftModel, program.control, program.model.learner)
    since, tested = _start(data, live), None
    if live and _contestable(context, program, data, live):
        shifts = [
            index
            for index, row in enumerate(data.campaigns)
            if row and row.shifted and row.campaign_id not in live.seen_campaigns
        ]
        rival, starts = UpliftModel.from_bytes(bytes(live.payload)), sorted({since, *shifts[-1:]})
        tested = context.stage(
            "test against the live model", lambda: _contest(new, rival, data, starts)
        )
        since = tested.since if tested else since
    model = context.stage("fit and evaluate", lambda: fit_batches(new(), data.batches, since))
    promoted = tested is None or tested.passed
    evidence, first = model.evidence_, data.campaigns[since]
    if few := sorted({a for batch in data.batches for a in batch.labels[1:]} - {*model.arms_}):
        data.notes.append(f"The arm {listing(few)} has too few rows to learn from.")
    if since and first:
        data.notes.append(
            f"Effects shifted at the campaign {first.campaign!r}, so older rows count for little."
        )
    standing = (
        "It is live."
        if promoted
        else ("It is not live: it did worse than the live model on the newest campaign.")
    )
    qini = evidence.evaluation.qini if evidence.evaluation else Estimate()
    row = {
        "program": name,
        "program_version": applied.version,
        "learner": program.model.learner,
        "n_rows": evidence.n_rows,
        "qini": qini.estimate,
        "qini_low": qini.low,
        "qini_high": qini.high,
    }
    warnings = evidence.warnings + data.notes
    private = {
        "notes": warnings + [standing] * (not promoted),
        "seen_campaigns": sorted(campaigns.learnable(reviewed)),
        "since_campaign": first.campaign_id if since and first else None,
        "date_features": [f for f in program.features if source.column(f).is_date],
        "payload": model.to_bytes(),
    }

    def store() -> int:
        with context.database.begin() as connection:
            stored = models.store(
                connection, row | private | context.lineage(), _rules(model, source)
            )
            if promoted:
                models.promote(connection, name, stored)
            return stored

    model_id = context.stage("store the model", store)
    effects = {
        arm.arm: {kind: asdict(getattr(arm, kind)) for kind in ("naive", "ipw", "doubly_robust")}
        for arm in evidence.arms
    }
    return Result(
        row
        | {"model_id": model_id, "live": promoted, "proven": evidence.proven, "effects": effects},
        [
            f"Model {model_id} was fitted on {evidence.n_rows:,} rows. {standing}",
            *(sentences.average_effect(arm, model.fitted_.binary) for arm in evidence.arms),
            *([sentences.ranking(evidence)] if evidence.proven else []),
        ],
        warnings,
        charts=[evidence.evaluation.plot] if evidence.evaluation else [],
    )


def _start(data: Gathered, live: Row | None) -> int:
    """The first batch since the last shift that the live model knows of."""
    ids = [row and row.campaign_id for row in data.campaigns]
    return ids.index(live.since_campaign) if live and live.since_campaign in ids[1:] else 0


def _contestable(context: Context, program: Program, data: Gathered, live: Row) -> bool:
    """A fair test needs the same recipe, and a campaign that the live model has not seen."""
    newest = data.campaigns[-1]
    same = context.program(program.name, live.program_version).program.recipe == program.recipe
    return same and newest is not None and newest.campaign_id not in live.seen_campaigns


def _contest(
    new: Callable[[], UpliftModel], live: UpliftModel, data: Gathered, starts: list[int]
) -> Contest | None:
    try:
        return contest(new, live, data.batches, starts)
    except UpliftError:
        # Too few rows to spare any, or features that the live model can no longer read. A fault
        # in the data itself stops the full fit that follows.
        return None


def _rules(model: UpliftModel, source: Source) -> list[dict[str, Any]]:
    return [
        {
            "rule": number,
            "description": rule_text.description(rule.conditions, source),
            "where_clause": rule_text.where_clause(rule.conditions, source),
            "n": rule.n,
            "share": rule.share,
            "lift": rule.lift.estimate,
            "lift_low": rule.lift.low,
            "lift_high": rule.lift.high,
        }
        for number, rule in enumerate(model.evidence_.rules, 1)
    ]
