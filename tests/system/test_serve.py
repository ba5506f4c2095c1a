"""Schedules, the UI and events, on a real `uplift serve`."""

import json
import sys

import httpx
import pytest
import sqlalchemy as sa

from support import UPLIFT, blocks, browser, command, eventually, running
from uplift_db.postgres.sql import verbatim
from uplift_flows.steps.target import target

pytestmark = pytest.mark.xdist_group("served")


def deployment(served, flow, program):
    body = {"flows": {"name": {"any_": [flow]}}, "deployments": {"name": {"any_": [program]}}}
    return eventually(lambda: served.api("/deployments/filter", body))[0]


def campaigns(served, program, status="published"):
    where = f"program = '{program}' AND status = '{status}'"
    return served.shop.sql(f"SELECT * FROM uplift.campaigns WHERE {where}").to_dict("records")


def test_the_server_is_on_loopback_and_needs_its_password(served):
    assert served.url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{served.url}/api/flows/filter").status_code == 401
    assert "already running" in command("serve", env=served.env).stderr


def test_a_cron_fires_a_cycle_of_a_newly_applied_program(served):
    served.shop.apply(name="cron", timezone="Asia/Tokyo", schedule={"cron": "* * * * *"})
    found = deployment(served, "cycle", "cron")
    assert found["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"
    assert found["parameter_openapi_schema"]["properties"]["as_of"]["description"]
    campaign = eventually(lambda: campaigns(served, "cron"), 240)[0]
    assert campaign["model_id"] is not None

    about = {
        "event": {"name": ["uplift.campaign.published"]},
        "resource": {"id": ["uplift.program.cron"]},
    }
    events = {"filter": about}
    event = eventually(lambda: served.api("/events/filter", events)["events"])[0]
    assert event["payload"]["n_to_send"] == campaign["n_to_send"]
    assert "is published" in event["payload"]["message"]
    run = {"flow_runs": {"id": {"any_": [str(campaign["flow_run_id"])]}}}
    summary = run | {"artifacts": {"type": {"any_": ["markdown"]}}}
    assert (
        "data:image/png" in eventually(lambda: served.api("/artifacts/filter", summary))[0]["data"]
    )
    eventually(
        lambda: served.api("/flow_runs/filter", run)[0]["name"].endswith(
            f"{campaign['campaign']} published"
        )
    )
    eventually(lambda: "publish" in {task["name"] for task in served.api("/task_runs/filter", run)})

    path = f"/deployments/{found['id']}/schedules/{found['schedules'][0]['id']}"
    served.request("PATCH", path, {"active": False}).raise_for_status()
    served.shop.apply(name="cron", timezone="Asia/Tokyo", schedule={"cron": "0 6 * * 1"})
    eventually(lambda: deployment(served, "void", "cron")["version"] == "2")
    assert [s["active"] for s in deployment(served, "cycle", "cron")["schedules"]] == [False]


def test_a_run_started_in_the_browser_publishes_a_campaign(served, tmp_path):
    served.shop.apply(name="clicked", history=None)
    found = deployment(served, "target", "clicked")
    with browser() as chromium:
        window = chromium.new_context(viewport={"width": 1300, "height": 900})
        page = window.new_page()
        window.route(lambda url: not url.startswith(served.url), lambda route: route.abort())
        page.goto(served.url)
        page.locator("input[type=password]").fill(served.login)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        root = page.url.split("/dashboard")[0]
        page.goto(f"{root}/deployments/deployment/{found['id']}")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Quick run").click()
        form = page.get_by_role("dialog")
        form.get_by_text("in place of the program's").wait_for()
        assert "Property is type" not in form.inner_text()
        page.screenshot(path=tmp_path / "form.png", animations="disabled")
        with page.expect_response("**/create_flow_run"):
            form.get_by_role("button", name="Run", exact=True).click()
        campaign = eventually(lambda: campaigns(served, "clicked"))[0]
        page.goto(f"{root}/runs/flow-run/{campaign['flow_run_id']}")
        page.get_by_text("is published").first.wait_for(timeout=60_000)
        page.screenshot(path=tmp_path / "finished.png")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("uplift-clicked-target").first.wait_for()
        eventually(
            lambda: "Wait for the review" in deployment(served, "target", "clicked")["description"]
        )
        page.goto(f"{root}/deployments/deployment/{found['id']}?tab=Description")
        page.get_by_role("link", name="Open the overview of clicked").click()
        window.pages[-1].get_by_text("may be sent from").first.wait_for()
    assert (
        served.shop.one("SELECT count(*) FROM uplift.targeting WHERE program = 'clicked' AND send")
        == 750
    )


def test_commands_run_on_the_served_prefect_and_leak_no_password(served):
    served.shop.apply(name="drafted", history=None, campaign={"approval": True})
    done = [
        command(*arguments, "--json", env=served.env)
        for arguments in (
            ("target", "drafted", "--campaign", "<b>春</b>"),
            ("approve", "drafted", "--campaign", "<b>春</b>"),
            ("train", "drafted"),
        )
    ]
    assert [json.loads(run.stdout).get("status") for run in done] == ["draft", "published", None]
    assert done[2].returncode == 1
    assert done[2].stderr.startswith("Error: 'drafted' has no [history]")
    assert len(done[2].stderr.splitlines()) == 1

    source = sa.make_url(served.env["UPLIFT_DATABASE_URL"]).set(
        password="wr0ng-s3cret", database="nope"
    )
    env = served.env | {"UPLIFT_SOURCE_URL": source.render_as_string(hide_password=False)}
    done.append(command("export", "drafted", env=env))
    assert "Cannot reach Postgres" in done[3].stderr
    stored = [
        served.api(f"/{kind}/filter") for kind in ("logs", "artifacts", "flow_runs", "deployments")
    ]
    assert "<b>" not in json.dumps(stored[1])
    seen = (
        json.dumps(stored)
        + served.log.read_text()
        + "".join(run.stdout + run.stderr for run in done)
    )
    store_password = sa.make_url(served.env["UPLIFT_DATABASE_URL"]).password
    for secret in filter(None, ("wr0ng-s3cret", served.login.split(":")[1], store_password)):
        assert secret not in seen


def test_the_manuals_trigger_is_accepted(served):
    trigger = json.loads(blocks("docs/deployment.md", "json")[0])
    automation = {"name": "bad news", "trigger": trigger, "actions": [{"type": "do-nothing"}]}
    assert set(served.api("/automations/", automation)["trigger"]["expect"]) == set(
        trigger["expect"]
    )


def test_with_a_work_pool_serve_copies_opt_outs_and_a_worker_runs_the_flows(
    served, shop, url, tmp_path
):
    shop.open(100).apply(history=None)
    shop.run(target, campaign="c")
    shop.sql("INSERT INTO opt_outs SELECT id FROM customers")
    served.api("/work_pools/", {"name": "team", "type": "process"})
    env = {
        "UPLIFT_DATABASE_URL": url,
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_API_URL": f"{served.url}/api",
        "PREFECT_API_AUTH_STRING": served.login,
        "DO_NOT_TRACK": "1",
    }
    worker = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "team"]
    with running([*UPLIFT, "serve", "--work-pool", "team"], env, cwd=tmp_path):
        eventually(lambda: shop.one("SELECT count(*) FROM uplift._opt_outs") == 50)
        found = deployment(served, "cancel", "p")
        served.api(f"/deployments/{found['id']}/create_flow_run", {"parameters": {"campaign": "c"}})
        with running(worker, env, cwd=tmp_path):
            eventually(lambda: shop.one("SELECT status FROM uplift.campaigns") == "cancelled", 60)
    assert found["work_pool_name"] == "team"


def test_what_people_save_is_kept_and_a_removed_schedule_goes(served):
    served.shop.apply(name="saved", history=None, schedule={"cron": "0 6 1 1 *"})
    path = f"/deployments/{(found := deployment(served, 'cycle', 'saved'))['id']}"
    saved = {
        "job_variables": {"env": {"A": "1"}},
        "work_queue_name": "slow",
        "parameters": {"program": "saved", "as_of": "2025-01-01T00:00:00Z"},
    }
    served.request("PATCH", path, saved | {"concurrency_limit": 2}).raise_for_status()
    served.api(f"{path}/schedules", [{"schedule": {"cron": "0 7 2 2 *"}, "active": False}])

    def after_applying(version, schedule):
        served.shop.apply(name="saved", history=None, schedule=schedule)
        eventually(lambda: deployment(served, "void", "saved")["version"] == version)
        found = deployment(served, "cycle", "saved")
        return found, {each["schedule"]["cron"]: each["active"] for each in found["schedules"]}

    assert after_applying("2", {"cron": "0 8 1 1 *"})[1] == {"0 8 1 1 *": True, "0 7 2 2 *": False}
    found, crons = after_applying("3", None)
    assert crons == {"0 7 2 2 *": False}
    assert {key: found[key] for key in saved} == saved
    assert found["global_concurrency_limit"]["limit"] == 2


def test_a_deployment_acts_on_its_own_program_only_and_a_failed_run_says_so(served):
    for name in ("spring", "latte"):
        served.shop.apply(name=name, history=None)
    target(served.shop.context, "latte", campaign="c")
    path = f"/deployments/{deployment(served, 'cancel', 'spring')['id']}/create_flow_run"
    run = {"parameters": {"program": "latte", "campaign": "c"}}
    assert served.request("POST", path, run).status_code == 409
    served.api(path, run | {"enforce_parameter_schema": False})
    about = {"event": {"name": ["uplift.run.failed"]}, "resource": {"id": ["uplift.program.latte"]}}
    [event] = eventually(lambda: served.api("/events/filter", {"filter": about})["events"])
    assert "acts on 'spring' only" in event["payload"]["message"]
    assert campaigns(served, "latte")
    eventually(
        lambda: not served.shop.one("SELECT count(*) FROM uplift._outbox WHERE program = 'latte'")
    )


def test_one_programs_cron_and_lock_stop_no_other_nor_a_cancel(served, tmp_path):
    shop = served.shop
    shop.sql("CREATE TABLE locked AS TABLE customers")
    shop.apply(name="a bad cron", history=None, schedule={"cron": "0 6 * * 5L"})
    shop.apply(name="locked", history=None, audience={"source": "locked"})
    target(shop.context, "locked", campaign="c")
    with shop.database.begin() as loader:
        verbatim(loader, "TRUNCATE locked")
        stuck = f"/deployments/{deployment(served, 'target', 'locked')['id']}/create_flow_run"
        runs = [served.api(stuck, {"parameters": {"campaign": f"n{n}"}})["id"] for n in range(3)]
        served.api(
            f"/deployments/{deployment(served, 'cancel', 'locked')['id']}/create_flow_run",
            {"parameters": {"campaign": "c"}},
        )
        eventually(lambda: campaigns(served, "locked", "cancelled"))
        states = {
            run["state_type"]
            for run in served.api("/flow_runs/filter", {"flow_runs": {"id": {"any_": runs}}})
        }
        assert states <= {"PENDING", "RUNNING"}
        loader.rollback()
    assert "'0 6 * * 5L' is not a cron" in served.log.read_text()
