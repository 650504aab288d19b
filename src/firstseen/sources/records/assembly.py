"""Takes records as a sensor reports them, and releases batches of finished flows."""

from enum import Enum, auto

import numpy as np

from firstseen.flows.schema import FLOW, FlowBatch, join_records
from firstseen.flows.state import assign_states
from firstseen.sources.reading import Reading
from firstseen.sources.records import joining
from firstseen.sources.records.clock import Watermark, clamp_times
from firstseen.sources.records.marks import infer_marks, settle_ports

BATCH_RECORDS = 1 << 16
HELD_RECORDS = 1 << 17
"""A one-way record waits for its other half until this many more have come."""

_BYTES = np.dtype((np.void, FLOW.itemsize))


class Shape(Enum):
    WHOLE = auto()
    """One record for each connection."""
    PIECES = auto()
    """Perhaps one for each direction, and for each stretch of time."""
    FINISHED = auto()
    """Records of our own, with their marks and states."""


def select(flows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return flows if chosen.all() else flows.view(_BYTES)[chosen].view(FLOW)


class Assembly:
    def __init__(self, reading: Reading, delay: int) -> None:
        self._reading, self._watermark = reading, Watermark(delay)
        self._finished: list[np.ndarray] = []
        self._pieces: list[np.ndarray] = []
        self._connections = np.zeros(joining.REMEMBERED, joining.CONNECTION)
        self._clamped = 0

    @property
    def held(self) -> int:
        return sum(map(len, self._pieces))

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._finished)) >= BATCH_RECORDS or self.held >= HELD_RECORDS + 2 * BATCH_RECORDS

    def add(self, flows: np.ndarray, shape: Shape) -> None:
        """Records whose `sampling` is 0 get the rate that the user gave, or else 1."""
        counted = flows["src_packets"] | flows["dst_packets"] > 0
        self._reading.skip("records that count no packets", len(flows) - int(counted.sum()))
        if not len(flows := select(flows, counted)):
            return
        self._clamped += clamp_times(flows)
        rates = np.array([self._reading.given_sampling(name) or 1 for name in self._reading.sensors])
        flows["sampling"] = np.where(flows["sampling"] > 0, flows["sampling"], rates[flows["sensor"]])
        settle_ports(flows)
        if shape is Shape.WHOLE:
            infer_marks(flows)
            assign_states(flows)
        (self._pieces if shape is Shape.PIECES else self._finished).append(flows)

    def release(self, keep: int = HELD_RECORDS) -> FlowBatch:
        """All that is finished, and all pieces but the newest `keep`."""
        finished, self._finished = self._finished, []
        if self.held > keep:
            finished.append(self._join(self.held - keep))
        flows = join_records(finished)
        if self._reading.live:
            self._watermark.see(flows["end"])
        return FlowBatch(flows, self._watermark.time)

    def report(self, name: str) -> None:
        if self._clamped:
            self._reading.note(f"{name}: clamped the impossible times of {self._clamped:,} records")

    def _join(self, count: int) -> np.ndarray:
        flows = join_records(self._pieces)
        kept = np.ones(len(flows), bool)
        table = np.full(2 << len(flows).bit_length(), -1, np.int32)
        joining.join_halves(flows, np.argsort(flows["start"], kind="stable"), table, kept)
        self._reading.joined += len(kept) - int(kept.sum())
        self._pieces = [select(flows[count:], kept[count:])]
        flows = select(flows[:count], kept[:count])
        infer_marks(flows)
        joining.follow_connections(flows, np.argsort(flows["start"], kind="stable"), self._connections)
        return flows
