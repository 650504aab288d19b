"""The buffered records of one template to flows, each with its sensor, sampling rate and details."""

import numpy as np

from firstseen.flows.decode import FRAME
from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.schema import CARRIER, ENDPOINTS
from firstseen.sources.captures.pcap import MAX_FRAME_BYTES
from firstseen.sources.exports import elements
from firstseen.sources.exports.datagrams import Admission, distinct
from firstseen.sources.exports.messages import NO_UPTIME
from firstseen.sources.exports.netflow import NO_ADDRESSES, Buffered, joined
from firstseen.sources.exports.rates import USUAL_FLOW_RATE, settle_rates, stated_rates
from firstseen.sources.exports.samples import Samples, decode_frames
from firstseen.sources.exports.sessions import Sessions
from firstseen.sources.exports.templates import Records, Rows, Template
from firstseen.sources.reading import Reading
from firstseen.sources.records.details import select


class Converter:
    def __init__(self, reading: Reading, admission: Admission, sessions: Sessions, samples: Samples) -> None:
        self._reading, self._admission, self._sessions, self._samples = reading, admission, sessions, samples

    def convert(self, template: Template, buffered: Buffered) -> tuple[np.ndarray, np.ndarray]:
        """Gives FLOW and DETAIL records. Those that are single packets go to the samples instead."""
        records, sets = joined(buffered)
        rows, counts = Rows(template, records.table), records.counts
        details = elements.to_details(rows)
        details["exported"], details["received"] = (
            np.repeat(sets[name], counts) for name in ("exported", "received")
        )
        firsts, kinds = distinct(sets["session"])
        sessions = [buffered.sessions[serial] for serial in sets["session"][firsts].tolist()]
        uptime = np.repeat(sets["uptime"], counts)
        if (uptime == NO_UPTIME).any() and elements.counts_uptime(rows):
            boot_times = np.repeat(np.array([session.boot_time for session in sessions])[kinds], counts)
            worked_out = elements.uptimes(rows, details["exported"], boot_times, counts)
            uptime = np.where(uptime == NO_UPTIME, worked_out, uptime)
        flows = elements.to_flows(rows, details, uptime)
        is_flow = np.full(rows.count, elements.has_addresses(rows))
        if is_flow.any() or template.section:
            numbers = np.array(
                [self._admission.number(session.identity.exporter) for session in sessions], np.uint16
            )
            flows["sensor"] = sensors = np.repeat(numbers[kinds], counts)
            stated = stated_rates(self._sessions, buffered.sessions, rows, details, sets, counts)
            flows["sampling"] = settle_rates(self._reading, sensors, stated, USUAL_FLOW_RATE)
        if template.section:
            is_flow = self._take_sections(template, records, flows, details)
        else:
            self._reading.skip(NO_ADDRESSES, rows.count - int(np.count_nonzero(is_flow)))
        return select(flows, is_flow), select(details, is_flow)

    def _take_sections(
        self, template: Template, records: Records, flows: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """A record with a packet's header is a sample, unless it counts more packets. Marks those that do."""
        rows, frames = Rows(template, records.table), np.zeros(len(flows), FRAME)
        frames["captured"] = records.section_lengths
        frames["link"] = LINK_RAW if template.section_is_ip else LINK_ETHERNET
        frames["offset"] = np.cumsum(records.section_lengths) - records.section_lengths
        frames["wire_length"] = rows.count_of(*elements.FRAME_LENGTH, limit=MAX_FRAME_BYTES)
        lacks_header = (records.section_lengths == 0) & elements.has_addresses(rows)
        is_flow = elements.counts_packets(rows) | lacks_header
        sensors, rates = flows["sensor"][~is_flow], flows["sampling"][~is_flow].astype(np.int64)
        self._samples.add(records.sections, frames[~is_flow], details[~is_flow], sensors, rates)
        if elements.has_addresses(rows):
            return is_flow
        packets, found = decode_frames(records.sections, frames[is_flow])
        inner = packets["marks"] & CARRIER == 0
        named = np.flatnonzero(is_flow)[found[inner]]
        for name, _ in ENDPOINTS:
            flows[name][named] = 0 if name == "marks" else packets[name][inner]
        self._reading.skip(NO_ADDRESSES, int(np.count_nonzero(is_flow)) - len(named))
        return np.isin(np.arange(len(flows)), named)
