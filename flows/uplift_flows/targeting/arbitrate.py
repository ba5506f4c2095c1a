"""Arbitrate: share out the budget and capacities, before anything is drawn."""

from uplift.decide.assign import Plan, plan
from uplift_flows.targeting.propose import Proposal


def arbitrate(proposal: Proposal) -> Plan:
    request, scores = proposal.request, proposal.scores
    return plan(
        scores.unit,
        proposal.baseline,
        scores.uplift,
        proposal.economics,
        request.settings,
        request.salt,
        scores.key if request.program.cluster else None,
    )
