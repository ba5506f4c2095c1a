"""Setting a proposal's inputs beside those of the campaigns that were last let out."""

from dataclasses import replace

from uplift import archive
from uplift.campaign import holds
from uplift.campaign.inputs import FeatureSummary, Inputs
from uplift.campaign.lifecycle import Campaign, State
from uplift.program.settings import Program
from uplift_db.store import campaigns
from uplift_flows.context import Context
from uplift_flows.scoring.scorer import Scorer
from uplift_flows.targeting.propose import Proposal


def held_reason(context: Context, proposal: Proposal, expected_cost: float) -> str | None:
    """What the program file changed on purpose is not compared."""
    request, now = proposal.request, proposal.inputs
    program = request.program
    accepted = _accepted(context, request.past)
    versions = {c.program_version for c, _ in accepted}
    then = {version: context.program(program.name, version) for version in versions}
    alike = [
        (c, i) for c, i in accepted if _audience(then[c.program_version]) == _audience(program)
    ]
    spends = [
        holds.Spend(c.expected_cost, c.n_audience)
        for c, _ in alike
        if _sets_a_standard(c, proposal.scorer)
        and _economics(then[c.program_version], c.budget)
        == _economics(program, request.settings.budget)
    ]
    open_ = [inputs for c, inputs in accepted if c.overlaps(proposal.dates)]
    last = alike[-1][1] if alike else None
    reasons = [
        holds.opt_outs_shrank(now.n_opt_outs, request.state.opt_outs_seen),
        holds.opt_outs_misspelled(now, accepted[-1][1] if accepted else None),
        *(_respelled(proposal, inputs) for inputs in open_[:1]),
        holds.features_broke(now, _leaned_on(proposal, last), from_training=last is None),
        holds.audience_jumped(now.n_customers, [inputs.n_customers for _, inputs in alike]),
        holds.spend_jumped(holds.Spend(expected_cost, len(proposal.scores)), spends),
    ]
    return " ".join(filter(None, reasons)) or None


def _accepted(context: Context, past: list[Campaign]) -> list[tuple[Campaign, Inputs]]:
    let_out = [
        c for c in past if c.send_until and c.state is not State.WITHDRAWN and c.void_reason is None
    ]
    with context.database.begin() as connection:
        stored = [(c, campaigns.inputs(connection, c)) for c in let_out[-holds.RECENT :]]
    return [(campaign, archive.loads(inputs)) for campaign, inputs in stored if inputs]


def _respelled(proposal: Proposal, open_: Inputs) -> str | None:
    if proposal.inputs.spelling.rule != open_.spelling.rule:
        # The rule was read anew from ids that had lost their case or zeros, and now covers that.
        return None
    return holds.ids_respelled(proposal.id_sample, open_)


def _leaned_on(proposal: Proposal, last: Inputs | None) -> list[FeatureSummary]:
    """As they last were. A date moves with the calendar, so only its gaps are compared."""
    scorer = proposal.scorer
    found = scorer.leaned_on()
    if last:
        names = {summary.name for summary in found}
        found = [summary for summary in last.features if summary.name in names]
    dates = scorer.stored.date_features if scorer.stored else []
    return [replace(s, quantiles=[]) if s.name in dates else s for s in found]


def _sets_a_standard(campaign: Campaign, scorer: Scorer) -> bool:
    """For spend. An experiment does not; and from one unproven model to the next, it swings."""
    steady = campaign.model_id == scorer.model_id or (scorer.stored and scorer.stored.proven)
    return bool(steady) and (campaign.predicted_profit or 0) > 0


def _audience(program: Program) -> str:
    return program.need_audience().source


def _economics(program: Program, budget: float | None) -> tuple[object, ...]:
    return program.arms, program.outcome.value, program.campaign, budget
