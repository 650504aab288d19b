"""The cells of the last seconds, from which the next windows are made."""

import numpy as np

from firstseen.cohorts.schema import CELL, HEAVY_FLOWS, WINDOW_SECONDS, Cells
from firstseen.cohorts.sketches import REGISTERS
from firstseen.cohorts.windows import compact, select_cells
from firstseen.flows.numbering import stable_order
from firstseen.flows.schema import FLOW, join_records

_MAX_SPARE_BYTES = 1 << 27


class _Buffer:
    """An array that is only appended to, so that a view of its filled rows never changes."""

    def __init__(self, source: np.ndarray, rows: np.ndarray, wanted: int) -> None:
        """Starts with these rows of `source`, and with room to add `wanted` rows several times."""
        row_shape = source.shape[1:]
        spare = min(WINDOW_SECONDS * wanted, _MAX_SPARE_BYTES // (source.itemsize * int(np.prod(row_shape))))
        self._array = np.empty((len(rows) + wanted + spare, *row_shape), source.dtype)
        self.size = 0
        self.append(source, rows)

    @property
    def filled(self) -> np.ndarray:
        return self._array[: self.size]

    @property
    def room(self) -> int:
        return len(self._array) - self.size

    def append(self, source: np.ndarray, indexes: np.ndarray) -> None:
        # With mode="clip", NumPy writes straight to `out` and makes no copy first.
        source.take(indexes, 0, out=self._array[self.size : self.size + len(indexes)], mode="clip")
        self.size += len(indexes)


def no_cells() -> Cells:
    sketches, heavy = np.zeros((0, REGISTERS), np.uint8), np.zeros((0, HEAVY_FLOWS), FLOW)
    return Cells(np.zeros(0, CELL), np.zeros(0, FLOW), sketches, heavy)


class RecentCells:
    """Samples and sketches are large, so they stay where they are until enough of them have expired."""

    cells: np.ndarray
    _samples: _Buffer
    _sketches: _Buffer
    _heavy: _Buffer

    def __init__(self, source: Cells) -> None:
        self._move_in(source, 0, 0)

    @property
    def sample_count(self) -> int:
        return int(self.cells["sample_size"].sum())

    def view(self) -> Cells:
        return Cells(self.cells, self._samples.filled, self._sketches.filled, self._heavy.filled)

    def copy(self) -> Cells:
        """The cells, with nothing that has expired."""
        return select_cells(self.view(), np.arange(len(self.cells)))

    def add(self, parts: list[Cells], flows: np.ndarray) -> None:
        """Adds new cells, whose samples are indexes into `flows`, and sorts all by cohort and time."""
        new_samples = sum(len(part.samples) for part in parts)
        new_sketches = sum(len(part.sketches) for part in parts)
        is_full = new_samples > self._samples.room or new_sketches > min(
            self._sketches.room, self._heavy.room
        )
        if is_full or self._samples.size > 1.5 * self.sample_count:
            self._move_in(self.view(), new_samples, new_sketches)
        for part in parts:
            part.cells["sample_at"] += self._samples.size
            part.cells["sketch"][part.cells["sketch"] >= 0] += self._sketches.size
            self._samples.append(flows, part.samples)
            self._sketches.append(part.sketches, np.arange(len(part.sketches)))
            self._heavy.append(flows, part.heavy)
        cells = join_records([self.cells, *(part.cells for part in parts)], CELL)
        by_time = stable_order(cells["second"])
        self.cells = cells.take(by_time[stable_order(cells["key"][by_time])])

    def keep(self, indexes: np.ndarray) -> None:
        """Forgets all other cells. Those that stay are no longer fresh."""
        self.cells = self.cells.take(indexes)
        self.cells["fresh"] = False

    def _move_in(self, source: Cells, new_samples: int, new_sketches: int) -> None:
        """Copies what the cells point to into new buffers."""
        self.cells = join_records([source.cells], CELL)
        sample_rows, sketch_rows = compact(self.cells)
        self._samples = _Buffer(source.samples, sample_rows, new_samples)
        self._sketches = _Buffer(source.sketches, sketch_rows, new_sketches)
        self._heavy = _Buffer(source.heavy, sketch_rows, new_sketches)
