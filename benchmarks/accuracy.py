"""Mean squared error of the effect, and its intervals, beside CausalML, EconML and BCF.

uv run --no-dev --group peers python benchmarks/accuracy.py unseen|family|classic [--seeds 101 102]
"""

import argparse
import time
import zlib
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

import peers
import uplift
from cases import CLASSIC, Case, ihdp
from family import SHAPES, draw
from unseen import UNSEEN

SUITES = {
    "unseen": UNSEEN,
    "family": {f"{SHAPES[i % len(SHAPES)]} {i}": partial(draw, i) for i in range(18)},
    "classic": CLASSIC,
}
memory = Memory(Path(__file__).parents[1] / ".benchmarks", verbose=0)


@memory.cache
def peer_prediction(name, library_version, X, treated, y, share, X_test):
    """With the seconds that its fit took. The version and the data are the cache's key."""
    started = time.perf_counter()
    predict = getattr(peers, name)(X, treated, y, share)
    seconds = time.perf_counter() - started
    return np.atleast_2d(predict(X_test)), seconds


def ours(case: Case):
    known = None if case.share is None else np.where(case.treated, case.share, 1 - case.share)
    model = uplift.UpliftModel(control=0).fit(case.X, case.treated, case.y, known)
    return np.array(
        [f[1] for f in (model.predict(case.X_test), *model.predict_interval(case.X_test))]
    )


def judge(found, effect) -> dict[str, float]:
    figures = {"error": np.mean((found[0] - effect) ** 2)}
    if len(found) == 3:
        missed = np.maximum(found[1] - effect, 0) + np.maximum(effect - found[2], 0)
        figures["cover"] = np.mean(missed == 0)
        figures["interval score"] = np.mean(found[2] - found[1] + 2 / 0.05 * missed)
    return figures


def trial(case: Case, args) -> pd.Series:
    X, X_test = peers.numeric(case.X, case.X_test)
    found = {
        peer.__name__: peer_prediction(
            peer.__name__, version(library), X, case.treated, case.y, case.share, X_test
        )[0]
        for peer, library in peers.PEERS.items()
        if peer.__name__ not in args.without
    }
    if not args.only_peers:
        found["uplift"] = ours(case)
    return pd.DataFrame({name: judge(each, case.effect) for name, each in found.items()}).stack()


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102])
    parser.add_argument("--data", type=Path, help="a folder with ihdp/ihdp_npci_N.csv")
    parser.add_argument("--without", nargs="+", default=[], help="peers to leave out")
    parser.add_argument("--only-peers", action="store_true", help="fill the peers' cache")
    args = parser.parse_args()
    rows = {}
    for name, make in SUITES[args.suite].items():
        started = time.perf_counter()
        rngs = (np.random.default_rng([seed, zlib.crc32(name.encode())]) for seed in args.seeds)
        rows[name] = pd.DataFrame([trial(make(rng), args) for rng in rngs]).mean()
        print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
    if args.data:  # Its replications differ in scale.
        rows["ihdp"] = geometric_mean(
            pd.DataFrame([trial(ihdp(args.data, r), args) for r in range(4, 11)])
        )
    if args.only_peers:
        return
    table = pd.DataFrame(rows).T
    errors, scores = table["error"], table["interval score"].dropna(axis=1)
    ratios = errors.drop(columns="uplift").rdiv(errors["uplift"], axis=0)
    to_best, cover = ratios.max(axis=1), table["cover"].dropna(axis=1)
    shown = ratios.assign(best=to_best).join(cover.add_prefix("cover: "))
    print(shown.to_string(float_format="{:.2f}".format))
    print(f"\nError, to each peer's: {geometric_mean(ratios).round(2).to_dict()}")
    print(f"To the best peer of each case: {geometric_mean(to_best):.2f}")
    print(f"Worst case ({to_best.idxmax()}): {to_best.max():.2f}")
    print(
        f"Intervals cover 88 to 99% in {cover['uplift'].between(0.88, 0.99).sum()} of {len(cover)} cases"
    )
    scores = scores.drop(columns="uplift").rdiv(scores["uplift"], axis=0)
    print(f"Interval score, to each peer's: {geometric_mean(scores).round(2).to_dict()}")


if __name__ == "__main__":
    main()
