"""Export datagrams in, flow batches out. It has no socket and no clock: the caller says when each arrived."""

import json
from collections import Counter, deque

from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.sources.exports.agents import Agents
from firstseen.sources.exports.conversion import Converter
from firstseen.sources.exports.datagrams import Admission, Datagrams, Queue
from firstseen.sources.exports.netflow import Netflow
from firstseen.sources.exports.samples import Samples
from firstseen.sources.exports.sflow import are_sflow
from firstseen.sources.reading import Reading
from firstseen.sources.records.assembly import HELD_RECORDS, Assembly, Shape
from firstseen.sources.records.details import DETAIL, gather, select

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
        self._agents = Agents(reading, self._admission, self._samples)
        self._converter = Converter(reading, self._admission, self._netflow.sessions, self._samples)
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
        self._now, is_sflow = int(block.entries["time"][-1]), are_sflow(block)
        if is_sflow.any():
            self._assembly.clocks.trust(self._now)  # Samples are timed by their arrival.
            self.gaps.update(self._agents.decode(block._replace(entries=select(block.entries, is_sflow))))
        if not is_sflow.all():
            self.gaps.update(self._netflow.decode(block._replace(entries=select(block.entries, ~is_sflow))))

    def flush(self, now: int) -> FlowBatch:
        self._drain()
        self._now = now
        self._assemble()
        samples = self._samples.flush(now)
        records = self._assembly.release(self._newest_records())
        return FlowBatch(gather([records.flows, *samples]))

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

    def _assemble(self) -> None:
        """The records of all templates go in together, since those of one flow may have several."""
        parts = [self._converter.convert(*buffered) for buffered in self._netflow.buffered.items()]
        flows = gather([flows for flows, _ in parts])
        self._assembly.add(flows, Shape.PIECES, gather([details for _, details in parts], DETAIL))
        if self._reading.live and len(flows):
            self._arrivals.append((self._now, len(flows)))
        self._reading.rows += self._netflow.waiting
        self._netflow.buffered, self._netflow.waiting = {}, 0

    def _newest_records(self) -> int:
        """How many records should go on waiting for their other half."""
        while self._arrivals and self._arrivals[0][0] <= self._now - JOIN_WAIT:
            self._arrivals.popleft()
        return (
            min(sum(count for _, count in self._arrivals), HELD_RECORDS)
            if self._reading.live
            else HELD_RECORDS
        )
