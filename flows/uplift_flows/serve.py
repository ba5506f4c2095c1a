"""`uplift serve`: a Prefect server, a deployment per program and flow, and their runners."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import httpx
import psutil
from filelock import FileLock, Timeout

from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift_db.database import Database
from uplift_db.store import portfolios, programs
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.orchestration import prefect_settings
from uplift_flows.orchestration.local_server import LocalServer

if TYPE_CHECKING:
    from uplift_flows.orchestration.overview import Overview

OPT_OUT_SECONDS = 60
_POLL_SECONDS = 5
_RETRY_SECONDS = 15
_HEAVY_RUNS, _QUICK_RUNS = 3, 8
_QUICK = ("cancel", "void")
"""They read no source and fit nothing, and must never queue behind what does."""
_logger = logging.getLogger("uplift.serve")


def serve(port: int, work_pool: str | None, ready: Callable[[dict[str, str]], None]) -> None:
    """Run until interrupted. `ready` is told where to log in.

    With a `work_pool`, its workers run the flows, and this only registers and reads opt-outs.
    """
    Database.from_environment().now()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        server = None
        if url := os.environ.get("PREFECT_API_URL"):
            prefect_settings.configure()
            where = {
                "url": str(httpx.URL(url).copy_with(userinfo=b"")).rstrip("/").removesuffix("/api")
            }
        else:
            server = stack.enter_context(_local_server(port))
            where = {"url": server.url, "login_file": str(prefect_settings.password_file())}
        service = stack.enter_context(_Service(work_pool, stop))
        service.look_for_programs()
        ready(where)
        while not stop.wait(_POLL_SECONDS):
            if server and server.process.poll() is not None:
                raise UpliftError(f"The Prefect server stopped; see {server.log}.")
            _try("Looking for programs", service.look_for_programs)


class _Service:
    """Each program has threads of its own, so that its locks and faults hold up no other."""

    def __init__(self, work_pool: str | None, stop: threading.Event) -> None:
        from uplift_flows.orchestration import deployments, runners, runtime

        runtime.check_server()
        if work_pool:
            deployments.check_pool(work_pool)
        # A runner's folder has a fixed name, which another user of this machine may own.
        tempfile.tempdir = str(prefect_settings.folder())
        self.work_pool, self.stop = work_pool, stop
        self.heavy = runners.Lane("uplift", _HEAVY_RUNS)
        self.quick = runners.Lane("uplift-quick", _QUICK_RUNS)
        self.lanes = [] if work_pool else [self.heavy, self.quick]
        self.registered: dict[str, object] = {}
        self.openings: dict[str, list[str]] = {}
        self.watched: set[str] = set()
        self.drawing = threading.Lock()

    def __enter__(self) -> _Service:
        from uplift_flows.orchestration.relay import relay

        for lane in self.lanes:
            lane.start()
        self._repeat("Relaying events", lambda: relay(Database.from_environment()), _POLL_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        for lane in self.lanes:
            lane.stop()

    def look_for_programs(self) -> None:
        from uplift_flows.orchestration.overview import Overview

        with Database.from_environment().begin() as connection:
            names = programs.names(connection)
            shared = [each.portfolio.name for each in portfolios.every(connection)]
        for name in (name for name in (*names, *shared) if name not in self.watched):
            self.watched.add(name)
            if name in names:
                self._repeat(
                    f"Reading the opt-outs of {name!r}", partial(_refresh, name), OPT_OUT_SECONDS
                )
            self._repeat(f"Registering {name!r}", partial(self._register, name), _POLL_SECONDS)
            self._repeat(
                f"The overview of {name!r}", partial(self._show, Overview(name)), _POLL_SECONDS
            )

    def _show(self, overview: Overview) -> None:
        # Matplotlib's style is global.
        with self.drawing:
            self.openings[overview.name] = overview.refresh(Context(Database.from_environment()))

    def _register(self, name: str) -> None:
        from uplift_flows.flows import FLOWS, PORTFOLIO_FLOWS
        from uplift_flows.orchestration import deployments

        with Database.from_environment().begin() as connection:
            own, shared = programs.find(connection, name), portfolios.find(connection, name)
        applied: tuple[Program | Portfolio, int] | None = (
            (own.program, own.version) if own else None
        )
        applied = (shared.portfolio, shared.version) if shared else applied
        opening = self.openings.get(name, [])
        if applied is None or self.registered.get(name) == (applied, opening):
            return
        refused = []
        for flow in PORTFOLIO_FLOWS if shared else FLOWS:
            try:
                deployment = deployments.register(flow, *applied, self.work_pool, opening)
            except UpliftError as error:
                refused.append(error)
            else:
                (self.quick if flow.name in _QUICK else self.heavy).add(deployment, name)
        if refused:
            raise refused[0]
        self.registered[name] = applied, opening

    def _repeat(self, what: str, work: Callable[[], object], seconds: float) -> None:
        def loop() -> None:
            while not self.stop.is_set():
                self.stop.wait(seconds if _try(what, work) else max(seconds, _RETRY_SECONDS))

        threading.Thread(target=loop, daemon=True).start()


def _refresh(name: str) -> None:
    opt_outs.refresh(Context(Database.from_environment()), name)


def _try(what: str, work: Callable[[], object]) -> bool:
    """An outage must not end the schedules."""
    try:
        work()
    except Exception as error:
        _logger.error("%s failed, and will be tried again: %s", what, error)
        return False
    return True


@contextmanager
def _local_server(port: int) -> Iterator[LocalServer]:
    try:
        lock = FileLock(prefect_settings.folder() / "serve.lock", timeout=0).acquire()
    except Timeout:
        raise UpliftError(f"uplift serve is already running: {prefect_settings.served()}") from None
    with lock:
        if left := prefect_settings.running_server():  # Still stopping, after a serve was killed.
            left[1].kill()
            psutil.wait_procs([left[1]], timeout=10)
        prefect_settings.configure()
        server = LocalServer(port)
        try:
            server.wait()
            prefect_settings.announce(f"{server.url}/api", server.process.pid)
            yield server
        finally:
            server.stop()
