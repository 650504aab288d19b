"""Converts the buffered records of one template to flows, each with its sensor, sampling rate and details."""

import numpy as np

from firstseen.flows.decode import FRAME, PACKET
from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.numbering import number_rows
from firstseen.flows.schema import CARRIER, ENDPOINTS
from firstseen.sources.captures.pcap import MAX_FRAME_BYTES
from firstseen.sources.exports import elements, rates
from firstseen.sources.exports.datagrams import SensorNumbers
from firstseen.sources.exports.flow_records import PADDING_BYTES, read_flows
from firstseen.sources.exports.messages import SET
from firstseen.sources.exports.netflow import NO_ADDRESSES, BufferedSets
from firstseen.sources.exports.samples import SampleMeters, decode_frames
from firstseen.sources.exports.sessions import Sessions
from firstseen.sources.exports.templates import Columns, Template
from firstseen.sources.reading import Reading
from firstseen.sources.records.buffer import RecordBuffer
from firstseen.sources.records.details import gather, select
from firstseen.sources.records.limits import MAX_PACKETS


def _decode(data: np.ndarray, frames: np.ndarray) -> np.ndarray:
    packets = RecordBuffer(PACKET)
    decode_frames(data, frames, packets)
    return packets.filled


class Converter:
    def __init__(
        self, reading: Reading, sensors: SensorNumbers, sessions: Sessions, meters: SampleMeters
    ) -> None:
        self._reading, self._sensors, self._sessions, self._meters = reading, sensors, sessions, meters

    def convert(self, template: Template, buffered: BufferedSets) -> tuple[np.ndarray, np.ndarray]:
        """Returns FLOW and DETAIL records. Single sampled packets go to the meters instead."""
        sets = gather(buffered.sets, SET)
        rows = np.concatenate([*(part.rows for part in buffered.records), np.zeros(PADDING_BYTES, np.uint8)])
        columns = Columns(template, rows, int(sets["records"].sum()))
        if not template.has_addresses and not template.section:
            self._reading.skip(NO_ADDRESSES, columns.count)
            return read_flows(template, rows, sets[:0])
        session_of_set, firsts = number_rows(sets["session"])
        sessions = [buffered.sessions[serial] for serial in sets["session"][firsts].tolist()]
        sensors = [self._sensors.number(session.identity.exporter) for session in sessions]
        sets["sensor"] = np.array(sensors)[session_of_set]
        sets["boot_time"] = np.array([session.boot_time for session in sessions])[session_of_set]
        if rates.may_differ_within_sets(self._sessions, columns):
            flows, details = read_flows(template, rows, sets)
            stated = rates.rates_of_records(self._sessions, buffered.sessions, sets, columns, details)
            flows["sampling"] = self._effective_rates(flows["sensor"], stated)
        else:
            stated = rates.rates_of_sets(self._sessions, buffered.sessions, sets)
            sets["rate"] = self._effective_rates(sets["sensor"], stated)
            flows, details = read_flows(template, rows, sets)
        if not template.section:
            return flows, details
        is_flow = self._use_sampled_packets(template, buffered, columns, flows, details)
        return select(flows, is_flow), select(details, is_flow)

    def _effective_rates(self, sensors: np.ndarray, stated: np.ndarray) -> np.ndarray:
        return rates.effective_rates(self._reading, sensors, stated, rates.HIGHEST_FLOW_RATE)

    def _use_sampled_packets(
        self, template: Template, buffered: BufferedSets, columns: Columns,
        flows: np.ndarray, details: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """A record that holds a packet is a sample, unless it counts more packets. Marks the others."""
        data = np.concatenate([part.sections for part in buffered.records])
        lengths = np.concatenate([part.section_lengths for part in buffered.records])
        frames = np.zeros(len(flows), FRAME)
        frames["offset"], frames["captured"] = np.cumsum(lengths) - lengths, lengths
        frames["link"] = LINK_RAW if template.section == elements.IP_SECTION else LINK_ETHERNET
        frames["wire_length"] = columns.capped(*elements.FRAME_LENGTH, limit=MAX_FRAME_BYTES)
        counters = (*elements.PACKETS, elements.DROPPED_PACKETS, *elements.TOTAL_PACKETS)
        is_flow = (columns.capped(*counters, limit=MAX_PACKETS) > 1) | (
            (lengths == 0) & template.has_addresses
        )
        sensors, sampling = (flows[name][~is_flow].astype(np.int64) for name in ("sensor", "sampling"))
        samples = _decode(data, frames[~is_flow])
        self._meters.add(samples, details[~is_flow], np.arange(len(sensors)), sensors, sampling)
        if template.has_addresses:
            return is_flow
        # The other records name their endpoints only in their packet.
        packets = _decode(data, frames[is_flow])
        packets = select(packets, packets["marks"] & CARRIER == 0)
        named = np.flatnonzero(is_flow)[packets["time"]]
        for name, _ in ENDPOINTS:
            flows[name][named] = 0 if name == "marks" else packets[name]
        self._reading.skip(NO_ADDRESSES, int(np.count_nonzero(is_flow)) - len(named))
        return np.isin(np.arange(len(flows)), named)
