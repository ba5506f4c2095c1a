"""Twelve campaigns in a world whose effects shift halfway: true profit under one budget.

uv run --group peers python benchmarks/loop.py [--seeds 101 102 103]
"""

import argparse
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from harness import workspace
from peers import REGULARISED, causalml_x, lightgbm, numeric
from uplift.decide.assign import plan, randomize
from uplift.decide.economics import Economics
from uplift.simulate.demo_program import FEATURES, WINDOW_DAYS
from uplift_flows.context import Context
from uplift_flows.demo.world import World
from uplift_flows.steps.cycle import cycle

CUSTOMERS, CAMPAIGNS, BUDGET = 60_000, 12, 5000.0
CEILING = "oracle with our holdout and exploration"


def simulate(context: Context, seed: int) -> pd.DataFrame:
    world = World.create(context, CUSTOMERS, seed, BUDGET)
    cafe, history, arm = world.cafe, world.history, world.program.arms["coupon"]
    allowed = np.arange(CUSTOMERS) % 100 > 0  # The others have opted out.
    X, new = numeric(history[FEATURES], cafe.customers[FEATURES])
    # CausalML's propensity model converges only on scaled features.
    X, new = map(StandardScaler().fit(X).transform, (X, new))
    treated, y = (history.arm == "coupon").to_numpy(int), history.bought.to_numpy(float)
    buyer = lightgbm("LGBMClassifier", **REGULARISED).fit(X[treated == 0], y[treated == 0])
    baseline = buyer.predict_proba(new)[:, 1]

    def cost(base, effect):
        return arm.cost + arm.cost_per_conversion * np.clip(base + effect, 0, 1)

    def by_return(base, effect):
        """Expected profit per unit of cost: rivals get the same economics as the product."""
        return world.program.outcome.value * effect / cost(base, effect) - 1

    ranks = {
        "CausalML X, defaults": by_return(baseline, causalml_x(X, treated, y, None)(new)),
        "CausalML X, regularised": by_return(
            baseline, causalml_x(X, treated, y, None, lightgbm(**REGULARISED))(new)
        ),
        "likeliest buyers": baseline,
        "everyone, as far as the budget goes": np.random.default_rng(seed).random(CUSTOMERS),
        "nobody": np.zeros(CUSTOMERS),
    }
    rows, clock = [], datetime(2025, 1, 6, 9, tzinfo=UTC)
    for index in range(CAMPAIGNS):
        effect = cafe.effect if index < CAMPAIGNS // 2 else cafe.shifted_effect
        profit = world.true_profit(effect)
        name = cycle(context, world.program.name, clock).summary().data["target"]["campaign"]
        row = {"uplift": profit[world.send(name, effect)[0]].sum()}
        ceiling = plan(
            np.flatnonzero(allowed),
            cafe.baseline[allowed],
            effect[allowed, None],
            Economics.of(world.program),
            world.program.campaign,
            (seed, index),
        )
        row[CEILING] = profit[allowed][randomize(ceiling, (seed, index)).arm == 1].sum()
        for rival, score in ({"oracle": by_return(cafe.baseline, effect)} | ranks).items():
            order = np.argsort(-score)
            order = order[allowed[order] & (score[order] > 0)]
            row[rival] = profit[
                order[np.cumsum(cost(cafe.baseline, effect)[order]) <= BUDGET]
            ].sum()
        rows.append(row)
        clock += timedelta(days=WINDOW_DAYS + 1)
    table = pd.DataFrame(rows, dtype=float)
    print(f"seed {seed}: verdicts {[review['verdict'] for review in world.reviews()]}")
    print(f"  share of the oracle: {(table.uplift / table.oracle).round(2).tolist()}", flush=True)
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    seeds = parser.parse_args().seeds
    with workspace(prefect=False) as (_, database):
        totals = pd.concat(simulate(Context(database), seed) for seed in seeds).sum()
    shares = (totals / totals["oracle"]).sort_values(ascending=False)
    print(shares.to_string(float_format="{:.1%}".format))
    best = shares.drop(["oracle", CEILING, "uplift"]).max()
    print(f"Regret, to the best rival's: {(1 - shares['uplift']) / (1 - best):.2f}")
