"""The `uplift` command. Its modules import what they need late, so that it starts at once."""

import gc
import os

from uplift_flows.cli import database, loop, manage, setup  # noqa: F401  They add their commands.
from uplift_flows.cli.shell import app


def main() -> None:
    # Importing Prefect and scikit-learn makes a million objects that stay: collecting among them,
    # as they load and again at exit, takes longer than a small command does.
    gc.set_threshold(200_000)
    # Work is shared out by `uplift.threads`; idle BLAS threads would spin on its cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="uplift")
    finally:
        gc.freeze()
