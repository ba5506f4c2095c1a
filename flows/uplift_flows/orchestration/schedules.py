"""Cron expressions, read only as Prefect reads them, since it is Prefect that fires them."""

from collections.abc import Iterator
from datetime import datetime

from prefect._vendor.croniter.croniter import croniter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule

from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift.report.results.housekeeping import TickSkipped

OWN_SLUG = "uplift"
"""Marks the schedule that the program file owns; any other was saved by a person."""


def cron_schedule(cron: str, program: Program | Portfolio) -> CronSchedule:
    try:
        _next_tick(cron, datetime.now(program.zone))
        return CronSchedule(cron=cron, timezone=program.timezone or "UTC")
    except ValueError, KeyError:
        raise UpliftError(
            f"{program.name!r}: schedule.cron {cron!r} is not a cron expression that "
            "Prefect can run, such as '0 6 * * 1'."
        ) from None


def skipped(
    program: Program | Portfolio, run: FlowRun, deployment: DeploymentResponse, now: datetime
) -> TickSkipped | None:
    """Why a run of `cycle` should do nothing: its schedule is gone, or a later tick is due too."""
    tick, creator = run.expected_start_time or now, run.created_by
    cron = program.schedule.cron if program.schedule else None
    if creator and creator.type == "SCHEDULE" and creator.display_value == OWN_SLUG:
        # The deployment lags behind `apply` for as long as `serve` is not running.
        own = [each.schedule for each in deployment.schedules if each.slug == OWN_SLUG]
        if cron is None or own != [cron_schedule(cron, program)]:
            return TickSkipped(program, tick, None)
    if cron and (later := _next_tick(cron, tick.astimezone(program.zone))) <= now:
        return TickSkipped(program, tick, later)
    return None


def ticks(program: Program | Portfolio, after: datetime) -> Iterator[datetime] | None:
    def following(cron: str, tick: datetime) -> Iterator[datetime]:
        while True:
            yield (tick := _next_tick(cron, tick))

    schedule = program.schedule
    return following(schedule.cron, after.astimezone(program.zone)) if schedule else None


def _next_tick(cron: str, after: datetime) -> datetime:
    after = datetime.fromtimestamp(after.timestamp(), after.tzinfo)  # Not Prefect's own subclass.
    return croniter(cron, after).get_next(datetime)  # type: ignore[no-untyped-call]
