"""A program's Prefect deployments, named flow/program."""

from typing import Any

from uplift.errors import UpliftError
from uplift_db.programs import Applied
from uplift_flows import flows

# isort: split
from prefect import Flow, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

REVIEW_CRON = "30 */6 * * *"
FLOWS: list[Flow[Any, Any]] = [
    flows.cycle,
    flows.review,
    flows.train,
    flows.score,
    flows.target,
    flows.record,
    flows.approve,
    flows.cancel,
]


def runner() -> Runner:
    # Left active on shutdown, the schedules show a missed run as late, and it runs on restart.
    return Runner("uplift", query_seconds=3, prefetch_seconds=0, limit=3, pause_on_shutdown=False)


def check_pool(name: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(name)
        except ObjectNotFound:
            raise UpliftError(f"Prefect has no work pool {name!r}; create it first.") from None


def for_program(applied: Applied, work_pool: str | None = None) -> list[RunnerDeployment]:
    """What a person paused in the UI stays paused."""
    program, found = applied.program, []
    crons = {"cycle": program.schedule and program.schedule.cron, "review": REVIEW_CRON}
    for flow in FLOWS:
        paused, active = False, True
        with get_client(sync_client=True) as client:
            try:
                old = client.read_deployment_by_name(f"{flow.name}/{program.name}")
                paused, active = old.paused, all(each.active for each in old.schedules)
            except ObjectNotFound:
                pass
        schedules = [
            DeploymentScheduleCreate(
                schedule=CronSchedule(cron=cron, timezone=program.timezone or "UTC"),
                active=active,
                slug="uplift",
            )
            for cron in [crons.get(flow.name)]
            if cron
        ]
        found.append(
            RunnerDeployment.from_flow(
                flow,
                name=program.name,
                schedules=schedules,
                paused=paused,
                parameters={"program": program.name},
                description=(flow.description or "").split("\n")[0],
                tags=["uplift", program.name],
                version=str(applied.version),
                work_pool_name=work_pool,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        )
    return found
