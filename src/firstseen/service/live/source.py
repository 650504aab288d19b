"""What every live source shares: a thread, the way to the watch, and a clock for when nothing comes."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from queue import Queue
from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import FLOW, SECOND, FlowBatch
from firstseen.service.health import SourceHealth
from firstseen.sources.reading import Reading

POLL_SECONDS = 0.1
GRACE_SECONDS = 0.4
"""Capture tools hold packets back for about this long, so a shorter pause is not yet silence."""
MAX_TICK = 5 * SECOND
"""Time runs this far past the last record, which is enough to judge it. Then it waits for the next one."""
MAX_LEAD = 600 * SECOND
"""A record this far ahead of its source's watermark has a wrong time, and must not move the clock."""

NO_FLOWS = np.zeros(0, FLOW)


class Delivery(NamedTuple):
    source: "Source"
    batch: FlowBatch = FlowBatch(NO_FLOWS)
    resting: bool = False
    """All that the source had can be judged, so the others need not wait for it."""
    bookmark: Callable[[], None] | None = None
    """Saves the source's place. To be called once all that came before has been judged."""
    ended: bool = False
    error: Exception | None = None


@dataclass
class Inlet:
    """Where all the sources of one watch deliver."""

    stopping: threading.Event
    deliveries: Queue[Delivery] = field(default_factory=lambda: Queue(16))


class Source(ABC):
    def __init__(self, name: str, reading: Reading, inlet: Inlet) -> None:
        self.name, self.reading, self.inlet = name, reading, inlet
        self.keep_one_in = 1
        self.gaps: dict[str, int] = {}
        """Jumps in sequence numbers, by exporter."""
        self._arrived = time.monotonic()
        self._stated = self._sent = self._newest = 0

    @abstractmethod
    def read(self) -> None:
        """Emits batches until the input ends or the watch stops."""

    def close(self) -> None:  # noqa: B027
        """Gives up what the source holds, if it is never started."""

    def health(self) -> SourceHealth:
        read, dropped = self.reading.packets + self.reading.rows, dict(self.reading.skipped)
        return SourceHealth(name=self.name, read=read, keep_one_in=self.keep_one_in, dropped=dropped)

    def start(self) -> None:
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def _run(self) -> None:
        try:
            self.read()
        except Exception as error:
            self.inlet.deliveries.put(Delivery(self, ended=True, error=error))
        else:
            self.inlet.deliveries.put(Delivery(self, ended=True))

    def emit(self, batches: Iterable[FlowBatch], arrived: bool = True) -> None:
        for batch in batches:
            if len(batch.flows) or (batch.complete_until or 0) > self._sent:
                self._sent = max(self._sent, batch.complete_until or 0)
                self.inlet.deliveries.put(Delivery(self, batch))
            if arrived:
                self._stated = batch.complete_until or self._stated
                self._newest = max(self._newest, int(batch.flows["end"].max(initial=0)))
                self._arrived = time.monotonic()

    def silence(self) -> int:
        """Microseconds since the last record came."""
        return max(int((time.monotonic() - self._arrived - GRACE_SECONDS) * SECOND), 0)

    def rest(self) -> None:
        self.inlet.deliveries.put(Delivery(self, resting=True))

    def tick(self) -> None:
        """Records wait for stragglers from before them. Once a source is quiet, none are under way."""
        if self._stated and self.silence() >= MAX_TICK:
            newest = min(self._newest, self._stated + MAX_LEAD)
            self.emit([FlowBatch(NO_FLOWS, newest + MAX_TICK)], arrived=False)
            self.rest()
