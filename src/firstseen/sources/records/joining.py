"""Puts connections together from records of one direction, and of one stretch of time."""

import numpy as np

from firstseen.compiled import kernel, prefetch, step
from firstseen.flows import schema
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import ACK, FIN, RST, SECOND, SYN, TCP, FlowRecord
from firstseen.flows.state import state_of
from firstseen.sources.records.marks import ICMP_REQUESTS, is_icmp, paired_type, port_rank, swap_sides

MAX_REPLY_GAP = 15 * SECOND
MAX_SILENCE = 120 * SECOND
REMEMBERED = 1 << 18

CONNECTION = np.dtype(
    [
        *((name, "i8") for name in ("key", "client", "born", "end", "packets", "bytes")),
        ("marks", "u2"),
        ("src_flags", "u1"),
        ("dst_flags", "u1"),
    ],
    align=True,
)
_AHEAD = 16
_HOST_PAIRS, _CLEAR_LEAD = 1 << 17, 20
_DIRECTED = schema.OPENED | schema.CONFIRMED | schema.SRC_DATA | schema.DST_DATA | schema.ANSWERED
_INHERITED = _DIRECTED | schema.NO_FLAGS


@step
def _ends(flow: FlowRecord) -> tuple[int, int]:
    """A hash of the source, and one of the connection that is the same in both directions."""
    seed = np.int64(flow["sensor"]) << 24 | np.int64(flow["protocol"]) << 16
    src = mix(address_hash(0, flow["src_high"], flow["src_low"]), seed | flow["src_port"])
    dst = mix(address_hash(0, flow["dst_high"], flow["dst_low"]), seed | flow["dst_port"])
    directed = is_icmp(flow) and paired_type(flow) < 0
    return src, mix(mix(1, src), dst) if directed or src < dst else mix(mix(1, dst), src)


@step
def _opening(flags: int) -> int:
    """How surely a side that sent these flags spoke first."""
    return 2 if flags & (SYN | ACK) == SYN else 0 if flags & ~ACK == RST else 1


@step
def _hosts_slot(flow: FlowRecord, slots: int) -> int:
    src = address_hash(0, flow["src_high"], flow["src_low"])
    return address_hash(src, flow["dst_high"], flow["dst_low"]) & (slots - 1)


@step
def _is_client(half: FlowRecord, other: FlowRecord, sent: np.ndarray) -> bool:
    """`sent` counts the records from each host to each other."""
    if is_icmp(half):
        return ICMP_REQUESTS[half["src_port"] & 0xFF]
    if _opening(half["src_flags"]) != _opening(other["src_flags"]):
        return _opening(half["src_flags"]) > _opening(other["src_flags"])
    ours, theirs = sent[_hosts_slot(half, len(sent))], sent[_hosts_slot(other, len(sent))]
    if not half["src_flags"] and abs(ours - theirs) > _CLEAR_LEAD + min(ours, theirs) // 8:
        return ours > theirs  # A host that is often left unanswered is the one that asks.
    ranks = port_rank(half["src_port"]) - port_rank(other["src_port"])
    # Clocks of line cards differ and some logs keep whole seconds, so for TCP the ports say more.
    if half["start"] == other["start"] or (ranks and half["protocol"] == TCP):
        return half["src_port"] >= other["src_port"]
    return half["start"] < other["start"]


@step
def _merge(kept: FlowRecord, other: FlowRecord, is_client: bool) -> None:
    kept["dst_packets"], kept["dst_bytes"] = other["src_packets"], other["src_bytes"]
    kept["dst_flags"] = other["src_flags"]
    kept["start"], kept["end"] = min(kept["start"], other["start"]), max(kept["end"], other["end"])
    if not is_client:
        swap_sides(kept)


@step
def _add_message(kept: FlowRecord, other: FlowRecord, is_reply: bool) -> None:
    """nfpcapd makes a record of each ICMP packet, so one flood would look like thousands of flows."""
    kept["end"] = max(kept["end"], other["end"])
    if is_reply:
        kept["dst_packets"] += other["src_packets"]
        kept["dst_bytes"] += other["src_bytes"]
    else:
        kept["src_packets"] += other["src_packets"]
        kept["src_bytes"] += other["src_bytes"]


@step
def _absorb(earlier: FlowRecord, flow: FlowRecord, sent: np.ndarray) -> bool:
    """Adds a record to an earlier one of its connection, if the two belong together."""
    if earlier["sampling"] != flow["sampling"]:
        return False
    opposite = _ends(earlier)[0] != _ends(flow)[0]
    if opposite and flow["start"] <= earlier["end"] + MAX_REPLY_GAP and not earlier["dst_packets"]:
        _merge(earlier, flow, _is_client(earlier, flow, sent))
    elif is_icmp(flow) and flow["end"] // SECOND == earlier["start"] // SECOND:
        _add_message(earlier, flow, opposite)
    else:
        return False
    return True


@kernel
def connection_keys(flows: np.ndarray) -> np.ndarray:
    """A hash for each record, which both directions of a connection share."""
    keys = np.empty(len(flows), np.int64)
    for index in range(len(flows)):
        keys[index] = _ends(flows[index])[1]
    return keys


@kernel
def join_halves(
    flows: np.ndarray, keys: np.ndarray, order: np.ndarray, table: np.ndarray, kept: np.ndarray
) -> None:
    """Merges each one-way record with the last unmatched one of the other direction, if that is near in time.

    `order` sorts by start. `table` is -1 throughout, and a power of two over twice as long as `flows`.
    """
    sent, mask = np.zeros(_HOST_PAIRS, np.int32), len(table) - 1
    for flow in flows:
        if not flow["src_flags"]:
            sent[_hosts_slot(flow, len(sent))] += 1
    for turn in range(len(order)):
        if turn + _AHEAD < len(order):
            prefetch(table, keys[order[turn + _AHEAD]] & mask)
            prefetch(flows, order[turn + _AHEAD])
        index = order[turn]
        flow, slot = flows[index], keys[index] & mask
        if flow["dst_packets"]:
            continue
        while table[slot] >= 0 and keys[table[slot]] != keys[index]:
            slot = (slot + 1) & mask
        kept[index] = table[slot] < 0 or not _absorb(flows[table[slot]], flow, sent)
        if kept[index]:
            table[slot] = index


@step
def _continues(flow: FlowRecord, connection: FlowRecord, from_client: bool) -> bool:
    gap = flow["start"] - connection["end"]
    if flow["start"] < connection["born"] or gap > MAX_SILENCE:
        return False
    if not (flow["src_flags"] if from_client else flow["dst_flags"]) & SYN:
        return True
    closed = (connection["src_flags"] | connection["dst_flags"]) & (FIN | RST)
    return not closed and connection["marks"] & (schema.OPENED | schema.CONFIRMED) == schema.OPENED


@step
def _face_client(flow: FlowRecord) -> None:
    swap_sides(flow)
    marks = flow["marks"]
    data = (schema.DST_DATA if marks & schema.SRC_DATA else 0) | (
        schema.SRC_DATA if marks & schema.DST_DATA else 0
    )
    confirmed = schema.CONFIRMED if flow["src_flags"] & (ACK | RST) == ACK else 0
    flow["marks"] = marks & ~_DIRECTED | data | confirmed | schema.ANSWERED


@kernel
def follow_connections(
    flows: np.ndarray, keys: np.ndarray, order: np.ndarray, connections: np.ndarray
) -> None:
    """Gives each later record of a connection what its earlier ones showed, and assigns states.

    `keys` only tells what to fetch ahead. A connection that loses its slot to another is taken up anew.
    """
    for turn in range(len(order)):
        if turn + _AHEAD < len(order):
            prefetch(connections, keys[order[turn + _AHEAD]] & (len(connections) - 1))
            prefetch(flows, order[turn + _AHEAD])
        flow = flows[order[turn]]
        src, key = _ends(flow)
        connection = connections[key & (len(connections) - 1)]
        if connection["key"] == key and _continues(flow, connection, src == connection["client"]):
            if src != connection["client"]:
                _face_client(flow)
            flow["marks"] = (flow["marks"] | connection["marks"] & _INHERITED) & ~schema.FIRST
            flow["src_flags"] |= connection["src_flags"]
            flow["dst_flags"] |= connection["dst_flags"]
            flow["earlier_packets"] = min(connection["packets"], 0xFFFFFFFF)
            flow["age"] = (flow["end"] - connection["born"]) / SECOND
        else:
            connection["key"], connection["client"], connection["born"] = key, src, flow["start"]
            connection["packets"] = connection["bytes"] = connection["end"] = 0
        connection["end"], connection["marks"] = max(connection["end"], flow["end"]), flow["marks"]
        connection["src_flags"], connection["dst_flags"] = flow["src_flags"], flow["dst_flags"]
        connection["packets"] += flow["src_packets"]
        connection["bytes"] += flow["src_bytes"]
        flow["state"] = state_of(flow, connection["packets"], connection["bytes"]).value
