import json
import subprocess
import time
import uuid
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import httpx
import pytest

from support import UPLIFT, Shop, new_database, running
from uplift_db.database import Database
from uplift_db.postgres.embedded import free_port
from uplift_flows.context import Context


@dataclass
class Served:
    shop: Shop
    url: str
    login: str
    env: dict
    """Makes a command use this server and database."""
    log: Path

    def request(self, method, path, body=None):
        """As Prefect's own client does, it tries again while SQLite is busy."""
        auth = tuple(self.login.split(":"))
        while (
            answer := httpx.request(
                method, f"{self.url}/api{path}", json=body, auth=auth, timeout=60
            )
        ).status_code == 503:
            time.sleep(0.5)
        return answer

    def api(self, path, body=None):
        return self.request("POST", path, body or {}).raise_for_status().json()


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One `uplift serve`, over a shop that has its tables and no program yet."""
    home = tmp_path_factory.mktemp("served")
    with new_database(f"served_{uuid.uuid4().hex}") as url, (home / "log").open("w") as log:
        env = {"UPLIFT_HOME": str(home), "UPLIFT_DATABASE_URL": url}
        shop = Shop(Context(Database(url))).open(1500)
        command = [*UPLIFT, "serve", "--json", "--port", str(free_port())]
        with running(command, env, stdout=subprocess.PIPE, stderr=log, text=True) as server:
            where = json.loads("".join(takewhile("}\n".__ne__, server.stdout)) + "}")
            login = Path(where["login_file"]).read_text().strip()
            yield Served(shop, where["url"], login, env, home / "log")
