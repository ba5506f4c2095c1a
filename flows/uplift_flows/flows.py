"""The Prefect flows. Each takes a program's name, and returns what `--json` prints."""

from uplift_flows import prefect_settings

prefect_settings.configure()

from datetime import datetime
from typing import Any

from prefect import flow
from prefect.context import FlowRunContext

from uplift_flows.runtime import execute

# Steps are imported where they are used: a cancel should not wait for scikit-learn to load.


@flow(flow_run_name="train {program}", persist_result=False)
def train(program: str) -> dict[str, Any]:
    """Fit, evaluate and store a model, and promote it if it earns that.

    Args:
        program: The program's name.
    """
    from uplift_flows.steps.train import train as step

    return execute("train", program, lambda context: step(context, program))


@flow(flow_run_name="score {program}", persist_result=False)
def score(program: str) -> dict[str, Any]:
    """Refresh uplift.scores and preview the decision. Commits to nothing.

    Args:
        program: The program's name.
    """
    from uplift_flows.steps.score import score as step

    return execute("score", program, lambda context: step(context, program))


@flow(flow_run_name="target {program}", persist_result=False)
def target(
    program: str,
    as_of: datetime | None = None,
    campaign: str | None = None,
    budget: float | None = None,
) -> dict[str, Any]:
    """Decide, randomize, freeze and publish a campaign.

    Args:
        program: The program's name.
        as_of: When the list is made. Leave empty for now.
        campaign: The campaign's name. Leave empty for the date.
        budget: A budget for this campaign, in place of the program's.
    """
    from uplift_flows.steps.target import target as step

    return execute(
        "target", program, lambda context: step(context, program, as_of, campaign, budget)
    )


@flow(flow_run_name="record {program}", persist_result=False)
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


@flow(flow_run_name="review {program}", persist_result=False)
def review(
    program: str, as_of: datetime | None = None, campaign: str | None = None, again: bool = False
) -> dict[str, Any]:
    """Compare realized with predicted lift, for every campaign that is due.

    Args:
        program: The program's name.
        as_of: The time to judge what is due by. Leave empty for now.
        campaign: Review only this campaign; also repeats an invalid review.
        again: Replace that campaign's review, whatever its verdict, after late or mended rows.
    """
    from uplift_flows.steps.review import review as step

    return execute(
        "review", program, lambda context: step(context, program, as_of, campaign, again)
    )


@flow(flow_run_name="cycle {program}", persist_result=False)
def cycle(program: str, as_of: datetime | None = None) -> dict[str, Any]:
    """Review what is due, retrain if there is new evidence, and target.

    Args:
        program: The program's name.
        as_of: The time to run as of. Leave empty for now.
    """
    from uplift_flows.steps.cycle import cycle as step

    current = FlowRunContext.get()
    run = current.flow_run if current else None
    tick = run.expected_start_time if run and run.deployment_id else None
    return execute("cycle", program, lambda context: step(context, program, as_of, tick))


@flow(flow_run_name="approve {program}", persist_result=False)
def approve(program: str, campaign: str) -> dict[str, Any]:
    """Publish a draft, less those who have opted out since.

    Args:
        program: The program's name.
        campaign: The draft's name.
    """
    from uplift_flows.steps.lists import approve as step

    return execute("approve", program, lambda context: step(context, program, campaign))


@flow(flow_run_name="cancel {program}", persist_result=False)
def cancel(program: str, campaign: str, unsent: bool = False) -> dict[str, Any]:
    """Withdraw a campaign.

    Args:
        program: The program's name.
        campaign: The campaign's name.
        unsent: Nothing was sent from its list, so its customers are eligible again at once.
    """
    from uplift_flows.steps.lists import cancel as step

    return execute("cancel", program, lambda context: step(context, program, campaign, unsent))
