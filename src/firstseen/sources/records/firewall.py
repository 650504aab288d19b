"""Firewalls report events and payload, not packets. See Cisco's ASA NetFlow Implementation Guide."""

import numpy as np

from firstseen.compiled import kernel
from firstseen.flows import schema
from firstseen.flows.schema import ACK, FIN, SECOND, SYN, TCP
from firstseen.sources.records.details import DELETED, DENIED, MIDSTREAM, NO_COUNTERS, NO_START, PAYLOAD
from firstseen.sources.records.limits import MAX_PACKETS
from firstseen.sources.records.marks import is_version_6

_FULL_PACKET = 1500
_HANDSHAKE_TIMEOUTS = 5 * SECOND, 120 * SECOND
"""A handshake is given up within these times. A connection that ends sooner was closed by its client."""
_EMPTY_CONNECTION_PACKETS = 4


def read_events(flows: np.ndarray, details: np.ndarray, counted_before: np.ndarray) -> None:
    """Gives a flow that was denied, or that ended with no payload, the packets that it must have had.

    A flow's creation says nothing of how it turned out, so it waits for its update or teardown.
    """
    events, forms = details["event"], details["form"]
    if not events.any():
        return
    packets, durations = flows["src_packets"], flows["end"] - flows["start"]
    no_payload = (flows["src_bytes"] | flows["dst_bytes"] == 0) & (forms & NO_COUNTERS == 0)
    denied = events == DENIED
    fruitless = (events == DELETED) & no_payload & ~counted_before & (durations <= _HANDSHAKE_TIMEOUTS[1])
    is_timed = (forms & NO_START == 0) | (durations > 0)
    completed = fruitless & np.where(
        packets > 0,
        (packets > 1) & (flows["dst_packets"] > 0),
        is_timed & (durations < _HANDSHAKE_TIMEOUTS[0]),
    )
    flagless = (denied | fruitless) & (flows["protocol"] == TCP) & (flows["src_flags"] == 0)
    flags = np.select([completed, forms & MIDSTREAM != 0], [SYN | ACK | FIN, ACK], SYN)
    flows["src_flags"][flagless] = flags[flagless]

    uncounted = (denied | fruitless) & (packets == 0)
    # The wait for a timeout is no part of the traffic.
    flows["end"] = np.where(uncounted & fruitless & ~completed, flows["start"], flows["end"])
    flows["start"] = np.where(uncounted & denied, flows["end"], flows["start"])
    flows["src_packets"][uncounted] = np.where(completed & flagless, _EMPTY_CONNECTION_PACKETS, 1)[uncounted]
    flows["marks"][uncounted] |= schema.NO_SIZES


@kernel
def _are_incomplete(flows: np.ndarray, details: np.ndarray) -> np.ndarray:
    found = np.empty(len(flows), np.bool_)
    for index in range(len(flows)):
        flow = flows[index]
        lacks_one = (flow["src_packets"] == 0) != (flow["src_bytes"] == 0)
        lacks_one |= (flow["dst_packets"] == 0) != (flow["dst_bytes"] == 0)
        found[index] = lacks_one or details[index]["form"] & PAYLOAD != 0
    return found


def complete_counts(flows: np.ndarray, details: np.ndarray) -> None:
    """Works out packets where only bytes were counted, and IP bytes where only payload was."""
    incomplete = np.flatnonzero(_are_incomplete(flows, details))
    payload = details["form"] & PAYLOAD != 0
    for side, data in (("src", schema.SRC_DATA), ("dst", schema.DST_DATA)):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        rows = incomplete[payload[incomplete] | ((packets[incomplete] == 0) != (size[incomplete] == 0))]
        if not len(rows):
            continue
        some = flows.take(rows)
        headers = payload[rows] * (
            np.where(is_version_6(some), 40, 20) + np.where(some["protocol"] == TCP, 20, 8)
        )
        guessed = (packets[rows] == 0) & (size[rows] > 0)
        flows["marks"][rows[guessed | (size[rows] == 0) & ~payload[rows]]] |= schema.NO_SIZES
        flows["marks"][rows[payload[rows] & (size[rows] > 0)]] |= data
        fewest = np.minimum(-(-size[rows] // (_FULL_PACKET - headers)), MAX_PACKETS)
        packets[rows] = np.where(guessed, fewest, packets[rows])
        size[rows] += headers * packets[rows]
