"""Mean squared error of the effect, beside CausalML and EconML.

uv run --group peers python benchmarks/accuracy.py [--seeds 101 102] [--data FOLDER]
"""

import argparse
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

import uplift
from cases import DEVELOPMENT, HELD_BACK, Case, ihdp
from peers import PEERS, numeric

# A peer's result depends only on the data, which is the cache's key.
memory = Memory(Path(__file__).parents[1] / ".benchmarks", verbose=0)


@memory.cache
def peer_prediction(name, X, treated, y, share, X_test):
    return PEERS[name](X, treated, y, share)(X_test)


def errors(case: Case, only_peers: bool) -> dict[str, float]:
    X, X_test = numeric(case.X, case.X_test)
    found = {
        name: peer_prediction(name, X, case.treated, case.y, case.share, X_test) for name in PEERS
    }
    if not only_peers:
        known = None if case.share is None else np.where(case.treated, case.share, 1 - case.share)
        model = uplift.UpliftModel(control=0).fit(case.X, case.treated, case.y, known)
        found["uplift"] = model.predict(case.X_test)[1].to_numpy()
    return {name: float(np.mean((values - case.effect) ** 2)) for name, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--data", type=Path, help="a folder with ihdp/ihdp_npci_N.csv")
    parser.add_argument("--develop", action="store_true", help="leave out the held-back cases")
    parser.add_argument("--only-peers", action="store_true", help="fill the peers' cache")
    args = parser.parse_args()
    rows = {}
    for name, make in (DEVELOPMENT if args.develop else DEVELOPMENT | HELD_BACK).items():
        started = time.perf_counter()
        rngs = (np.random.default_rng([seed, zlib.crc32(name.encode())]) for seed in args.seeds)
        rows[name] = pd.DataFrame([errors(make(rng), args.only_peers) for rng in rngs]).mean()
        print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
    if args.data:
        replications = range(1, 4) if args.develop else range(4, 11)
        runs = pd.DataFrame([errors(ihdp(args.data, r), args.only_peers) for r in replications])
        rows["ihdp"] = np.exp(np.log(runs).mean())  # its replications differ in scale
    if args.only_peers:
        return
    table = pd.DataFrame(rows).T
    ratios = table[list(PEERS)].rdiv(table["uplift"], axis=0)
    table["to best peer"] = ratios.max(axis=1)
    print(table.to_string(float_format="{:.3g}".format))
    by_peer = np.exp(np.log(ratios).mean())
    print(f"\nTo the strongest single peer ({by_peer.idxmax()}): {by_peer.max():.2f}")
    print(f"To the best peer of each case: {np.exp(np.log(table['to best peer']).mean()):.2f}")
    print(f"Worst case ({table['to best peer'].idxmax()}): {table['to best peer'].max():.2f}")


if __name__ == "__main__":
    main()
