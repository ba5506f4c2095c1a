"""Which Prefect server to use. Prefect reads its settings on import, so this comes first."""

import json
import os
import secrets
import sys
from pathlib import Path

import psutil
from filelock import FileLock

from uplift_db.settings import home, write_private


def configure() -> None:
    """`PREFECT_API_URL`, else a running `uplift serve`, else one in the background."""
    os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")
    os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
    # A proxy cannot reach this machine's loopback, and must not see the password.
    direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if direct != "*" and "127.0.0.1" not in direct.split(","):
        os.environ.update(
            dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1".lstrip(","))
        )
    if not os.environ.get("PREFECT_API_URL"):
        login = password_file().read_text().strip()
        os.environ.update(
            PREFECT_HOME=str(folder()),
            PREFECT_API_AUTH_STRING=login,
            PREFECT_SERVER_API_AUTH_STRING=login,
            PREFECT_SERVER_EPHEMERAL_ENABLED="true",
            PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="180",
        )
    use(os.environ.get("PREFECT_API_URL") or served())


def use(url: str | None) -> None:
    """Point Prefect at a server, and have it read its settings again if it is already loaded."""
    if url:
        os.environ["PREFECT_API_URL"] = url
    if context := sys.modules.get("prefect.context"):
        context.refresh_global_settings_context()


def folder() -> Path:
    path = home() / "prefect"
    path.mkdir(0o700, exist_ok=True)
    return path


def password_file() -> Path:
    """Holds `admin:` and a generated password."""
    path = folder() / "login"
    with FileLock(folder() / "login.lock"):
        if not path.exists():
            write_private(path, f"admin:{secrets.token_urlsafe(24)}\n")
    return path


def announce(url: str, pid: int, file: str = "server.json") -> None:
    state = {"url": url, "pid": pid, "started": psutil.Process(pid).create_time()}
    write_private(folder() / file, json.dumps(state))


def running_server(file: str = "server.json") -> tuple[str, psutil.Process] | None:
    try:
        state = json.loads((folder() / file).read_text())
        process = psutil.Process(state["pid"])
        alive = abs(process.create_time() - state["started"]) < 2 and process.status() != "zombie"
    except OSError, psutil.Error:
        return None
    return (state["url"], process) if alive else None


def served() -> str | None:
    found = running_server()
    return found[0] if found else None
