"""The three services of docker-compose.yml, run as plain processes."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from support import ROOT, Shop, eventually, running
from uplift_db.database import Database
from uplift_db.postgres.embedded import free_port
from uplift_flows.context import Context

TEXT = (ROOT / "docker-compose.yml").read_text()
PASSWORD = "p@ss-w/rd"


def test_ports_are_on_loopback_and_no_password_has_a_default():
    services = yaml.safe_load(TEXT)["services"].values()
    assert all(port.startswith("127.0.0.1:") for s in services for port in s.get("ports", []))
    secrets = [
        v for s in services for k, v in s["environment"].items() if re.search("PASSWORD|AUTH", k)
    ]
    assert len(secrets) == 5
    assert all(":?" in value for value in secrets)


def test_the_three_commands_publish_a_campaign_together():
    binaries = next(Path("/usr/lib/postgresql").glob("*/bin"), None)
    if binaries is None:
        pytest.skip("Prefect needs pg_trgm, which only a system Postgres has")
    postgres, prefect = free_port(), free_port()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        text = re.sub(r"\$\{\w+:\?.*?\}", PASSWORD, TEXT)
        text = re.sub(r"\$\{.*?\}", '""', text)
        text = re.sub(
            r"0\.0\.0\.0|(?<=@)postgres|(?<=HOST: )postgres|(?<=//)prefect", "127.0.0.1", text
        )
        text = re.sub(
            "5432|4200|/data",
            lambda m: str({"5432": postgres, "4200": prefect}.get(m[0], folder)),
            text,
        )
        compose = yaml.safe_load(text)
        path = {"PATH": f"{Path(sys.executable).parent}:{binaries}:{os.environ['PATH']}"}
        log = stack.enter_context((folder / "log").open("w"))

        def start(name, *extra, **options):
            service = compose["services"][name]
            env = path | service["environment"]
            stack.enter_context(
                running(
                    [*service["command"], *extra],
                    env,
                    stdout=log,
                    stderr=log,
                    cwd=folder,
                    **options,
                )
            )
            check = service["healthcheck"]["test"][1:]
            eventually(
                lambda: (
                    subprocess.run(check, env=os.environ | env, capture_output=True).returncode == 0
                ),
                180,
                1,
            )
            return env

        # What the Postgres image's entry point does before it runs the command.
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, "nobody")
        initdb = [
            binaries / "initdb",
            "-D",
            "pg",
            "-U",
            "uplift",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--locale=C",
        ]
        subprocess.run(initdb, cwd=folder, check=True, capture_output=True, **user)
        start("postgres", "-D", "pg", "-p", str(postgres), "-h", "127.0.0.1", "-k", "", **user)
        psql = [
            binaries / "psql",
            "-h",
            "127.0.0.1",
            "-p",
            str(postgres),
            "-U",
            "uplift",
            "postgres",
        ]
        create = [
            "-c",
            "CREATE DATABASE uplift",
            "-c",
            compose["configs"]["prefect-database"]["content"],
        ]
        subprocess.run(
            [*psql, *create], env={"PGPASSWORD": PASSWORD}, check=True, capture_output=True
        )

        start("prefect")
        start("uplift")
        shop = Shop(
            Context(Database(f"postgresql://uplift:p%40ss-w%2Frd@127.0.0.1:{postgres}/uplift"))
        )
        shop.open(200).apply(history=None)
        api = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{prefect}/api", auth=("admin", PASSWORD))
        )
        found = eventually(lambda: api.get("/deployments/name/target/p").json().get("id"))
        api.post(f"/deployments/{found}/create_flow_run", json={}).raise_for_status()
        assert len(eventually(shop.to_send)) == 100
        assert PASSWORD not in (folder / "log").read_text()
