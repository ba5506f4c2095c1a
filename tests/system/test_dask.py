import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from distributed import Client

from support import day, eventually, running
from uplift_db.postgres import snapshot
from uplift_db.postgres.embedded import free_port
from uplift_flows.steps.target import target

DECISIONS = "SELECT customer_id, arm, probability, uplift, rank FROM uplift.assignments ORDER BY 1"


def test_two_workers_decide_as_one_machine_does_even_if_one_is_killed(shop, monkeypatch):
    shop.open(2000).trained(campaign={"budget": 5000})
    shop.sql(
        "INSERT INTO customers SELECT i, i, random() - 0.5, random() FROM generate_series(2001, 30000) i"
    )
    shop.run(target, day(0), "c")
    local = shop.sql(DECISIONS)
    shop.sql("DELETE FROM uplift._campaigns")

    dask, quiet = [sys.executable, "-m", "dask"], {"stderr": subprocess.DEVNULL}
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    monkeypatch.setenv("UPLIFT_DASK_ADDRESS", address)
    monkeypatch.setattr(snapshot, "_BATCH_BYTES", 10_000)  # Many shards.
    with ExitStack() as stack:
        stack.enter_context(running([*dask, "scheduler", *loopback, "--port", str(port)], **quiet))
        worker = [*dask, "worker", address, *loopback, "--nthreads", "1", "--no-nanny"]
        workers = [stack.enter_context(running(worker, **quiet)) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=90))
        client.wait_for_workers(2, timeout=90)
        run = stack.enter_context(ThreadPoolExecutor(1)).submit(shop.run, target, day(0), "c")

        def done():
            return client.run(lambda dask_worker: dask_worker.state.executed_count).values()

        eventually(lambda: run.done() or min(done()) > 0, pause=0.01)
        assert not run.done()
        workers[0].kill()
        run.result()
    assert shop.sql(DECISIONS).equals(local)
