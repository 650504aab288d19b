"""Export datagrams in, flow batches out. It has no socket and no clock: the caller says when each arrived."""

import struct
from collections import Counter, deque

import numpy as np

from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.schema import SECOND, FlowBatch, join_records
from firstseen.sources.exports import elements, sflow
from firstseen.sources.exports.memory import Recent, Sequence
from firstseen.sources.exports.netflow import MAX_DOMAINS, NO_ADDRESSES, NO_UPTIME, Buffered, Domain, Netflow
from firstseen.sources.exports.samples import NOT_IP, Samples
from firstseen.sources.exports.templates import Malformed, Rows, Template
from firstseen.sources.reading import MAX_SENSORS, Reading
from firstseen.sources.records.assembly import HELD_RECORDS, Assembly, Shape

DELAY = 75 * SECOND
"""Routers usually report a flow after 60 s of activity or 15 s of silence."""
JOIN_WAIT = 3 * SECOND
MAX_SKEW = 60 * SECOND
MALFORMED = "malformed export datagrams"


class Collector:
    def __init__(self, reading: Reading) -> None:
        self.gaps: Counter[str] = Counter()
        """Jumps in the sequence numbers, by exporter."""
        self._reading = reading
        self._netflow, self._samples = Netflow(reading, self._assemble), Samples(reading)
        self._assembly = Assembly(reading, DELAY)
        self._agents: Recent[tuple[str, int], Sequence] = Recent(MAX_DOMAINS)
        self._sensors: dict[str, int] = {}
        self._arrivals: deque[tuple[int, int]] = deque()
        self._now = 0
        self._lag: int | None = None
        self._has_true_clock = False

    @property
    def waiting(self) -> int:
        return self._netflow.waiting + self._samples.waiting

    def decode(self, datagram: bytes, exporter: str, now: int) -> None:
        """Buffers what the datagram reports. A bad one is counted."""
        self._now = now
        try:
            if datagram[:4] == sflow.VERSION:
                self._take_sflow(sflow.read_datagram(datagram), exporter)
            elif self._admits(exporter) and self._netflow.decode(datagram, exporter, now):
                self.gaps[exporter] += 1
        except (Malformed, struct.error):
            self._reading.skip(MALFORMED, 1)

    def flush(self, now: int) -> FlowBatch:
        self._now = now
        self._assemble()
        records, samples = self._assembly.release(self._newest_records()), self._samples.flush(now)
        flows = join_records([batch.flows for batch in (records, *samples)])
        if not self._reading.live:
            return FlowBatch(flows)
        if len(records.flows) and records.complete_until is not None:
            self._lag = now - records.complete_until
        if not samples or self._lag is None:
            return FlowBatch(flows, (samples or [records])[-1].complete_until)
        return FlowBatch(flows, min(samples[-1].complete_until or now, now - self._lag))

    def finish(self) -> FlowBatch:
        self._assemble()
        self._netflow.drop_held()
        batches = [self._assembly.release(keep=0), *self._samples.finish(self._now)]
        self._assembly.report("export datagrams")
        if self.gaps:
            self._reading.note(
                f"export datagrams are missing at {self.gaps.total():,} places in their sequence"
            )
        return FlowBatch(join_records([batch.flows for batch in batches]))

    def _admits(self, exporter: str) -> bool:
        if exporter not in self._sensors:
            if len(self._reading.sensors) >= MAX_SENSORS:
                self._reading.skip("datagrams from more exporters than the limit", 1)
                return False
            self._sensors[exporter] = self._reading.sensor(exporter)
        return True

    def _take_sflow(self, datagram: sflow.Datagram, exporter: str) -> None:
        agent, self._has_true_clock = datagram.agent or exporter, True
        if not self._admits(agent):
            return
        sequence = self._agents.get((agent, datagram.sub_agent)) or Sequence()
        self._agents.renew((agent, datagram.sub_agent), sequence)
        if sequence.jumps(datagram.sequence, 1):
            self.gaps[agent] += 1
        self._reading.rows += len(datagram.samples)
        for rate, frame in datagram.samples:
            if frame:
                self._samples.add(self._sensors[agent], self._rate(agent, rate), self._now, frame)
            else:
                self._reading.skip(NOT_IP, 1)

    def _rate(self, exporter: str, stated: int) -> int:
        """A rate given for one exporter overrules it. One given for all is for those that state none."""
        given = self._reading.sampling.get(exporter) if stated > 1 else self._reading.given_sampling(exporter)
        if not (given or stated):
            self._reading.note(
                f"{exporter} stated no sampling rate, so 1 in 1 was assumed; --sampling {exporter}=N sets it"
            )
        return given or stated or 1

    def _rates(self, domain: Domain, rows: Rows) -> np.ndarray:
        # Some routers announce their sampler in one domain and use it in all.
        known = list(domain.rates.values())
        usual = domain.rates.get(-1) or (
            known[-1] if known else self._netflow.last_rates.get(domain.exporter, 0)
        )
        samplers, where = np.unique(rows.get(*elements.SAMPLER), return_inverse=True)
        announced = np.array([domain.rates.get(sampler, usual) for sampler in samplers.tolist()])[where]
        own = elements.sampling_rates(rows)
        stated, where = np.unique(np.where(own > 0, own, announced), return_inverse=True)
        return np.array([self._rate(domain.exporter, rate) for rate in stated.tolist()])[where]

    def _assemble(self) -> None:
        for (domain, template), buffered in self._netflow.buffered.items():
            self._take_records(domain, template, buffered)
        if self._reading.live and self._netflow.waiting:
            self._arrivals.append((self._now, self._netflow.waiting))
        self._reading.rows += self._netflow.waiting
        self._netflow.buffered, self._netflow.waiting = {}, 0

    def _take_records(self, domain: Domain, template: Template, buffered: Buffered) -> None:
        counts, *sent = np.array(buffered.sets).T
        exported, uptime, arrival = np.repeat(sent, counts, axis=1)
        rows = Rows(template, b"".join(buffered.data), len(exported))
        sensor = self._sensors[domain.exporter]
        if template.section:
            link = LINK_RAW if template.section_is_ip else LINK_ETHERNET
            columns = (self._rates(domain, rows), arrival, rows.get(*elements.FRAME_LENGTH))
            for section, (rate, time, length) in zip(
                buffered.sections, np.array(columns).T.tolist(), strict=True
            ):
                self._samples.add(sensor, rate, time, sflow.Frame(section, length, link))
        elif elements.has_addresses(rows):
            if uptime[0] == NO_UPTIME:
                uptime = elements.uptimes(rows, exported, domain.boot_time, counts)
            flows = elements.to_flows(rows, exported, uptime)
            flows["sensor"], flows["sampling"] = sensor, self._rates(domain, rows)
            self._correct_clock(flows, domain.exporter, int(np.median(arrival - exported)))
            self._assembly.add(flows, Shape.PIECES)
        else:
            self._reading.skip(NO_ADDRESSES, rows.count)

    def _correct_clock(self, flows: np.ndarray, exporter: str, behind: int) -> None:
        """Live exporters share a watermark, which would cut off one whose clock is unlike the others'."""
        if abs(behind) <= MAX_SKEW:
            self._has_true_clock = True
        elif self._reading.live and self._has_true_clock:
            self._reading.note(f"the clock of {exporter} is wrong, so its times were moved to ours")
            flows["start"] += behind
            flows["end"] += behind

    def _newest_records(self) -> int:
        """How many records should go on waiting for their other half."""
        while self._arrivals and self._arrivals[0][0] <= self._now - JOIN_WAIT:
            self._arrivals.popleft()
        return (
            min(sum(count for _, count in self._arrivals), HELD_RECORDS)
            if self._reading.live
            else HELD_RECORDS
        )
