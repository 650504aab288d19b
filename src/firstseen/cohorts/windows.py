"""Cells to windows: for each new second of a cohort, its last ten seconds as sums and a sample."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from firstseen.cohorts.backlog import CAPACITY, END_OF_TIME, Backlog
from firstseen.cohorts.schema import CELL, COUNTS, SAMPLE_FLOWS, WINDOW, WINDOW_SECONDS, Cells
from firstseen.cohorts.sketches import REGISTERS, offer, sample_hash
from firstseen.cohorts.summarise import MAX_CELLS_PER_SECOND, stretches, summarise
from firstseen.compiled import kernel
from firstseen.flows.schema import FLOW, NO_PACKETS, join_records

MAX_REMEMBERED_CELLS = 2 * WINDOW_SECONDS * MAX_CELLS_PER_SECOND
_ORDERED_BACKLOG = 1 << 18
_STEP = 1 << 16


@kernel
def _sum(
    cells: np.ndarray, counts: np.ndarray, ends: np.ndarray, windows: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Adds up each window's cells. Returns where they begin."""
    begins = np.empty(len(ends), np.int64)
    for row in range(len(ends)):
        window, index = windows[row], ends[row] - 1
        second, concurrent = window["second"], 0.0
        while index >= 0 and cells[index]["key"] == window["key"]:
            cell = cells[index]
            if cell["second"] <= window["second"] - WINDOW_SECONDS:
                break
            concurrent = cell["flow_seconds"] + (concurrent if cell["second"] == second else 0.0)
            second, window["flows"] = cell["second"], max(window["flows"], concurrent)
            window["first"], window["last"] = (
                min(window["first"], cell["first"]),
                max(window["last"], cell["last"]),
            )
            for column in range(counts.shape[1]):
                sums[row, column] += counts[index, column]
            index -= 1
        begins[row] = index + 1
    return begins


@kernel
def _merge_samples(
    cells: np.ndarray, flows: np.ndarray, begins: np.ndarray, ends: np.ndarray, chosen: np.ndarray
) -> None:
    hashes = np.empty(len(chosen), np.int64)
    for row in range(len(ends)):
        at, size = row * SAMPLE_FLOWS, 0
        for index in range(ends[row] - 1, begins[row] - 1, -1):  # A flow's newest record is the one kept.
            first = cells[index]["sample_at"]
            for member in range(first, first + cells[index]["sample_size"]):
                hashed = sample_hash(flows[member])
                if size == SAMPLE_FLOWS and hashed > hashes[at + size - 1]:
                    break
                size = offer(hashes, chosen, at, size, hashed, member)


@dataclass(frozen=True)
class Windows:
    """Windows in order of cohort and time. Window i is made of `history.cells[begins[i]:ends[i]]`."""

    windows: np.ndarray
    begins: np.ndarray
    ends: np.ndarray
    history: Cells

    def __getitem__(self, index: np.ndarray | slice) -> "Windows":
        return Windows(self.windows[index], self.begins[index], self.ends[index], self.history)

    def samples(self) -> np.ndarray:
        """FLOW records, (windows, SAMPLE_FLOWS). A short sample ends in zeroed records."""
        chosen = np.full(len(self.ends) * SAMPLE_FLOWS, -1, np.int32)
        _merge_samples(self.history.cells, self.history.samples, self.begins, self.ends, chosen)
        return self.history.samples.take(chosen).reshape(-1, SAMPLE_FLOWS)


def _windows(history: Cells, is_new: np.ndarray) -> Windows:
    cells = history.cells
    last_of_second = np.append((np.diff(cells["key"]) != 0) | (np.diff(cells["second"]) != 0), True)
    ends = np.flatnonzero(is_new & last_of_second[: len(cells)]) + 1
    windows, sums = np.zeros(len(ends), WINDOW), np.zeros((len(ends), len(COUNTS)))
    newest = cells.take(ends - 1)
    for name in set(WINDOW.names or ()) - {*COUNTS, "flows"}:
        windows[name] = newest[name]
    begins = _sum(cells, np.column_stack([cells[name] for name in COUNTS]), ends, windows, sums)
    for name, column in zip(COUNTS, sums.T, strict=True):
        windows[name] = column
    windows["flows"] = np.maximum(windows["flows"], windows["new_flows"])
    return Windows(windows, begins, ends, history)


def _joined(parts: list[Cells]) -> Cells:
    """Also adds the zeroed record that pads samples, at index -1."""
    samples = sketches = 0
    for part in parts:
        part.cells["sample_at"] += samples
        part.cells["sketch"] += np.where(part.cells["sketch"] < 0, 0, sketches)
        samples, sketches = samples + len(part.samples), sketches + len(part.sketches)
    flows = join_records([*(part.samples for part in parts), np.zeros(1, FLOW)])
    cells = join_records([part.cells for part in parts], CELL)
    return Cells(cells, flows, np.concatenate([part.sketches for part in parts]))


def sample_indexes(cells: np.ndarray) -> np.ndarray:
    sizes = cells["sample_size"]
    return np.repeat(cells["sample_at"] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def select_cells(history: Cells, indexes: np.ndarray) -> Cells:
    cells = history.cells.take(indexes)
    samples, sketched = history.samples.take(sample_indexes(cells)), cells["sketch"] >= 0
    sketches = history.sketches[cells["sketch"][sketched]]
    cells["sample_at"] = np.cumsum(cells["sample_size"]) - cells["sample_size"]
    cells["sketch"] = np.cumsum(sketched) * sketched - 1
    return Cells(cells, samples, sketches)


class Cohorts:
    """Flow records in, windows out. Records that come after their second has closed are judged apart."""

    def __init__(self, threaded: bool = False) -> None:
        self._threaded = threaded
        self.ordinary = False
        """Whether established flows make cohorts too, as a baseline needs."""
        self.dropped: Counter[str] = Counter()
        self._backlog = Backlog()
        self._recent = Cells(np.zeros(0, CELL), np.zeros(0, FLOW), np.zeros((0, REGISTERS), np.uint8))

    @property
    def waiting(self) -> int:
        return self._backlog.size

    def add(self, flows: np.ndarray) -> Iterator[Windows]:
        """Closes the oldest seconds early if the backlog fills."""
        for at in range(0, len(flows), _STEP):
            # Records made from packets come in time order, so a short backlog, which is faster, will do.
            # But each step has a cost for every cohort, so a crowd of them calls for few steps.
            crowded = len(self._recent.cells) >= MAX_CELLS_PER_SECOND
            room = CAPACITY if crowded or flows["marks"][at] & NO_PACKETS else _ORDERED_BACKLOG
            while self._backlog.size + _STEP > room:
                yield from self.close(self._backlog.halfway())
            self._backlog.add(flows[at : at + _STEP])

    def _cells(self, flows: np.ndarray, pieces: np.ndarray) -> Iterator[Cells]:
        parts = stretches(pieces)
        with ThreadPoolExecutor(2) as pool:  # It starts no thread until it is given work.
            for_each = pool.map if self._threaded and len(parts) > 1 else map
            for cells, dropped in for_each(partial(summarise, flows, self.ordinary), parts):
                self.dropped.update(dropped)
                yield from cells

    def close(self, before_second: int = END_OF_TIME) -> Iterator[Windows]:
        for flows, pieces, stop in self._backlog.take(before_second):
            old = len(self._recent.cells)
            history = _joined([self._recent, *self._cells(flows, pieces)])
            order = np.lexsort((history.cells["second"], history.cells["key"]))
            history = history._replace(cells=history.cells.take(order))
            yield _windows(history, order >= old)
            age = stop - history.cells["second"]
            recent = np.flatnonzero((age >= 0) & (age <= WINDOW_SECONDS))
            largest = np.argsort(-history.cells["observed"][recent], kind="stable")[:MAX_REMEMBERED_CELLS]
            self._recent = select_cells(history, np.sort(recent[largest]))
