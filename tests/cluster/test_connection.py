"""Clusters that fail, and the commands as a user runs them."""

import os
import signal
import socket
import time
from contextlib import contextmanager
from functools import partial, partialmethod
from pathlib import Path

import pytest
from distributed import Client

from benchmarks.speed.local_cluster import LocalCluster
from firstseen.cli.app import run
from firstseen.cluster import connection, logs
from firstseen.errors import InputError
from firstseen.studies import sgan
from firstseen.studies.comparison import Comparison
from firstseen.studies.peers import PEERS
from firstseen.studies.study import Study
from tests.cli.test_research_commands import write_table
from tests.clusters import rotate, rotate_log, scan_both_ways, zeek_rows
from tests.traffic import TARGET, found, syn_flood
from tests.watching import PATIENCE_SECONDS

DYING = """
import os, signal
from distributed import WorkerPlugin

class Dying(WorkerPlugin):
    def transition(self, key, start, finish, **details):
        if start == "executing" and key.startswith(("scan_part", "judge")):
            os.kill(os.getpid(), signal.SIGKILL)

async def dask_setup(worker):
    await worker.plugin_add(Dying())
"""


@pytest.fixture
def archive(tmp_path):
    return rotate(tmp_path / "archive", 20, syn_flood(300, 180))


def refusal(capsys, *words):
    assert run([str(word) for word in words]) == 2
    return " ".join(capsys.readouterr().err.split())


def test_the_command_prints_what_one_process_prints(cluster, archive, capsys):
    words = ["scan", str(archive), "--format", "json", "--own", "203.0.113.0/24", "--no-record"]
    assert run(words) == 0
    alone = capsys.readouterr()
    assert run([*words, "--cluster", cluster.address]) == 0
    assert capsys.readouterr() == alone
    assert '"inbound"' in alone.out


def test_a_result_that_is_slow_to_send_is_sent_once(cluster, monkeypatch):
    class SlowToSend:
        sendings = 0

        def __reduce__(self):
            self.sendings += 1
            time.sleep(0.3)
            return int, (self.sendings,)

    monkeypatch.setattr(connection, "_POLL_SECONDS", 0.05)
    with connection.connect(cluster.address) as remote:
        assert remote.result(remote.submit(lambda: SlowToSend())) == 1


@contextmanager
def without_stealing(cluster):
    """Idle workers would otherwise take over the tasks that wait at a busy one."""

    async def switch(dask_scheduler, verb):
        await getattr(dask_scheduler.extensions["stealing"], verb)()

    cluster.client.run_on_scheduler(switch, verb="stop")
    try:
        yield
    finally:
        cluster.client.run_on_scheduler(switch, verb="start")


@pytest.mark.parametrize("kind", ["captures", "logs"])
def test_a_worker_killed_in_mid_scan_changes_nothing(cluster, archive, tmp_path, monkeypatch, kind):
    if kind == "logs":
        monkeypatch.setattr(logs, "PART_BYTES", 1 << 18)
        archive = rotate_log(tmp_path / "zeek", 10, zeek_rows(syn_flood(300, 180)))
    (tmp_path / "dying.py").write_text(DYING)
    # The tasks go to the doomed worker for as long as it lives.
    submit = partialmethod(Client.submit, workers=["doomed"], allow_other_workers=True)
    with (
        without_stealing(cluster),
        cluster.worker("--name", "doomed", "--preload", tmp_path / "dying.py") as worker,
    ):
        monkeypatch.setattr(Client, "submit", submit)
        alone, _ = scan_both_ways(cluster, archive)
        assert worker.wait(PATIENCE_SECONDS) == -signal.SIGKILL
    assert found(alone) == [("syn-flood", TARGET)]


def test_a_worker_with_another_version(cluster, archive, tmp_path, capsys):
    (tmp_path / "old" / "firstseen").mkdir(parents=True)
    (tmp_path / "old" / "firstseen" / "__init__.py").write_text("__version__ = '0.0.1'")
    with cluster.worker(PYTHONPATH=str(tmp_path / "old")):
        assert "has firstseen 0.0.1" in refusal(capsys, "scan", archive, "--cluster", cluster.address)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs /proc")
def test_a_file_that_workers_cannot_see(cluster, archive, monkeypatch, capsys):
    monkeypatch.chdir(archive)
    private = "/proc/self/cwd/link.pcap3"
    assert f"cannot read {private}" in refusal(capsys, "scan", private, "--cluster", cluster.address)


def test_an_unreachable_scheduler(archive, monkeypatch, capsys):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in refusal(
            capsys, "scan", archive, "--cluster", address
        )


def test_a_cluster_without_workers_and_one_that_loses_its_scheduler(archive, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(connection, "FIRST_WORKER_SECONDS", 0.1)
    with LocalCluster(tmp_path) as bare:
        assert "has no workers" in refusal(capsys, "scan", archive, "--cluster", bare.address)
        monkeypatch.setattr(connection.DaskCluster, "require_workers", lambda self: None)
        monkeypatch.setattr(connection, "NO_WORKERS_SECONDS", 1)
        assert "has had no workers" in refusal(capsys, "scan", archive, "--cluster", bare.address)
        with (
            pytest.raises(InputError, match="lost the scheduler"),
            connection.connect(bare.address) as doomed,
        ):
            future = doomed.submit(abs, 1)
            bare.scheduler.kill()
            doomed.result(future)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("notes.txt", [], "notes.txt: is not a capture or a flow log"),
        ("missing.pcap", [], "missing.pcap: No such file"),
        ("-", [], "cannot share a pipe"),
        ("table.csv", [], "the input is a table"),
        ("archive", ["--until", "2001-01-01"], "holds no traffic to read: skipped 54,000 flow records"),
    ],
)
def test_bad_input_is_named(cluster, archive, monkeypatch, capsys, name, options, message):
    monkeypatch.chdir(archive.parent)
    Path("notes.txt").write_bytes(b"\0\1\2")
    write_table(Path("table.csv"), {0: "normal"})
    assert message in refusal(capsys, "scan", name, *options, "--cluster", cluster.address)


def test_compare_gives_the_same_records(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(Comparison, "methods", ["forest", *PEERS])  # The quickest to train.
    table = write_table(tmp_path / "all.csv", {0: "normal", 1: "old", 2: "new"})
    words = ["compare", table, "--recipes", "default", "--withhold", "new", "--label-column", "truth"]
    assert run([*words, "--seeds", "2", "-o", str(tmp_path / "alone")]) == 0
    assert run([*words, "--seeds", "2", "-o", str(tmp_path / "spread"), "--cluster", cluster.address]) == 0
    alone, spread = ((tmp_path / name / "metrics.csv").read_text() for name in ("alone", "spread"))
    assert spread == alone
    assert alone.count("\nforest,") == 4


def test_reproduce_runs_its_jobs_on_the_workers(cluster, tmp_path, monkeypatch):
    """Each job of this study leaves a folder where it runs."""
    jobs = [partial(os.mkdir, f"job-{number}") for number in range(3)]
    monkeypatch.setattr(sgan, "study", lambda folder, seeds: Study("", "", [], jobs))
    monkeypatch.setattr(Study, "figures", lambda self, findings: [])
    monkeypatch.chdir(tmp_path)
    words = ["reproduce", "sgan", "--data", ".", "--report", "report.html", "--cluster", cluster.address]
    assert run(words) == 0
    assert all({"job-0", "job-1", "job-2"} <= set(names) for names in cluster.client.run(os.listdir).values())
