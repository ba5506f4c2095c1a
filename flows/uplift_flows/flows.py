"""The Prefect flows. Each takes a program's name, and returns what `--json` prints."""

from uplift_flows.orchestration import prefect_settings

prefect_settings.configure()

from datetime import datetime
from typing import Any

from prefect import Flow

from uplift.report.results.summary import Result
from uplift_flows.context import Context
from uplift_flows.orchestration import schedules
from uplift_flows.orchestration.runtime import deployed_run, execute, flow

# Steps are imported where they are used: a cancel should not wait for scikit-learn to load.


@flow
def train(program: str, history_fits: bool = False) -> dict[str, Any]:
    """Fit, evaluate and store a model, and promote it if it earns that.

    Args:
        program: The program's name.
        history_fits: The history's outcomes already fit the changed outcome source or window.
    """
    from uplift_flows.steps.train import train as step

    return execute("train", program, lambda context: step(context, program, history_fits))


@flow
def score(program: str) -> dict[str, Any]:
    """Show what the next campaign would earn at each budget. Sends nothing.

    Args:
        program: The name of a program or a portfolio.
    """
    from uplift_flows.steps.score import score as step

    return execute("score", program, lambda context: step(context, program))


@flow
def target(
    program: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    budget: float | None = None,
) -> dict[str, Any]:
    """Make a campaign: its list is published, or waits as a draft if it needs approval.

    Args:
        program: The name of a program or a portfolio.
        as_of: When the list is made. Leave empty for now.
        campaign: The campaign's name. Leave empty for the date.
        budget: A budget for this campaign, in place of the program's.
    """
    from uplift_flows.steps.target import target as step

    return execute(
        "target", program, lambda context: step(context, program, as_of, _given(campaign), budget)
    )


@flow
def record(
    program: str, source: str, campaign: str, as_of: datetime | None = None
) -> dict[str, Any]:
    """Register a campaign that ran elsewhere, with the live model's predictions.

    Args:
        program: The program's name.
        source: A table, a view or one SELECT, with rows shaped like the history.
        campaign: A name for the campaign.
        as_of: When it started. Leave empty for now.
    """
    from uplift_flows.steps.record import record as step

    return execute(
        "record", program, lambda context: step(context, program, source, campaign, as_of)
    )


@flow
def review(
    program: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    again: bool = False,
    trust_feed: bool = False,
) -> dict[str, Any]:
    """Compare realized with predicted lift, for every campaign that is due.

    Args:
        program: The name of a program or a portfolio.
        as_of: The time to judge what is due by. Leave empty for now.
        campaign: Review only this campaign; also repeats an invalid review.
        again: Replace that campaign's review, whatever its verdict, after late or mended rows.
        trust_feed: Review that campaign though its outcome feed looks broken.
    """
    from uplift_flows.steps.review import review as step

    campaign = _given(campaign)

    def run(context: Context) -> Result:
        if portfolio := context.portfolio(program):
            from uplift_flows.steps.together import review_together

            return review_together(context, portfolio, as_of, campaign, again, trust_feed)
        return step(context, program, as_of, campaign, again, trust_feed)

    return execute("review", program, run)


@flow
def cycle(program: str, as_of: datetime | None = None) -> dict[str, Any]:
    """Review what is due, learn from it, and make the next campaign.

    Args:
        program: The name of a program or a portfolio.
        as_of: The time to run as of. Leave empty for now.
    """
    from uplift_flows.steps.cycle import cycle as step
    from uplift_flows.steps.together import cycle_together

    def unless_stale(context: Context) -> Result:
        tick = None
        if found := deployed_run():
            tick, now = found[0].expected_start_time, context.database.now()
            if skipped := schedules.skipped(context.definition(program), *found, now):
                return skipped
        if portfolio := context.portfolio(program):
            return cycle_together(context, portfolio, as_of, tick)
        return step(context, program, as_of, tick)

    return execute("cycle", program, unless_stale)


@flow
def approve(program: str, campaign: str | None = None) -> dict[str, Any]:
    """Publish a draft or a held campaign, less those who have opted out since.

    Args:
        program: The program's name.
        campaign: The draft's name. Leave empty if only one waits; a held one must be named.
    """
    from uplift_flows.steps.approve import approve as step

    return execute("approve", program, lambda context: step(context, program, _given(campaign)))


@flow
def cancel(
    program: str, campaign: str, unsent: bool = False, force: bool = False
) -> dict[str, Any]:
    """Stop a campaign's list.

    Args:
        program: The program's name.
        campaign: The campaign's name.
        unsent: Nothing was sent from its list, so its customers are eligible again at once.
        force: Take it as unsent though a sender has claimed rows of it.
    """
    from uplift_flows.steps.cancel import cancel as step

    return execute(
        "cancel", program, lambda context: step(context, program, campaign, unsent, force)
    )


@flow
def void(
    program: str, campaign: str, reason: str | None = None, undo: bool = False
) -> dict[str, Any]:
    """Take a campaign whose results say nothing about its arms out of training and of impact.

    Args:
        program: The program's name.
        campaign: The campaign's name.
        reason: Why, for the record.
        undo: Put it back.
    """
    from uplift_flows.steps.void import void as step

    return execute("void", program, lambda context: step(context, program, campaign, reason, undo))


@flow
def explain(program: str, customer_id: str, campaign: str | None = None) -> dict[str, Any]:
    """Say what a customer got and why, or what left them out.

    Args:
        program: The program's name.
        customer_id: The customer's id.
        campaign: The campaign's name. Leave empty for the latest.
    """
    from uplift_flows.steps.explain import explain as step

    return execute(
        "explain",
        program,
        lambda context: step(context, program, customer_id.strip(), _given(campaign)),
    )


def _given(text: str | None) -> str | None:
    """A form sends a field that was typed in and then cleared as empty text."""
    return (text or "").strip() or None


FLOWS: list[Flow[Any, Any]] = [
    cancel,
    cycle,
    review,
    approve,
    target,
    train,
    score,
    void,
    explain,
    record,
]
"""Deployed in this order, the most needed first, in case Prefect allows only so many."""
PORTFOLIO_FLOWS: list[Flow[Any, Any]] = [cycle, review, target, score]
