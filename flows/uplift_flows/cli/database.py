"""`uplift db`: the database, embedded or not."""

import os
from typing import Annotated

import typer

from uplift_flows.cli.shell import Json, app, context, show, working
from uplift_flows.output import dumps

db = typer.Typer(help="Reach, query, upgrade or stop the database.", no_args_is_help=True)
app.add_typer(db, name="db")


@db.command()
def url(json: Json = False) -> None:
    """Print a URL for psql and other clients, password included."""
    with working(json):
        text = context().database.store.url
    typer.echo(dumps({"url": text}) if json else text)


@db.command()
def query(sql: Annotated[str, typer.Argument(metavar="SQL")], json: Json = False) -> None:
    """Run SQL on the store and print the rows."""
    from uplift_db.postgres.sql import verbatim

    with working(json), context().database.begin() as connection:
        result = verbatim(connection, sql)
        columns, rows = (list(result.keys()), result.all()) if result.returns_rows else ([], [])
    if json:
        typer.echo(dumps([dict(zip(columns, row, strict=True)) for row in rows]))
    elif not columns:
        typer.echo("Done." if result.rowcount < 0 else f"Done: {result.rowcount:,} rows.")
    else:
        from rich.cells import cell_len, set_cell_size

        table = [columns, *(["" if value is None else str(value) for value in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        typer.echo(
            "\n".join(
                "  ".join(map(set_cell_size, row, widths, strict=True)).rstrip() for row in table
            )
        )


@db.command()
def upgrade(json: Json = False) -> None:
    """Create the schema, or bring it up to this release."""
    from uplift_flows.steps.upgrade import upgrade as step

    with working(json):
        result = step(context())
    show(result.summary().document(), json)


@db.command()
def stop(json: Json = False) -> None:
    """Stop the embedded Postgres and the commands' Prefect server; they start again on demand."""
    from uplift_db.postgres import embedded
    from uplift_db.settings import home
    from uplift_flows.orchestration import background

    with working(json):
        background.stop()
        stopped = embedded.stop(home())
    line = "The embedded server is stopped." if stopped else "No embedded server was running."
    other = (
        ["The server at UPLIFT_DATABASE_URL is left alone."]
        if "UPLIFT_DATABASE_URL" in os.environ
        else []
    )
    show({"stopped": stopped, "summary": [line], "warnings": other}, json)
