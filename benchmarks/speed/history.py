"""The memory of a week of history for 100,000 simulated targets, and the time to store and resume it."""

import argparse
import resource
import time
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.processes import apart, print_table
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.history.history import History
from firstseen.history.table import DAY, ENTRY
from firstseen.workspace.store import Store

START = 20_000 * DAY
VECTORS = ((6, 0, 443), (6, 1, 443), (17, 0, 53))
"""Each target's protocols, states and ports."""
MAX_MEGABYTES, MAX_RESUME_SECONDS = 1000, 10


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def learn_a_week(folder, targets):
    """Two seconds of each day are enough to fill every daily peak and every sample."""
    history, random = History(), np.random.default_rng(0)
    sensor = history.of("router", START)
    for second in START + (np.arange(8)[:, None] * DAY + [0, 60]).ravel():
        for protocol, state, port in VECTORS:
            entries = np.zeros(targets, ENTRY)
            entries["second"], entries["low"] = second, MAPPED_IPV4 + (10 << 24) + np.arange(targets)
            entries["protocol"], entries["state"], entries["port"] = protocol, state, port
            entries["load"] = random.lognormal(5, 0.2, entries["load"].shape)
            entries["traits"] = random.integers(1 << 16, size=entries["traits"].shape, dtype=np.uint16)
            entries["trait_count"] = 4
            list(sensor.follow(entries, np.zeros(targets, bool))[1])
    sensor.table.minutes[: len(sensor)] += random.random((1, 60, 2), np.float32)
    with Store(folder) as store:
        began = time.perf_counter()
        store.history.save(history)
    return len(sensor), megabytes(), time.perf_counter() - began


def resume(folder):
    began = time.perf_counter()
    with Store(folder) as store:
        series = len(store.history.load("router", print))
    return series, megabytes(), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, default=100_000)
    targets = parser.parse_args().targets
    with TemporaryDirectory() as folder:
        learned = apart(learn_a_week, folder, targets)
        resumed = sorted((apart(resume, folder) for _ in range(3)), key=lambda run: run[2])[1]
    rows = [
        [name, f"{series:,}", f"{memory:.0f} MB", f"{seconds:.1f} s"]
        for name, (series, memory, seconds) in (("Learning, then storing", learned), ("Resuming", resumed))
    ]
    print_table(f"A week of history for {targets:,} targets", ["", "Series", "Process", "Time"], rows)
    if max(learned[1], resumed[1]) > MAX_MEGABYTES or resumed[2] > MAX_RESUME_SECONDS:
        raise SystemExit("history is too large, or too slow to resume")


if __name__ == "__main__":
    main()
