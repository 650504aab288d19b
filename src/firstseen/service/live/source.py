"""What every live source shares: a thread, the way to the watch, and how long nothing has come."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from queue import Queue
from typing import NamedTuple

import numpy as np

from firstseen.app.settings import Settings
from firstseen.flows.schema import FLOW, SECOND, FlowBatch
from firstseen.outputs.terminal import printable
from firstseen.service.health import SourceHealth
from firstseen.sources.reading import Reading

POLL_SECONDS = 0.1
GRACE_SECONDS = 0.4
"""Capture tools hold packets back for about this long, so a shorter pause is not yet silence."""
MAX_TICK = 5 * SECOND
"""Time runs this far past the last record, which is enough to judge it. Then it waits for the next one."""

NO_FLOWS = np.zeros(0, FLOW)


class Delivery(NamedTuple):
    source: "Source"
    batch: FlowBatch = FlowBatch(NO_FLOWS)
    of_records: bool = False
    """Whether a sensor reported these flows, late. Otherwise they were made here, from packets or samples."""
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
    is_read_again = False
    """Whether a restart may bring some of its records again."""

    def __init__(self, name: str, reading: Reading, inlet: Inlet) -> None:
        self.name, self.reading, self.inlet = printable(name), reading, inlet
        self.keep_one_in = 1
        self.gaps: dict[str, int] = {}
        """Jumps in sequence numbers, by exporter."""
        self._arrived = time.monotonic()
        self._sent: int | None = None

    @abstractmethod
    def read(self) -> None:
        """Emits batches until the input ends or the watch stops."""

    def close(self) -> None:  # noqa: B027
        """Gives up what the source holds, if it is never started."""

    def check(self, settings: Settings) -> None:  # noqa: B027
        """Raises InputError if the source could not go on under these settings."""

    def use(self, settings: Settings) -> None:
        self.reading.sampling = settings.sampling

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

    def emit(self, batches: Iterable[FlowBatch], of_records: bool = False, arrived: bool = True) -> None:
        for batch in batches:
            if len(batch.flows) or batch.complete_until not in (None, self._sent):
                self._sent = batch.complete_until or self._sent
                self.inlet.deliveries.put(Delivery(self, batch, of_records))
            if arrived:
                self._arrived = time.monotonic()

    def silence(self) -> int:
        """Microseconds since the last record came."""
        return max(int((time.monotonic() - self._arrived - GRACE_SECONDS) * SECOND), 0)
