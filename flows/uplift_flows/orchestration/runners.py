"""Prefect runners that outlive an outage of the server."""

import asyncio
import logging
import threading
from uuid import UUID

from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner

_PAUSE_SECONDS = 3
_logger = logging.getLogger("uplift.serve")


class _Registered(RunnerDeployment):
    """A runner applies what it is given, which would undo what people saved in the UI."""

    registered_as: UUID

    async def aapply(self, *_: object, **__: object) -> UUID:
        return self.registered_as


class Lane:
    """Runs some deployments, at most `limit` at once, in a thread of its own."""

    def __init__(self, name: str, limit: int) -> None:
        self._name, self._limit = name, limit
        self._deployments: dict[UUID, str] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)

    def add(self, deployment: UUID, name: str) -> None:
        self._deployments = self._deployments | {deployment: name}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=40)

    def _keep_running(self) -> None:
        while not self._stopping.is_set():
            try:
                asyncio.run(self._run())
            except Exception as error:  # A runner gives up after a few failed polls.
                _logger.error("Lost the Prefect server, and will try again: %s", error)
                self._stopping.wait(_PAUSE_SECONDS)

    async def _run(self) -> None:
        # Left active on shutdown, the schedules show a missed run as late, and it runs on restart.
        runner = Runner(
            self._name,
            _PAUSE_SECONDS,
            prefetch_seconds=0,
            limit=self._limit,
            pause_on_shutdown=False,
        )
        running, added = asyncio.create_task(runner.start(webserver=False)), set[UUID]()
        while not running.done():
            for deployment, name in self._deployments.items():
                if deployment not in added:
                    await runner.aadd_deployment(
                        _Registered(name=name, flow_name=None, registered_as=deployment)
                    )
                    added.add(deployment)
            if self._stopping.is_set() and runner.started:
                await runner.astop()
            await asyncio.wait([running], timeout=0.2)
        await running
