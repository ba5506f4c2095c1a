"""One real Postgres for the whole run, and a database of its own for each test.

The server is the embedded one, unless UPLIFT_TEST_DATABASE_URL names a superuser on another.
"""

import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from support import Shop, new_database
from uplift_db.database import Database
from uplift_db.postgres import embedded
from uplift_flows.context import Context

gc.set_threshold(200_000)  # As the command has it.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    for name in list(os.environ):
        if name.startswith(("UPLIFT_", "PREFECT_")) and not name.startswith("UPLIFT_TEST_"):
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command would compile the project.
    home = Path(tempfile.mkdtemp(prefix="uplift tests "))
    os.environ.update(UPLIFT_HOME=str(home), OPENBLAS_NUM_THREADS="1")  # As the command has it.
    config.add_cleanup(lambda: shutil.rmtree(home))
    if "UPLIFT_TEST_DATABASE_URL" not in os.environ:
        os.environ["UPLIFT_TEST_DATABASE_URL"] = embedded.start(home)
        config.add_cleanup(lambda: embedded.destroy(home))


@pytest.fixture(scope="session")
def template():
    with new_database(f"template_{uuid.uuid4().hex}") as url:
        (database := Database(url)).now()
        database.store.engine.dispose()
        yield url.rsplit("/", 1)[1]


@pytest.fixture
def url(template):
    with new_database(f"test_{uuid.uuid4().hex}", template) as found:
        yield found


@pytest.fixture
def shop(url):
    return Shop(Context(Database(url)))


@pytest.fixture
def cold(shop):
    """A program with no history, whose first list goes to half of 600 customers."""
    shop.open(600).apply(history=None)
    return shop


@pytest.fixture
def public_data():
    if not (folder := os.environ.get("UPLIFT_TEST_DATA")):
        pytest.skip("the public data sets are not redistributed; set UPLIFT_TEST_DATA to them")
    return Path(folder)
