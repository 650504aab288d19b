"""The meter's table of flows: a ring in order of arrival, found through hash chains.

Flows are numbered as they arrive, and a chain runs from newer to older. A chain ends at the first number
that has left the ring, so nothing is ever deleted, and which flow leaves never depends on the hash.
"""

import secrets
from typing import NamedTuple

import numpy as np

from firstseen.compiled import prefetch, step
from firstseen.flows.decode import Packet
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import CARRIER, FLOW, ICMP, ICMP6, ICMP_PAIRS, ORPHAN, FlowRecord

CAPACITY = 1 << 19
_TAG_BITS = 16
_TAG = (1 << _TAG_BITS) - 1

HISTORY = np.dtype([("born", "i8"), ("earlier_bytes", "i8")])


class FlowTable(NamedTuple):
    flows: np.ndarray
    """The counts in each are those not yet reported."""
    history: np.ndarray
    heads: np.ndarray
    links: np.ndarray
    """Heads and links hold a flow's number and 16 bits of its hash, so a miss seldom reads a flow."""
    next_number: np.ndarray
    seed: int


def new_table(capacity: int = CAPACITY) -> FlowTable:
    return FlowTable(
        np.zeros(capacity, FLOW),
        np.zeros(capacity, HISTORY),
        np.zeros(2 * capacity, np.int64),
        np.zeros(capacity, np.int64),
        np.array([2 * capacity]),  # Makes an empty head, 0, a number that has left the ring.
        secrets.randbits(63),
    )


@step
def flow_hash(table: FlowTable, key: Packet) -> int:
    """The same for both directions, and for a packet as for its flow."""
    source = mix(address_hash(table.seed, key["src_high"], key["src_low"]), key["src_port"])
    destination = mix(address_hash(table.seed, key["dst_high"], key["dst_low"]), key["dst_port"])
    return source + destination


@step
def expect(table: FlowTable, hashed: int) -> None:
    prefetch(table.heads, (hashed >> _TAG_BITS) & (len(table.heads) - 1))


@step
def expect_flow(table: FlowTable, hashed: int) -> None:
    head = table.heads[(hashed >> _TAG_BITS) & (len(table.heads) - 1)]
    slot = (head >> _TAG_BITS) & (len(table.flows) - 1)
    if (head ^ hashed) & _TAG == 0:
        prefetch(table.flows, slot)
    else:
        prefetch(table.links, slot)


@step
def _direction(flow: FlowRecord, packet: Packet) -> int:
    """1 if the packet is from the flow's src, -1 if from its dst, 0 if it is of another flow."""
    if flow["protocol"] != packet["protocol"] or (flow["marks"] ^ packet["marks"]) & (CARRIER | ORPHAN):
        return 0
    if (
        (flow["src_low"] == packet["src_low"] and flow["dst_low"] == packet["dst_low"])
        and (flow["src_port"] == packet["src_port"] and flow["dst_port"] == packet["dst_port"])
        and (flow["src_high"] == packet["src_high"] and flow["dst_high"] == packet["dst_high"])
    ):
        return 1
    icmp = packet["protocol"] == ICMP or packet["protocol"] == ICMP6
    if icmp and ICMP_PAIRS[1 if packet["protocol"] == ICMP6 else 0, packet["src_port"] & 255] < 0:
        return 0  # An ICMP error has no reply.
    if (
        (flow["src_low"] == packet["dst_low"] and flow["dst_low"] == packet["src_low"])
        and (flow["src_port"] == packet["dst_port"] and flow["dst_port"] == packet["src_port"])
        and (flow["src_high"] == packet["dst_high"] and flow["dst_high"] == packet["src_high"])
    ):
        return -1
    return 0


@step
def find(table: FlowTable, packet: Packet, hashed: int) -> tuple[int, int]:
    """The slot of the packet's newest flow and the packet's direction in it, which is 0 if there is none."""
    capacity = len(table.flows)
    link = table.heads[(hashed >> _TAG_BITS) & (len(table.heads) - 1)]
    while link >> _TAG_BITS >= table.next_number[0] - capacity:
        slot = (link >> _TAG_BITS) & (capacity - 1)
        if (link ^ hashed) & _TAG == 0:
            direction = _direction(table.flows[slot], packet)
            if direction:
                return slot, direction
        link = table.links[slot]
    return 0, 0


@step
def oldest_slot(table: FlowTable) -> int:
    return table.next_number[0] & (len(table.flows) - 1)


@step
def claim_oldest(table: FlowTable, hashed: int) -> None:
    """Makes the oldest slot the newest, under the given hash."""
    bucket = (hashed >> _TAG_BITS) & (len(table.heads) - 1)
    table.links[oldest_slot(table)] = table.heads[bucket]
    table.heads[bucket] = table.next_number[0] << _TAG_BITS | hashed & _TAG
    table.next_number[0] += 1
