"""Blocks of export datagrams, which are decoded together."""

from typing import NamedTuple

import numpy as np

from firstseen.sources.reading import MAX_SENSORS, Reading

MALFORMED = "malformed export datagrams"

DATAGRAM = np.dtype([(name, "i8") for name in ("time", "offset", "size", "exporter", "port")])
"""When it arrived, where it lies in the block's bytes, and the address and UDP port that sent it."""


class Datagrams(NamedTuple):
    data: np.ndarray
    index: np.ndarray
    """DATAGRAM records."""
    exporters: list[str]
    """The addresses that the index numbers."""


class Queue:
    """Gathers single datagrams into a block."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._index: list[int] = []
        self._exporters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._index) // len(DATAGRAM)

    def add(self, datagram: bytes, exporter: str, port: int, time: int) -> None:
        number = self._exporters.setdefault(exporter, len(self._exporters))
        self._index += (time, len(self.data), len(datagram), number, port)
        self.data += datagram

    def block(self) -> Datagrams:
        index = np.array(self._index, np.int64).view(DATAGRAM)
        return Datagrams(np.frombuffer(self.data, np.uint8), index, list(self._exporters))


class Admission:
    """Gives exporters their sensor numbers, up to the limit."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._numbers: dict[str, int] = {}

    def number(self, exporter: str, datagrams: int = 0) -> int:
        """-1 if there is no room, in which case the datagrams are counted as skipped."""
        if exporter not in self._numbers:
            if len(self._reading.sensors) >= MAX_SENSORS:
                self._reading.skip("datagrams from more exporters than the limit", datagrams)
                return -1
            self._numbers[exporter] = self._reading.sensor(exporter)
        return self._numbers[exporter]


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct combination, in order of appearance, and each row's number."""
    # Rows come in long runs of the same values, so only the first of each run is sorted.
    starts_run = np.ones(len(columns[0]), bool)
    starts_run[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    runs = np.flatnonzero(starts_run)
    order = np.lexsort([column[runs] for column in columns])
    is_new = np.ones(len(runs), bool)
    is_new[1:] = np.any([np.diff(column[runs[order]]) != 0 for column in columns], axis=0)
    firsts, numbers = runs[order[is_new]], np.empty(len(runs), np.int64)
    numbers[order] = np.argsort(np.argsort(firsts))[np.cumsum(is_new) - 1]
    return np.sort(firsts), np.repeat(numbers, np.diff(runs, append=len(starts_run)))


def groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows that have each number, in order."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
