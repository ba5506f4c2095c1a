"""`cycle` beside another checkout's, such as an earlier release: review, retrain and target.

uv run python benchmarks/released.py CHECKOUT [--shapes ten_arms wide], after `uv sync` there
"""

import argparse
from pathlib import Path

from harness import UPLIFT, Cost, measure, sql, workspace
from shapes import OTHERS, REVIEWED, START, Shape


def cycle(uplift: list, shape: Shape) -> Cost:
    with workspace(uplift=uplift) as (home, database):
        program = shape.create(database, home, "p")
        sql(database, "CREATE TABLE sends (id text, at timestamptz)")
        if uplift is UPLIFT:  # A backdated campaign is learned from only with a log of its sends.
            program.write_text(program.read_text() + '[delivery]\nsource = "sends"\ntime = "at"\n')
        for arguments in (["apply", program], ["train", "p"], ["target", "p", "--as-of", START]):
            measure(*uplift, *arguments)
        sql(
            database,
            f"INSERT INTO sends SELECT customer_id, '{START}' FROM uplift.assignments "
            "WHERE arm <> 'none'",
        )
        cost = measure(*uplift, "cycle", "p", "--as-of", REVIEWED)
        rows = sql(database, "SELECT n_rows FROM uplift.models ORDER BY model_id")
        print(f"  {cost}; its models learned from {[n for (n,) in rows]} rows", flush=True)
        return cost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--shapes", nargs="+", default=["ten_arms", "wide"], choices=OTHERS)
    args = parser.parse_args()
    other = [args.checkout / ".venv/bin/python", "-P", "-m", "uplift_flows"]
    for name in args.shapes:
        theirs, ours = cycle(other, OTHERS[name]), cycle(UPLIFT, OTHERS[name])
        print(f"{name}: {ours.seconds / theirs.seconds:.0%} of its time", flush=True)
