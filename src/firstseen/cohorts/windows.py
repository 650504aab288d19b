"""Cells to windows: for each new second of a cohort, its last ten seconds as sums and a sample."""

from dataclasses import dataclass, replace

import numpy as np

from firstseen.cohorts.schema import (
    BITS,
    CELL,
    COUNTS,
    HEAVY_FLOWS,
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
from firstseen.compiled import kernel
from firstseen.flows.schema import FLOW, join_records

_CELL_COUNTS, _WINDOW_COUNTS = column_of(CELL, COUNTS[0]), column_of(WINDOW, COUNTS[0])
LOAD_SECONDS, LOAD_PACKETS = 2, 100
"""A load is the mean over a window's last seconds: at least this many, and enough to hold so many observed
packets. A busy cohort so shows a change at once, and a thin one is not judged by a handful of samples."""


@kernel
def _sum(
    cells: np.ndarray, counts: np.ndarray, ends: np.ndarray, windows: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Adds up each window's cells. Returns where they begin."""
    begins = np.empty(len(ends), np.int64)
    for row in range(len(ends)):
        window, index = windows[row], ends[row] - 1
        newest = cells[index]
        window["key"], window["second"], window["port"] = newest["key"], newest["second"], newest["port"]
        window["target_high"], window["target_low"] = newest["target_high"], newest["target_low"]
        window["sensor"], window["scope"] = newest["sensor"], newest["scope"]
        window["protocol"], window["state"] = newest["protocol"], newest["state"]
        window["first"], window["last"] = newest["first"], newest["last"]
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
            for column in range(len(COUNTS)):
                sums[row, _WINDOW_COUNTS + column] += counts[index, _CELL_COUNTS + column]
            index -= 1
        begins[row], window["flows"] = index + 1, max(window["flows"], window["new_flows"])
    return begins


@kernel
def _loads(cells: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    loads = np.zeros((len(ends), len(MEASURES)))
    for row in range(len(ends)):
        newest, observed, seconds = cells[ends[row] - 1]["second"], 0.0, WINDOW_SECONDS
        for index in range(ends[row] - 1, begins[row] - 1, -1):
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
    return loads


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
        chosen = np.full(len(self.ends) * SAMPLE_FLOWS, -1, np.int32)
        _merge_samples(self.cells.cells, self.cells.samples, self.begins, self.ends, chosen)
        return self.cells.samples.take(chosen).reshape(-1, SAMPLE_FLOWS)

    def count_senders(self, row: int) -> float:
        cells = self.cells.cells[self.begins[row] : self.ends[row]]
        sampled = describe(self.cells.samples.take(sample_indexes(cells)))[1]
        return distinct_count(
            np.max([sampled, *self.cells.sketches[cells["sketch"][cells["sketch"] >= 0]]], axis=0)
        )

    def latest_flows(self, row: int, at_least: int, by_packets: bool) -> tuple[np.ndarray, np.ndarray]:
        """Sample flows from as few of a window's last seconds as will do, and the share that each stands for.

        The shares are of the cohort's flows, or of its packets.
        """
        parts, weights = [], []
        for cell in self.cells.cells[self.begins[row] : self.ends[row]][::-1]:
            is_priority_sample = by_packets and cell["sketch"] >= 0
            at = cell["sample_at"]
            flows = (
                self.cells.heavy[cell["sketch"]]
                if is_priority_sample
                else self.cells.samples[at:][: cell["sample_size"]]
            )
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
    last_of_second = np.append((np.diff(cells["key"]) != 0) | (np.diff(cells["second"]) != 0), True)
    ends = np.flatnonzero(cells["fresh"] & last_of_second[: len(cells)]) + 1
    windows = np.zeros(len(ends), WINDOW)
    begins = _sum(cells, as_numbers(cells), ends, windows, as_numbers(windows))
    return Windows(windows, _loads(cells, begins, ends), begins, ends, all_cells, watched_since)


def join_cells(recent: Cells, parts: list[Cells], flows: np.ndarray) -> Cells:
    """Adds new cells, whose samples are indexes into `flows`, and puts all in order of cohort and time.

    The samples end with a zeroed record, which pads short ones at index -1.
    """
    sample_count, sketch_count = len(recent.samples), len(recent.sketches)
    for part in parts:
        part.cells["sample_at"] += sample_count
        part.cells["sketch"] += np.where(part.cells["sketch"] < 0, 0, sketch_count)
        sample_count, sketch_count = sample_count + len(part.samples), sketch_count + len(part.sketches)
    samples, at = np.empty(sample_count + 1, FLOW), len(recent.samples)
    samples[:at].view(np.uint8)[:], samples[-1:].view(np.uint8)[:] = recent.samples.view(np.uint8), 0
    for part in parts:
        flows.take(part.samples, out=samples[at : at + len(part.samples)], mode="clip")
        at += len(part.samples)
    heavy = join_records([recent.heavy.ravel(), *(flows.take(part.heavy.ravel()) for part in parts)])
    cells = join_records([part.cells for part in (recent, *parts)], CELL)
    sketches = np.concatenate([part.sketches for part in (recent, *parts)])
    ordered = cells.take(np.lexsort((cells["second"], cells["key"])))
    return Cells(ordered, samples, sketches, heavy.reshape(-1, HEAVY_FLOWS))


def sample_indexes(cells: np.ndarray) -> np.ndarray:
    sizes = cells["sample_size"]
    return np.repeat(cells["sample_at"] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def select_cells(source: Cells, indexes: np.ndarray) -> Cells:
    cells = source.cells.take(indexes)
    samples, sketched = source.samples.take(sample_indexes(cells)), cells["sketch"] >= 0
    sketches, heavy = (part.take(cells["sketch"][sketched], 0) for part in (source.sketches, source.heavy))
    cells["sample_at"] = np.cumsum(cells["sample_size"]) - cells["sample_size"]
    cells["sketch"] = np.cumsum(sketched) * sketched - 1
    return Cells(cells, samples, sketches, heavy)
