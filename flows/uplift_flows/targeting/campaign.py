"""From a proposal and its draw to a stored campaign."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from uplift import archive
from uplift.arrays import Array
from uplift.campaign import series
from uplift.campaign.eligibility import Reason
from uplift.campaign.lifecycle import Campaign, Origin, State
from uplift.decide.assign import Decisions
from uplift.observed import own
from uplift.report.results.campaigns import OPT_OUTS_UNMATCHED, Made, NobodyChosen, Targeted
from uplift_db.database import Connection, clock
from uplift_db.store import campaigns, lists, notices, retention
from uplift_flows.context import Context
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.scoring.outlook import outlook
from uplift_flows.targeting.inspect import held_reason
from uplift_flows.targeting.propose import Proposal
from uplift_flows.targeting.publish import Decided, Publication


def settle(
    context: Context,
    pending: Publication,
    proposal: Proposal,
    decisions: Decisions,
    ledger: Ledger | None,
) -> Callable[[], Targeted]:
    """Put its rows in place. What is returned makes it a campaign, under the program's lock."""
    request, scorer, scores = proposal.request, proposal.scorer, proposal.scores
    if not decisions.arm.any() and not proposal.economics.send[0]:
        pending.withdraw()
        return partial(NobodyChosen, request.program, len(scores))

    def chances(part: slice) -> tuple[Array, Array]:
        every = decisions.chances[decisions.block[part]]
        return own(every, decisions.arm[part]), every

    decided = Decided(
        scorer,
        proposal.economics,
        scores,
        decisions.arm,
        decisions.recommended,
        decisions.rank,
        chances,
        proposal.spool.sizes,
        proposal.granted,
    )
    campaign = _campaign(context, pending.campaign_id, proposal, decisions, decided)
    if ledger:
        campaign = replace(
            campaign, portfolio=ledger.portfolio.name, portfolio_version=ledger.version
        )
    ahead = outlook(scorer, request.settings, scores, np.ones(len(scores), bool))
    unconfirmed = series.unconfirmed(request.past)
    made = Made(
        campaign,
        request.program,
        scorer.cautions(ahead.drift),
        proposal.left_out,
        pure_experiment=not scorer.known_arms,
        opt_outs_unmatched=bool(
            proposal.inputs.n_opt_outs and not proposal.left_out[Reason.OPTED_OUT]
        ),
        after_unconfirmed=unconfirmed.name if unconfirmed else None,
    )
    pending.fill(campaign, decided)
    return partial(
        pending.store,
        made,
        request.past,
        request.state,
        archive.dumps(ahead),
        archive.dumps(proposal.inputs),
        lambda connection: _tidy(connection, proposal, made),
    )


def _campaign(
    context: Context, campaign_id: int, proposal: Proposal, decisions: Decisions, decided: Decided
) -> Campaign:
    request, economics, dates = proposal.request, proposal.economics, proposal.dates
    draft = Campaign(
        campaign_id=campaign_id,
        program=request.program.name,
        program_version=request.version,
        name=request.name,
        model_id=proposal.scorer.model_id,
        state=State.DRAFT,
        origin=Origin.TARGET,
        arms=economics.labels,
        contacts=economics.send,
        channels=request.program.channels,
        as_of=request.moment,
        starts_at=dates.starts_at,
        ends_at=dates.ends_at,
        busy_until=dates.busy_until,
        wave=proposal.wave,
        waves=request.settings.waves,
        n_audience=len(decided.arm),
        n_to_send=int(decided.counts @ economics.send),
        budget=request.settings.budget,
        contact_cost=float(decided.counts @ economics.contact),
        expected_cost=decisions.expected_cost,
        predicted_profit=None if math.isnan(profit := decisions.predicted_profit) else profit,
        prediction_se=decided.prediction_se,
        later_shares=proposal.scorer.later_shares,
        yes_no=request.program.outcome.amount is None,
        held_reason=held_reason(context, proposal, decisions.expected_cost),
    )
    if draft.held or request.settings.approval:
        return draft
    return replace(draft.approve(dates), rehearsal=dates.send_until <= context.database.now())


def _tidy(connection: Connection, proposal: Proposal, made: Made) -> None:
    """What else changes with a new campaign, in its transaction."""
    campaign, name = made.campaign, made.campaign.program
    if made.opt_outs_unmatched:
        notices.put(connection, name, f"list {campaign.name}", OPT_OUTS_UNMATCHED)
    lists.track(connection, name, campaign.program_version, proposal.opt_outs, not campaign.held)
    for other in campaigns.of_program(connection, name):
        if other.held and other.wave == campaign.wave and other.campaign_id < campaign.campaign_id:
            campaigns.save(connection, other.cancel(clock(connection)))
    retention.drop_spent_hashes(connection, name)
