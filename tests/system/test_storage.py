import lzma
import os
import uuid

import numpy as np
import pytest
import sqlalchemy as sa

from support import ROOT, Shop, blocks, day, new_database, on_server
from uplift import UpliftError
from uplift_db import embedded, migrate
from uplift_db.database import Database, connect, verbatim
from uplift_flows.steps.context import Context
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.report import report
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target


@pytest.mark.parametrize(
    "dump", sorted(ROOT.glob("tests/stored/*.sql.xz")), ids=lambda path: path.name
)
def test_what_a_release_stored_still_opens_scores_and_reviews(dump, tmp_path):
    with new_database(f"stored_{uuid.uuid4().hex}") as url:
        shop = Shop(Context(Database(url)))
        with connect(shop.database.engine) as connection, connection.begin():
            verbatim(connection, lzma.decompress(dump.read_bytes()).decode())
        with connect(shop.database.engine) as connection:
            migrate.upgrade(connection)
        query = "SELECT uplift, baseline FROM uplift.scores ORDER BY program, customer_id, arm"
        then = shop.sql(query)
        assert "Campaign done" in (
            shop.run(report, path := tmp_path / "r.html") and path.read_text()
        )
        for name in ("p", "x", "t", "s"):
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
        with connect(Database(url).engine) as connection, connection.begin():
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
                for t in ("tests", "customers", "opt_outs", "orders")
            )
            + f"ALTER DATABASE grants_{tag} SET search_path = crm; {before.splitlines()[-1]} {after}"
        )
        limited = Shop(Context(Database(owner, source))).trained()
        limited.run(score)
        limited.run(target, day(0), "old")
        admin.respond("old")
        assert limited.run(review).data["reviews"]
        published = limited.run(target).data

        def attempt(address, sql):
            with connect(Database(address).engine) as connection:
                return verbatim(connection, sql).all()

        assert (
            len(attempt(sender, "SELECT * FROM uplift.targeting WHERE send"))
            == published["n_to_send"]
        )
        for address, sql in (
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
        with connect(Database(url).engine) as connection:
            data = verbatim(connection, "SHOW data_directory").scalar()
        with pytest.raises(UpliftError, match="password authentication failed"):
            Database(sa.make_url(url).set(password="wrong").render_as_string(False)).now()
        embedded.stop(tmp_path, "immediate")
        (ROOT / data / "postmaster.pid").write_text(f"{os.getpid()}\n")
        assert embedded.start(tmp_path) == url
        assert Database(url).now()
    finally:
        embedded.destroy(tmp_path)
