"""Kill the flow, cut its connections or crash Postgres at random moments, while a reader polls.

uv run python benchmarks/faults.py [--runs 108]
"""

import argparse
import itertools
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import UPLIFT, sql, workspace
from shapes import Shape
from uplift.errors import UpliftError
from uplift.program.reading import read_definition
from uplift_db.database import Database
from uplift_db.postgres import embedded
from uplift_flows.context import Context
from uplift_flows.steps.apply import apply
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train

STEPS, FAULTS = ("train", "target", "review", "claim"), ("kill", "cut", "crash")


class Trial:
    """One program, whose every list must hold the whole audience.

    Its backdated campaigns are rehearsals and stay out of training, so every trial costs the same.
    """

    def __init__(self, home: Path, database: Database, audience: int = 60_000) -> None:
        self.home, self.database, self.audience = home, database, audience
        self.context, self.clock = Context(database), datetime(2001, 1, 1, tzinfo=UTC)
        self.program = read_definition(
            Shape(3000, audience, numbers=5).create(database, home, "faults")
        )
        apply(self.context, self.program)
        train(self.context, "faults")
        self.seen: Counter[tuple] = Counter()
        self.lengths: dict[str, float] = {}

    def poll(self, stop: threading.Event) -> None:
        query = "SELECT count(*) FROM uplift.targeting WHERE program = 'faults' GROUP BY campaign"
        while not stop.wait(0.05):
            with suppress(UpliftError):
                self.seen[tuple(row[0] for row in sql(self.database, query))] += 1

    def run(self, step: str, fault: str | None, moment: float = 0) -> list[str]:
        """Strike at this share of the step's usual length; returns what went wrong."""
        self.clock += timedelta(days=15)
        name = self.clock.date().isoformat()
        if step == "review":
            target(self.context, "faults", self.clock)
        options = {
            "train": [],
            "target": ["--as-of", self.clock.isoformat()],
            "review": ["--campaign", name],
        }
        command = [*UPLIFT, step, "faults", *options[step]]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as flow:
            flow.stderr.readline()  # Its first stage has begun.
            started = time.perf_counter()
            if fault:
                time.sleep(moment * self.lengths[step])
                self.strike(fault, flow)
            said = flow.stderr.read()
        self.lengths.setdefault(step, time.perf_counter() - started)
        problems = ["a traceback"] * ("Traceback" in said)
        if flow.returncode and subprocess.run(command, capture_output=True, check=False).returncode:
            problems.append("the next run failed")
        problems += ["no retry"] * (fault != "kill" and flow.returncode != 0)
        return problems + self.audit(step, name)

    def strike(self, fault: str, flow: subprocess.Popen) -> None:
        if fault == "kill":
            flow.kill()
        elif fault == "cut":
            sql(
                self.database,
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name = 'uplift' "
                "AND pid <> pg_backend_pid()",
            )
        else:
            embedded.stop(self.home, "immediate")
            embedded.start(self.home)

    def audit(self, step: str, name: str) -> list[str]:
        def count(view: str, where: str = f"campaign = '{name}'") -> int:
            return sql(
                self.database,
                f"SELECT count(*) FROM uplift.{view} WHERE program = 'faults' AND {where}",
            )[0][0]

        checks = {
            "a partial list was seen": set(self.seen) - {(), (self.audience,)},
            "not one live model": count("models", "live") != 1,
            "not one campaign": step != "train" and count("campaigns") != 1,
            "not every customer once": step != "train" and count("assignments") != self.audience,
            "a lost review": step == "review" and not (count("reviews") and count("review_groups")),
        }
        if event := {"target": "campaign.published", "review": "review."}.get(step):
            checks["a lost event"] = not self.reaches_prefect(event, name)
        if step == "target":
            review(self.context, "faults", campaign=name)  # Its frozen chunks must be whole too.
        return [problem for problem, found in checks.items() if found]

    def reaches_prefect(self, event: str, campaign: str) -> bool:
        """Whether it does, once the outbox is relayed as `serve` would."""
        from uplift_flows.orchestration import prefect_settings

        prefect_settings.configure()
        from prefect import get_client

        from uplift_flows.orchestration.relay import relay

        query = {"filter": {"event": {"prefix": [f"uplift.{event}"]}}}
        for _ in range(100):
            with suppress(UpliftError), get_client(sync_client=True) as client:
                relay(self.database)
                found = client.request("POST", "/events/filter", json=query).json()["events"]
                if any(each["payload"].get("campaign") == campaign for each in found):
                    return True
            time.sleep(1)
        return False

    def claim(self, fault: str, moment: float) -> list[str]:
        """Strike a sender that notes each row in the transaction that claims it."""
        self.clock += timedelta(days=15)
        listed = target(self.context, "faults", campaign=f"claimed {self.clock:%F}").campaign
        sql(self.database, "DROP TABLE IF EXISTS sent; CREATE TABLE sent (customer_id text)")
        command = [
            sys.executable,
            Path(__file__).with_name("sender.py"),
            self.database.store.url,
            "faults",
            "200",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as sender:
            for _ in range(1 + int(moment * listed.n_to_send / 200)):
                sender.stdout.readline()
            self.strike(fault, sender)
            sender.stdout.read()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        [counts] = sql(self.database, "SELECT count(*), count(DISTINCT customer_id) FROM sent")
        cancel(self.context, "faults", listed.name, unsent=True, force=True)
        return [] if set(counts) == {listed.n_to_send} else ["not every customer claimed once"]


def run_trials(trial: Trial, cases: list[tuple[str, str]], seed: int) -> list[str]:
    rng, stop, failures = random.Random(seed), threading.Event(), []
    reader = threading.Thread(target=trial.poll, args=(stop,))
    reader.start()
    try:
        for step in dict.fromkeys(step for step, _ in cases if step != "claim"):
            failures += trial.run(step, None)
        for step, fault in cases:
            moment = rng.random()
            problems = (
                trial.claim(fault, moment) if step == "claim" else trial.run(step, fault, moment)
            )
            print(f"{step} {fault} at {moment:.2f}: {problems or 'ok'}", flush=True)
            failures += [f"{step} {fault}: {problem}" for problem in problems]
    finally:
        stop.set()
        reader.join()
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=108)
    runs = parser.parse_args().runs
    with workspace() as (home, database):
        trial = Trial(home, database)
        cases = list(itertools.islice(itertools.cycle(itertools.product(STEPS, FAULTS)), runs))
        failures = run_trials(trial, cases, seed=0)
    print(f"{runs} runs, {trial.seen.total():,} reads, {len(failures)} failures: {failures}")
    raise SystemExit(bool(failures))
