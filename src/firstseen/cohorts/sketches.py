"""Summaries with a fixed hash, which merge in any order: lowest-hash samples and HyperLogLog."""

import numpy as np

from firstseen.cohorts.schema import SAMPLE_FLOWS
from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import FlowRecord

REGISTERS = 1 << 12
"""Gives counts a standard error of 1.6%."""


@step
def sender_hash(flow: FlowRecord) -> int:
    return address_hash(1, flow["src_high"], flow["src_low"])


@step
def sample_hash(flow: FlowRecord) -> int:
    ports = wide(flow["src_port"]) << 16 | flow["dst_port"]
    return mix(address_hash(sender_hash(flow), flow["dst_high"], flow["dst_low"]), ports)


@step
def offer(hashes: np.ndarray, members: np.ndarray, at: int, size: int, hashed: int, member: int) -> int:
    """Keeps the lowest distinct hashes in order, from `at` on. Returns the sample's new size."""
    if size == SAMPLE_FLOWS and hashed >= hashes[at + size - 1]:
        return size
    place = at + size
    while place > at and hashes[place - 1] > hashed:
        place -= 1
    if place > at and hashes[place - 1] == hashed:
        return size
    size = min(size + 1, SAMPLE_FLOWS)
    for index in range(at + size - 1, place, -1):
        hashes[index], members[index] = hashes[index - 1], members[index - 1]
    hashes[place], members[place] = hashed, member
    return size


@step
def count_sender(sketches: np.ndarray, row: int, hashed: int) -> None:
    register = hashed & (REGISTERS - 1)
    # Most senders change nothing, and one test of their leading bits shows it.
    bits, rank = hashed >> 12, sketches[row, register]
    if bits & ((1 << rank) - 1) == 0:
        while rank < 50 and not bits >> rank & 1:
            rank += 1
        sketches[row, register] = rank + 1


@kernel
def _describe(flows: np.ndarray, hashes: np.ndarray, sketches: np.ndarray) -> None:
    for index in range(len(flows)):
        hashes[index] = sample_hash(flows[index])
        count_sender(sketches, 0, sender_hash(flows[index]))


def describe(flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flows' sample hashes, and a sketch of their senders."""
    hashes, sketches = np.empty(len(flows), np.int64), np.zeros((1, REGISTERS), np.uint8)
    _describe(flows, hashes, sketches)
    return hashes, sketches[0]


def lowest(flows: np.ndarray) -> np.ndarray:
    """A sample of the distinct flows. Of a flow's records it keeps the last."""
    _, chosen = np.unique(describe(flows)[0][::-1], return_index=True)
    return flows.take(len(flows) - 1 - chosen[:SAMPLE_FLOWS])


def distinct_count(sketch: np.ndarray) -> float:
    """Ertl's estimator, which needs no switch between small and large counts."""
    empty = float(np.mean(sketch == 0))
    if empty == 1:
        return 0
    powers = 2.0 ** np.arange(1, 24)
    sigma = empty + np.sum(empty**powers * powers / 2)
    return float(REGISTERS**2 / (2 * np.log(2)) / (REGISTERS * sigma + np.sum(0.5 ** sketch[sketch > 0])))
