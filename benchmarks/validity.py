"""Whether the model's claims hold, by repetition and on Hillstrom's real experiment.

uv run --no-dev --group peers python benchmarks/validity.py null|coverage|hillstrom [--data FOLDER]
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import uplift
from accuracy import peer_prediction
from peers import PEERS, bcf, numeric

RUNS, SPLITS = 200, 20
CONTROL, WOMENS = "No E-Mail", "Womens E-Mail"


def world(seed: int, confounded: bool):
    rng = np.random.default_rng([seed, confounded])
    X = rng.normal(size=(3000, 6))
    base = expit(-1 + 0.8 * X[:, 0] + 0.5 * np.abs(X[:, 1]) + 0.3 * X[:, 0] * X[:, 2])
    e = expit(0.7 * X[:, 0] + 0.5 * (X[:, 1] > 0.5) - 0.3) if confounded else 0.5
    effect = 0.2 * (1 - base) * (X[:, 3] > 0) if confounded else np.full(len(X), 0.03)
    treated = (rng.random(len(X)) < e).astype(int)
    return X, treated, rng.random(len(X)) < base + treated * effect, effect.mean()


def null(_: Path) -> None:
    fits = (uplift.UpliftModel(0).fit(*world(seed, False)[:3], 0.5) for seed in range(RUNS))
    print(f"Flat effect, Qini above zero: {np.mean([f.evidence_.proven for f in fits]):.1%}")


def coverage(_: Path) -> None:
    covered = []
    for seed in range(RUNS):
        *data, truth = world(seed, True)
        arm = uplift.UpliftModel(0).fit(*data).evidence_.arms[0]
        covered.append(
            [found.low <= truth <= found.high for found in (arm.doubly_robust, arm.naive)]
        )
    print(
        "Confounded, covered: doubly robust {:.1%}, naive {:.1%}".format(*np.mean(covered, axis=0))
    )


def hillstrom(folder: Path) -> None:
    data = pd.read_csv(folder / "hillstrom.csv").query("segment in (@CONTROL, @WOMENS)")
    X = data[["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]]
    treated = (data.segment == WOMENS).to_numpy(int)
    tops, areas = [], []
    for seed in range(SPLITS):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(data)), 2)
        for outcome in ("visit", "spend"):
            y = data[outcome].to_numpy(float)
            model = uplift.UpliftModel(0).fit(X.iloc[train], treated[train], y[train], "randomized")
            score = model.predict(X.iloc[test])[1].to_numpy()
            top = np.argsort(-score, kind="stable")[: int(0.3 * len(test))]
            rows = test[top]
            realized = y[rows][treated[rows] == 1].mean() - y[rows][treated[rows] == 0].mean()
            tops.append({"outcome": outcome, "predicted": score[top].mean(), "realized": realized})
            if outcome == "visit":
                fit_on, new = numeric(X.iloc[train], X.iloc[test])
                scores = {"uplift": score} | {
                    peer.__name__: peer_prediction(
                        peer.__name__, version(library), fit_on, treated[train], y[train], 0.5, new
                    )[0][0]
                    for peer, library in PEERS.items()
                    if peer is not bcf
                }
                areas.append(
                    {
                        k: uplift.evaluate(v, treated[test], y[test], 0).qini.estimate
                        for k, v in scores.items()
                    }
                )
    means = pd.DataFrame(tops).groupby("outcome").mean()
    print(means.assign(ratio=means.predicted / means.realized))
    print(pd.DataFrame(areas).agg(["mean", "sem"]).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (null, coverage, hillstrom)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv")
    args = parser.parse_args()
    parts[args.part](args.data)
