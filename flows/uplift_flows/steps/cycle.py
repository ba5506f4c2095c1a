"""`cycle`: review what is due, retrain on new evidence, target."""

from datetime import datetime

from uplift.campaign import series
from uplift.campaign.windows import decision_time, default_name
from uplift.program.estimand import trains_alike
from uplift.program.settings import Program
from uplift.report.refusals import NothingToLearn
from uplift.report.results.cycle import Cycled
from uplift.report.results.models import Trained
from uplift.report.results.reviews import Reviewed
from uplift_db.store import models
from uplift_flows.context import Context
from uplift_flows.steps.review import review
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train


def cycle(
    context: Context, name: str, as_of: datetime | None = None, tick: datetime | None = None
) -> Cycled:
    """`tick` is when this run was due, if a schedule started it; it names the campaign."""
    learned = learn(context, name, as_of)
    campaign = default_name(tick, context.program(name)) if tick and not as_of else None
    return Cycled(*learned, target(context, name, as_of, campaign))


def learn(
    context: Context, name: str, as_of: datetime | None
) -> tuple[Reviewed, Trained | None, str | None]:
    """The reviews, and the new model or why there is none."""
    program = context.program(name)
    program.need_audience()
    program.need_window()
    moment = min(decision_time(as_of, now := context.database.now(), program), now)
    reviewed, trained, why_not = review(context, name, as_of, strict=False), None, None
    if _has_news(context, program):
        try:
            trained = train(context, name, as_of=moment)
        except NothingToLearn as reason:
            why_not = str(reason)
    return reviewed, trained, why_not


def _has_news(context: Context, program: Program) -> bool:
    """Judged against the newest model, so that a rollback holds until there is new evidence."""
    past = context.campaigns(program.name)
    with context.database.begin() as connection:
        live, newest = (
            models.live(connection, program.name),
            models.newest(connection, program.name),
        )
    reviews = series.learnable_reviews(past)
    if live is None or newest is None:
        return bool(program.history or reviews)
    return (
        series.retracted(live.seen_reviews, past)
        or not reviews.issubset(newest.seen_reviews)
        or not trains_alike(context.trained_for(program.name, newest.program_version), program)
    )
