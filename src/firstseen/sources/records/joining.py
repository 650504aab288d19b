"""Joins the two one-way records of a connection, its halves, into one flow."""

import numpy as np

from firstseen.compiled import inlined, kernel, prefetch
from firstseen.flows.hashing import address_hash
from firstseen.flows.schema import ACK, FLOW, RST, SECOND, SYN, TCP, FlowRecord
from firstseen.flows.tracking import port_rank
from firstseen.sources.records.buffer import RecordBuffer
from firstseen.sources.records.connections import (
    PREFETCH_AHEAD,
    connection_key,
    endpoint_hashes,
    order_by_start,
)
from firstseen.sources.records.marks import ICMP_REQUESTS, is_icmp, swap_sides

MAX_REPLY_GAP = 15 * SECOND

_KEY = np.dtype([("connection", "i8"), ("direction", "u1")], align=True)
_FORWARD, _BACKWARD, _BOTH = 1, 2, 3
_HOST_PAIR_SLOTS = 1 << 17
_CLEAR_LEAD_RECORDS = 20


@inlined
def _opening_rank(flags: int) -> int:
    """Higher if a side that sent these flags is likelier to have spoken first."""
    if flags & (SYN | ACK) == SYN:
        return 2
    return 0 if flags & ~ACK == RST else 1


@inlined
def _host_pair_slot(flow: FlowRecord) -> int:
    src = address_hash(0, flow["src_high"], flow["src_low"])
    return address_hash(src, flow["dst_high"], flow["dst_low"]) & (_HOST_PAIR_SLOTS - 1)


@inlined
def _is_client(half: FlowRecord, other: FlowRecord, flagless_records: np.ndarray) -> bool:
    """`flagless_records` counts the records without TCP flags from each host to each other host."""
    if is_icmp(half):
        return ICMP_REQUESTS[half["src_port"] & 0xFF]
    if _opening_rank(half["src_flags"]) != _opening_rank(other["src_flags"]):
        return _opening_rank(half["src_flags"]) > _opening_rank(other["src_flags"])
    ours, theirs = flagless_records[_host_pair_slot(half)], flagless_records[_host_pair_slot(other)]
    if not half["src_flags"] and abs(ours - theirs) > _CLEAR_LEAD_RECORDS + min(ours, theirs) // 8:
        return ours > theirs  # A host that is often left unanswered is the one that asks.
    # For TCP the ports decide before the times, because line cards' clocks differ and some logs round them.
    # In a sample, it is chance which side is seen first.
    times_mislead = half["protocol"] == TCP or half["sampling"] > 1
    ports_differ = port_rank(half["src_port"]) != port_rank(other["src_port"])
    if half["start"] == other["start"] or (ports_differ and times_mislead):
        return half["src_port"] >= other["src_port"]
    return half["start"] < other["start"]


@inlined
def _add_other_half(kept: FlowRecord, other: FlowRecord, is_client: bool) -> None:
    kept["dst_packets"], kept["dst_bytes"] = other["src_packets"], other["src_bytes"]
    kept["dst_flags"] = other["src_flags"]
    kept["start"], kept["end"] = min(kept["start"], other["start"]), max(kept["end"], other["end"])
    if not is_client:
        swap_sides(kept)


@inlined
def _add_icmp_message(kept: FlowRecord, other: FlowRecord, is_reply: bool) -> None:
    """nfpcapd makes a record of each ICMP packet, so one flood would look like thousands of flows."""
    kept["end"] = max(kept["end"], other["end"])
    if is_reply:
        kept["dst_packets"] += other["src_packets"]
        kept["dst_bytes"] += other["src_bytes"]
    else:
        kept["src_packets"] += other["src_packets"]
        kept["src_bytes"] += other["src_bytes"]


@inlined
def _try_to_merge(earlier: FlowRecord, flow: FlowRecord, flagless_records: np.ndarray) -> bool:
    """Adds a record to an earlier one of its connection, if the two belong together."""
    if earlier["sampling"] != flow["sampling"]:
        return False
    is_opposite = endpoint_hashes(earlier)[0] != endpoint_hashes(flow)[0]
    if is_opposite and flow["start"] <= earlier["end"] + MAX_REPLY_GAP and not earlier["dst_packets"]:
        _add_other_half(earlier, flow, _is_client(earlier, flow, flagless_records))
        return True
    if is_icmp(flow) and flow["end"] // SECOND == earlier["start"] // SECOND:
        _add_icmp_message(earlier, flow, is_opposite)
        return True
    return False


@kernel
def _copy_with_keys(flows: np.ndarray, copies: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(flows)):
        flow = copies[index] = flows[index]
        src, dst = endpoint_hashes(flow)
        keys[index]["connection"] = connection_key(flow, src, dst)
        direction = _FORWARD if src < dst else _BACKWARD
        keys[index]["direction"] = _BOTH if is_icmp(flow) else direction  # ICMP also merges within one.


@kernel
def _may_have_partner(keys: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Marks the records whose connection has both directions, and a few others whose hashes collide."""
    mask, chosen = len(seen) - 1, np.empty(len(keys), np.bool_)
    for key in keys:
        seen[key["connection"] & mask] |= key["direction"]
    for index in range(len(keys)):
        chosen[index] = seen[keys[index]["connection"] & mask] == _BOTH
    return chosen


@kernel
def _join(
    flows: np.ndarray, keys: np.ndarray, order: np.ndarray, table: np.ndarray, kept: np.ndarray
) -> None:
    """Merges each one-way record in `order` into the last one of its connection, if they belong together.

    `table` is an empty hash table of rows: -1 throughout, and a power of two over twice as long as `order`.
    """
    flagless_records, mask = np.zeros(_HOST_PAIR_SLOTS, np.int32), len(table) - 1
    for flow in flows:
        if not flow["src_flags"]:
            flagless_records[_host_pair_slot(flow)] += 1
    for turn in range(len(order)):
        if turn + PREFETCH_AHEAD < len(order):
            prefetch(table, keys[order[turn + PREFETCH_AHEAD]]["connection"] & mask)
            prefetch(flows, order[turn + PREFETCH_AHEAD])
        row = order[turn]
        if flows[row]["dst_packets"]:
            continue
        key = keys[row]["connection"]
        slot = key & mask
        while table[slot] >= 0 and keys[table[slot]]["connection"] != key:
            slot = (slot + 1) & mask
        if table[slot] >= 0 and _try_to_merge(flows[table[slot]], flows[row], flagless_records):
            kept[row] = False
        else:
            table[slot] = row


@kernel
def _take_oldest(
    flows: np.ndarray, keys: np.ndarray, kept: np.ndarray, count: int, out: np.ndarray, out_keys: np.ndarray
) -> int:
    """Moves the kept records among the first `count` out, and the others to the front. Counts the latter."""
    taken = left = 0
    for row in range(len(flows)):
        if kept[row] and row < count:
            out[taken], out_keys[taken] = flows[row], keys[row]["connection"]
            taken += 1
        elif kept[row]:
            flows[left], keys[left] = flows[row], keys[row]
            left += 1
    return left


class WaitingHalves:
    """Records in order of arrival, which wait here for their other half."""

    def __init__(self) -> None:
        self._flows, self._keys = RecordBuffer(FLOW), RecordBuffer(_KEY)

    def __len__(self) -> int:
        return self._flows.size

    @property
    def flows(self) -> np.ndarray:
        return self._flows.filled

    def add(self, flows: np.ndarray) -> None:
        _copy_with_keys(flows, self._flows.reserve(len(flows)), self._keys.reserve(len(flows)))
        self._flows.size = self._keys.size = len(self) + len(flows)

    def join_and_take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Joins all halves, and takes out what is left of the oldest `count`, with their connection keys."""
        flows, keys = self._flows.filled, self._keys.filled
        # Under sampling few records have a partner, and only those need to be sorted and looked up.
        rows = np.flatnonzero(_may_have_partner(keys, np.zeros(4 << len(keys).bit_length(), np.uint8)))
        order = rows[order_by_start(flows["start"][rows])]
        kept = np.ones(len(flows), bool)
        _join(flows, keys, order, np.full(2 << len(order).bit_length(), -1, np.int32), kept)
        taken = np.empty(np.count_nonzero(kept[:count]), FLOW)
        taken_keys = np.empty(len(taken), np.int64)
        self._flows.size = self._keys.size = _take_oldest(flows, keys, kept, count, taken, taken_keys)
        return taken, taken_keys
