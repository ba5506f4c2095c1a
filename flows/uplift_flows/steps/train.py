"""`train`: fit, evaluate and store a model, and promote it if it earns that."""

from datetime import datetime

from uplift import archive
from uplift.campaign import series
from uplift.campaign.lifecycle import Campaign
from uplift.learn.estimators import UpliftModel
from uplift.learn.follow_up import history_shares
from uplift.learn.retraining import fit_batches, learnable_arms
from uplift.learn.side_effects import fit_side_effects
from uplift.program.estimand import needs_recount, same_mean, trains_alike
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.models import Promotion, Trained, training_notes
from uplift_db.sources import rule_text
from uplift_db.sources.catalog import Column
from uplift_db.store import models, programs
from uplift_db.store.models import StoredModel, StoredRule
from uplift_flows.context import Context
from uplift_flows.learning.challenge import Challenge, challenge
from uplift_flows.learning.gather import Gathered, gather


def train(
    context: Context, name: str, history_fits: bool = False, as_of: datetime | None = None
) -> Trained:
    applied, past = context.applied(name), context.campaigns(name)
    program = applied.program
    with context.database.begin() as connection:
        live, newest = models.live(connection, name), models.newest(connection, name)
    retracted = live is not None and series.retracted(live.seen_reviews, past)
    data, columns = context.stage(
        "read history and campaigns", lambda: _read(context, program, past, as_of)
    )
    if newest and not history_fits:
        changed = needs_recount(context.trained_for(name, newest.program_version), program)
        if changed and same_mean(newest.history_mean, data.history_mean):
            raise refusals.history_not_recounted(program, changed)
    if not program.history and not learnable_arms(data.batches, program.control):
        if retracted:
            with context.database.begin() as connection:
                programs.lock(connection, name)
                models.retire(connection, name)
        raise refusals.nothing_to_learn(program, bool(data.batches), data.notes)

    new, tested = (
        UpliftModel(program.control, program.model.learner, cap=program.outcome.cap),
        Challenge(),
    )
    if live:
        comparable = trains_alike(context.trained_for(name, live.program_version), program)
        tested = challenge(context, new, data, live, comparable, retracted)
    model = context.stage("fit and evaluate", lambda: fit_batches(new, data.batches, tested.since))
    sides, side_notes = fit_side_effects(program, data.batches)
    shares = history_shares(model, data.followed, program.outcome) if data.followed else {}
    # The contest is about the main effect, and must not keep a side effect unpriced.
    priced = archive.loads(live.side_effects) if live and live.side_effects else {}
    passed = tested.passed or bool(sides.keys() - priced.keys())
    shift = data.campaigns[tested.since] if tested.since else None
    too_small = {arm for batch in data.batches for arm in batch.labels[1:]} - {*model.arms_}

    large = model.evidence_.large_amounts

    def store() -> Trained:
        with context.database.begin() as connection:
            programs.lock(connection, name)
            promotion = Promotion.LIVE if passed else Promotion.LOST
            if models.live(connection, name) != live:
                promotion = Promotion.OVERTAKEN
            result = Trained(
                name,
                applied.version,
                models.new_id(connection),
                program.model.learner,
                model.evidence_,
                model.fitted_.binary,
                promotion,
                data.notes
                + side_notes
                + training_notes(sorted(too_small), shift.name if shift else None),
                data.customers_from(large.smallest) if large else [],
            )
            stored = StoredModel(
                model_id=result.model_id,
                program=name,
                program_version=applied.version,
                learner=result.learner,
                n_rows=model.evidence_.n_rows,
                qini=result.qini.estimate,
                qini_low=result.qini.low,
                qini_high=result.qini.high,
                proven=model.evidence_.proven,
                notes=result.stored_notes,
                seen_reviews=sorted(series.learnable_reviews(past)),
                since_campaign=shift.campaign_id if shift else None,
                date_features=[name for name, column in columns.items() if column.is_date],
                history_mean=data.history_mean,
                payload=model.to_bytes(),
                side_effects=archive.dumps(sides) if sides else None,
                later_shares={arm: [each.share, each.se] for arm, each in shares.items()},
            )
            models.store(connection, stored, _rules(model, columns), context.lineage)
            if promotion is Promotion.LIVE:
                models.promote(connection, name, result.model_id)
        return result

    return context.stage("store the model", store)


def _read(
    context: Context, program: Program, past: list[Campaign], as_of: datetime | None
) -> tuple[Gathered, dict[str, Column]]:
    with context.sources(program, as_of) as sources:
        found = gather(context, sources, series.learnable(past))
        usable = program.all_features if found.batches else []
        return found, {name: sources.feature_column(name) for name in usable}


def _rules(model: UpliftModel, columns: dict[str, Column]) -> list[StoredRule]:
    return [
        StoredRule(
            rule_text.description(rule.conditions, columns),
            rule_text.where_clause(rule.conditions, columns),
            rule.n,
            rule.share,
            rule.lift.estimate,
            rule.lift.low,
            rule.lift.high,
        )
        for rule in model.evidence_.rules
    ]
