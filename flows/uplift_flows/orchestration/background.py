"""When the Prefect server that commands share may stop: once none has run for a while."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from uplift_flows.orchestration import prefect_settings

STATE = "background.json"
IDLE_SECONDS = 600


def lock() -> FileLock:
    return FileLock(prefect_settings.folder() / "background.lock")


def enter() -> None:
    """Keep it up for as long as this process lives. The caller holds the lock."""
    (prefect_settings.folder() / f"user.{os.getpid()}").touch()
    with suppress(FileNotFoundError):
        os.utime(prefect_settings.folder() / STATE)


def wait_until_unwanted(folder: Path) -> None:
    """For the server. The time of its state file is when it was last in use."""
    state = folder / STATE
    with suppress(FileNotFoundError):  # It was told to stop, or its folder is gone.
        while True:
            time.sleep(1)
            if not folder.exists():
                return
            with FileLock(folder / "background.lock"):
                for user in folder.glob("user.*"):
                    if psutil.pid_exists(int(user.suffix[1:])):
                        os.utime(state)
                    else:
                        user.unlink()
                if time.time() - state.stat().st_mtime > IDLE_SECONDS:
                    state.unlink()


def stop() -> bool:
    with lock():
        if found := prefect_settings.running_server(STATE):
            found[1].terminate()
            psutil.wait_procs([found[1]], timeout=15)
        return found is not None
