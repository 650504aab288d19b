"""Turns sampled packets into flows, with the decoder and the meter that captures use."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.numbering import number_rows, rows_by_number
from firstseen.flows.schema import FlowBatch
from firstseen.sources.exports.drops import AgentDrops
from firstseen.sources.records.buffer import RecordBuffer
from firstseen.sources.records.duplicates import SideFilter
from firstseen.sources.records.limits import MAX_SAMPLING, TOO_FAST
from firstseen.sources.records.sensor_statistics import SensorStatistics

MAX_METERS = 64
NOT_IP = "samples that hold no IP packet"

_METER_CAPACITY = 1 << 15

MeterKey = tuple[int, int]
"""A sensor's number and a sampling rate."""


def decode_frames(data: np.ndarray, frames: np.ndarray, packets: RecordBuffer, first_row: int = 0) -> None:
    """Appends the frames' packets. A frame may give none, or two if it is tunnelled.

    So that a packet can be traced to its frame, its `time` holds that frame's row, counted from `first_row`.
    """
    frames["time"] = np.arange(first_row, first_row + len(frames))
    free = packets.reserve(2 * len(frames) + 1)
    packets.size += decode.decode(data, frames, free, np.zeros(4, np.int64))


class SampleMeters:
    """One meter for each sensor and rate. Past the limit, the least recently used is closed early."""

    def __init__(self, statistics: SensorStatistics, side_filter: SideFilter) -> None:
        self.drops = AgentDrops()
        self._statistics, self._side_filter = statistics, side_filter
        self._meters: OrderedDict[MeterKey, Meter] = OrderedDict()
        self._flows: list[np.ndarray] = []

    def add(
        self, packets: np.ndarray, details: np.ndarray, groups: np.ndarray,
        sensors: np.ndarray, rates: np.ndarray,
    ) -> None:  # fmt: skip
        """Takes packets from `decode_frames`, and the details and the group of each of their frames.

        `sensors` and `rates` have an entry for each group. A group whose sensor is -1 is passed over.
        """
        rows = packets["time"].copy()
        if not np.array_equal(rows, np.arange(len(details))):
            lacks_packet = np.bincount(rows, minlength=len(details)) == 0
            self._statistics.reading.skip(
                NOT_IP, int(np.count_nonzero(lacks_packet & (sensors >= 0)[groups]))
            )
            details, groups = details.take(rows), groups[rows]
        packets["time"] = times = details["received"].copy()
        meter_of_group, firsts = number_rows(sensors, rates)
        keys = list(zip(sensors[firsts].tolist(), rates[firsts].tolist(), strict=True))
        meter_numbers = meter_of_group[groups]
        duplicates = self._side_filter.find_duplicates(packets, details, sensors[groups], times)
        meter_numbers[duplicates] = len(keys)  # This number has no key, so they are left out.
        for key, own_rows in zip(keys, rows_by_number(meter_numbers), strict=False):
            sensor, rate = key
            if sensor < 0 or not len(own_rows):
                continue
            if rate > MAX_SAMPLING:
                self._statistics.count_impossible(np.full(len(own_rows), sensor), TOO_FAST)
            else:
                self._collect(key, self._meter(key).feed(packets.take(own_rows)))

    def flush(self, now: int) -> list[np.ndarray]:
        """The flows that the meters have reported by this time."""
        for key, meter in self._meters.items():
            self._collect(key, meter.advance(now))
        flows, self._flows = self._flows, []
        return flows

    def finish(self, now: int) -> list[np.ndarray]:
        flows = self.flush(now)
        while self._meters:
            self._close_oldest_meter()
        return flows + self.flush(now)

    def _meter(self, key: MeterKey) -> Meter:
        if key not in self._meters:
            if len(self._meters) == MAX_METERS:
                self._close_oldest_meter()
            sensor, rate = key
            self._meters[key] = Meter(sensor, capacity=_METER_CAPACITY)
            self._meters[key].set_sampling(rate)
        self._meters.move_to_end(key)
        return self._meters[key]

    def _close_oldest_meter(self) -> None:
        key, meter = self._meters.popitem(last=False)
        self._collect(key, meter.finish())

    def _collect(self, key: MeterKey, batches: Iterable[FlowBatch]) -> None:
        for flows, _ in batches:
            if not len(flows):
                continue
            if self.drops.scale(flows, *key):
                remedy = "the others were scaled up to match"
                self._statistics.add_habit(flows["sensor"][:1], "drops samples", remedy)
            self._statistics.count(flows)
            self._flows.append(flows)
