"""Captures to flow batches. One reader serves one sensor, so a connection may span rotated files."""

from collections.abc import Iterator

import numpy as np

from firstseen.flows import decode
from firstseen.flows.copies import drop_copies, new_recent_packets
from firstseen.flows.meter import Meter
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.sources.captures.frames import MAX_FRAMES
from firstseen.sources.reading import Reading

WHOLE_FLOW_PERIOD = 600 * SECOND
"""A flow shorter than half of this comes as one record."""
COPIES = "second copies of mirrored packets"


class CaptureReader:
    def __init__(self, reading: Reading, sensor_name: str, whole_flows: bool = False) -> None:
        self.keep_one_in = 1
        """Set above 1 to shed load. Counts are scaled to match."""
        self.last_time = 0
        self._reading, self._sensor_name = reading, sensor_name
        self._given_sampling = reading.given_sampling(sensor_name) or 1
        self._meter = Meter(reading.sensor(sensor_name), WHOLE_FLOW_PERIOD if whole_flows else SECOND)
        self._packets = np.empty(2 * MAX_FRAMES + 1, decode.PACKET)
        self._recent_packets = new_recent_packets()
        self._random = np.random.default_rng(0)

    def feed(self, data: np.ndarray, frames: np.ndarray, name: str) -> Iterator[FlowBatch]:
        self._reading.packets += len(frames)
        self.last_time = int(frames["time"][-1])
        tally = np.zeros(4, np.int64)
        decoded = decode.decode(data, frames, self._packets, tally)
        packets = self._packets[: drop_copies(self._recent_packets, self._packets[:decoded])]
        self._account(tally, decoded - len(packets), name)
        # Sampling comes after mirrored copies are dropped, since a sample seldom holds both of a pair.
        if (one_in := self.keep_one_in) > 1:
            kept = packets.take(np.flatnonzero(self._random.integers(one_in, size=len(packets)) == 0))
            self._reading.skip("packets left out under overload", len(packets) - len(kept))
            packets = kept
        self._meter.set_sampling(self._given_sampling * one_in)
        yield from self._meter.feed(packets, None if len(packets) else self.last_time)

    def advance(self, now: int) -> Iterator[FlowBatch]:
        return self._meter.advance(now)

    def finish(self) -> Iterator[FlowBatch]:
        return self._meter.finish()

    def _account(self, tally: np.ndarray, copies: int, name: str) -> None:
        if copies:
            self._reading.skip(COPIES, copies)
            self._reading.note(f"{self._sensor_name}: some packets were mirrored twice; each counts once")
        self._reading.skip("frames that are not IP", tally[decode.NOT_IP_FRAMES])
        self._reading.skip("packets with a cut or damaged IP header", tally[decode.DAMAGED_FRAMES])
        if count := tally[decode.UNSUPPORTED_FRAMES]:
            self._reading.skip("frames of an unsupported link type", count)
            self._reading.note(f"{name}: link type {tally[decode.UNSUPPORTED_LINK]} is not supported")
