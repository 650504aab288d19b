"""Sampled packets to flows, through the decoder and the meter that captures use."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.schema import FlowBatch, join_records
from firstseen.sources.exports.datagrams import distinct, groups
from firstseen.sources.exports.drops import Drops
from firstseen.sources.exports.memory import Recent
from firstseen.sources.records.duplicates import Sides
from firstseen.sources.records.evidence import Evidence
from firstseen.sources.records.limits import MAX_SAMPLING, TOO_FAST

MAX_METERS = 64
NOT_IP = "samples that hold no IP packet"

_METER_CAPACITY = 1 << 15


def decode_frames(data: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Packets without times, and the row of the frame that each came from. A tunnel gives two."""
    frames["time"] = np.arange(len(frames))
    packets = np.empty(2 * len(frames) + 1, decode.PACKET)
    packets = packets[: decode.decode(data, frames, packets, np.zeros(4, np.int64))]
    return packets, packets["time"].copy()


class Samples:
    """One meter for each sensor and rate. Past the limit, the idlest one reports early and makes room."""

    def __init__(self, evidence: Evidence, sides: Sides) -> None:
        self.waiting = 0
        self.drops = Drops()
        self._evidence, self._sides = evidence, sides
        self._buffered: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
        self._meters: Recent[tuple[int, int], Meter] = Recent(MAX_METERS)

    def add(
        self,
        data: np.ndarray,
        frames: np.ndarray,
        details: np.ndarray,
        sensors: np.ndarray,
        rates: np.ndarray,
    ) -> None:
        """Each frame has its details, sensor and rate. Its time is that of its arrival."""
        packets, rows = decode_frames(data, frames)
        self._evidence.reading.skip(NOT_IP, len(frames) - int(np.count_nonzero(np.diff(rows, prepend=-1))))
        details, sensors, rates = details.take(rows), sensors.take(rows), rates.take(rows)
        packets["time"] = details["received"]
        if (unwanted := rates > MAX_SAMPLING).any():
            self._evidence.count_impossible(sensors[unwanted], TOO_FAST)
        unwanted |= self._sides.find_repeats(packets, details, sensors, details["received"])
        firsts, meters = distinct(sensors, rates)
        keys = zip(sensors[firsts].tolist(), rates[firsts].tolist(), strict=True)
        # The unwanted ones go to a last group, which has no key.
        for key, own in zip(keys, groups(np.where(unwanted, len(firsts), meters)), strict=False):
            if len(own):
                self._buffered[key].append(packets.take(own))
                self.waiting += len(own)

    def flush(self, now: int) -> list[np.ndarray]:
        flows: list[np.ndarray] = []
        for key, parts in self._buffered.items():
            if key not in self._meters and len(self._meters) == MAX_METERS:
                idlest, meter = self._meters.popitem(last=False)
                flows += self._scaled(idlest, meter.finish())
            meter = self._meters.get(key) or Meter(key[0], capacity=_METER_CAPACITY)
            meter.set_sampling(key[1])
            self._meters.renew(key, meter)
            flows += self._scaled(key, meter.feed(join_records(parts, decode.PACKET)))
        self._buffered.clear()
        self.waiting = 0
        return flows + [
            part for key, meter in self._meters.items() for part in self._scaled(key, meter.advance(now))
        ]

    def finish(self, now: int) -> list[np.ndarray]:
        flows = self.flush(now)
        while self._meters:
            key, meter = self._meters.popitem(last=False)
            flows += self._scaled(key, meter.finish())
        return flows

    def _scaled(self, key: tuple[int, int], batches: Iterable[FlowBatch]) -> list[np.ndarray]:
        parts = [batch.flows for batch in batches if len(batch.flows)]
        for flows in parts:
            if self.drops.scale(flows, *key):
                self._evidence.notice(
                    flows["sensor"][:1], "drops samples", "the others were scaled up to match"
                )
            self._evidence.count_records(flows)
            self._evidence.count_answers(flows)
        return parts
