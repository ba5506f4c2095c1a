"""The `uplift` command. Its modules import what they need late, so that it starts at once."""

from uplift_flows.cli import database, loop, manage, setup  # noqa: F401  They add their commands.
from uplift_flows.cli.shell import app


def main() -> None:
    app(prog_name="uplift")
