"""Running a step inside a Prefect flow: tasks, retries, logs, artifacts and events."""

import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Flow, get_client, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from slugify import slugify

from uplift.errors import Interrupted, UpliftError, disk_errors
from uplift.events import Event
from uplift.jsonable import jsonable
from uplift.report import markdown
from uplift.report.results.summary import Result, Summary
from uplift_db.database import Database
from uplift_db.store import notices
from uplift_flows.context import Context
from uplift_flows.orchestration import local_server
from uplift_flows.orchestration.deployments import TAG
from uplift_flows.orchestration.relay import relay, send_directly
from uplift_flows.orchestration.schedules import ticks

RETRY_SECONDS = (1, 4, 15)
_UNATTENDED = ("cycle", "review")
"""The flows that run on a schedule. Their failure stays in the report until they next succeed."""
on_stage: ContextVar[Callable[[str], None] | None] = ContextVar("on_stage", default=None)
"""Told the name of each stage as it starts, so that a command can show progress."""


def check_server() -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_flows(limit=1)
        except httpx.HTTPError as error:
            place = client.api_url.copy_with(userinfo=b"")
            refused = isinstance(error, httpx.HTTPStatusError)
            cause = f"it answered {error.response.status_code}" if refused else str(error)  # type: ignore[attr-defined]
            raise UpliftError(
                f"Cannot use the Prefect server at {place}: {cause}. Check PREFECT_API_URL and "
                "its password or key."
            ) from None


class _Flow[**P](Flow[P, dict[str, Any]]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Prefect would start one too, but anew for each process, and it outlives a kill.
        if server := local_server.in_background():
            local_server.wait_for(*server)
        return super().__call__(*args, **kwargs)


def flow[**P](function: Callable[P, dict[str, Any]]) -> Flow[P, dict[str, Any]]:
    return _Flow(function, flow_run_name=f"{function.__name__} {{program}}", persist_result=False)


def deployed_run() -> tuple[FlowRun, DeploymentResponse] | None:
    """This run and its deployment, if it came from one."""
    current = FlowRunContext.get()
    if not (current and (run := current.flow_run) and run.deployment_id):
        return None
    with get_client(sync_client=True) as client:
        return run, client.read_deployment(run.deployment_id)


def execute(name: str, program: str, step: Callable[[Context], Result]) -> dict[str, Any]:
    """Run `step`, again if Postgres interrupts it, and publish what it found."""
    title = f"{name} {program}"
    progress = cast(UUID, create_progress_artifact(0.0, description=title))
    started = 0

    def stage[T](title: str, work: Callable[[], T], /) -> T:
        nonlocal started
        if listener := on_stage.get():
            listener(title)
        if started:
            # The number of stages is not known in advance.
            update_progress_artifact(progress, 100 * (1 - 0.7**started), title)
        started += 1
        return _task(title, work)

    def attempt() -> Summary:
        _refuse_other_program(program)
        with disk_errors():
            return step(Context(Database.from_environment(), stage, flow_run.id, ticks)).summary()

    def conclude(summary: Summary, *events: Event) -> None:
        named = f"{title}: {summary.outcome}" if summary.outcome else title
        _announce(program, name, *events)
        key = "-".join(filter(None, ["uplift", slugify(program), name]))
        create_markdown_artifact(markdown.of_summary(named, summary), key, f"Summary of {name}")
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(UUID(flow_run.id), named[:200])

    try:
        summary = _task(
            title,
            attempt,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=list(RETRY_SECONDS),
            retry_condition_fn=lambda _task, _run, state: isinstance(state.data, Interrupted),
        )
    except Exception as error:
        cause = str(error) if isinstance(error, UpliftError) else "See its logs."
        failed = Event("run.failed", program, f"{title} failed. {cause}", {"flow": name})
        conclude(Summary(lines=[failed.message], outcome="failed"), failed)
        raise
    logger = get_run_logger()
    for line in summary.lines:
        logger.info("%s", line)
    for warning in summary.warnings:
        logger.warning("%s", warning)
    conclude(summary)
    update_progress_artifact(progress, 100.0, title)
    document: dict[str, Any] = jsonable(summary.document())
    return document


def _refuse_other_program(program: str) -> None:
    """The form does too, but only while Prefect enforces the deployment's schema."""
    deployment = found[1] if (found := deployed_run()) else None
    if deployment and {TAG, deployment.name} <= {*deployment.tags} and deployment.name != program:
        raise UpliftError(
            f"This deployment acts on {deployment.name!r} only, not on {program!r}. Use that "
            "program's own."
        )


def _announce(program: str, name: str, *events: Event) -> None:
    """Relay the outbox. What cannot be relayed now stays there for the next run, or `serve`."""
    with suppress(UpliftError, httpx.HTTPError):
        try:
            context = Context(Database.from_environment(), flow_run_id=flow_run.id)
            context.emit(*events)
            if name in _UNATTENDED:
                with context.database.begin() as connection:
                    notices.put(
                        connection, program, f"run {name}", events[0].message if events else None
                    )
        except UpliftError:  # With no store, there is no outbox.
            send_directly(events, flow_run.id)
            raise
        relay(context.database)


def _task[T](title: str, work: Callable[[], T], **options: Any) -> T:
    # Prefect walks a task's arguments and result, so large values pass by closure and by box.
    box: list[T] = []
    name = re.sub(r"[/%&<>{}]", "-", title)

    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options)
    def call() -> None:
        box.append(work())

    call()
    return box[-1]
