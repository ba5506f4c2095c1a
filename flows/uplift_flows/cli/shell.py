"""What all commands share: arguments, progress, output and errors."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uplift.errors import UpliftError, disk_errors
from uplift_flows.output import dumps

if TYPE_CHECKING:
    from uplift_flows.context import Context

app = typer.Typer(
    help="Decide who gets which campaign, prove what it earned, and learn from the result.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2027-03-01T09:00+09:00."
        ) from None


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Program = Annotated[str, typer.Argument(metavar="PROGRAM", help="The program's name.")]
Campaign = Annotated[str, typer.Option(metavar="NAME", help="The campaign's name.")]
AsOf = Annotated[
    datetime | None,
    typer.Option(parser=_moment, metavar="TIME", help="In place of now; in the program's zone."),
]


def context() -> Context:
    from uplift_db.database import Database
    from uplift_flows.context import Context

    return Context(Database.from_environment())


@contextmanager
def working(as_json: bool, title: str = "") -> Iterator[Callable[[str], None]]:
    """Show progress on standard error, and end a user's mistake with one message."""
    try:
        with disk_errors(), _progress(as_json, title) as progress:
            yield progress
    except UpliftError as error:
        typer.echo(f"Error: {error}", err=True)
        if as_json:
            typer.echo(dumps({"error": str(error)}))
        raise typer.Exit(1) from None


@contextmanager
def _progress(as_json: bool, title: str) -> Iterator[Callable[[str], None]]:
    if not (title and sys.stderr.isatty()):
        yield lambda stage: None if as_json else typer.echo(f"... {stage}", err=True)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(title)) as status:
        yield lambda stage: status.update(Text(f"{title}: {stage}"))


def show(document: dict[str, Any], as_json: bool) -> None:
    if as_json:
        typer.echo(dumps(document))
        return
    for line in document["summary"]:
        typer.echo(line)
    for warning in document["warnings"]:
        typer.echo(f"Note: {warning}")


def start_prefect(progress: Callable[[str], None]) -> None:
    """Prepare to run flows. Their logs go to the Prefect UI, and their stages to `progress`."""
    from uplift_flows.orchestration import local_server, prefect_settings

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    prefect_settings.configure()
    server = local_server.in_background()

    from uplift_flows.orchestration import runtime

    if server:
        local_server.wait_for(*server)
    runtime.on_stage.set(progress)
    runtime.check_server()


def run_flow(name: str, as_json: bool, program: str, **parameters: Any) -> None:
    with working(as_json, f"{name} {program}") as progress:
        context().definition(program)  # The commonest mistakes, before Prefect takes time to start.
        start_prefect(progress)
        from uplift_flows import flows

        document = getattr(flows, name)(program, **parameters)
    show(document, as_json)
