"""Blocks of export datagrams, which are decoded together."""

import secrets
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.addresses import to_address
from firstseen.flows.hashing import mix
from firstseen.sources.reading import MAX_SENSORS, Reading

MALFORMED = "malformed export datagrams"

_FIELDS = ("time", "offset", "size", "exporter", "port")
DATAGRAM = np.dtype([(name, "i8") for name in _FIELDS])
"""When it arrived, where it lies in the block's bytes, and the address and UDP port that sent it."""

_SEED = secrets.randbits(63)


class Datagrams(NamedTuple):
    data: np.ndarray
    entries: np.ndarray
    """DATAGRAM records."""
    exporters: list[str]
    """The addresses that the entries number."""


@lru_cache(maxsize=MAX_SENSORS)
def address_text(high: int, low: int) -> str:
    return str(to_address(high, low))


class Queue:
    """Gathers single datagrams into a block."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._entries: list[int] = []
        self._exporters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._entries) // len(_FIELDS)

    def add(self, datagram: bytes, exporter: str, port: int, time: int) -> None:
        number = self._exporters.setdefault(exporter, len(self._exporters))
        self._entries += (time, len(self.data), len(datagram), number, port)
        self.data += datagram

    def block(self) -> Datagrams:
        entries = np.array(self._entries, np.int64).view(DATAGRAM)
        return Datagrams(np.frombuffer(self.data, np.uint8), entries, list(self._exporters))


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


@step
def _same_row(table: np.ndarray, one: int, other: int) -> bool:
    differences = 0
    for column in range(len(table)):
        differences |= table[column, one] ^ table[column, other]
    return differences == 0


@kernel
def _number_rows(
    table: np.ndarray, seed: int, slots: np.ndarray, firsts: np.ndarray, numbers: np.ndarray
) -> int:
    """A slot holds the number of a combination plus one, or 0."""
    count = 0
    for row in range(len(numbers)):
        if row and _same_row(table, row, row - 1):
            numbers[row] = numbers[row - 1]
            continue
        slot = seed
        for column in range(len(table)):
            slot = mix(slot, table[column, row])
        slot &= len(slots) - 1
        while slots[slot] and not _same_row(table, row, firsts[slots[slot] - 1]):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[count], slots[slot] = row, count + 1
            count += 1
        numbers[row] = slots[slot] - 1
    return count


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct combination, in order of appearance, and each row's number."""
    firsts, numbers = np.empty((2, len(columns[0])), np.int64)
    slots = np.zeros(2 << len(numbers).bit_length(), np.int32)
    return firsts[: _number_rows(np.array(columns, np.int64), _SEED, slots, firsts, numbers)], numbers


def groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows that have each number, in order."""
    ends = np.cumsum(np.bincount(numbers)).tolist()
    # NumPy sorts integers of 16 bits by their digits, which is much faster.
    order = np.argsort(numbers.astype(np.uint16) if len(ends) <= 1 << 16 else numbers, kind="stable")
    return [order[begin:end] for begin, end in pairwise([0, *ends])]
