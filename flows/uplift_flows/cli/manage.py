"""The commands that look at and tidy what is stored."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from uplift_flows.cli.shell import Json, Program, app, context, show, working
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
    show(result.document(), json)


@app.command()
def status(
    program: Annotated[str | None, typer.Argument(metavar="[PROGRAM]")] = None, json: Json = False
) -> None:
    """Show each program's model, list and campaigns."""
    from uplift_flows.steps.status import status as step

    with working(json):
        result = step(context(), program)
    show(result.document(), json)


@app.command()
def promote(
    program: Program,
    model: Annotated[
        int | None, typer.Option(help="Default: the one that was live before.")
    ] = None,
    json: Json = False,
) -> None:
    """Make another model live: roll back, or forward."""
    from uplift_db import models

    with working(json):
        (here := context()).program(program)
        with here.database.begin() as connection:
            model_id = models.promote(connection, program, model).model_id
    lines = [f"Model {model_id} is live."]
    show({"program": program, "model_id": model_id, "summary": lines, "warnings": []}, json)


@app.command()
def export(
    program: Program,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: standard output; with --json, PROGRAM.csv."),
    ] = None,
    json: Json = False,
) -> None:
    """Write who is to be contacted now, as CSV."""
    from uplift_flows.steps.lists import export as step

    with working(json):
        if output is None and not json:
            for warning in step(context(), program, sys.stdout.buffer).warnings:
                typer.echo(f"Note: {warning}", err=True)
            return
        (here := context()).program(program)
        with replacing(path := output or Path(f"{program}.csv")) as file:
            result = step(here, program, file)
    show(result.document() | {"path": str(path)}, json)


@app.command()
def prune(
    program: Program,
    keep_days: Annotated[
        int, typer.Option(min=0, max=36500, help="Days after a window ends.")
    ] = 365,
    json: Json = False,
) -> None:
    """Drop old campaigns' customer rows; keep their reviews."""
    from uplift_db import retention

    with working(json, f"prune {program}"):
        (here := context()).program(program)
        pruned = retention.prune(here.database, program, here.database.now() - timedelta(keep_days))
    lines = [f"Pruned: {', '.join(pruned)}." if pruned else "No finished campaign is that old."]
    show({"program": program, "pruned": pruned, "summary": lines, "warnings": []}, json)


@app.command()
def forget(
    customer: Annotated[str, typer.Argument(metavar="CUSTOMER_ID")], json: Json = False
) -> None:
    """Erase a customer from every program; keep the aggregates."""
    from uplift_db import retention

    with working(json, "forget"):
        erased = retention.forget(context().database, customer.strip())
    lines = [f"Nothing is stored for {customer!r}; ids must match exactly, leading zeros too."]
    if erased["programs"]:
        counts = "{assignments} assignments and {scores} scores".format(**erased)
        lines = [f"Erased {counts} of {customer!r}, in {', '.join(erased['programs'])}."]
    warnings = [
        "Remove the customer from your own tables too, or the next run will read them again."
    ]
    show(erased | {"summary": lines, "warnings": warnings}, json)
