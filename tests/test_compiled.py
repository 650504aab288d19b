"""The cache of compiled code only saves time. Nothing that happens to it changes a result."""

import fcntl
import resource

import numpy as np
import pytest
from numba.core import event

from firstseen import compiled


def twice(values):
    return 2 * values[0]


twice.__module__ = "firstseen.compiled"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "_cache_folder", lambda layer: tmp_path)


def run_afresh(value):
    """The result, and whether its code came from the cache."""
    with event.install_recorder("numba:compile") as compilations:
        return compiled.kernel(twice)(np.array([value])), not compilations.buffer


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_file_that_a_power_cut_left_empty_is_made_again(tmp_path, pattern):
    assert run_afresh(2) == (4, False)
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(b"")
    assert [run_afresh(2), run_afresh(2)] == [(4, False), (4, True)]


def test_code_is_saved_under_a_lock_that_is_then_let_go(tmp_path):
    assert [run_afresh(2), run_afresh(0.25), run_afresh(2)] == [(4, False), (0.5, False), (4, True)]
    [lock] = tmp_path.rglob("lock")
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        outcome = run_afresh(2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == (4, False)
