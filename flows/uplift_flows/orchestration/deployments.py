"""A program's Prefect deployments, named flow/program.

The program file owns the flow, the program parameter and one schedule. All else that a person
saves in the UI is left as it is.
"""

from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift_flows.orchestration.schedules import OWN_SLUG, cron_schedule

TAG = "uplift"
REVIEW_CRON = "30 */6 * * *"
_OWNED = (
    f"The program file owns the parameter `program` and the schedule `{OWN_SLUG}`: edits to them "
    "are undone, though a pause is kept. Anything else that you save here stays."
)


def check_pool(name: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(name)
        except ObjectNotFound:
            raise UpliftError(f"Prefect has no work pool {name!r}; create it first.") from None


def register(
    flow: Flow[Any, Any],
    program: Program | Portfolio,
    version: int,
    work_pool: str | None,
    opening: list[str],
) -> UUID:
    """Create the deployment, or bring what the program file owns of it up to date."""
    name = program.name
    try:
        with get_client(sync_client=True) as client:
            return _register(client, flow, program, version, work_pool, opening)
    except httpx.HTTPStatusError as error:
        said = error.response.text[:300]
        raise UpliftError(f"Prefect refused the deployment {flow.name}/{name}: {said}") from None


def _register(
    client: SyncPrefectClient,
    flow: Flow[Any, Any],
    program: Program | Portfolio,
    version: int,
    work_pool: str | None,
    opening: list[str],
) -> UUID:
    schema = flow.parameters.model_dump_for_openapi()
    for field in schema["properties"].values():
        # A form starts on the default's type, and for None shows no box to type in.
        if field.get("default", True) is None:
            del field["default"]
    schema["properties"]["program"] |= {"enum": [program.name]}
    owned: dict[str, Any] = {
        "version": str(version),
        "entrypoint": f"{flow.fn.__module__}.{flow.fn.__name__}",
        "parameter_openapi_schema": schema,
    }
    wanted = _wanted_schedule(flow, program)

    def description(scheduled: object) -> str:
        # An update drops the runs that are about to be due, so these get only the lasting link.
        said = opening[:1] if scheduled else opening
        return "\n\n".join([(flow.description or "").splitlines()[0], *said, _OWNED])

    try:
        old = client.read_deployment_by_name(f"{flow.name}/{program.name}")
    except ObjectNotFound:
        return client.create_deployment(
            client.create_flow(flow),
            program.name,
            parameters={"program": program.name},
            tags=[TAG, program.name],
            schedules=[_own(wanted)] if wanted else [],
            work_pool_name=work_pool,
            enforce_parameter_schema=True,
            description=description(wanted),
            **owned,
        )
    if work_pool not in (None, old.work_pool_name):
        owned |= {"work_pool_name": work_pool, "work_queue_name": None}
    saved = {key: value for key, value in old.parameters.items() if key in schema["properties"]}
    tags = list(dict.fromkeys([TAG, program.name, *old.tags]))
    owned |= {"parameters": saved | {"program": program.name}, "tags": tags}
    owned["description"] = description(wanted or old.schedules)
    if any(getattr(old, key) != value for key, value in owned.items()):
        client.update_deployment(old.id, DeploymentUpdate(**owned))
    own = next((each for each in old.schedules if each.slug == OWN_SLUG), None)
    if own and not wanted:
        client.delete_deployment_schedule(old.id, own.id)
    elif own and own.schedule != wanted:
        client.update_deployment_schedule(old.id, own.id, schedule=wanted)
    elif wanted and not own:
        client.create_deployment_schedules(old.id, [_own(wanted)])
    return old.id


def _wanted_schedule(flow: Flow[Any, Any], program: Program | Portfolio) -> CronSchedule | None:
    crons = {"cycle": program.schedule.cron if program.schedule else None, "review": REVIEW_CRON}
    return cron_schedule(cron, program) if (cron := crons.get(flow.name)) else None


def _own(schedule: CronSchedule) -> DeploymentScheduleCreate:
    return DeploymentScheduleCreate(schedule=schedule, active=True, slug=OWN_SLUG)
