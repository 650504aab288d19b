"""Flow records that wait for their seconds to close. Long ones are spread over their duration."""

from collections.abc import Iterator

import numpy as np

from firstseen.cohorts.schema import WINDOW_SECONDS
from firstseen.compiled import kernel, step, wide
from firstseen.flows.schema import FLOW, SECOND, FlowRecord
from firstseen.flows.state import State

CAPACITY = 1 << 20
MAX_PIECES = 1 << 19
USUAL_PARTS = 3600
PACKETS_PER_PART = 50
"""A longer record gets more parts, rather than pile more packets than this into one second."""
MAX_PARTS = 1 << 15
END_OF_TIME = 1 << 42

PIECE = np.dtype([("second", "i8"), ("record", "i4"), ("share", "f4")])
"""The share of a record that falls in one second."""


@step
def _plan(flow: FlowRecord) -> tuple[int, int, int]:
    """The first second of a record, the seconds between its parts, and their number."""
    first = flow["start"] // SECOND
    if flow["end"] - flow["start"] <= SECOND:
        return first, 1, 1
    seconds = flow["end"] // SECOND - first + 1
    stays_open = flow["state"] == State.HELD.value or flow["state"] == State.EMPTY.value
    packets = wide(flow["src_packets"])
    parts = min(USUAL_PARTS, seconds if stays_open else max(packets, 1))
    if flow["state"] != State.ESTABLISHED.value:
        parts = min(MAX_PARTS, max(parts, packets // PACKETS_PER_PART))
    stride = (seconds + parts - 1) // parts
    if flow["state"] == State.ESTABLISHED.value:  # Only its sum over a window matters.
        stride = max(stride, WINDOW_SECONDS)
    return first, stride, (seconds + stride - 1) // stride


@kernel
def _cut(flows: np.ndarray, done: np.ndarray, before: int, pieces: np.ndarray) -> tuple[int, int, int]:
    """Counts the parts before a second, and writes as many as fit. Also gives their first and last second."""
    count, earliest, latest = 0, END_OF_TIME, -END_OF_TIME
    for record in range(len(flows)):
        first, stride, parts = _plan(flows[record])
        due = min(parts, (before - first + stride - 1) // stride) if parts > 1 else int(first < before)
        if due > done[record]:
            earliest = min(earliest, first + done[record] * stride)
            latest = max(latest, first + (due - 1) * stride)
            for part in range(done[record], due if count + due - done[record] <= len(pieces) else 0):
                piece = pieces[count + part - done[record]]
                piece["second"], piece["record"], piece["share"] = first + part * stride, record, 1 / parts
            count += due - done[record]
    return count, earliest, latest


@kernel
def _keep_unfinished(flows: np.ndarray, done: np.ndarray, before: int) -> int:
    kept = 0
    for record in range(len(flows)):
        first, stride, parts = _plan(flows[record])
        if first + (parts - 1) * stride >= before:
            flows[kept], done[kept] = (
                flows[record],
                max(done[record], (before - first + stride - 1) // stride),
            )
            kept += 1
    return kept


class Backlog:
    def __init__(self) -> None:
        self.size = 0
        self._flows = np.empty(CAPACITY, FLOW)
        self._done = np.empty(CAPACITY, np.int32)
        self._pieces = np.empty(CAPACITY, PIECE)

    def add(self, flows: np.ndarray) -> None:
        end = self.size + len(flows)
        # NumPy copies records field by field, but bytes at once.
        self._flows[self.size : end].view(np.uint8)[:] = np.ascontiguousarray(flows).view(np.uint8)
        self._done[self.size : end] = 0
        self.size = end

    def halfway(self) -> int:
        """A second before which about half of the records end."""
        return int(np.median(self._flows["end"][: self.size : 1 + self.size // 1024])) // SECOND + 1

    def take(self, before: int) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Yields records, their pieces, and the second that those stop before: whole seconds, in order."""
        while self.size:
            flows, done, stop = self._flows[: self.size], self._done[: self.size], before
            count, earliest, latest = _cut(flows, done, stop, self._pieces)
            while count > max(MAX_PIECES, self.size) and earliest < latest:
                stop = earliest + max(1, (latest + 1 - earliest) * MAX_PIECES // count)
                count, earliest, latest = _cut(flows, done, stop, self._pieces)
            if count:
                yield flows, self._pieces[:count], latest + 1
                self.size = _keep_unfinished(flows, done, stop)
            if stop == before:
                return
