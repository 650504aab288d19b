"""Flow records in, windows out, one step of closed seconds at a time."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from firstseen.cohorts.backlog import CAPACITY, END_OF_TIME, Backlog
from firstseen.cohorts.networks import NetworkMap
from firstseen.cohorts.schema import CELL, HEAVY_FLOWS, WINDOW_SECONDS, Cells
from firstseen.cohorts.sketches import REGISTERS
from firstseen.cohorts.summarise import MAX_CELLS_PER_SECOND, stretches, summarise
from firstseen.cohorts.windows import Windows, join_cells, select_cells, to_windows
from firstseen.flows.schema import FLOW, NO_PACKETS, SECOND, FlowBatch

MAX_REMEMBERED_CELLS = 2 * WINDOW_SECONDS * MAX_CELLS_PER_SECOND
_CROWDED_CELLS = 2048
_ORDERED_BACKLOG = 1 << 18
_STEP = 1 << 16
_WORTH_CLOSING = 1 << 16
_FIRST_RECORDS = 15


@dataclass(frozen=True)
class Snapshot:
    """All that cohorts remember: the records whose seconds are still open, and the latest cells."""

    backlog: tuple[np.ndarray, ...]
    recent: Cells
    watched_since: dict[int, int]

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (*self.backlog, *self.recent))


class Cohorts:
    """Records that come after their second has closed are judged apart."""

    def __init__(
        self, threads: int = 1, skimming: bool = False, memory_seconds: int = WINDOW_SECONDS
    ) -> None:
        """When skimming, only the seconds that will be remembered are summarised. The snapshot is the same.

        A record that is up to `memory_seconds` late is judged together with what came before it.
        """
        self._memory_seconds = memory_seconds
        self._threads, self._skimming = threads, skimming
        self.networks = NetworkMap()
        self.dropped: Counter[str] = Counter()
        self._backlog = Backlog()
        self._watched_since: dict[int, int] = {}
        sketches, heavy = np.zeros((0, REGISTERS), np.uint8), np.zeros((0, HEAVY_FLOWS), FLOW)
        self._recent = Cells(np.zeros(0, CELL), np.zeros(0, FLOW), sketches, heavy)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._backlog.snapshot(), self._recent, dict(self._watched_since))

    def restore(self, snapshot: Snapshot) -> None:
        self._backlog.restore(*snapshot.backlog)
        self._recent = Cells(*(array.copy() for array in snapshot.recent))
        self._watched_since = dict(snapshot.watched_since)

    def add(self, flows: np.ndarray) -> Iterator[Windows]:
        """Closes the oldest seconds early if the backlog fills."""
        self._note_new_sensors(flows)
        for at in range(0, len(flows), _STEP):
            # Records made from packets come in time order, so a short backlog, which is faster, will do.
            # But each step has a cost for every cohort, so a crowd of them calls for few steps.
            crowded = len(self._recent.cells) >= _CROWDED_CELLS
            room = CAPACITY if crowded or flows["marks"][at] & NO_PACKETS else _ORDERED_BACKLOG
            while self._backlog.size + _STEP > room:
                yield from self.close(self._backlog.halfway())
            self._backlog.add(flows[at : at + _STEP])

    def add_recorded(self, batch: FlowBatch) -> Iterator[Windows]:
        """For when nobody waits on the next second: closes complete seconds only in large steps."""
        yield from self.add(batch.flows)
        # Each step carries the remembered cells over, so it should bring in about twice as much.
        enough = min(max(_WORTH_CLOSING, 2 * len(self._recent.samples)), CAPACITY // 2)
        if batch.complete_until is not None and self._backlog.size >= enough:
            yield from self.close(batch.complete_until // SECOND)

    def close(self, before_second: int = END_OF_TIME) -> Iterator[Windows]:
        for flows, pieces, stop in self._backlog.take(before_second):
            if self._skimming:
                pieces = pieces[pieces["second"] >= stop - WINDOW_SECONDS]
            cells = self._recent = join_cells(self._recent, list(self._cells(flows, pieces)), flows)
            yield to_windows(cells, dict(self._watched_since))
            age = stop - cells.cells["second"]
            lateness = self._memory_seconds - WINDOW_SECONDS
            recent = np.flatnonzero((age >= -lateness) & (age <= self._memory_seconds))
            if len(recent) > MAX_REMEMBERED_CELLS:
                largest = np.argsort(-cells.cells["observed"][recent], kind="stable")[:MAX_REMEMBERED_CELLS]
                recent = np.sort(recent[largest])
            self._recent = select_cells(cells, recent)
            self._recent.cells["fresh"] = False
            del cells  # The next step should not find this one still in memory.

    def restart(self) -> None:
        """The next records begin a new stretch of watching, which may lie before the last."""
        self._watched_since.clear()

    def _note_new_sensors(self, flows: np.ndarray) -> None:
        # A long flow may have started days before its sensor's first record, but it ended about then.
        for sensor in set(np.flatnonzero(np.bincount(flows["sensor"])).tolist()) - set(self._watched_since):
            ends = flows["end"][flows["sensor"] == sensor][:_FIRST_RECORDS]
            self._watched_since[sensor] = int(np.median(ends)) // SECOND

    def _cells(self, flows: np.ndarray, pieces: np.ndarray) -> Iterator[Cells]:
        parts = stretches(pieces)
        with ThreadPoolExecutor(self._threads) as pool:  # It starts no thread until it is given work.
            for_each = pool.map if min(self._threads, len(parts)) > 1 else map
            for cells, dropped in for_each(partial(summarise, flows, self.networks), parts):
                self.dropped.update(dropped)
                yield from cells
