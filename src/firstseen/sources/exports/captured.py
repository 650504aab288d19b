"""Captures of export datagrams, which are read as the flows that they report."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from firstseen.flows import decode
from firstseen.flows.schema import CARRIER, FRAGMENTED, UDP, FlowBatch
from firstseen.sources.exports.collector import Collector
from firstseen.sources.exports.datagrams import DATAGRAM, Datagrams, address_text, distinct
from firstseen.sources.reading import MAX_SENSORS, Reading
from firstseen.sources.records.assembly import BATCH_RECORDS
from firstseen.sources.records.details import select

LOOK_AHEAD_BYTES = 1 << 25

Block = tuple[np.ndarray, np.ndarray]
"""Bytes, and the FRAME records that point into them."""

_FIRST_LOOK = 64


def _packets(data: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Without the outer headers of tunnels, such as that of a remote mirror port."""
    packets = np.empty(2 * len(frames) + 1, decode.PACKET)
    packets = packets[: decode.decode(data, frames, packets, np.zeros(4, np.int64))]
    return select(packets, packets["marks"] & CARRIER == 0)


def _are_exports(data: np.ndarray, packets: np.ndarray) -> np.ndarray:
    whole = (packets["protocol"] == UDP) & (packets["marks"] & FRAGMENTED == 0) & (packets["size"] >= 20)
    size, at = packets["size"].astype(int), np.where(whole, packets["payload_at"], 0).astype(int)
    head = data.take(at[:, None] + np.arange(24), mode="clip").view(">u2").astype(int).T
    version, count, first_set, set_length = head[0], head[1], head[10], head[11]
    version_5 = (version == 5) & (count > 0) & (size == 24 + 48 * count)
    version_9 = (version == 9) & ((first_set < 2) | (first_set > 255)) & (set_length >= 4)
    sflow = (version == 0) & (count == 5) & (head[2] == 0) & (head[3] <= 2) & (size >= 24)
    return whole & (
        version_5 | version_9 & (set_length <= size - 20) | (version == 10) & (count == size) | sflow
    )


class CapturedExports:
    """One collector serves all captures of a reading, since templates and data may lie in different files."""

    def __init__(self, reading: Reading) -> None:
        self.others: Iterator[Block] = iter(())
        """What `read` left, to be read as ordinary traffic."""
        self._reading = reading
        self._collector: Collector | None = None
        self._listeners = np.zeros(0, np.int64)

    def read(self, blocks: Iterator[Block], name: str) -> Iterator[FlowBatch]:
        """Takes the blocks if they hold only export datagrams, as far as it looks ahead."""
        ahead, only_exports = self._look_ahead(blocks)
        self.others = chain(ahead, blocks)
        if not only_exports:
            return
        collector = self._collector = self._collector or Collector(self._reading)
        for data, frames in self.others:
            packets = _packets(data, frames)
            if not self._all_go_to_collectors(data, packets):
                self._reading.note(
                    f"{name}: other traffic follows its export datagrams; it was read as packets"
                )
                self.others = chain([(data, frames)], self.others)
                return
            self._reading.skip("frames that are not IP", len(frames) - len(packets))
            self._feed(collector, data, packets)
            if collector.waiting >= 2 * BATCH_RECORDS:
                yield collector.flush(int(frames["time"][-1]))

    def finish(self) -> Iterator[FlowBatch]:
        if self._collector:
            yield self._collector.finish()

    def _look_ahead(self, blocks: Iterator[Block]) -> tuple[list[Block], bool]:
        ahead: list[Block] = []
        size = datagrams = 0
        for data, frames in blocks:
            first = _packets(data, frames[:_FIRST_LOOK])
            if not datagrams and len(first) and 2 * _are_exports(data, first).sum() < len(first):
                return [*ahead, (data, frames)], False
            packets = _packets(data, frames)
            if not self._all_go_to_collectors(data, packets):
                return [*ahead, (data, frames)], False
            ahead.append((data.copy(), frames.copy()))
            size, datagrams = size + len(data) + frames.nbytes, datagrams + len(packets)
            if size > LOOK_AHEAD_BYTES:
                break
        return ahead, datagrams > 0

    def _all_go_to_collectors(self, data: np.ndarray, packets: np.ndarray) -> bool:
        """A damaged or fragmented datagram is known by where it goes."""
        sound, fragments = _are_exports(data, packets), packets["marks"] & FRAGMENTED > 0
        hosts = (packets["dst_high"] ^ packets["dst_low"]) << 16
        listeners = hosts | np.where(fragments, 0, packets["dst_port"])
        known = np.concatenate([self._listeners, listeners[sound], hosts[sound]])
        self._listeners = np.unique(known)[:MAX_SENSORS]
        addressed = (packets["protocol"] == UDP) & np.isin(listeners, self._listeners)
        return bool((sound | addressed).all()) and 2 * sound.sum() >= (~fragments).sum() - _FIRST_LOOK

    def _feed(self, collector: Collector, data: np.ndarray, packets: np.ndarray) -> None:
        whole = packets["marks"] & FRAGMENTED == 0
        self._reading.skip("fragments of export datagrams", len(packets) - whole.sum())
        packets = select(packets, whole)
        entries = np.empty(len(packets), DATAGRAM)
        entries["time"], entries["port"] = packets["time"], packets["src_port"]
        entries["offset"], entries["size"] = packets["payload_at"], packets["size"]
        firsts, entries["exporter"] = distinct(packets["src_high"], packets["src_low"])
        exporters = [address_text(*halves) for halves in packets[["src_high", "src_low"]][firsts].tolist()]
        collector.decode_block(Datagrams(data, entries, exporters))
