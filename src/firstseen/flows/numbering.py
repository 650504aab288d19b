"""Gives distinct keys the numbers 0, 1, 2 and so on, in order of first appearance.

This is a hash table. Its seed is random, so crafted traffic cannot make it slow, but the numbers do not
depend on the seed.
"""

import secrets
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firstseen.compiled import inlined, kernel, prefetch
from firstseen.flows.hashing import mix

_SEED = secrets.randbits(63)
ABSENT = -1


class Numbering(NamedTuple):
    slots: np.ndarray
    """Each holds a key's number plus one, or 0 if it is empty."""
    keys: np.ndarray
    """The key of each number."""
    seed: int


def new_numbering(most_keys: int) -> Numbering:
    return Numbering(np.zeros(2 << most_keys.bit_length(), np.int32), np.empty(most_keys, np.int64), _SEED)


@inlined
def _first_slot(numbering: Numbering, key: int) -> int:
    return mix(numbering.seed, key) & (len(numbering.slots) - 1)


@inlined
def _slot_of(numbering: Numbering, key: int) -> int:
    """The slot that holds the key, or the empty one where it belongs."""
    slot, mask = _first_slot(numbering, key), len(numbering.slots) - 1
    while numbering.slots[slot] and numbering.keys[numbering.slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def prefetch_slot(numbering: Numbering, key: int) -> None:
    prefetch(numbering.slots, _first_slot(numbering, key))


@inlined
def prefetch_record(numbering: Numbering, key: int, records: np.ndarray) -> None:
    """Fetches the record that probably has the key's number. The key's slot should be in the cache by now."""
    number = max(numbering.slots[_first_slot(numbering, key)] - 1, 0)
    prefetch(numbering.keys, number)
    prefetch(records, number)


@inlined
def look_up(numbering: Numbering, key: int) -> int:
    """The key's number, or ABSENT."""
    return numbering.slots[_slot_of(numbering, key)] - 1


@inlined
def look_up_or_add(numbering: Numbering, key: int, next_number: int) -> int:
    """The key's number. A key that is new gets `next_number`."""
    slot = _slot_of(numbering, key)
    if not numbering.slots[slot]:
        numbering.keys[next_number], numbering.slots[slot] = key, next_number + 1
    return numbering.slots[slot] - 1


@kernel
def _number(numbering: Numbering, keys: np.ndarray, numbers: np.ndarray, firsts: np.ndarray) -> int:
    count = number = 0
    for index in range(len(keys)):
        if index == 0 or keys[index] != keys[index - 1]:
            number = look_up_or_add(numbering, keys[index], count)
            if number == count:
                firsts[count] = index
                count += 1
        numbers[index] = number
    return count


def number_rows(*columns: np.ndarray, numbering: Numbering | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The number of each row's combination of values, and the row in which each number first appears.

    Unlike `np.unique`, it does not sort. The keys of a single column stay in `numbering`, if one is given.
    """
    keys = np.array(columns[0], np.int64)
    for column in columns[1:]:
        keys = number_rows(keys)[0] << 32 | number_rows(column)[0]
    numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    count = _number(numbering or new_numbering(len(keys)), keys, numbers, firsts)
    return numbers, firsts[:count]


@kernel
def _counting_sort(ranks: np.ndarray, next_places: np.ndarray, order: np.ndarray) -> None:
    for index in range(len(ranks)):
        order[next_places[ranks[index]]] = index
        next_places[ranks[index]] += 1


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The same as a stable `argsort`, but several times as fast where keys repeat."""
    numbers, firsts = number_rows(keys)
    by_key, counts = np.argsort(keys[firsts]), np.bincount(numbers)
    first_places = np.empty(len(firsts), np.int64)
    first_places[by_key] = np.cumsum(counts[by_key]) - counts[by_key]
    order = np.empty(len(keys), np.int64)
    _counting_sort(numbers, first_places, order)
    return order


def rows_by_number(numbers: np.ndarray) -> list[np.ndarray]:
    """For each number from 0 to the highest, the rows that have it, in order."""
    counts, order = np.bincount(numbers), np.empty(len(numbers), np.int64)
    ends = np.cumsum(counts)
    _counting_sort(numbers.astype(np.int64, copy=False), ends - counts, order)
    return [order[begin:end] for begin, end in pairwise([0, *ends.tolist()])]
