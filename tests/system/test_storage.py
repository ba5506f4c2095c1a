import lzma
import os
import uuid
from contextlib import contextmanager

import numpy as np
import pytest
import sqlalchemy as sa

from support import ROOT, UPLIFT, Shop, blocks, day, eventually, new_database, on_server, running
from uplift import UpliftError
from uplift.program import stored
from uplift.program.settings import Program
from uplift_db import migrate
from uplift_db.database import Database
from uplift_db.postgres import embedded
from uplift_db.postgres.sql import verbatim
from uplift_db.store import tables
from uplift_flows.context import Context
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.report import report
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target

DUMPS = sorted(ROOT.glob("tests/stored/*.sql.xz"))


@contextmanager
def restored(dump):
    with new_database(f"stored_{uuid.uuid4().hex}") as url:
        shop = Shop(Context(Database(url)))
        with shop.database.store.begin() as connection:
            verbatim(connection, lzma.decompress(dump.read_bytes()).decode())
        shop.database.store.engine.dispose()  # The dump leaves its settings on the connection.
        yield shop


def public_rows(store, columns=None):
    """Every public view's rows, and its columns; or only the given ones."""
    with store.begin() as connection:
        columns = columns or dict(
            verbatim(
                connection,
                "SELECT table_name, string_agg(column_name, ', ') FROM information_schema.columns "
                "WHERE table_schema = 'uplift' AND table_name !~ '^_|alembic' GROUP BY 1",
            ).all()
        )
        rows = "SELECT r::text FROM (SELECT {} FROM uplift.{}) r ORDER BY 1"
        return {
            view: verbatim(connection, rows.format(names, view)).all()
            for view, names in columns.items()
        }, columns


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.name)
def test_an_upgrade_that_is_killed_loses_nothing_and_one_that_ends_changes_no_row(dump):
    with restored(dump) as shop:
        store = shop.database.store
        before, columns = public_rows(store)
        with store.begin() as reader:
            verbatim(reader, "SELECT FROM uplift.scores")  # Halfway, the upgrade waits for this.
            with running([*UPLIFT, "db", "upgrade"], {"UPLIFT_DATABASE_URL": store.url}) as upgrade:
                waiting = "SELECT FROM pg_locks WHERE NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                eventually(lambda: upgrade.poll() is not None or verbatim(reader, waiting).rowcount)
                upgrade.kill()
        assert public_rows(store) == (before, columns)
        migrate.upgrade(store)
        assert public_rows(store, columns)[0] == before
        assert len(before) >= 11
        assert all(before.values())


def test_the_declared_tables_are_those_that_the_migrations_make(shop):
    with shop.database.begin() as connection:
        for table in tables.metadata.tables.values():
            found = sa.inspect(connection).get_columns(table.name, "uplift")
            dialect = connection.dialect
            made = {column["name"]: column["type"].compile(dialect) for column in found}
            declared = {column.name: column.type.compile(dialect) for column in table.columns}
            assert declared == {name: kind.split(" COLLATE")[0] for name, kind in made.items()}


def test_a_stored_program_is_upgraded_format_by_format(cold, monkeypatch):
    renamed = [lambda definition: definition | {"control": definition["control"].upper()}]
    monkeypatch.setitem(stored.UPGRADES, Program, renamed)
    assert cold.context.program("p").control == "NONE"
    cold.apply(history=None, control="nothing")
    assert cold.context.program("p").control == "nothing"
    monkeypatch.undo()
    with pytest.raises(UpliftError, match="newer uplift"):
        cold.context.program("p")


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.name)
def test_what_a_release_stored_still_opens_scores_and_reviews(dump, tmp_path):
    with restored(dump) as shop:
        migrate.upgrade(shop.database.store)
        query = "SELECT uplift, baseline FROM uplift.scores ORDER BY program, customer_id, arm"
        then = shop.sql(query)
        assert "&#39;done&#39; earned" in (
            shop.run(report, path := tmp_path / "r.html") and path.read_text()
        )
        for name in shop.sql("SELECT DISTINCT program FROM uplift.scores").program:
            score(shop.context, name)
        assert then.uplift.std() > 0.05
        assert np.allclose(shop.sql(query), then, atol=1e-6)
        found = shop.run(cycle, day(32)).data
        assert [(r["campaign"], r["verdict"]) for r in found["review"]["reviews"]] == [
            ("open", "on_track")
        ]
        assert found["train"]["n_rows"] == 3 * found["target"]["n_audience"]


def test_every_public_column_has_a_comment_and_is_in_the_manual(shop):
    columns = shop.sql(
        "SELECT relname, attname, col_description(c.oid, attnum) AS comment FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
        "WHERE relnamespace = 'uplift'::regnamespace AND relkind = 'v' AND relname !~ '^_'"
    )
    manual = (ROOT / "docs" / "views.md").read_text()
    assert len(columns) > 100
    assert columns.comment.notna().all()
    assert all(name in manual for name in {*columns.relname, *columns.attname})


def test_a_newer_schema_is_refused(shop, url):
    shop.sql("UPDATE uplift.alembic_version SET version_num = '9999_future'")
    with pytest.raises(UpliftError, match="newer uplift"):
        Database(url).now()


def test_the_documented_grants_are_enough_and_no_more():
    tag = uuid.uuid4().hex[:8]
    roles = [f"{role}_{tag}" for role in ("uplift_owner", "uplift_source", "uplift_sender")]
    before, after = blocks("docs/deployment.md", "sql")[:2]
    for role in roles:
        before, after = (text.replace(role[:-9], role) for text in (before, after))
    with new_database(f"grants_{tag}") as url:
        with Database(url).store.begin() as connection:
            verbatim(connection, "CREATE SCHEMA crm;" + before)
        admin = Shop(Context(Database(url)))
        owner, source, sender = (
            sa.make_url(url).set(username=role, password="change-me").render_as_string(False)
            for role in roles
        )
        Database(owner).now()
        admin.open(400).sql(
            "".join(
                f"ALTER TABLE {t} SET SCHEMA crm;"
                for t in ("tests", "customers", "opt_outs", "orders", "sends")
            )
            + f"ALTER DATABASE grants_{tag} SET search_path = crm; {before.splitlines()[-1]} {after}"
        )
        admin.database.store.engine.dispose()
        limited = Shop(Context(Database(owner, source))).trained()
        limited.run(score)
        limited.run(target, day(0), "old")
        admin.respond("old")
        assert limited.run(review).data["reviews"]
        published = limited.run(target).data

        def attempt(address, sql):
            with Database(address).store.connect() as connection:
                return verbatim(connection, sql).all()

        assert (
            len(attempt(sender, "SELECT * FROM uplift.targeting WHERE send"))
            == published["n_to_send"]
        )
        assert len(attempt(sender, "SELECT * FROM uplift.claim('p', 5)")) == 5
        # A sender can make temporary objects, which must not stand in for the owner's.
        assert attempt(
            sender, "CREATE TEMP TABLE opt_outs (); SELECT FROM uplift.targeting WHERE send"
        )
        with pytest.raises(UpliftError, match="no rows"):
            attempt(sender, "SELECT * FROM uplift._opt_outs_now(gen_random_uuid())")
        admin.sql("INSERT INTO crm.opt_outs SELECT id FROM crm.customers")
        assert not attempt(sender, "SELECT * FROM uplift.claim('p', 5)")
        for address, sql in (
            (sender, "SELECT token FROM uplift._lists"),
            (sender, "SELECT * FROM crm.opt_outs"),
            (source, "SELECT * FROM uplift.claim('p', 5)"),
            (sender, "SELECT * FROM uplift._chunks"),
            (sender, "SELECT * FROM uplift.assignments"),
            (source, "DELETE FROM crm.customers"),
            (owner, "SELECT * FROM crm.customers"),
        ):
            with pytest.raises(UpliftError, match="permission denied"):
                attempt(address, sql)
    on_server(f"DROP ROLE {', '.join(roles)}")


def test_the_embedded_server_needs_its_password_and_survives_a_stale_pid_file(tmp_path):
    try:
        url = embedded.start(tmp_path)
        with Database(url).store.connect() as connection:
            data = verbatim(connection, "SHOW data_directory").scalar()
        with pytest.raises(UpliftError, match="password authentication failed"):
            Database(sa.make_url(url).set(password="wrong").render_as_string(False)).now()
        embedded.stop(tmp_path, "immediate")
        (ROOT / data / "postmaster.pid").write_text(f"{os.getpid()}\n")
        assert embedded.start(tmp_path) == url
        assert Database(url).now()
    finally:
        embedded.destroy(tmp_path)
