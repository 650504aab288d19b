"""Summaries of many flows: a sample of those with the lowest hashes, a priority sample, and HyperLogLog.

Their hash is fixed, so summaries from any process and any time can be merged, in any order.
"""

import numpy as np

from firstseen.cohorts.schema import SAMPLE_FLOWS
from firstseen.compiled import inlined, int64, kernel, lowest_bit
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import SECOND, FlowRecord

REGISTERS = 1 << 12
"""With this many registers, HyperLogLog counts have a standard error of 1.6%."""
_LONGEST_RUN = 50


@inlined
def sender_hash(flow: FlowRecord) -> int:
    return address_hash(1, flow["src_high"], flow["src_low"])


@inlined
def flow_hash(sender: int, flow: FlowRecord) -> int:
    ports = int64(flow["src_port"]) << 16 | flow["dst_port"]
    return mix(address_hash(sender, flow["dst_high"], flow["dst_low"]), ports)


@inlined
def sample_hash(flow: FlowRecord) -> int:
    return flow_hash(sender_hash(flow), flow)


@inlined
def _shift_up(values: np.ndarray, first: int, last: int) -> None:
    """Moves `values[first:last]` up by one place."""
    # Unsigned indexes need no test for negative ones, so the compiler can move many values at once.
    for distance in range(last - first):
        values[np.uint64(last - distance)] = values[np.uint64(last - distance - 1)]


@inlined
def offer(hashes: np.ndarray, members: np.ndarray, at: int, size: int, hashed: int, member: int) -> int:
    """Offers a member to the sample that starts at `at`. Returns the sample's new size.

    The sample keeps the members with the lowest distinct hashes, in rising order.
    """
    if size == SAMPLE_FLOWS and hashed >= hashes[at + size - 1]:
        return size
    place = at
    for index in range(size):  # Counting has no branch to mispredict, so it beats a binary search.
        place += hashes[np.uint64(at + index)] < hashed
    if place < at + size and hashes[place] == hashed:
        return size
    size = min(size + 1, SAMPLE_FLOWS)
    _shift_up(hashes, place, at + size - 1)
    _shift_up(members, place, at + size - 1)
    hashes[place], members[place] = hashed, member
    return size


@inlined
def flow_rate(flow: FlowRecord) -> float:
    """Observed packets per second."""
    return flow["src_packets"] * SECOND / max(flow["end"] - flow["start"], SECOND)


@inlined
def priority(flow: FlowRecord, hashed: int) -> float:
    """A flow's rate over a uniform number from its hash (priority sampling: Duffield, Lund and Thorup)."""
    return flow_rate(flow) * (1 << 24) / ((hashed & 0xFFFFFF) + 1)


@inlined
def offer_heavy(priorities: np.ndarray, members: np.ndarray, row: int, offered: float, member: int) -> None:
    """Keeps the highest priorities of a row, in falling order."""
    place = priorities.shape[1] - 1
    if offered > priorities[row, place]:
        while place > 0 and priorities[row, place - 1] < offered:
            priorities[row, place], members[row, place] = priorities[row, place - 1], members[row, place - 1]
            place -= 1
        priorities[row, place], members[row, place] = offered, member


@kernel
def packet_weights(flows: np.ndarray, is_priority_sample: bool) -> np.ndarray:
    """The observed packets/s that each flow stands for."""
    weights, threshold = np.empty(len(flows)), 0.0
    if is_priority_sample:
        threshold = priority(flows[-1], sample_hash(flows[-1]))
    for index in range(len(flows)):
        weights[index] = max(flow_rate(flows[index]), threshold)
    return weights


@inlined
def count_sender(sketches: np.ndarray, row: int, hashed: int) -> None:
    """Adds a sender's hash to a HyperLogLog sketch."""
    register = hashed & (REGISTERS - 1)
    # A register holds the longest run of low zero bits seen, plus one.
    run = min(lowest_bit(np.uint64(hashed >> 12)), _LONGEST_RUN)
    sketches[row, register] = max(int64(sketches[row, register]), run + 1)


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


@kernel
def _priorities(flows: np.ndarray) -> np.ndarray:
    priorities = np.empty(len(flows))
    for index in range(len(flows)):
        priorities[index] = priority(flows[index], sample_hash(flows[index]))
    return priorities


def heaviest(flows: np.ndarray) -> np.ndarray:
    """A priority sample of the distinct flows, each by its busiest record, in falling order of priority."""
    flows = flows.take(np.lexsort((flows["start"], -_priorities(flows))))
    firsts = np.unique(describe(flows)[0], return_index=True)[1]
    return flows.take(np.sort(firsts)[:SAMPLE_FLOWS])


def distinct_count(sketch: np.ndarray) -> float:
    """Ertl's estimator, which needs no switch between small and large counts."""
    empty = float(np.mean(sketch == 0))
    if empty == 1:
        return 0
    powers = 2.0 ** np.arange(1, 24)
    sigma = empty + np.sum(empty**powers * powers / 2)
    return float(REGISTERS**2 / (2 * np.log(2)) / (REGISTERS * sigma + np.sum(0.5 ** sketch[sketch > 0])))
