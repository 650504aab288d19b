"""Keeps a watch's busiest and surging cohorts, half minute by half minute, until they can be stored."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import PACKETS
from firstseen.cohorts.scopes import Scope
from firstseen.detection import thresholds
from firstseen.detection.findings import Findings, Reason
from firstseen.flows.schema import join_records
from firstseen.workspace.observations import (
    LOAD,
    SAMPLED,
    activity,
    busiest_windows,
    merge_loads,
    to_loads,
    to_sampled,
)
from firstseen.workspace.recent import BUCKET_SECONDS, Bucket, RecentStore

MAX_COHORTS, MAX_SAMPLED = 1000, 128
"""In each half minute of each sensor. Surging cohorts come first for half of these places."""
MAX_WAITING = 64
"""Half minutes that wait for the database. Each takes at most a megabyte."""

_IDLE_SECONDS, _PRUNE_SECONDS = 10, 300


class _Gathered(NamedTuple):
    loads: np.ndarray
    sampled: np.ndarray
    surging_keys: np.ndarray


_NOTHING = _Gathered(np.zeros(0, LOAD), np.zeros(0, SAMPLED), np.zeros(0, np.int64))


def _worth_keeping(records: np.ndarray, surging_keys: np.ndarray, count: int) -> np.ndarray:
    """Indexes into records of which each is of another cohort."""
    order = np.argsort(-activity(records), kind="stable")
    surging = np.isin(records["key"][order], surging_keys)
    comes_first = surging & (np.cumsum(surging) <= count // 2)
    return np.concatenate([order[comes_first], order[~comes_first]])[:count]


def _with_step(old: _Gathered, findings: Findings, rows: np.ndarray) -> _Gathered:
    windows = findings.windows.windows.take(rows)
    is_up = findings.windows.loads[rows, PACKETS] > thresholds.HEADROOM * findings.usual[rows, PACKETS]
    is_up &= windows["observed"] >= thresholds.MIN_OBSERVED
    surging = np.union1d(old.surging_keys, windows["key"][is_up | (findings.reasons[rows] >= Reason.PACKET)])

    # Twice as many are followed as are stored, so that those near the edge keep all their seconds.
    loads = merge_loads([old.loads, to_loads(findings, rows)], BUCKET_SECONDS)
    loads = loads.take(_worth_keeping(loads, surging, 2 * MAX_COHORTS))

    candidates = join_records([old.sampled["window"].copy(), windows], windows.dtype)
    chosen = busiest_windows(candidates, BUCKET_SECONDS)
    chosen = chosen[_worth_keeping(candidates.take(chosen), surging, MAX_SAMPLED)]
    is_old = chosen < len(old.sampled)
    new = to_sampled(findings, rows[chosen[~is_old] - len(old.sampled)])
    sampled = join_records([old.sampled.take(chosen[is_old]), new], SAMPLED)
    return _Gathered(loads, sampled, np.intersect1d(surging, loads["key"]))


class RecentTraffic:
    """`observe` runs on the detection thread, and never waits for the database. `flush` runs on another."""

    def __init__(self, sensors: Sequence[str], sensor_prefix: str = "") -> None:
        self.dropped = 0
        """Half minutes that were lost because too many waited."""
        self._sensors, self._prefix = sensors, sensor_prefix
        self._gathered: dict[tuple[int, int], _Gathered] = {}
        self._waiting: list[Bucket] = []
        self._lock = threading.Lock()
        self._observed_at: dict[int, float] = {}
        self._pruned_at = float("-inf")

    @property
    def _room(self) -> int:
        return MAX_WAITING + len(self._observed_at)

    def observe(self, findings: Findings) -> None:
        windows = findings.windows.windows
        rows = np.flatnonzero(windows["scope"] != Scope.NETWORK)
        moments = windows["second"][rows] // BUCKET_SECONDS << 16 | windows["sensor"][rows]
        for moment in np.unique(moments).tolist():
            bucket, sensor = divmod(moment, 1 << 16)
            with self._lock:
                old = self._gathered.get((sensor, bucket), _NOTHING)
                self._gathered[sensor, bucket] = _with_step(old, findings, rows[moments == moment])
                self._observed_at[sensor] = time.monotonic()
                if len(self._gathered) > self._room:
                    del self._gathered[next(iter(self._gathered))]
                    self.dropped += 1

    def flush(self, store: RecentStore, final: bool = False) -> None:
        """Stores the half minutes that are over, or all. If the store fails, they wait for the next call."""
        with self._lock:
            newest = dict(sorted(self._gathered))
            for sensor, bucket in list(self._gathered):
                is_idle = time.monotonic() > self._observed_at[sensor] + _IDLE_SECONDS
                if final or is_idle or bucket < newest[sensor]:
                    self._waiting.append(self._finished(sensor, bucket))
            self.dropped += len(self._waiting[: -self._room])
            del self._waiting[: -self._room]
        if not self._waiting:
            return
        store.add(self._waiting)
        self._waiting = []
        if time.monotonic() >= self._pruned_at + _PRUNE_SECONDS:
            store.prune()
            self._pruned_at = time.monotonic()

    def _finished(self, sensor: int, bucket: int) -> Bucket:
        loads, sampled, surging_keys = self._gathered.pop((sensor, bucket))
        loads = loads.take(_worth_keeping(loads, surging_keys, MAX_COHORTS))
        return Bucket(self._prefix + self._sensors[sensor], bucket * BUCKET_SECONDS, loads, sampled)
