"""The commands that are Prefect flows."""

from typing import Annotated

import typer

from uplift_flows.cli.shell import AsOf, Campaign, Json, Program, app, run_flow


@app.command()
def train(
    program: Program,
    history_fits: Annotated[
        bool, typer.Option("--history-fits", help="Its outcomes already fit the changed [outcome].")
    ] = False,
    json: Json = False,
) -> None:
    """Fit, evaluate and store a model; promote it if it earns that."""
    run_flow("train", json, program, history_fits=history_fits)


@app.command()
def score(program: Program, json: Json = False) -> None:
    """Refresh uplift.scores and preview the decision."""
    run_flow("score", json, program)


@app.command()
def target(
    program: Program,
    as_of: AsOf = None,
    campaign: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the date.")] = None,
    budget: Annotated[float | None, typer.Option(help="In place of the program's.")] = None,
    json: Json = False,
) -> None:
    """Decide, randomize, freeze and publish a campaign."""
    run_flow("target", json, program, as_of=as_of, campaign=campaign, budget=budget)


@app.command()
def record(
    program: Program,
    source: Annotated[str, typer.Option(help="A table, view or SELECT shaped like the history.")],
    campaign: Campaign,
    as_of: AsOf = None,
    json: Json = False,
) -> None:
    """Register a campaign that ran elsewhere; with outcomes, a backtest."""
    run_flow("record", json, program, source=source, campaign=campaign, as_of=as_of)


@app.command()
def review(
    program: Program,
    as_of: AsOf = None,
    campaign: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Replace its review, after late or mended rows.")
    ] = False,
    trust_feed: Annotated[
        bool, typer.Option("--trust-feed", help="Review it though its feed looks broken.")
    ] = False,
    json: Json = False,
) -> None:
    """Compare realized with predicted lift for each campaign that is due."""
    run_flow(
        "review", json, program, as_of=as_of, campaign=campaign, again=again, trust_feed=trust_feed
    )


@app.command()
def cycle(program: Program, as_of: AsOf = None, json: Json = False) -> None:
    """Review what is due, retrain on new evidence, and target."""
    run_flow("cycle", json, program, as_of=as_of)


@app.command()
def approve(
    program: Program,
    campaign: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one draft.")
    ] = None,
    json: Json = False,
) -> None:
    """Publish a draft, or a campaign that is held."""
    run_flow("approve", json, program, campaign=campaign)


@app.command()
def cancel(
    program: Program,
    campaign: Campaign,
    unsent: Annotated[
        bool, typer.Option("--unsent", help="Nothing was sent, so free its customers at once.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --unsent: though rows were claimed.")
    ] = False,
    json: Json = False,
) -> None:
    """Stop a campaign's list."""
    run_flow("cancel", json, program, campaign=campaign, unsent=unsent, force=force)


@app.command()
def void(
    program: Program,
    campaign: Campaign,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the record.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Put it back.")] = False,
    json: Json = False,
) -> None:
    """Take a campaign out of training and of impact."""
    run_flow("void", json, program, campaign=campaign, reason=reason, undo=undo)
