"""`explain`: one customer's decision, from what was frozen, or what kept them out of it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uplift import archive
from uplift.campaign.eligibility import Eligibility, Reason
from uplift.campaign.ids import Keys
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.campaign.windows import Dates
from uplift.decide.conditions import EVERY_ARM
from uplift.decide.economics import Economics
from uplift.decide.forecast import Forecast
from uplift.learn.estimators import UpliftModel
from uplift.learn.side_effects import SideModels
from uplift.program.settings import Program
from uplift.report import refusals
from uplift.report.results.explanation import Explained, LeftOut, Option
from uplift_db.sources.opt_outs import read_opt_outs
from uplift_db.store import frozen, lists, models, portfolios
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger


def explain(
    context: Context, name: str, customer_id: str, campaign: str | None = None
) -> Explained | LeftOut:
    """In the named campaign, else in the latest list."""
    context.program(name)
    past = context.campaigns(name)
    lists_ = [c for c in past if c.origin is Origin.TARGET and c.state is not State.WITHDRAWN]
    if campaign is None and not lists_:
        raise refusals.nothing_to_explain(name)
    chosen = lists_[-1] if campaign is None else context.campaign(name, campaign)
    if chosen.pruned:
        raise refusals.rows_pruned(chosen.name)
    program = context.program(name, chosen.program_version)
    if found := frozen.customer(context.database, chosen, customer_id):
        return _decision(context, program, chosen, *found)
    return LeftOut(
        name, chosen.name, customer_id, _left_out(context, program, chosen, past, customer_id)
    )


def _decision(
    context: Context, program: Program, campaign: Campaign, row: dict[str, Any], features: pa.Table
) -> Explained:
    labels, customer_id = campaign.arms, row["customer_id"]
    with context.database.begin() as connection:
        stored = models.by_id(connection, campaign.model_id) if campaign.model_id else None
        taken_off = lists.is_taken_off(connection, campaign, customer_id)
    (uplift, low, high), reasons = np.full((3, 1, len(labels) - 1), np.nan), {}
    if stored:
        model = UpliftModel.from_bytes(stored.payload)
        found = model.predict(features), *model.predict_interval(features)
        uplift, low, high = (each.reindex(columns=labels[1:]).to_numpy() for each in found)
        top = model.reasons(features).iloc[0].tolist()
        reasons = {
            name: float(effect) for name, effect in zip(top[::2], top[1::2], strict=True) if effect
        }
    fitted = archive.loads(stored.side_effects) if stored and stored.side_effects else {}
    sides = SideModels(program, labels, fitted)
    forecast = Forecast(
        np.array([row["baseline"]], float), uplift, sides.worth(sides.effects(features))
    )
    profit = forecast.profit(Economics.of(program, labels).with_later(campaign.later_shares))[:, 0]
    met, granted = row.get("conditions", EVERY_ARM), row.get("granted", EVERY_ARM)
    options = [
        Option(
            label,
            row[f"chance_{arm}"],
            _known(uplift[0, arm - 1]) if arm else None,
            _known(profit[arm]) if arm else None,
            None if met >> arm & 1 else program.arms[label].eligible,
            not granted >> arm & 1,
            *(_known(end[0, arm - 1]) if arm else None for end in (low, high)),
        )
        for arm, label in enumerate(labels)
    ]
    arm, recommended = labels[row["arm"]], labels[row["recommended_arm"]]
    return Explained(
        program.name, campaign.name, customer_id, arm, recommended, options, reasons, taken_off
    )


def _left_out(
    context: Context, program: Program, campaign: Campaign, past: list[Campaign], customer_id: str
) -> Reason | None:
    """Eligibility is judged again, against the campaigns that were made before it."""
    dates = Dates.of(program, campaign.starts_at, by_date=False)
    with context.sources(program, campaign.as_of) as sources:
        rule, opt_outs = context.id_rule(sources), read_opt_outs(sources)
        found = [
            shard.where(pc.equal(shard.about["id"], customer_id).to_numpy())
            for shard in sources.audience([])
        ]
    if (own := next((shard for shard in found if len(shard)), None)) is None:
        return None
    with context.database.begin() as connection:
        versions = portfolios.versions(connection, campaign.portfolio) if campaign.portfolio else []
    shared = None
    if then := next(
        (each for each in versions if each.version == campaign.portfolio_version), None
    ):
        ledger = Ledger.read(context, then)
        earlier = [c for c in ledger.campaigns if c.campaign_id < campaign.campaign_id]
        shared = replace(ledger, campaigns=earlier).shared(
            [Dates.of(program, campaign.starts_at, False, then.portfolio)]
        )
    open_ = [c for c in past if c.campaign_id < campaign.campaign_id and c.overlaps(dates)]
    busy, opted_out = (
        frozen.members(context.database, open_, rule),
        opt_outs.keys(rule) if opt_outs else Keys([]),
    )
    eligibility = Eligibility(program, rule, campaign.wave, opted_out, busy, shared)
    why = Reason(eligibility.reasons(own.ids, own.array("unit"))[0])
    listed = own.ids.among(frozen.members(context.database, [campaign], rule), rule)[0]
    return Reason.SECOND_ID if why is Reason.ELIGIBLE and listed else why


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
