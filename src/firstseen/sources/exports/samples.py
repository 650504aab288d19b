"""Sampled packets to flows, through the decoder and the meter that captures use."""

from collections import defaultdict

import numpy as np

from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.schema import FlowBatch
from firstseen.sources.captures.pcap import MAX_FRAME_BYTES
from firstseen.sources.exports.memory import Recent
from firstseen.sources.exports.sflow import Frame
from firstseen.sources.reading import Reading

MAX_METERS = 64
NOT_IP = "samples that hold no IP packet"

_METER_CAPACITY = 1 << 15


class Samples:
    """One meter for each sensor and rate. Past the limit, the idlest one reports early and makes room."""

    def __init__(self, reading: Reading) -> None:
        self.waiting = 0
        self._reading = reading
        self._buffered: dict[tuple[int, int], list[tuple[int, Frame]]] = defaultdict(list)
        self._meters: Recent[tuple[int, int], Meter] = Recent(MAX_METERS)

    def add(self, sensor: int, rate: int, time: int, frame: Frame) -> None:
        self._buffered[sensor, rate].append((time, frame))
        self.waiting += 1

    def flush(self, now: int) -> list[FlowBatch]:
        """The last batch says how far the meters have got."""
        batches: list[FlowBatch] = []
        for (sensor, rate), samples in self._buffered.items():
            meter = self._meters.get((sensor, rate)) or Meter(sensor, capacity=_METER_CAPACITY)
            meter.set_sampling(rate)
            if idlest := self._meters.renew((sensor, rate), meter):
                batches += idlest.finish()
            batches += meter.feed(self._decode(samples), samples[-1][0])
        self._buffered.clear()
        self.waiting = 0
        return batches + [batch for meter in self._meters.values() for batch in meter.advance(now)]

    def finish(self, now: int) -> list[FlowBatch]:
        batches = self.flush(now) + [batch for meter in self._meters.values() for batch in meter.finish()]
        self._meters.clear()
        return batches

    def _decode(self, samples: list[tuple[int, Frame]]) -> np.ndarray:
        frames = np.zeros(len(samples), decode.FRAME)
        frames["time"] = [time for time, _ in samples]
        contents, wire_lengths, frames["link"] = zip(*(frame for _, frame in samples), strict=True)
        frames["captured"], frames["wire_length"] = (
            list(map(len, contents)),
            np.clip(wire_lengths, 0, MAX_FRAME_BYTES),
        )
        frames["offset"] = np.cumsum(frames["captured"]) - frames["captured"]
        packets, tally = np.empty(2 * len(frames) + 1, decode.PACKET), np.zeros(4, np.int64)
        count = decode.decode(np.frombuffer(bytearray().join(contents), np.uint8), frames, packets, tally)
        self._reading.skip(NOT_IP, tally[decode.NOT_IP_FRAMES] + tally[decode.DAMAGED_FRAMES])
        return packets[:count]
