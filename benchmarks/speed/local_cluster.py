"""A Dask cluster of real processes on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_START_SECONDS = 120


@contextmanager
def _process(folder, command, *words, **environment):
    with subprocess.Popen(
        [sys.executable, "-m", f"distributed.cli.dask_{command}", *_PRIVATE, *map(str, words)],
        cwd=folder,
        env=os.environ | _ONE_THREAD | {"DASK_TEMPORARY_DIRECTORY": str(folder)} | environment,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _wait(condition):
    deadline = time.monotonic() + _START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster did not settle")
        time.sleep(0.1)


class LocalCluster(ExitStack):
    """Starts with no workers."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def __enter__(self):
        from distributed import Client

        contact = self._folder / "scheduler.json"
        words = ("--port", 0, "--scheduler-file", contact)
        self.scheduler = self.enter_context(_process(self._folder, "scheduler", *words))
        _wait(lambda: contact.exists() and contact.read_text().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))
        return self

    @contextmanager
    def worker(self, *words, **environment):
        """A single-threaded one, which nothing restarts."""
        others = set(self.client.nthreads())
        words = (self.address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0, *words)
        with _process(self._folder, "worker", *words, **environment) as process:
            _wait(lambda: set(self.client.nthreads()) - others)
            yield process
        _wait(lambda: set(self.client.nthreads()) <= others)
