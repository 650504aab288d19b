"""Export datagrams in, flow batches out. It has no socket and no clock: the caller says when each arrived."""

import json
from collections import Counter, deque

import numpy as np

from firstseen.flows.decode import FRAME
from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.schema import CARRIER, ENDPOINTS, SECOND, FlowBatch
from firstseen.sources.captures.pcap import MAX_FRAME_BYTES
from firstseen.sources.exports import elements, sflow
from firstseen.sources.exports.datagrams import MALFORMED, Admission, Datagrams, Queue, address_text, distinct
from firstseen.sources.exports.memory import Recent, Sequence, count_gaps
from firstseen.sources.exports.messages import NO_UPTIME
from firstseen.sources.exports.netflow import NO_ADDRESSES, Buffered, Netflow, joined
from firstseen.sources.exports.rates import USUAL_FLOW_RATE, settle_rates, stated_rates
from firstseen.sources.exports.samples import Samples, decode_frames
from firstseen.sources.exports.sessions import MAX_SESSIONS
from firstseen.sources.exports.templates import Records, Rows, Template
from firstseen.sources.reading import Reading
from firstseen.sources.records.assembly import HELD_RECORDS, Assembly, Shape
from firstseen.sources.records.details import DETAIL, gather, select
from firstseen.sources.records.limits import MAX_SAMPLING

DELAY = 75 * SECOND
"""Routers usually report a flow after 60 s of activity or 15 s of silence."""
JOIN_WAIT = 3 * SECOND // 2
SNAPSHOT_FORMAT = 1

_BLOCK_BYTES = 1 << 21
_USUAL_RECORD_BYTES = 64


class Collector:
    def __init__(self, reading: Reading) -> None:
        self.gaps: Counter[str] = Counter()
        """Jumps in the sequence numbers, by exporter."""
        self._reading, self._admission = reading, Admission(reading)
        self._assembly = Assembly(reading, DELAY)
        self._netflow = Netflow(reading, self._admission, self._assemble)
        self._samples = Samples(self._assembly.evidence, self._assembly.sides)
        self._queue = Queue()
        self._agents: Recent[tuple[str, int], Sequence] = Recent(MAX_SESSIONS)
        self._arrivals: deque[tuple[int, int]] = deque()
        self._now = 0

    @property
    def waiting(self) -> int:
        """About how many records the next flush will work on."""
        queued = len(self._queue) + len(self._queue.data) // _USUAL_RECORD_BYTES
        return self._netflow.waiting + self._samples.waiting + queued

    @property
    def changes(self) -> int:
        """A number that changes when there is something new for a snapshot."""
        return self._netflow.sessions.changes + len(self._assembly.stretches.snapshot())

    def decode(self, datagram: bytes, exporter: str, now: int, port: int = 0) -> None:
        """Queues a datagram from that address and UDP port, to be decoded in a block with others."""
        self._queue.add(datagram, exporter, port, now)
        if len(self._queue.data) >= _BLOCK_BYTES:
            self._drain()

    def decode_block(self, block: Datagrams) -> None:
        """Buffers what the datagrams report, and counts the bad ones. It keeps no reference to the block."""
        if not len(block.entries):
            return
        self._now, is_sflow = int(block.entries["time"][-1]), sflow.are_sflow(block)
        if is_sflow.any():
            self._take_sflow(block._replace(entries=select(block.entries, is_sflow)))
        if not is_sflow.all():
            self.gaps.update(self._netflow.decode(block._replace(entries=select(block.entries, ~is_sflow))))

    def flush(self, now: int) -> FlowBatch:
        self._drain()
        self._now = now
        self._assemble()
        samples = self._samples.flush(now)
        records = self._assembly.release(self._newest_records())
        flows = gather([records.flows, *samples])
        if not self._reading.live:
            return FlowBatch(flows)
        by_samples = (now - SECOND // 2) // SECOND * SECOND if self._agents else None
        return FlowBatch(flows, records.complete_until or by_samples)

    def finish(self) -> FlowBatch:
        self._drain()
        self._assemble()
        self._netflow.drop_held()
        samples = self._samples.finish(self._now)
        records = self._assembly.release(keep=0)
        self._assembly.report("export datagrams")
        if self.gaps:
            self._reading.note(
                f"export datagrams are missing at {self.gaps.total():,} places in their sequence"
            )
        return FlowBatch(gather([records.flows, *samples]))

    def snapshot(self) -> bytes:
        """What exporters announce only now and then, for `restore` to take after a restart."""
        self._drain()
        timeouts = self._assembly.stretches.snapshot()
        saved = {
            "format": SNAPSHOT_FORMAT,
            "sessions": self._netflow.sessions.snapshot(),
            "timeouts": {self._reading.sensors[sensor]: timeout for sensor, timeout in timeouts.items()},
        }
        return json.dumps(saved).encode()

    def restore(self, snapshot: bytes) -> None:
        """Raises ValueError if the snapshot is damaged, or is from a later release."""
        try:
            saved = json.loads(snapshot)
            if saved["format"] != SNAPSHOT_FORMAT:
                raise ValueError(f"its format is {saved['format']}")
            self._netflow.sessions.restore(saved["sessions"])
            for exporter, timeout in saved["timeouts"].items():
                if (sensor := self._admission.number(exporter)) >= 0:
                    self._assembly.stretches.restore(sensor, int(timeout))
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ValueError(f"the saved templates and rates cannot be read: {error}") from None

    def _drain(self) -> None:
        if len(self._queue):
            queue, self._queue = self._queue, Queue()
            self.decode_block(queue.block())

    def _take_sflow(self, block: Datagrams) -> None:
        parsed = sflow.parse(block)
        headers = parsed.headers
        self._reading.skip(MALFORMED, len(block.entries) - len(headers))
        self._assembly.clocks.is_trusted |= len(headers) > 0  # Samples are timed by their arrival.
        firsts, streams = distinct(
            *(headers[name] for name in ("exporter", "agent_high", "agent_low", "sub_agent"))
        )
        sequences, numbers = [], []
        for (exporter, high, low, sub_agent, _), count in zip(
            headers.take(firsts).tolist(), np.bincount(streams).tolist(), strict=True
        ):
            agent = address_text(high, low) if high or low else block.exporters[exporter]
            sequences.append(self._agents.get((agent, sub_agent)) or Sequence(agent))
            self._agents.renew((agent, sub_agent), sequences[-1])
            numbers.append(self._admission.number(agent, count))
        self.gaps.update(count_gaps(sequences, streams, headers["sequence"], np.ones(len(headers), np.int64)))

        sensors = np.array(numbers, np.int64)[streams[parsed.samples["header"]]]
        samples, frames, details, sensors = (
            select(column, sensors >= 0)
            for column in (parsed.samples, parsed.frames, parsed.details, sensors)
        )
        self._reading.rows += len(samples)
        rates = settle_rates(self._reading, sensors, samples["rate"], MAX_SAMPLING)
        agents = (sensors << 32 | headers["sub_agent"][samples["header"]]) * 0x2545F4914F6CDD1D
        self._samples.drops.count(samples, agents, sensors, rates, details["received"])
        data = np.concatenate([block.data, parsed.rebuilt]) if len(parsed.rebuilt) else block.data
        self._samples.add(data, frames, details, sensors.astype(np.uint16), rates)

    def _assemble(self) -> None:
        """The records of all templates go in together, since those of one flow may have several."""
        parts = [self._read_records(*buffered) for buffered in self._netflow.buffered.items()]
        flows = gather([flows for flows, _ in parts])
        self._assembly.add(flows, Shape.PIECES, gather([details for _, details in parts], DETAIL))
        if self._reading.live and len(flows):
            self._arrivals.append((self._now, len(flows)))
        self._reading.rows += self._netflow.waiting
        self._netflow.buffered, self._netflow.waiting = {}, 0

    def _read_records(self, template: Template, buffered: Buffered) -> tuple[np.ndarray, np.ndarray]:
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
            stated = stated_rates(self._netflow.sessions, buffered.sessions, rows, details, sets, counts)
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
        frames["captured"], frames["link"] = (
            records.section_lengths,
            LINK_RAW if template.section_is_ip else LINK_ETHERNET,
        )
        frames["offset"] = np.cumsum(records.section_lengths) - records.section_lengths
        frames["wire_length"] = rows.count_of(*elements.FRAME_LENGTH, limit=MAX_FRAME_BYTES)
        is_flow = elements.counts_packets(rows) | (records.section_lengths == 0) & elements.has_addresses(
            rows
        )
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

    def _newest_records(self) -> int:
        """How many records should go on waiting for their other half."""
        while self._arrivals and self._arrivals[0][0] <= self._now - JOIN_WAIT:
            self._arrivals.popleft()
        return (
            min(sum(count for _, count in self._arrivals), HELD_RECORDS)
            if self._reading.live
            else HELD_RECORDS
        )
