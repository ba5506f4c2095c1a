"""`uplift demo`: the whole loop on a simulated café chain, through the real flows."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np

from uplift.report.results.summary import Summary
from uplift.simulate.demo_program import WINDOW_DAYS
from uplift_db.database import Database
from uplift_flows.context import Context
from uplift_flows.demo.world import World
from uplift_flows.steps.report import report

CUSTOMERS = 60_000
PAST_CAMPAIGNS = 2


def demo(database: Database, progress: Callable[[str], None]) -> Summary:
    from uplift_flows import flows

    context = Context(database)
    progress("simulate a café chain")
    world = World.create(context, CUSTOMERS, seed=7)
    name, cafe = world.program.name, world.cafe
    step = timedelta(days=WINDOW_DAYS + 1)
    clock = database.now() - PAST_CAMPAIGNS * step
    effects = flows.train(name)["effects"]["coupon"]
    campaigns: list[dict[str, Any]] = []
    for _ in range(PAST_CAMPAIGNS):
        campaign = flows.cycle(name, clock)["target"]["campaign"]
        contacted, recommended = world.send(campaign, cafe.effect)
        campaigns.append({"campaign": campaign, "true_lift": cafe.effect[recommended].mean()})
        clock += step
    current = flows.cycle(name)["target"]
    flows.score(name)
    progress("write the report")
    path = report(context, name).path

    contacted = world.assignments(current["campaign"])[0]
    profit = world.true_profit(cafe.effect)
    likeliest = np.argsort(-cafe.baseline)[: contacted.sum()]
    reviews = {row["campaign"]: row for row in world.reviews()}
    data = {
        "program": name,
        "naive": effects["naive"]["estimate"],
        "adjusted": effects["doubly_robust"]["estimate"],
        "true_effect": cafe.effect.mean(),
        "campaigns": [row | reviews[row["campaign"]] for row in campaigns],
        "n_to_send": current["n_to_send"],
        "true_profit": {
            "uplift": profit[contacted].sum(),
            "everyone": profit.sum(),
            "likeliest_buyers": profit[likeliest].sum(),
        },
        "report": path,
    }
    return Summary(data, _screen(data))


def _screen(data: dict[str, Any]) -> list[str]:
    def points(value: float) -> str:
        return f"{100 * value:+.1f}"

    def reviewed(row: dict[str, Any]) -> str:
        predicted, realized, low, high, true = (
            points(row[key])
            for key in ("predicted_lift", "realized_lift", "lift_low", "lift_high", "true_lift")
        )
        measured = f"{realized} ({low} to {high})"
        return f"  {row['campaign']:12}{predicted:>9}   {measured:24}{true:>5}   {row['verdict']}"

    name, profit = data["program"], data["true_profit"]
    return [
        f"A café chain of {CUSTOMERS:,} customers, whose past coupons went mostly to regulars.",
        "",
        "What does a coupon do to the chance of buying, in points?",
        f"  naive {points(data['naive'])}    adjusted {points(data['adjusted'])}    "
        f"true {points(data['true_effect'])}",
        "",
        "Lift among targeted customers, in points",
        f"  {'campaign':12}{'predicted':>9}   {'realized (95%)':24}{'true':>5}   verdict",
        *map(reviewed, data["campaigns"]),
        "",
        f"True extra profit of today's list of {data['n_to_send']:,}",
        f"  {'uplift, holdout and exploration included':44}{profit['uplift']:>+9,.0f}",
        f"  {'as many of the likeliest buyers':44}{profit['likeliest_buyers']:>+9,.0f}",
        f"  {'everyone':44}{profit['everyone']:>+9,.0f}",
        "",
        f"Report: {data['report']}",
        "Next:",
        '  uplift db query "SELECT campaign, customer_id, arm FROM uplift.targeting',
        f"                   WHERE program = '{name}' AND send LIMIT 10\"",
        "  uplift serve         the Prefect UI",
        "  uplift init --help   your own tables",
    ]
