"""Running a step inside a Prefect flow: tasks, retries, logs, artifacts and events."""

import base64
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event
from prefect.runtime import flow_run
from slugify import slugify

from uplift.errors import UpliftError
from uplift_db.database import Database, Interrupted
from uplift_flows.output import jsonable
from uplift_flows.steps.context import Context, Result

T = TypeVar("T")
RETRY_SECONDS = (1, 4, 15)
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


def execute(name: str, program: str, step: Callable[[Context], Result]) -> dict[str, Any]:
    """Run `step`, again if Postgres interrupts it, and publish what it found."""
    progress = cast(UUID, create_progress_artifact(0.0, description=f"{name} {program}"))
    started = 0

    def stage(title: str, work: Callable[[], T], /) -> T:
        nonlocal started
        if listener := on_stage.get():
            listener(title)
        if started:
            # The number of stages is not known in advance.
            update_progress_artifact(progress, 100 * (1 - 0.7**started), title)
        started += 1
        return _task(title, work)

    def attempt() -> Result:
        return step(Context(Database.from_environment(), stage, flow_run.id))

    result = _task(
        f"{name} {program}",
        attempt,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=list(RETRY_SECONDS),
        retry_condition_fn=lambda _task, _run, state: isinstance(state.data, Interrupted),
    )
    logger = get_run_logger()
    for line in result.lines:
        logger.info("%s", line)
    for warning in result.warnings:
        logger.warning("%s", warning)
    resource = {
        "prefect.resource.id": f"uplift.program.{program}",
        "prefect.resource.name": program,
    }
    for event, payload in result.events:
        emit_event(f"uplift.{event}", resource, payload=jsonable(payload | {"program": program}))
    key = "-".join(filter(None, ["uplift", slugify(program), name]))
    create_markdown_artifact(markdown(f"{name} {program}", result), key, f"Summary of {name}")
    update_progress_artifact(progress, 100.0, f"{name} {program}")
    document: dict[str, Any] = jsonable(result.document())
    return document


def markdown(title: str, result: Result) -> str:
    parts = [f"# {_escape(title)}", *map(_escape, result.lines)]
    parts += [f"**Note:** {_escape(warning)}" for warning in result.warnings]
    if result.charts:
        from uplift.report.canvas import as_png

        # Prefect shows PNG data, but not inline SVG.
        images = (base64.b64encode(as_png(draw())).decode() for draw in result.charts[-3:])
        parts += [f"![chart](data:image/png;base64,{image})" for image in images]
    return "\n\n".join(parts)


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~#!]", lambda found: f"&#{ord(found[0])};", text)


def _task(title: str, work: Callable[[], T], **options: Any) -> T:
    # Prefect walks a task's arguments and result, so large values pass by closure and by box.
    box: list[T] = []
    name = re.sub(r"[/%&<>{}]", "-", title)

    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options)
    def call() -> None:
        box.append(work())

    call()
    return box[-1]
