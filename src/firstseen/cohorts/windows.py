"""Cells to windows: for each new second of a cohort, its last ten seconds as sums and a sample."""

from dataclasses import dataclass, replace

import numpy as np

from firstseen.cohorts.schema import (
    BITS,
    CELL,
    COUNTS,
    MEASURES,
    NEW_FLOWS,
    OPEN_FLOWS,
    PACKETS,
    SAMPLE_FLOWS,
    WINDOW,
    WINDOW_SECONDS,
    Cells,
    as_numbers,
    column_of,
)
from firstseen.cohorts.sketches import describe, distinct_count, offer, packet_weights, sample_hash
from firstseen.compiled import inlined, kernel
from firstseen.flows.schema import FLOW, join_records

_CELL_COUNTS, _WINDOW_COUNTS = column_of(CELL, COUNTS[0]), column_of(WINDOW, COUNTS[0])
LOAD_SECONDS, LOAD_PACKETS = 2, 100
"""A load is the mean over a window's last seconds: at least LOAD_SECONDS, and enough of them to hold
LOAD_PACKETS observed packets. A busy cohort then shows a change at once, and a thin one is not judged by a
handful of samples."""


@kernel
def _window_ends(cells: np.ndarray) -> np.ndarray:
    """A window ends after the last cell of each second of a cohort, if that cell is fresh."""
    ends, count = np.empty(len(cells), np.int64), 0
    for index in range(len(cells)):
        cell, following = cells[index], cells[min(index + 1, len(cells) - 1)]
        is_last = following["key"] != cell["key"] or following["second"] != cell["second"]
        if cell["fresh"] and (is_last or index + 1 == len(cells)):
            ends[count] = index + 1
            count += 1
    return ends[:count]


@inlined
def _copy_identity(cell: np.void, window: np.void) -> None:
    window["key"], window["second"], window["port"] = cell["key"], cell["second"], cell["port"]
    window["target_high"], window["target_low"] = cell["target_high"], cell["target_low"]
    window["sensor"], window["scope"] = cell["sensor"], cell["scope"]
    window["protocol"], window["state"] = cell["protocol"], cell["state"]
    window["first"], window["last"] = cell["first"], cell["last"]


@inlined
def _mean_load(cells: np.ndarray, begin: int, end: int, loads: np.ndarray, row: int) -> None:
    newest, observed, seconds = cells[end - 1]["second"], 0.0, WINDOW_SECONDS
    for index in range(end - 1, begin - 1, -1):
        cell = cells[index]
        if newest - cell["second"] >= seconds:
            break
        loads[row, PACKETS] += cell["packets"]
        loads[row, BITS] += 8 * cell["bytes"]
        loads[row, NEW_FLOWS] += cell["new_flows"]
        loads[row, OPEN_FLOWS] += cell["flow_seconds"]
        observed += cell["observed"]
        if observed >= LOAD_PACKETS:
            seconds = min(seconds, max(LOAD_SECONDS, newest - cell["second"] + 1))
    for measure in range(len(MEASURES)):
        loads[row, measure] /= seconds


@kernel
def _add_up_windows(
    cells: np.ndarray, counts: np.ndarray, ends: np.ndarray, windows: np.ndarray, sums: np.ndarray,
    loads: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Returns where each window's cells begin. `counts` and `sums` are `cells` and `windows` as matrices."""
    begins = np.empty(len(ends), np.int64)
    for row in range(len(ends)):
        window, index = windows[row], ends[row] - 1
        _copy_identity(cells[index], window)
        second, flows_in_second = window["second"], 0.0
        while index >= 0 and cells[index]["key"] == window["key"]:
            cell = cells[index]
            if cell["second"] <= window["second"] - WINDOW_SECONDS:
                break
            if cell["second"] != second:
                second, flows_in_second = cell["second"], 0.0
            flows_in_second += cell["flow_seconds"]
            window["flows"] = max(window["flows"], flows_in_second)
            window["first"] = min(window["first"], cell["first"])
            window["last"] = max(window["last"], cell["last"])
            for column in range(len(COUNTS)):
                sums[row, _WINDOW_COUNTS + column] += counts[index, _CELL_COUNTS + column]
            index -= 1
        # Flows are not counted one by one. There were at least as many as in any second, and as began.
        window["flows"] = max(window["flows"], window["new_flows"])
        begins[row] = index + 1
        _mean_load(cells, begins[row], ends[row], loads, row)
    return begins


@kernel
def _merge_samples(
    cells: np.ndarray, flows: np.ndarray, begins: np.ndarray, ends: np.ndarray, merged: np.ndarray
) -> None:
    hashes, chosen = np.empty(SAMPLE_FLOWS, np.int64), np.empty(SAMPLE_FLOWS, np.int32)
    for row in range(len(ends)):
        size = 0
        for index in range(ends[row] - 1, begins[row] - 1, -1):  # A flow's newest record is the one kept.
            first = cells[index]["sample_at"]
            for member in range(first, first + cells[index]["sample_size"]):
                hashed = sample_hash(flows[member])
                # A cell's sample is in order of hash, so none of its later flows can get in either.
                if size == SAMPLE_FLOWS and hashed > hashes[size - 1]:
                    break
                size = offer(hashes, chosen, 0, size, hashed, member)
        for place in range(size):
            merged[row, place] = flows[chosen[place]]


@dataclass(frozen=True)
class Windows:
    """Windows in order of cohort and time. Window i is made of `cells.cells[begins[i]:ends[i]]`.

    They are read-only, so no later stage can change what another one sees.
    """

    windows: np.ndarray
    loads: np.ndarray
    """(windows, MEASURES)."""
    begins: np.ndarray
    ends: np.ndarray
    cells: Cells
    watched_since: dict[int, int]
    """For each sensor, the second from which its records are complete."""

    def __post_init__(self) -> None:
        for array in (self.windows, self.loads, self.begins, self.ends, *self.cells):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: np.ndarray | slice) -> "Windows":
        rows = np.arange(len(self))[index] if isinstance(index, slice) or index.dtype == bool else index
        columns = {name: getattr(self, name).take(rows, 0) for name in ("windows", "loads", "begins", "ends")}
        return replace(self, **columns)

    def newest(self, name: str) -> np.ndarray:
        """A column of the cells with which the windows end."""
        return self.cells.cells[name][self.ends - 1]

    def samples(self) -> np.ndarray:
        """FLOW records, (windows, SAMPLE_FLOWS). A short sample ends in zeroed records."""
        merged = np.zeros((len(self), SAMPLE_FLOWS), FLOW)
        _merge_samples(self.cells.cells, self.cells.samples, self.begins, self.ends, merged)
        return merged

    def count_senders(self, row: int) -> float:
        cells = self.cells.cells[self.begins[row] : self.ends[row]]
        _, sketch_of_samples = describe(self.cells.samples.take(sample_indexes(cells)))
        sketches = self.cells.sketches[cells["sketch"][cells["sketch"] >= 0]]
        return distinct_count(np.max([sketch_of_samples, *sketches], axis=0))

    def latest_flows(self, row: int, at_least: int, by_packets: bool) -> tuple[np.ndarray, np.ndarray]:
        """Sample flows from a window's last seconds, `at_least` of them if it has so many, and their shares.

        Each share is the part of the cohort's flows that a sample flow stands for, or with `by_packets` the
        part of its packets.
        """
        parts, weights = [], []
        for cell in self.cells.cells[self.begins[row] : self.ends[row]][::-1]:
            is_priority_sample = by_packets and cell["sketch"] >= 0
            if is_priority_sample:
                flows = self.cells.heavy[cell["sketch"]]
            else:
                flows = self.cells.samples[cell["sample_at"] : cell["sample_at"] + cell["sample_size"]]
            parts.append(flows)
            if by_packets:
                weights.append(packet_weights(flows, is_priority_sample) * flows["sampling"])
            else:
                weights.append(np.full(len(flows), cell["flow_seconds"] / max(len(flows), 1)))
            if sum(map(len, parts)) >= at_least:
                break
        shares = np.concatenate(weights) + 1e-9
        return join_records(parts), shares / shares.sum()


def to_windows(all_cells: Cells, watched_since: dict[int, int]) -> Windows:
    """A window for each second that has a fresh cell. The cells are in order of cohort and time."""
    cells = all_cells.cells
    ends = _window_ends(cells)
    windows, loads = np.zeros(len(ends), WINDOW), np.zeros((len(ends), len(MEASURES)))
    begins = _add_up_windows(cells, as_numbers(cells), ends, windows, as_numbers(windows), loads)
    return Windows(windows, loads, begins, ends, all_cells, watched_since)


def sample_indexes(cells: np.ndarray) -> np.ndarray:
    """The indexes of these cells' sample flows, one cell after another."""
    sizes = cells["sample_size"]
    return np.repeat(cells["sample_at"] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def compact(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Renumbers the cells' samples and sketches to lie side by side. Returns the rows where they were."""
    has_sketch = cells["sketch"] >= 0
    sample_rows, sketch_rows = sample_indexes(cells), cells["sketch"][has_sketch]
    cells["sample_at"] = np.cumsum(cells["sample_size"]) - cells["sample_size"]
    cells["sketch"][has_sketch] = np.arange(len(sketch_rows))
    return sample_rows, sketch_rows


def select_cells(source: Cells, indexes: np.ndarray) -> Cells:
    """A copy of some cells, with only their own samples and sketches."""
    cells = source.cells.take(indexes)
    sample_rows, sketch_rows = compact(cells)
    sketches, heavy = source.sketches.take(sketch_rows, 0), source.heavy.take(sketch_rows, 0)
    return Cells(cells, source.samples.take(sample_rows), sketches, heavy)
