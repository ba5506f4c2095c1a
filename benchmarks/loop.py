"""Campaign after campaign in several worlds: true profit, as a share of an oracle's.

uv run --no-dev --group peers python benchmarks/loop.py [--worlds cafe gym] [--seeds 101] [--customers N]
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

from harness import sql, workspace
from rivals import TUNINGS, best_arms
from stage import Stage, program_for
from uplift.decide.economics import Economics, pick
from uplift_flows.context import Context
from worlds import WORLDS

SETTINGS = {"auto": {}, "fixed": {"holdout": 0.1, "explore": 0.05}}
memory = Memory(Path(__file__).parents[1] / ".benchmarks", verbose=0)


def create(name, seed, size):
    """The same customers and history for every player."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    world = WORLDS[name](rng, **size)
    past_y = None if world.past is None else world.outcomes(world.past, 0, rng)
    return world, Economics.of(program_for(world, name)), past_y, rng


def play(world, economics, rng, decide, learn):
    """Each campaign's true profit."""
    earned = []
    for index in range(world.campaigns):
        arm = decide(index)
        earned.append(
            pick(economics.profit(world.baseline, world.effect(index)), arm).sum(dtype="f8")
        )
        learn(arm, world.outcomes(arm, index, rng))
    return np.array(earned)


def oracle(*which):
    world, economics, _, rng = create(*which)

    def decide(index):
        return best_arms(economics, world.baseline, world.effect(index), world.budget)

    return play(world, economics, rng, decide, lambda *_: None)


@memory.cache
def rival(kind, tuning, *which):
    world, economics, past_y, rng = create(*which)
    player = kind(world, economics, past_y, rng, **tuning)
    return play(world, economics, rng, lambda _: player.decide(), player.learn)


def product(context, settings, *which):
    world, economics, past_y, rng = create(*which)
    program = program_for(world, f"{which[0]}_{which[1]}_{settings}", campaign=SETTINGS[settings])
    stage = Stage(context, world, program, past_y, rng)
    earned = play(
        world, economics, rng, lambda _: stage.decide(), lambda _, y: stage.let_pass(orders=y)
    )
    verdicts = (
        f"SELECT verdict FROM uplift.reviews WHERE program = '{program.name}' ORDER BY starts_at"
    )
    print(f"{program.name}: {(earned / oracle(*which)).round(2).tolist()}")
    print("  " + " ".join(verdict for (verdict,) in sql(context.database, verdicts)), flush=True)
    return earned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", default=list(WORLDS), choices=WORLDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    parser.add_argument("--players", nargs="+", default=[*SETTINGS, *TUNINGS])
    parser.add_argument("--customers", dest="n", type=int)
    parser.add_argument("--campaigns", type=int, help="of the café")
    args = parser.parse_args()
    size = {key: value for key in ("n", "campaigns") if (value := getattr(args, key))}
    shares = {}
    with workspace(prefect=False) as (_, database):
        for name in args.worlds:
            runs = [(name, seed, size) for seed in args.seeds]
            totals = {
                player: sum(product(Context(database), player, *run).sum() for run in runs)
                if player in SETTINGS
                else max(
                    sum(rival(*tuned, *run).sum() for run in runs) for tuned in TUNINGS[player]
                )
                for player in args.players
            }
            shares[name] = pd.Series(totals) / sum(oracle(*run).sum() for run in runs)
            print(name, shares[name].round(3).to_dict(), flush=True)
    table = pd.DataFrame(shares).T
    print(table.to_string(float_format="{:.1%}".format))
    if {"auto", *TUNINGS} <= {*table}:
        regret = (1 - table["auto"]) / (1 - table[list(TUNINGS)].max(axis=1))
        print(f"Regret, to the best rival's: {regret.round(2).to_dict()}")
        print(f"Geometric mean: {np.exp(np.log(regret).mean()):.2f}")


if __name__ == "__main__":
    main()
