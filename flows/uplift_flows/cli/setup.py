"""The commands that get a program going."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from uplift.errors import UpliftError
from uplift_flows.cli.shell import Json, app, context, show, start_prefect, working
from uplift_flows.output import replacing

File = Annotated[Path, typer.Argument(metavar="FILE")]


def _option(metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=text)
    return option


@app.command()
def demo(json: Json = False) -> None:
    """Run the whole loop on a simulated café chain."""
    os.environ.pop("UPLIFT_SOURCE_URL", None)  # Its tables go in the store, never in a source.
    with working(json, "demo") as progress:
        database = context().database
        database.now()
        start_prefect(progress)
        from uplift_flows.demo.story import demo as run_demo

        result = run_demo(database, progress)
    show(result.document(), json)


@app.command()
def load(
    file: File,
    table: Annotated[str, _option("NAME", "The table to make, such as crm.orders.")],
    add_id: Annotated[str | None, _option("COLUMN", "Add ids that count from 1.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the table.")] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to the table.")] = False,
    repeats: Annotated[
        Literal["refuse", "skip", "keep"],
        typer.Option(help="Appended rows that the table already has."),
    ] = "refuse",
    encoding: Annotated[str, _option("NAME", "Such as cp932 for Shift JIS.")] = "utf-8",
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="If 1.234 is ambiguous.")
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="If 01/02 is ambiguous.")
    ] = None,
    text: Annotated[list[str] | None, _option("COLUMN", "Keep as text; may be repeated.")] = None,
    json: Json = False,
) -> None:
    """Load a CSV, Excel, JSON Lines or Parquet file into a table."""
    from uplift_db.files.parse import read_file
    from uplift_db.files.spelling import Spelling
    from uplift_db.files.table import Mode, sql_type, write_table
    from uplift_db.settings import scratch

    with working(json, f"load {file}"):
        if replace and append:
            raise UpliftError("Give --replace or --append, not both.")
        mode: Mode = "replace" if replace else "append" if append else "create"
        with read_file(
            file, scratch(), encoding, Spelling(decimal, dates, tuple(text or ()))
        ) as rows:
            count = write_table(context().database.source, table, rows, mode, add_id, repeats)
            types = {field.name: sql_type(field) for field in rows.schema}
    lines = [f"Loaded {count:,} rows into {table}.", *(f"  {n}: {t}" for n, t in types.items())]
    show({"table": table, "rows": count, "columns": types, "summary": lines, "warnings": []}, json)


@app.command()
def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name for the program.")],
    sends: Annotated[
        str | None, _option("SOURCE", "A log of past campaigns, controls included.")
    ] = None,
    events: Annotated[
        list[str] | None, _option("SOURCE", "A log, such as of orders; may be repeated.")
    ] = None,
    history: Annotated[
        str | None, _option("SOURCE", "In place of --sends: with features and outcomes.")
    ] = None,
    audience: Annotated[str | None, _option("SOURCE", "A row per eligible customer.")] = None,
    outcomes: Annotated[str | None, _option("SOURCE", "A row per event, such as an order.")] = None,
    exclude: Annotated[str | None, _option("SOURCE", "Customers never to contact.")] = None,
    id: Annotated[str | None, _option("COLUMN", "The customer's id.")] = None,
    arm: Annotated[str | None, _option("COLUMN", "What each customer got.")] = None,
    outcome: Annotated[str | None, _option("COLUMN", "What each customer did.")] = None,
    control: Annotated[str | None, _option("LABEL", "The reference arm.")] = None,
    timezone: Annotated[str | None, _option("ZONE", "Such as Asia/Tokyo.")] = None,
    time: Annotated[str | None, _option("COLUMN", "When each event happened.")] = None,
    amount: Annotated[str | None, _option("COLUMN", "What each outcome event was worth.")] = None,
    sent_at: Annotated[str | None, _option("COLUMN", "When each send was made.")] = None,
    cluster: Annotated[str | None, _option("COLUMN", "Such as the household.")] = None,
    output: Annotated[Path | None, _option("FILE", "Default: NAME.toml.")] = None,
    json: Json = False,
) -> None:
    """Draft a program file from your tables."""
    from dataclasses import asdict

    from uplift_db.sources.drafting.draft import draft
    from uplift_db.sources.drafting.given import NamedSources

    path = output or Path(f"{name}.toml")
    with working(json, f"init {name}"):
        if path.exists():
            raise UpliftError(f"{path} exists. Remove it, or pass --output.")
        given = NamedSources(
            history,
            audience,
            outcomes,
            exclude,
            id,
            arm,
            outcome,
            control,
            timezone,
            time,
            amount,
            cluster,
            sent_at,
            sends,
            tuple(events or ()),
        )
        found = draft(context().database.source, name, given)
        with replacing(path) as file:
            file.write(found.text.encode())
    lines = [
        *(f"Arm {label!r}: {count:,} rows" for label, count in found.arms.items()),
        f"Features: {', '.join(found.features)}",
        *(f"Left out {column!r}: {why}" for column, why in found.left_out.items()),
        f"Wrote {path}. Before `uplift apply {path}`:",
        *(f"  - {item}" for item in found.todo),
    ]
    show(asdict(found) | {"path": str(path), "summary": lines, "warnings": []}, json)


@app.command()
def apply(file: File, json: Json = False) -> None:
    """Check a program or a portfolio against its tables, and store it."""
    from uplift.program.portfolio import Portfolio
    from uplift.program.reading import read_definition
    from uplift_flows.orchestration import prefect_settings
    from uplift_flows.steps.apply import apply as step
    from uplift_flows.steps.apply_portfolio import apply_portfolio

    with working(json, f"apply {file}"):
        program = read_definition(file)
        if program.schedule:
            prefect_settings.configure()
            from uplift_flows.orchestration.schedules import cron_schedule

            cron_schedule(program.schedule.cron, program)
        result = (
            apply_portfolio(context(), program)
            if isinstance(program, Portfolio)
            else step(context(), program)
        )
    show(result.summary().document(), json)


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="Another is used if it is taken.")
    ] = 4200,
    work_pool: Annotated[
        str | None, _option("NAME", "Leave the runs to this pool's workers.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the Prefect UI, deployments and schedules."""
    from uplift_flows.serve import serve as run

    def ready(where: dict[str, str]) -> None:
        lines = [f"The Prefect UI is at {where['url']}"]
        if "login_file" in where:
            lines.append(f"Log in with the line in {where['login_file']}")
        show(where | {"summary": [*lines, "Stop with Ctrl-C."], "warnings": []}, json)

    with working(json):
        run(port, work_pool, ready)
