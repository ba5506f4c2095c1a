"""Arbitrate: share out slots, budgets and capacities, before anything is drawn."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from uplift.arrays import Array, scramble
from uplift.campaign.shared import Shared, footprint
from uplift.decide.arbitrate import Bid, arbitrate
from uplift.decide.assign import Plan, plan
from uplift.decide.conditions import EVERY_ARM
from uplift.decide.forecast import Units
from uplift.decide.policy import Policy, need_affordable
from uplift_flows.targeting.propose import Proposal


def own_plan(proposal: Proposal) -> Plan:
    request, scores = proposal.request, proposal.scores
    return plan(
        scores.unit,
        proposal.forecast,
        proposal.economics,
        request.settings,
        request.salt,
        scores.key if request.program.cluster else None,
        scores.conditions if proposal.granted is None else proposal.granted,
        proposal.scorer.doubt,
    )


def refuse_dear_control(proposal: Proposal) -> None:
    """Before it bids, so that the refusal is its own and not the whole round's."""
    economics, settings = proposal.economics, proposal.request.settings
    control = economics.cost(proposal.baseline, proposal.scores.uplift)[0].sum(dtype=np.float64)
    need_affordable(economics.labels[0], control, settings.budget)


def share_out(proposals: Sequence[Proposal], shared: Shared, budget: float) -> list[Proposal]:
    """Each with the arms and the budget that it may use, so that together they keep the limits."""
    if not proposals or not (shared.portfolio.caps or budget < math.inf):
        return list(proposals)
    keys = [shared.key(proposal.scores.ids) for proposal in proposals]
    every = np.concatenate(keys)
    drawn = scramble(every, shared.portfolio.name, proposals[0].request.name)
    order = np.argsort(drawn)
    first = np.append(True, np.diff(drawn[order]) != 0)
    place = np.empty(len(every), np.int32)
    place[order] = np.cumsum(first, dtype=np.int32) - 1
    room = shared.room(every[order[first]])
    del every, drawn, order, first
    places = np.split(place, np.cumsum([len(key) for key in keys])[:-1])
    bids = [_bid(*each, shared) for each in zip(proposals, places, strict=True)]
    return [
        replace(proposal, request=proposal.request.within(grant.budget), granted=grant.allowed)
        for proposal, grant in zip(proposals, arbitrate(bids, room, budget), strict=True)
    ]


def _bid(proposal: Proposal, places: Array, shared: Shared) -> Bid:
    program, scores, economics = proposal.request.program, proposal.scores, proposal.economics
    allowed = np.full(len(scores), EVERY_ARM) if scores.conditions is None else scores.conditions
    units = Units.of(proposal.forecast, economics, allowed)
    cluster = pd.factorize(scores.unit, sort=True)[0] if program.cluster else None
    if cluster is not None:  # Members bid alike, so that a cluster tends to win or lose whole.
        units = units.clustered(cluster).per_customer().take(cluster)
    uses = footprint(shared.portfolio.caps, program.contacts, program.channels)
    return Bid(
        Policy(units, economics, proposal.request.settings, doubt=proposal.scorer.doubt),
        places,
        np.maximum(uses - uses[:, :1], 0),
        cluster,
    )
