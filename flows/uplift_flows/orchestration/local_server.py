"""Starting a Prefect server on loopback, for `serve` or for one command."""

import atexit
import os
import subprocess
import sys
import time
from contextlib import suppress

import httpx

from uplift.errors import UpliftError
from uplift_db.postgres.embedded import free_port
from uplift_flows.orchestration import prefect_settings

_START_SECONDS = 180


class LocalServer:
    """It takes a while to start; the caller may load Prefect before it `wait`s."""

    def __init__(self, port: int = 0, temporary: bool = False) -> None:
        folder, port = prefect_settings.folder(), free_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.log = folder / ("temporary.log" if temporary else "server.log")
        settings = {
            "PREFECT_SERVER_UI_ENABLED": str(not temporary),
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.url,
            "PREFECT_SERVER_UI_API_URL": "/api",
        }
        prefect_settings.use(f"{self.url}/api")
        command = [sys.executable, "-m", f"{__package__}.server_process", str(port)]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--temporary"] if temporary else command,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # Ctrl-C is for its parent, whose runs still have their states to report.
                start_new_session=True,
            )

    def wait(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/api/health").is_success:
                        return
                time.sleep(0.1)
        raise UpliftError(f"The Prefect server did not start; see {self.log}.")

    def stop(self) -> None:
        self.process.communicate()


def temporary() -> LocalServer | None:
    """One for the rest of this process, unless there is a server to use."""
    if os.environ.get("PREFECT_API_URL"):
        return None
    server = LocalServer(temporary=True)
    atexit.register(server.stop)
    return server
