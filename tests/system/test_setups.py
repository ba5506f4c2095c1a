"""The loop on ordinary production set-ups."""

import io
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import pytest

import servers
from support import Shop, day, eventually
from uplift import UpliftError
from uplift.errors import Interrupted
from uplift_db.database import Database
from uplift_db.postgres import snapshot
from uplift_db.postgres.embedded import free_port
from uplift_db.postgres.server import Server
from uplift_db.postgres.sql import verbatim
from uplift_db.store import chunks, retention
from uplift_flows import opt_outs
from uplift_flows.context import Context
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.cycle import cycle
from uplift_flows.steps.export import export
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target

pytestmark = pytest.mark.xdist_group("setups")


@pytest.fixture(scope="module")
def cluster():
    with servers.postgres() as found:
        yield found


def database(cluster, options="", *settings):
    name = f"d{uuid.uuid4().hex}"
    with Server(cluster.url()).connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        verbatim(connection, f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        for setting in settings:
            verbatim(connection, f"ALTER DATABASE {name} SET {setting}")
    return name


def shop_at(url, source=None):
    return Shop(Context(Database(url, source)))


def turn_the_loop(shop):
    """With text ids, through everything that writes."""
    shop.open(400).sql(
        "".join(
            f"ALTER TABLE {t} ALTER id TYPE text;"
            for t in ("customers", "tests", "opt_outs", "orders", "sends")
        )
    )
    shop.trained().run(target, day(0), "old")
    shop.respond("old")
    assert shop.run(cycle).data["train"]["n_rows"] == 800
    for _ in range(2):
        shop.run(score)
    gone, *rest = shop.to_send()
    shop.sql(f"INSERT INTO opt_outs VALUES ('{gone}')")
    assert shop.run(export, io.BytesIO(), new=True).data["rows"] == len(rest)
    assert retention.forget(shop.database, gone).assignments == 2
    assert retention.prune(shop.database, "p", day(99)) == ["old"]
    assert (
        shop.one(r"SELECT count(*) FROM pg_tables WHERE tablename ~ '^_(scores|assignments)_\d'")
        == 2
    )


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_a_database_need_not_be_utf8(cluster, encoding):
    turn_the_loop(shop_at(cluster.url(database(cluster, f"ENCODING '{encoding}'"))))


def test_a_publication_and_a_servers_own_limits_stop_nothing(cluster):
    limits = ("statement_timeout = '150ms'", "idle_in_transaction_session_timeout = '150ms'")
    shop = shop_at(cluster.url(database(cluster, "", *limits)))
    shop.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    turn_the_loop(shop)
    slow = "SELECT c.* FROM customers c, (SELECT count(*) FROM pg_sleep(0.3)) s"
    shop.apply(audience={"source": slow})
    assert shop.run(score).data["n_scored"] == 400


def test_nothing_stays_on_a_pooled_connection(cluster):
    with servers.pgbouncer(cluster) as pool, ExitStack() as stack:
        turn_the_loop(shop := shop_at(pool.url(database(cluster))))
        left = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> ALL ('{application_name,client_encoding,transaction_isolation}') AND (name, setting) <> ('transaction_read_only', 'off')"
        for _ in range(6):  # Open at once, so that each is another of the pool's.
            assert not verbatim(stack.enter_context(shop.database.store.connect()), left).all()


def test_two_targets_under_repeatable_read_publish_once(cluster):
    shop = shop_at(
        cluster.url(database(cluster, "", "default_transaction_isolation = 'repeatable read'"))
    )
    shop.open(400).apply(history=None)
    with ThreadPoolExecutor(2) as pool:
        for name in "ab":
            pool.submit(shop.run, target, campaign=name)
    assert shop.one("SELECT count(*) FROM uplift.assignments") == 400


def test_a_hot_standby_is_a_source_and_its_conflicts_are_worth_a_retry(cluster):
    primary = shop_at(cluster.url(name := database(cluster))).open(400)
    with servers.postgres(standby_of=cluster) as standby:
        shop = shop_at(cluster.url(name), standby.url(name))
        assert shop.trained().run(target).data["n_audience"] == 400

        def read():
            with snapshot.snapshot(shop.database.source) as reader:
                reader.table("SELECT id, pg_sleep(0.1)::text FROM customers")

        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read)

            def conflict():
                primary.sql("LOCK customers; UPDATE customers SET b = b")
                return reading.done()

            eventually(conflict, 30)
        assert isinstance(reading.exception(), Interrupted)
        assert "conflict with recovery" in str(reading.exception())


def test_a_locked_source_times_out_and_cancel_does_not_wait(cold, monkeypatch):
    monkeypatch.setattr("uplift_db.sources.tables.LOCK_TIMEOUT", "SET LOCAL lock_timeout = '0.3s'")
    cold.run(target, campaign="c")
    with cold.database.begin() as loader:
        verbatim(loader, "TRUNCATE opt_outs")
        with pytest.raises(Interrupted, match="lock timeout"):
            opt_outs.refresh(cold.context, "p")
        assert not cold.to_send()
        assert cold.run(cancel, "c").data["status"] == "cancelled"


def test_row_security_on_the_opt_outs_is_refused(cluster):
    admin = shop_at(cluster.url(name := database(cluster))).open(100)
    admin.sql(
        f"CREATE ROLE reader LOGIN PASSWORD '{servers.PASSWORD}'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;"
        "INSERT INTO opt_outs VALUES (1), (2); ALTER TABLE opt_outs ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON opt_outs USING (id = 1)"
    )
    admin.apply(history=None)
    with pytest.raises(UpliftError, match="Row-level security"):
        shop_at(cluster.url(name), cluster.url(name).replace("admin:", "reader:")).run(target)


def test_forget_reaches_the_chunks_of_a_source_in_another_encoding(cluster):
    source = shop_at(url := cluster.url(database(cluster, "ENCODING 'EUC_JP'"))).open(100)
    source.sql(
        "".join(
            f"ALTER TABLE {t} ALTER id TYPE text USING '会員' || id;"
            for t in ("customers", "opt_outs", "orders", "sends")
        )
    )
    shop = shop_at(cluster.url(database(cluster)), url)
    shop.apply(history=None)
    shop.run(target, campaign="a")
    retention.forget(shop.database, "会員7")
    assert len(next(chunks.read(shop.database, 1, "features"))) == 99
    assert shop.run(target, campaign="b").data["campaign"] is None


def test_urls_are_read_as_libpq_reads_them(cluster):
    login = f"postgresql://admin:{servers.PASSWORD}@"
    for url in (
        f"{login}127.0.0.1:{free_port()},127.0.0.1:{cluster.port}/postgres",
        f"{login}{quote(str(cluster.folder), safe='')}:{cluster.port}/postgres",
        cluster.url().replace("postgresql:", "postgresql+psycopg2:"),
    ):
        with snapshot.snapshot(Server(url)) as reader:
            assert reader.row("SELECT 1 AS one") == {"one": 1}
    with pytest.raises(UpliftError, match="SSL was required"):
        Database(f"{cluster.url()}?ssl=true").now()
