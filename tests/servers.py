"""The system's Postgres and PgBouncer, as servers of a test's own on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import eventually, running
from uplift import UpliftError
from uplift_db.postgres.embedded import free_port
from uplift_db.postgres.server import Server

PASSWORD = "s3cret"
# Neither will run as root.
USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def binaries():
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        pytest.skip("no system Postgres in /usr/lib/postgresql")
    return found[-1]


@contextmanager
def own_folder():
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, "nobody")
        yield Path(folder)


@dataclass(frozen=True)
class Cluster:
    folder: Path
    port: int

    def url(self, database="postgres"):
        return f"postgresql://admin:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with suppress(UpliftError), Server(self.url()).connect():
            return True
        return False


def _tool(folder, name, *arguments):
    env = {"PGPASSWORD": PASSWORD}
    subprocess.run(
        [binaries() / name, *map(str, arguments)],
        cwd=folder,
        env=env,
        check=True,
        capture_output=True,
        **USER,
    )


@contextmanager
def postgres(standby_of=None):
    with own_folder() as folder:
        cluster = Cluster(folder, free_port())
        if standby_of:
            _tool(
                folder,
                "pg_basebackup",
                "-D",
                "pg",
                "-R",
                "-N",
                "-c",
                "fast",
                "-d",
                standby_of.url(),
            )
        else:
            (folder / "password").write_text(PASSWORD)
            _tool(
                folder,
                "initdb",
                "-D",
                "pg",
                "-N",
                "-U",
                "admin",
                "-A",
                "scram-sha-256",
                "--pwfile",
                "password",
                "-E",
                "UTF8",
                "--locale=C",
            )
        options = f"-p {cluster.port} -h 127.0.0.1 -k {folder} -c fsync=off -c max_standby_streaming_delay=0 -c wal_level=logical"
        _tool(folder, "pg_ctl", "start", "-w", "-D", "pg", "-l", "log", "-o", options)
        try:
            yield cluster
        finally:
            _tool(folder, "pg_ctl", "stop", "-m", "immediate", "-D", "pg")


@contextmanager
def pgbouncer(behind):
    """In transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("no pgbouncer")
    with own_folder() as folder:
        pool = Cluster(folder, free_port())
        (folder / "users").write_text(f'"admin" "{PASSWORD}"\n')
        (folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={behind.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {pool.port}\nunix_socket_dir =\npool_mode = transaction\nauth_type = scram-sha-256\nauth_file = users\n"
        )
        with running([program, "-q", "pool.ini"], cwd=folder, **USER):
            eventually(pool.answers)
            yield pool
