"""Workspaces on SQLite and on a throwaway PostgreSQL server, and things to put in them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from firstseen.app.workspace import Workspace
from firstseen.cohorts.schema import WINDOW
from firstseen.flows.schema import FLOW
from firstseen.incidents.incident import Incident, Vector
from firstseen.incidents.match import Match

PASSWORD = "correct-horse-battery"
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)


class Postgres:
    """Listens only on a unix socket in its own folder."""

    def __init__(self, programs):
        self._programs, self._names = programs, count()
        self._user = "nobody" if os.getuid() == 0 else None  # The server refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="pg", dir="/tmp"))  # A socket's path must be short.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
            shutil.chown(self.folder / "password", self._user)
        self._run("initdb", "-N", "-E", "UTF8", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password")

    def _run(self, program, *arguments):
        variables = {"PGDATA": "data", "PGHOST": self.folder, "PGUSER": "analyst", "PGPASSWORD": PASSWORD}
        command = [self._programs / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self._user, env=variables, check=True, capture_output=True
        )

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-F -h '' -k {self.folder}")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_url(self):
        """An empty SQL schema, which is far quicker to make and remove than a database."""
        name = f"workspace{next(self._names)}"
        self._run("psql", "postgres", "-c", f"CREATE SCHEMA {name}")
        return f"postgresql://analyst:{PASSWORD}@/postgres?host={self.folder}&options=-csearch_path%3D{name}"


@contextmanager
def running_postgres(find=shutil.which):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    server = Postgres(Path(debian[-1] if debian else find("pg_ctl")).resolve().parent)
    server.start()
    try:
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder)


@pytest.fixture(scope="session")
def postgres(tool):
    with running_postgres(tool) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    is_file = request.param == "sqlite"
    return str(tmp_path / "workspace") if is_file else request.getfixturevalue("postgres").new_url()


@pytest.fixture
def workspace(location):
    with Workspace(location) as opened:
        yield opened


def make_incident(
    id="0000000a", *, at=0, seconds=10, port=500, windows=1, sensor="capture", pps=1000.0, **changes
):
    """A reflection of 1,000 packets/s that starts `at` seconds after noon."""
    counts, sample = np.zeros(windows, WINDOW), np.zeros(4, FLOW)
    counts["second"], counts["packets"], sample["src_port"] = np.arange(windows), 10_000, port
    start = NOON + timedelta(seconds=at)
    incident = Incident(
        id=id,
        attack="unknown",
        target="192.0.2.10",
        protocol="udp",
        start=start,
        end=start + timedelta(seconds=seconds),
        flows=100 * seconds,
        packets=1000 * seconds,
        bytes=500_000 * seconds,
        peak_pps=pps,
        peak_bps=4e6,
        sources=100,
        top_sources=["198.51.100.1"],
        top_ports=[port],
        sensors=[sensor],
        sensor_pps={sensor: 1000.0},
        direction=None,
        severity="medium",
        reasons=["1,000 UDP packets/s from 100 sources"],
        filter=f"udp src port {port}",
        nearest="dns-amplification",
        open=False,
        matches=[Match(17, src_ports=(port,))],
        vectors=[Vector(17, "unanswered", port, True, pps, sample, counts, True)],
        bystanders=np.zeros(2, FLOW),
        rates=np.array([[start.timestamp() + second, 1000, 4e6] for second in range(seconds)]),
    )
    return replace(incident, **changes)
