"""Borrowed sales, habits and unsubscribes, through `cycle`, in back-to-back campaigns.

uv run --no-dev --group peers python benchmarks/lasting.py borrowed|none|habit|unsubscribes|speed [--seeds 101]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from cases import TEST_ROWS, customers
from harness import sql, workspace
from stage import Stage, program_for
from uplift.decide.assign import plan, randomize
from uplift.decide.economics import Economics, pick
from uplift.decide.forecast import Forecast
from uplift_flows.context import Context
from uplift_flows.scoring.scorer import Scorer
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train
from worlds import World

LATER = {"borrowed": -0.6, "none": 0.0, "habit": 0.4}
UNSUBSCRIBE = -40


class Discount:
    """A tenth off, which works best on those who bought nothing in the last window.

    So a holdout is likelier to be chosen next time. A share `later` of each lift follows in the
    next two windows.
    """

    def __init__(self, n, later, rng):
        X, z, self.habit = customers(rng, n - TEST_ROWS, noise=0)
        self.basket = 60 * np.exp(0.2 * z.spend.to_numpy())
        self.keen = (0.25 + expit(2 * z.discount_share.to_numpy())) / 1.25
        self.base, self.later = 0.12 + 0.3 * expit(self.habit), later
        self.lifts = [np.zeros(n)] * 2
        X["bought"] = rng.random(n) < self.base
        arms = {"ten_off": {"cost": 0.1, "discount": 0.1}}
        self.world = World(
            X,
            self.base * self.basket,
            self.effect,
            0.4,
            arms,
            rng.integers(0, 2, n),
            basket=self.basket,
        )

    def effect(self, _=0):
        return (0.22 * self.keen * np.where(self.world.features.bought, 0.35, 1) * self.basket)[
            :, None
        ]

    def respond(self, arm, rng):
        y = self.world.outcomes(arm, 0, rng)
        self.lifts = [self.lifts[1], self.effect()[:, 0] * arm]
        self.world.baseline = self.base * self.basket + self.later * sum(self.lifts) / 2
        self.world.features["bought"] = y > 0
        return y


def follow(context, kind, seed, n, campaigns, **sections):
    """Each list's size and true lasting profit; and the program's row of `impact`."""
    rng = np.random.default_rng(seed)
    shop = Discount(n, LATER[kind], rng)
    world = shop.world
    program = program_for(world, f"{kind}_{seed}_{len(sections)}", **sections)
    stage, economics = (
        Stage(context, world, program, world.outcomes(world.past, 0, rng), rng),
        Economics.of(program),
    )
    rows = []
    for _ in range(campaigns):
        arm = stage.decide()
        profit = economics.with_later([0, shop.later]).profit(world.baseline, shop.effect())
        rows.append((arm.sum(), pick(profit, arm).sum(dtype="f8")))
        stage.let_pass(orders=shop.respond(arm, rng))
        stage.write("customers", world.features.assign(id=stage.ids), "replace")
    review(context, program.name, stage.now)
    [impact] = sql(
        context.database, f"SELECT * FROM uplift.impact WHERE program = '{program.name}'"
    )
    return pd.DataFrame(rows, columns=["listed", "profit"]), impact


def borrowing(context, args):
    covered = []
    for seed in args.seeds:
        lists, impact = follow(context, args.trial, seed, args.n, 6)
        truth = lists.profit.sum()
        covered.append(impact.lasting_low <= truth <= impact.lasting_high)
        print(
            f"seed {seed}: lists {lists.listed.tolist()}; in the windows {impact.incremental_profit:,.0f}, lasting "
            f"{impact.lasting_profit:,.0f} ({impact.lasting_low:,.0f} to {impact.lasting_high:,.0f}), true {truth:,.0f}",
            flush=True,
        )
        if args.trial != "borrowed":
            without = follow(context, args.trial, seed, args.n, 6, outcome={"follow_days": 0})[0]
            print(
                f"  true profit, over that with no follow-up: {truth / without.profit.sum():.3f}",
                flush=True,
            )
    print(f"covered in {sum(covered)} of {len(covered)}")


def mailing(context, seed, n):
    """Young app users unsubscribe. The history knows nothing of it."""
    rng = np.random.default_rng(seed)
    X, z, habit = customers(rng, n - TEST_ROWS, noise=4)
    base = expit(habit - 2)
    lift = ((1 - base) * 0.12 * expit(2 * z.recency).to_numpy())[:, None]
    leave = 0.001 + 0.03 * ((X.age < 38) & (X.app == 1)).to_numpy()
    world = World(X, base, lambda _: lift, 10, {"mail": {"cost": 0.2}}, rng.integers(0, 2, n))
    sides = {"left": {"source": f"mail_{seed}_left", "time": "at", "value": UNSUBSCRIBE}}
    program = program_for(world, f"mail_{seed}", side_effects=sides)
    return Stage(context, world, program, world.outcomes(world.past, 0, rng), rng), leave


def turn(stage, leave):
    arm, rng = stage.decide(), stage.rng
    left = rng.random(len(arm)) < 0.0005 + leave * arm
    stage.let_pass(left=left, orders=stage.world.outcomes(arm, 0, rng))
    return arm


def unsubscribes(context, args):
    for seed in args.seeds:
        stage, leave = mailing(context, seed, args.n)
        world, program, shares = stage.world, stage.program, []
        truth, economics = (
            Forecast(world.baseline, world.effect(0), UNSUBSCRIBE * leave[:, None]),
            Economics.of(program),
        )
        for _ in range(3):
            arm = turn(stage, leave)
            doubt = Scorer.live(context, program).doubt
            best = randomize(
                plan(stage.ids, truth, economics, program.campaign, (), doubt=doubt), ()
            ).arm
            shares.append(
                pick(truth.profit(economics), arm).sum() / pick(truth.profit(economics), best).sum()
            )
        print(
            f"seed {seed}: of the oracle with the same experiment, by campaign: {np.round(shares, 3)}",
            flush=True,
        )


def speed(context, args):
    from uplift_flows.steps.apply import apply

    stage, leave = mailing(context, args.seeds[0], args.n)
    turn(stage, leave)
    review(context, name := stage.program.name, stage.now)
    seconds = []
    for index in range(6):
        priced = index % 2
        apply(context, stage.program.model_copy(update={} if priced else {"side_effects": {}}))
        started = time.perf_counter()
        train(context, name, as_of=stage.now)
        trained = time.perf_counter()
        target(context, name, stage.now, f"timed {index}")
        seconds.append((priced, trained - started, time.perf_counter() - trained))
        cancel(context, name, f"timed {index}", unsent=True)
    table = (
        pd.DataFrame(seconds, columns=["side effect", "train", "target"])
        .groupby("side effect")
        .median()
    )
    print(table.round(2), (table.loc[1] / table.loc[0]).round(2), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=[*LATER, "unsubscribes", "speed"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--customers", dest="n", type=int, default=100_000)
    arguments = parser.parse_args()
    with workspace(prefect=False) as (_, database):
        trial = {"unsubscribes": unsubscribes, "speed": speed}.get(arguments.trial, borrowing)
        trial(Context(database), arguments)
