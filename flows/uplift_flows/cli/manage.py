"""The commands that look at and tidy what is stored."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from uplift_flows.cli.shell import AsOf, Json, Program, app, context, show, working
from uplift_flows.output import replacing


@app.command()
def report(
    program: Program,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: in UPLIFT_HOME.")
    ] = None,
    json: Json = False,
) -> None:
    """Write one self-contained HTML report."""
    from uplift_flows.steps.report import report as step

    with working(json, f"report {program}"):
        result = step(context(), program, output)
    show(result.summary().document(), json)


@app.command()
def status(
    program: Annotated[str | None, typer.Argument(metavar="[PROGRAM]")] = None, json: Json = False
) -> None:
    """Show each program's model, list and campaigns."""
    from uplift_flows.steps.status import status as step

    with working(json):
        result = step(context(), program)
    show(result.summary().document(), json)


@app.command()
def explain(
    program: Program,
    customer_id: Annotated[str, typer.Argument(metavar="CUSTOMER_ID")],
    campaign: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the latest.")
    ] = None,
    json: Json = False,
) -> None:
    """Say what a customer got and why, or what left them out."""
    from uplift_flows.steps.explain import explain as step

    with working(json):
        result = step(context(), program, customer_id, campaign)
    show(result.summary().document(), json)


@app.command()
def promote(
    program: Program,
    model: Annotated[
        int | None, typer.Option(help="Default: the one that was live before.")
    ] = None,
    json: Json = False,
) -> None:
    """Make another model live: roll back, or forward."""
    from uplift.report.results.housekeeping import Promoted
    from uplift_db.store import models

    with working(json):
        (here := context()).program(program)
        with here.database.begin() as connection:
            model_id = models.promote(connection, program, model)
    show(Promoted(program, model_id).summary().document(), json)


@app.command()
def export(
    program: Program,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: standard output; with --json, PROGRAM.csv."),
    ] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Only rows that nobody has claimed; claims them.")
    ] = False,
    columns: Annotated[
        str, typer.Option(metavar="A,B", help="Columns to add from the audience.")
    ] = "",
    json: Json = False,
) -> None:
    """Write who is to be contacted now, as CSV."""
    from uplift_flows.steps.export import export as step

    added = [name.strip() for name in columns.split(",") if name.strip()]
    with working(json):
        if output is None and not json:
            # A stream of our own, so that nothing is left to fail once more at exit.
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                result = step(context(), program, stream, new, added)
            for warning in result.summary().warnings:
                typer.echo(f"Note: {warning}", err=True)
            return
        (here := context()).program(program)
        with replacing(path := output or Path(f"{program}.csv")) as file:
            result = step(here, program, file, new, added)
    show(result.summary().document() | {"path": str(path)}, json)


@app.command()
def features(
    program: Program,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet or .csv.")],
    as_of: AsOf = None,
    history: Annotated[
        bool, typer.Option("--history", help="The history's, not the audience's.")
    ] = False,
    json: Json = False,
) -> None:
    """Write the features that a model would see."""
    from uplift_flows.steps.features import features as step

    with working(json, f"features {program}"):
        result = step(context(), program, output, as_of, history)
    show(result.summary().document(), json)


@app.command()
def prune(
    program: Program,
    keep_days: Annotated[
        int, typer.Option(min=0, max=36500, help="Days after a window ends.")
    ] = 365,
    json: Json = False,
) -> None:
    """Drop old campaigns' customer rows; keep their reviews."""
    from uplift.report.results.housekeeping import Pruned
    from uplift_db.store import retention

    with working(json, f"prune {program}"):
        (here := context()).program(program)
        pruned = retention.prune(here.database, program, here.database.now() - timedelta(keep_days))
    show(Pruned(program, pruned).summary().document(), json)


@app.command()
def forget(
    customer: Annotated[str, typer.Argument(metavar="CUSTOMER_ID")], json: Json = False
) -> None:
    """Erase a customer from every program; keep the aggregates."""
    from uplift.report.results.housekeeping import Forgotten
    from uplift_db.store import retention

    with working(json, "forget"):
        erased = retention.forget(context().database, customer.strip())
    show(Forgotten(customer, **vars(erased)).summary().document(), json)
