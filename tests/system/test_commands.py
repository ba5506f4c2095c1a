"""The commands as users run them, and the manual's examples."""

import json
import os
import shlex
import subprocess
import tomllib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from support import ROOT, UPLIFT, Shop, blocks, command
from uplift.program.portfolio import Portfolio
from uplift.program.settings import Program
from uplift.simulate.retailer import Retailer
from uplift_db.database import Database
from uplift_db.postgres import embedded
from uplift_flows.context import Context

SENDER = "SELECT campaign, customer_id, arm FROM uplift.targeting WHERE program = '{}' AND send"
PAGES = [path.relative_to(ROOT) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]


def follow(page, env, folder):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        done = command(*shlex.split(line, comments=True)[1:], env=env, cwd=folder)
        assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_demo_leaves_a_list_from_nothing_but_an_empty_home(tmp_path):
    env = {"UPLIFT_HOME": str(home := tmp_path / "a home")}
    try:
        shown = json.loads(command("demo", "--json", env=env).stdout)
        command("db", "stop", env=env)
        listed = json.loads(
            command("db", "query", SENDER.format("latte"), "--json", env=env).stdout
        )
    finally:
        embedded.destroy(home)
    assert len(listed) == shown["n_to_send"] > 0
    assert (
        abs(shown["adjusted"] - shown["true_effect"])
        < 0.015
        < shown["naive"] - shown["true_effect"]
    )
    profit = shown["true_profit"]
    assert profit["uplift"] > 0 > max(profit["everyone"], profit["likeliest_buyers"])
    assert "Last campaign:" in Path(shown["report"]).read_text()


def test_the_demo_starts_afresh_and_never_meets_a_users_program(shop):
    from uplift_flows.demo.world import World
    from uplift_flows.steps.target import target
    from uplift_flows.steps.train import train

    for _ in range(2):
        World.create(shop.context, 1000, seed=0)
        assert train(shop.context, "latte").summary().data["n_rows"] == 1000
        assert target(shop.context, "latte").summary().data["created"]
    shop.open(100).apply(name="latte")
    assert shop.sql(SENDER.format("latte")).empty
    assert World.create(shop.context, 1000, seed=0).program.name == "latte-demo"
    assert shop.context.program("latte").history.source == "tests"


@pytest.mark.xdist_group("served")
def test_hillstrom_goes_through_the_manuals_steps(served, url, public_data, tmp_path):
    (tmp_path / "hillstrom.csv").symlink_to(public_data / "hillstrom.csv")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    follow("docs/hillstrom.md", served.env | {"UPLIFT_DATABASE_URL": url}, tmp_path)
    shop = Shop(Context(Database(url)))
    means = shop.sql("SELECT avg(uplift) AS lift FROM uplift.scores GROUP BY arm ORDER BY arm").lift
    assert means.tolist() == pytest.approx([0.07659, 0.04523], abs=2 * 0.0034)
    found = shop.sql("SELECT * FROM uplift.reviews").iloc[0]
    assert found.verdict == "on_track"
    assert found.realized_lift == pytest.approx(found.predicted_lift, abs=0.02)


@pytest.mark.xdist_group("served")
def test_your_own_data_goes_through_the_manuals_steps(served, shop, url, tmp_path):
    retailer = Retailer(1500, datetime.now(UTC) - timedelta(days=120), seed=0)
    retailer.advance(100)
    retailer.run_test("winter")
    retailer.advance(20)
    customers = retailer.customers().assign(joined_at=date(2024, 1, 1))
    for name, frame in {
        "customers": customers,
        "sends": retailer.sends,
        "orders": retailer.orders,
    }.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    follow("docs/your-data.md", served.env | {"UPLIFT_DATABASE_URL": url}, tmp_path)
    exported = (tmp_path / "list.csv").read_text().splitlines()[1:]
    assert len(exported) == len(shop.sql(SENDER.format("spring"))) > 0
    shop.sql(
        f"DELETE FROM crm.sends WHERE variant = 'none'; {blocks('docs/your-data.md', 'sql')[0]}"
    )
    assert shop.one("SELECT count(*) FROM crm.sends_and_controls") == 1500


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_manuals_python_runs_and_its_programs_are_valid(page):
    assert (ROOT / page).read_text().startswith("# ")
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    base = tomllib.loads(blocks("docs/program-file.md", "toml")[0])
    for example in blocks(page, "toml"):
        document = tomllib.loads(example)
        if "portfolio" in document:
            Portfolio.model_validate(document)
        else:
            Program.model_validate(base | document)


def test_a_full_disk_is_named(cold, url):
    from uplift_flows.steps.target import target

    cold.run(target)
    with Path("/dev/full").open("w") as full:
        env = os.environ | {"UPLIFT_DATABASE_URL": url}
        done = subprocess.run(
            [*UPLIFT, "export", "p", "--new"],
            env=env,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "database", "message"),
    [
        (["train", "nope"], None, "no program 'nope'"),
        (["apply", "absent.toml"], None, "Cannot read absent.toml"),
        (["load", "absent.csv", "--table", "t"], None, "Cannot read absent.csv"),
        (["db", "query", "SELEC 1"], None, "syntax error"),
        (
            ["status"],
            "postgres://me:s3cret@127.0.0.1:{port}/db",
            "Cannot reach Postgres at 127.0.0.1",
        ),
        (["status"], "postgresql://me:a@s3cret@127.0.0.1:{port}/db", "percent-encoded"),
        (["status"], "postgresql://me:a@127.0.0.1/s3cret@127.0.0.1:{port}/db", "percent-encoded"),
        (["status"], "mysql://me:s3cret@127.0.0.1/db", "looks like postgresql://"),
    ],
)
def test_a_mistake_ends_in_one_message(url, tmp_path, arguments, database, message):
    address = database.format(port=embedded.free_port()) if database else url
    done = command(*arguments, env={"UPLIFT_DATABASE_URL": address}, cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert "s3cret" not in done.stderr
