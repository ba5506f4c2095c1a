"""How much a few large amounts add to the error of everyone else's predicted effect.

uv run python benchmarks/large_amounts.py [--seeds 101 102 ...] [--data FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import uplift
from uplift.amounts import bounded

CUSTOMERS = 40_000


def errors(seed: int, spread: float) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    X, treated = rng.normal(size=(CUSTOMERS, 6)), rng.integers(0, 2, CUSTOMERS)
    lift, basket = 0.1 * (X[:, 0] > 0) + 0.02 * X[:, 2], np.exp(4 + 0.25 * X[:, 1])
    amount = basket * rng.lognormal(-(spread**2) / 2, spread, CUSTOMERS)
    y = (rng.random(CUSTOMERS) < 0.25 + lift * treated) * amount
    who = rng.permutation(CUSTOMERS)[: CUSTOMERS // 1000]
    cases = {"clean": y, "0.1% at 100 times": y.copy(), "0.1% who all buy, at 100 times": y.copy()}
    cases["0.1% at 100 times"][who] *= 100
    cases["0.1% who all buy, at 100 times"][who] = 100 * amount[who]
    for one, size in zip(who, (1e4, 1e5, 1e9), strict=False):
        cases[f"one of {size:.0e}"] = np.where(np.arange(CUSTOMERS) == one, size, y)

    def error(outcome, cap="auto") -> float:
        found = uplift.UpliftModel(0, cap=cap).fit(X, treated, outcome, 0.5).predict(X)[1]
        return float(np.mean(np.delete(found.to_numpy() - lift * basket, who) ** 2))

    return {name: error(outcome) for name, outcome in cases.items()} | {
        "clean, no cap": error(y, "none")
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(101, 107))
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv")
    args = parser.parse_args()
    for spread in (0.6, 1.0):
        means = pd.DataFrame([errors(seed, spread) for seed in args.seeds]).mean()
        print(
            f"Squared error over the clean one's, log spread {spread}:\n{(means / means['clean']).round(2).to_string()}",
            flush=True,
        )
    rng = np.random.default_rng(0)
    for name, draw in {
        "lognormal, spread 1.5": lambda: rng.lognormal(3, 1.5, 5000),
        "Pareto, index 2.5": lambda: 1 + rng.pareto(2.5, 5000),
    }.items():
        kept = np.mean(
            [
                bounded(y := np.append(draw(), np.zeros(15_000)))[0].sum() / y.sum()
                for _ in range(200)
            ]
        )
        print(f"Share of the mean that is kept, {name}: {kept:.3f}")
    if args.data:
        spend = pd.read_csv(args.data / "hillstrom.csv").spend.to_numpy()
        print(f"Hillstrom's spend, bounded: {bounded(spend)[1]}")
