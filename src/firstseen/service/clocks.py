"""A sensor's own time, as its records tell it. One wrong date does not move it, and a step does."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firstseen.flows.schema import SECOND

CONFIRMING_RECORDS = 5
"""So many records in a row must agree before the clock jumps."""
LIVE_AFTER_SECONDS = 5
"""A sensor is live once its time has run no faster than ours for this long. Otherwise it is a replay."""


class Tolerance(NamedTuple):
    """How far out of order a kind of sensor reports, in microseconds."""

    ahead: int
    behind: int
    behind_for: int
    """The clock has stepped back once nothing but older records have come, and they span this much."""


PACKETS = Tolerance(10 * SECOND, 10 * SECOND, 2 * SECOND)
RECORDS = Tolerance(75 * SECOND, 240 * SECOND, 20 * SECOND)


class Jump(NamedTuple):
    before: int | None
    """None at the sensor's first records."""
    after: int
    first_record: int = 0
    """Where the records from after the jump begin in their batch."""

    @property
    def is_back(self) -> bool:
        return self.before is not None and self.after < self.before


def _confirmed(ends: np.ndarray) -> int | None:
    """The latest time that several records in a row have reached."""
    if len(ends) < CONFIRMING_RECORDS:
        return None
    return int(sliding_window_view(ends, CONFIRMING_RECORDS).min(axis=1).max())


def _first_time(ends: np.ndarray) -> int:
    first = np.sort(ends[:CONFIRMING_RECORDS])
    return int(first[(len(first) - 1) // 2])


class SensorClock:
    """Times are the sensor's microseconds since 1970. Arrivals are seconds on our monotonic clock."""

    def __init__(self, tolerance: Tolerance) -> None:
        self.now = 0
        self.is_live = False
        self._tolerance = tolerance
        self._moved_at: float | None = None
        self._paced_since = (0.0, 0)
        self._last_ends = np.zeros(0, np.int64)
        self._behind_since: int | None = None

    def see(self, ends: np.ndarray, arrival: float) -> Jump | None:
        """Takes the end times of some records, in the order that they came."""
        jump = None
        if self._moved_at is None:
            jump = Jump(None, _first_time(ends))
            self._set(jump.after, arrival)
        count, ends = len(ends), np.concatenate([self._last_ends, ends])
        self._last_ends = ends[1 - CONFIRMING_RECORDS :].copy()
        forward, back = self._move_forward(ends, arrival), self._step_back(ends, count, arrival)
        return back or jump or forward

    def _set(self, now: int, arrival: float) -> None:
        self.now, self._moved_at, self._paced_since = now, arrival, (arrival, now)

    def _move_forward(self, ends: np.ndarray, arrival: float) -> Jump | None:
        before, ahead = self.now, self._tolerance.ahead
        expected = before + int((arrival - (self._moved_at or arrival)) * SECOND) + ahead
        newest = int(ends.max())
        if newest > expected:
            believable = max(expected, (_confirmed(ends) or 0) + ahead)
            newest = int(ends.max(initial=0, where=ends <= believable))
        if newest <= before:
            return None
        self.now, self._moved_at = newest, arrival
        # A replay that runs fast has no gap. A step has one, and so has a sensor that was silent.
        later = ends[(ends > before + ahead) & (ends <= newest)]
        has_gap = len(later) and later.min() - ends.max(initial=before, where=ends <= before + ahead) > ahead
        if has_gap and self.is_live:
            self._set(newest, arrival)
        else:
            self._follow_pace(arrival)
        return Jump(before, int(later.min())) if has_gap else None

    def _follow_pace(self, arrival: float) -> None:
        since, time_then = self._paced_since
        if self.now - time_then > (arrival - since) * SECOND + self._tolerance.ahead:
            self.is_live, self._paced_since = False, (arrival, self.now)
        elif arrival - since >= LIVE_AFTER_SECONDS:
            self.is_live = True

    def _step_back(self, ends: np.ndarray, new_count: int, arrival: float) -> Jump | None:
        current = np.flatnonzero(ends >= self.now - self._tolerance.behind)
        if len(current):
            self._behind_since = None
        older = ends[current[-1] + 1 :] if len(current) else ends
        if (newest := _confirmed(older)) is None:
            return None
        self._behind_since = self._behind_since or _first_time(older)
        if newest - self._behind_since < self._tolerance.behind_for:
            return None
        jump = Jump(self.now, self._behind_since, max(new_count - len(older), 0))
        self._behind_since = None
        self._set(newest, arrival)
        return jump
