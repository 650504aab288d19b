"""Numbers distinct keys in order of first appearance, which does not depend on the table's seed."""

import secrets
from typing import NamedTuple

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.hashing import mix

_SEED = secrets.randbits(63)


class Numbering(NamedTuple):
    slots: np.ndarray
    """A key's number plus one, or 0."""
    keys: np.ndarray
    seed: int


def new_numbering(most_keys: int) -> Numbering:
    return Numbering(np.zeros(2 << most_keys.bit_length(), np.int32), np.empty(most_keys, np.int64), _SEED)


@step
def slot_of(numbering: Numbering, key: int) -> int:
    """The slot that holds the key, or the empty one where it belongs."""
    mask = len(numbering.slots) - 1
    slot = mix(numbering.seed, key) & mask
    while numbering.slots[slot] and numbering.keys[numbering.slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _number(numbering: Numbering, keys: np.ndarray, numbers: np.ndarray, firsts: np.ndarray) -> int:
    count = number = 0
    for index in range(len(keys)):
        if index == 0 or keys[index] != keys[index - 1]:
            slot = slot_of(numbering, keys[index])
            if not numbering.slots[slot]:
                numbering.keys[count], firsts[count] = keys[index], index
                count += 1
                numbering.slots[slot] = count
            number = numbering.slots[slot] - 1
        numbers[index] = number
    return count


def number(keys: np.ndarray, numbering: Numbering | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number, and the index at which each number first appears."""
    numbers, firsts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    return numbers, firsts[: _number(numbering or new_numbering(len(keys)), keys, numbers, firsts)]
