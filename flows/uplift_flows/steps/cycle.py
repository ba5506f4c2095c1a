"""One turn of the loop: review what is due, retrain on new evidence, target."""

from datetime import datetime

from cronsim import CronSim

from uplift.program import Program
from uplift_db import campaigns, models
from uplift_flows.steps.context import Context, Result, local
from uplift_flows.steps.review import review
from uplift_flows.steps.target import default_name, target
from uplift_flows.steps.train import NothingToLearn, train


def cycle(
    context: Context, name: str, as_of: datetime | None = None, scheduled: datetime | None = None
) -> Result:
    """`scheduled` is the tick that started this run, if a schedule did."""
    program = context.program(name).program
    program.need_audience()
    program.need_window()
    result = Result({"program": name, "train": None, "target": None})
    if scheduled and (later := _later_tick(program, scheduled, context.database.now())):
        result.warnings.append(
            f"This run was due at {local(scheduled, program)}, and that of "
            f"{local(later, program)} is due too, so this one does nothing."
        )
        return result
    result.include("review", review(context, name, as_of, strict=False))
    if _has_news(context, program):
        try:
            result.include("train", train(context, name))
        except NothingToLearn as reason:
            result.warnings.append(str(reason))
    campaign = default_name(scheduled, program) if scheduled and not as_of else None
    result.include("target", target(context, name, as_of, campaign))
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _later_tick(program: Program, scheduled: datetime, now: datetime) -> datetime | None:
    if program.schedule is None:
        return None
    tick = next(CronSim(program.schedule.cron, scheduled.astimezone(program.zone)), None)
    return tick if tick and tick <= now else None


def _has_news(context: Context, program: Program) -> bool:
    """Judged against the newest model, so that a rollback holds until there is new evidence."""
    with context.database.begin() as connection:
        newest = models.newest(connection, program.name)
        past = campaigns.of_program(connection, program.name)
    reviewed = campaigns.learnable(past)
    if newest is None:
        return bool(program.history or reviewed)
    then = context.program(program.name, newest.program_version).program
    return bool(reviewed - set(newest.seen_campaigns)) or then.recipe != program.recipe
