"""Starting a Prefect server on loopback: for `serve`, or in the background for commands."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from uplift.errors import UpliftError
from uplift_db.postgres.embedded import free_port
from uplift_flows.orchestration import background, prefect_settings

_START_SECONDS = 180


class LocalServer:
    """It takes a while to start; the caller may load Prefect before it `wait`s."""

    def __init__(self, port: int = 0, in_background: bool = False) -> None:
        folder, port = prefect_settings.folder(), free_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.log = folder / ("background.log" if in_background else "server.log")
        settings = {
            "PREFECT_SERVER_UI_ENABLED": str(not in_background),
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.url,
            "PREFECT_SERVER_UI_API_URL": "/api",
        }
        prefect_settings.use(f"{self.url}/api")
        command = [sys.executable, "-m", f"{__package__}.server_process", str(port)]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--background"] if in_background else command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL if in_background else subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=folder,
                # Ctrl-C is for its parent, whose runs still have their states to report.
                start_new_session=True,
            )

    def wait(self) -> None:
        wait_for(f"{self.url}/api", psutil.Process(self.process.pid))

    def stop(self) -> None:
        self.process.communicate()


def wait_for(url: str, process: psutil.Process) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as client, suppress(psutil.NoSuchProcess):
        while process.status() != "zombie" and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return
            time.sleep(0.1)
    raise UpliftError(
        f"The Prefect server did not start; see its log in {prefect_settings.folder()}."
    )


def in_background() -> tuple[str, psutil.Process] | None:
    """Unless there is a server to use: the one that commands share, started if need be."""
    if os.environ.get("PREFECT_API_URL"):
        return None
    with background.lock():
        background.enter()
        if not (found := prefect_settings.running_server(background.STATE)):
            server = LocalServer(in_background=True)
            found = f"{server.url}/api", psutil.Process(server.process.pid)
            prefect_settings.announce(found[0], server.process.pid, background.STATE)
    prefect_settings.use(found[0])
    return found
