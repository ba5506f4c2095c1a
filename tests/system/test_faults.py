"""A few cases of benchmarks/faults.py."""

import pytest

from faults import Trial, run_trials
from uplift_db.database import Database
from uplift_db.postgres import embedded


@pytest.mark.xdist_group("served")
def test_a_fault_leaves_nothing_to_clean_up(served, tmp_path, monkeypatch):
    monkeypatch.setenv("UPLIFT_HOME", str(tmp_path))
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.setenv("PREFECT_API_URL", f"{served.url}/api")
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", served.login)
    try:
        trial = Trial(tmp_path, Database.from_environment())
        assert (
            run_trials(
                trial,
                [("target", "kill"), ("target", "crash"), ("review", "cut"), ("claim", "kill")],
                seed=4,
            )
            == []
        )
    finally:
        embedded.destroy(tmp_path)
    assert trial.seen[60_000,] > 0
