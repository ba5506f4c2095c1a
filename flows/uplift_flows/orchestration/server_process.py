"""A Prefect server that stops when its parent ends, however; or, in the background, when idle."""

import os
import sys
import threading
import time
from pathlib import Path

from uplift_flows.orchestration import background

_GRACE_SECONDS = 10


def main(port: int, in_background: bool) -> None:
    import uvicorn

    def app() -> object:
        from prefect.server.api.server import create_app

        return create_app(ephemeral=in_background, final=True)

    config = uvicorn.Config(
        app, "127.0.0.1", port, factory=True, lifespan="on", log_level="warning"
    )
    server = uvicorn.Server(config)

    def watch() -> None:
        if in_background:
            background.wait_until_unwanted(Path.cwd())
        else:
            sys.stdin.read()
        server.should_exit = True
        time.sleep(_GRACE_SECONDS)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    server.run()


if __name__ == "__main__":
    main(int(sys.argv[1]), "--background" in sys.argv)
