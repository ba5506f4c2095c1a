"""What the benchmarks share: a Postgres and a Prefect server of their own, and a stopwatch."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from uplift_db.database import Database
from uplift_db.postgres import embedded
from uplift_db.postgres.sql import verbatim

UPLIFT = [sys.executable, "-m", "uplift_flows"]


@contextmanager
def workspace(prefect: bool = True, uplift: list = UPLIFT):
    """A new UPLIFT_HOME with the embedded Postgres and, if asked, `uplift serve`."""
    home = Path(tempfile.mkdtemp(prefix="uplift-benchmark-"))
    for name in [name for name in os.environ if name.startswith(("UPLIFT_", "PREFECT_"))]:
        del os.environ[name]
    os.environ["UPLIFT_HOME"] = str(home)
    server = None
    try:
        database = Database.from_environment()
        if prefect:
            server = subprocess.Popen(
                [*uplift, "serve"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            server.stdout.readline()
        yield home, database
    finally:
        if server:
            server.terminate()
            server.wait()
        embedded.destroy(home)
        shutil.rmtree(home)


def sql(database: Database, text: str) -> list:
    with database.store.connect() as connection, connection.begin():
        result = verbatim(connection, text)
        return result.all() if result.returns_rows else []


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, max(self.gigabytes, other.gigabytes))

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s {self.gigabytes:5.2f} GB"


def measure(*command) -> Cost:
    """Wall time, and the peak resident memory of the process with its children."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output)
        while True:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                failed = process.wait(0.1)
                break
        if failed:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()}")
    return Cost(time.perf_counter() - started, peak / 1e9)
