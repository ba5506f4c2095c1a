"""Prefect's edges: how crons are read, and the server in the background."""

import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import psutil

from support import command, eventually
from uplift.program.settings import Program
from uplift_db.postgres.embedded import free_port

MINIMAL = {
    "name": "p",
    "id": "id",
    "features": ["a"],
    "control": "none",
    "timezone": "UTC",
    "arms": {"x": {}},
}
TICK = datetime(2026, 6, 1, 6, tzinfo=UTC)


def skipped(cron, deployed, late):
    from uplift_flows.orchestration import prefect_settings

    prefect_settings.configure()
    from prefect.client.schemas.objects import CreatedBy, DeploymentSchedule, FlowRun
    from prefect.client.schemas.responses import DeploymentResponse
    from prefect.client.schemas.schedules import CronSchedule

    from uplift_flows.orchestration import schedules

    own = DeploymentSchedule(schedule=CronSchedule(cron=deployed, timezone="UTC"), slug="uplift")
    return schedules.skipped(
        Program.model_validate(MINIMAL | {"schedule": cron and {"cron": cron}}),
        FlowRun(
            flow_id=uuid.uuid4(),
            expected_start_time=TICK,
            created_by=CreatedBy(type="SCHEDULE", display_value="uplift"),
        ),
        DeploymentResponse(name="p", flow_id=uuid.uuid4(), schedules=[own]),
        TICK + timedelta(days=late),
    )


def test_of_a_week_of_missed_ticks_only_the_last_runs():
    assert [skipped("0 6 * * *", "0 6 * * *", late + 0.5) is None for late in range(7)] == [
        True
    ] + [False] * 6


def test_a_tick_of_a_schedule_that_was_removed_or_changed_does_nothing():
    for cron in (None, "0 7 * * 2"):
        assert "no longer has" in skipped(cron, "0 6 * * 1", 0).summary().warnings[0]


def test_a_day_and_a_weekday_mean_either_as_prefect_has_it():
    assert skipped("0 6 */2 * 1", "0 6 */2 * 1", 2.5).later == TICK + timedelta(days=2)


def test_apply_refuses_a_cron_that_prefect_cannot_run(url, tmp_path):
    text = 'name = "p"\nid = "id"\nfeatures = ["a"]\ncontrol = "n"\ntimezone = "UTC"\n[arms.x]\n[schedule]\ncron = "0 6 * * 5L"'
    (path := tmp_path / "p.toml").write_text(text)
    assert "that Prefect can run" in command("apply", path, env={"UPLIFT_DATABASE_URL": url}).stderr


def test_a_flow_runs_after_importing_prefect_behind_a_proxy_and_its_server_stays_until_idle(
    cold, url, tmp_path
):
    script = "import prefect, time; from uplift_flows import flows; print(flows.target('p')['n_to_send'], flush=True); time.sleep(600)"
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PREFECT_") and name.lower() != "no_proxy"
    }
    env |= {
        "UPLIFT_DATABASE_URL": url,
        "UPLIFT_HOME": str(tmp_path),
        "PREFECT_HOME": str(tmp_path / "theirs"),
    }
    env |= dict.fromkeys(("HTTP_PROXY", "http_proxy"), f"http://127.0.0.1:{free_port()}")
    with subprocess.Popen(
        [sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "300\n"
            [server] = psutil.Process(process.pid).children()
        finally:
            process.kill()
    assert command("review", "p", env=env | {"PREFECT_HOME": ""}).returncode == 0
    state = tmp_path / "prefect" / "background.json"
    found = json.loads(state.read_text())
    assert found["pid"] == server.pid
    assert httpx.post(f"{found['url']}/flow_runs/filter", trust_env=False).status_code == 401
    eventually(lambda: not list(state.parent.glob("user.*")), 30)
    os.utime(state, (0, 0))
    eventually(lambda: not server.is_running() or server.status() == "zombie", 30)
