"""A Dask cluster whose workers run this release. Every way of losing it becomes an InputError."""

import logging
import os
import pickle
import pkgutil
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from firstseen.errors import InputError

try:
    from distributed import Client, Future, KilledWorker
    from distributed.comm import CommClosedError
except ModuleNotFoundError:
    raise InputError("--cluster needs Dask: pip install 'firstseen[cluster]'") from None

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 5
NO_WORKERS_SECONDS = 60
"""How long work in progress waits for a worker, once all have gone."""
_POLL_SECONDS = 2
_TRANSFER_SECONDS = 900
_VERSION_NAME = "firstseen:__version__"
_VERSION: str = pkgutil.resolve_name(_VERSION_NAME)


class DaskCluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address

    @property
    def threads(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"{self._address} has no workers: run `dask worker {self._address}`") from None
        # A function of the standard library asks, because a worker may lack firstseen altogether.
        versions = self._client.run(pkgutil.resolve_name, _VERSION_NAME, on_error="return")
        for worker, version in versions.items():
            if not isinstance(version, OSError):  # That one has just left.
                _require_version(f"the worker {worker}", version, _VERSION)

    def require_visible(self, paths: Sequence[Path]) -> None:
        sizes = {path.absolute(): path.stat().st_size if path.is_file() else 0 for path in paths}
        for worker, fault in self._client.run(_first_unreadable, sizes, on_error="ignore").items():
            if fault:
                raise InputError(
                    f"the worker {worker} cannot read {fault}. Inputs must be on shared storage, "
                    "at the same path everywhere"
                )

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: float = 0) -> Future:
        """Arguments may be futures. A lost worker's tasks, and the results that it held, are redone."""
        key = f"{function.__name__.strip('_')}-{os.urandom(8).hex()}"
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask's hint at large tasks.
            return self._client.submit(_checked, _VERSION, function, *arguments, key=key, priority=priority)

    def result(self, future: Future) -> Any:
        had_workers_at = time.monotonic()
        while True:
            with suppress(TimeoutError):
                # This only waits for the task. A timeout in `result` would start a large transfer over again.
                future.exception(_POLL_SECONDS)
                return future.result(_TRANSFER_SECONDS)
            if self._client.nthreads():
                had_workers_at = time.monotonic()
            elif time.monotonic() - had_workers_at > NO_WORKERS_SECONDS:
                raise InputError(f"{self._address} has had no workers for {NO_WORKERS_SECONDS} seconds")

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        """Like the built-in. What the jobs have in common, such as a table, is sent once."""
        # The jobs travel inside a task. The scheduler keeps that, so they survive the loss of any worker.
        shared = self.submit(pickle.loads, pickle.dumps(jobs := list(jobs)))
        futures = [self.submit(_run_job, function, shared, at, priority=-at) for at in range(len(jobs))]
        while futures:
            yield self.result(futures.pop(0))


def _require_version(worker: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = f"has firstseen {found}" if isinstance(found, str) else "cannot import firstseen"
        raise InputError(f"{worker} {has}, and this is {wanted}: install the same version everywhere")


def _checked(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    _require_version("a worker that joined late", _VERSION, version)
    return function(*arguments)


def _run_job(function: Callable[[Any], Any], jobs: list[Any], index: int) -> Any:
    return function(jobs[index])


def _first_unreadable(sizes: dict[Path, int]) -> str | None:
    for path, size in sizes.items():
        if not os.access(path, os.R_OK):
            return str(path)
        if path.stat().st_size < size:  # A log may have grown, but not shrunk.
            return f"{path}: the file that it finds there is shorter"
    return None


@contextmanager
def connect(address: str) -> Iterator[DaskCluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    if not address.strip():
        raise InputError("--cluster needs a scheduler's address, such as tcp://10.0.0.1:8786")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = "it does not answer" if isinstance(error, OSError) else error
        raise InputError(f"cannot reach a Dask scheduler at {address}: {cause}") from None
    try:
        cluster = DaskCluster(client, address)
        cluster.require_workers()
        yield cluster
    except KilledWorker:
        raise InputError("one task killed several workers in turn: they may be short of memory") from None
    except (CancelledError, CommClosedError):
        raise InputError(f"lost the scheduler at {address}") from None
    finally:
        client.close()
