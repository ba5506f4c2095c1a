"""`uplift serve`: a Prefect server, a deployment per program and flow, and their runner."""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx
import psutil
from filelock import FileLock, Timeout

from uplift.errors import UpliftError
from uplift_db import programs
from uplift_db.database import Database
from uplift_db.embedded import free_port
from uplift_flows import prefect_settings
from uplift_flows.steps.context import Context

OPT_OUT_SECONDS = 15 * 60
_POLL_SECONDS = 5
_logger = logging.getLogger("uplift.serve")


def serve(port: int, work_pool: str | None, ready: Callable[[dict[str, str]], None]) -> None:
    """Run until interrupted. `ready` is told where to log in.

    With a `work_pool`, its workers run the flows, and this only registers and reads opt-outs.
    """
    with Database.from_environment().begin():
        pass
    if url := os.environ.get("PREFECT_API_URL"):
        place = httpx.URL(url).copy_with(userinfo=b"")
        _run(lambda: ready({"url": str(place).rstrip("/").removesuffix("/api")}), None, work_pool)
        return
    with _local_server(port) as (url, server):
        login = str(prefect_settings.password_file())
        _run(lambda: ready({"url": url, "login_file": login}), server, work_pool)


@contextmanager
def _local_server(port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    folder = prefect_settings.folder()
    try:
        lock = FileLock(folder / "serve.lock", timeout=0).acquire()
    except Timeout:
        raise UpliftError(f"uplift serve is already running: {prefect_settings.served()}") from None
    with lock, (folder / "server.log").open("wb") as log:
        if left := prefect_settings.running_server():  # by a serve that was killed
            left[1].kill()
            psutil.wait_procs([left[1]], timeout=10)
        prefect_settings.configure()
        url = f"http://127.0.0.1:{(port := free_port(port))}"
        os.environ.update(PREFECT_API_URL=f"{url}/api", PREFECT_SERVER_EPHEMERAL_ENABLED="false")
        settings = {
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
            "PREFECT_SERVER_UI_API_URL": "/api",
        }
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "--factory",
            "prefect.server.api.server:create_app",
        ]
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            while not _healthy(url):
                if server.poll() is not None:
                    raise UpliftError(f"The Prefect server did not start; see {log.name}.")
                time.sleep(0.2)
            prefect_settings.announce(f"{url}/api", server.pid)
            yield url, server
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(15)
            server.kill()


def _healthy(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/api/health", trust_env=False).is_success
    return False


def _run(
    ready: Callable[[], None], server: subprocess.Popen[bytes] | None, work_pool: str | None
) -> None:
    from uplift_flows import deployments, runtime

    runtime.check_server()
    if work_pool:
        deployments.check_pool(work_pool)
    # The runner's folder has a fixed name, which another user of this machine may own.
    tempfile.tempdir = str(prefect_settings.folder())
    runner = deployments.runner()
    versions: dict[str, programs.Applied] = {}

    def register() -> None:
        with Database.from_environment().begin() as connection:
            found = [programs.get(connection, name) for name in programs.names(connection)]
        for applied in found:
            if versions.get(applied.program.name) != applied:
                for deployment in deployments.for_program(applied, work_pool):
                    if work_pool:
                        deployment.apply()
                    else:
                        runner.add_deployment(deployment)
                versions[applied.program.name] = applied

    def refresh() -> None:
        from uplift_flows.steps.lists import refresh_opt_outs

        for name in list(versions):
            with _surviving(f"Reading the opt-outs of {name!r}"):
                refresh_opt_outs(Context(Database.from_environment()), name)

    def watch() -> None:
        if server and server.poll() is not None and runner.started:
            runner.execute_in_background(runner.astop)
        register()

    register()
    _repeat("Registering programs", watch, _POLL_SECONDS)
    _repeat("Reading opt-outs", refresh, OPT_OUT_SECONDS)
    ready()
    with suppress(KeyboardInterrupt):
        asyncio.run(runner.start())
    if server and server.poll() and server.returncode > 0:
        raise UpliftError("The Prefect server stopped; its log is in UPLIFT_HOME/prefect.")


def _repeat(what: str, work: Callable[[], None], seconds: float) -> None:
    def loop() -> None:
        while True:
            with _surviving(what):
                work()
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()


@contextmanager
def _surviving(what: str) -> Iterator[None]:
    """An outage must not end the schedules."""
    try:
        yield
    except Exception as error:
        _logger.error("%s failed, and will be tried again: %s", what, error)
