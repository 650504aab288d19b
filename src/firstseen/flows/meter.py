"""The flow meter: packets in, flow records out, without waiting for flows to end.

Time is cut into periods. When one ends, each flow reports its packets of that period. A flow younger than
half a period waits half a period more, so that a handshake in progress is not taken for one that failed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firstseen.compiled import inlined, int64, kernel
from firstseen.flows import tracking
from firstseen.flows.decode import PACKET, Packet
from firstseen.flows.fragments import (
    MAX_WAITING,
    Fragments,
    has_fragments,
    is_waiting,
    join_fragments,
    new_fragments,
)
from firstseen.flows.schema import CONFIRMED, DST_DATA, FIRST, FLOW, OPENED, SECOND, FlowBatch, join_records
from firstseen.flows.state import State, is_closed, state_of
from firstseen.flows.table import (
    BACKWARD,
    CAPACITY,
    FORWARD,
    NO_FLOW,
    FlowTable,
    find,
    flow_hash,
    new_table,
    oldest_slot,
    prefetch_chain,
    prefetch_flow,
    reuse_oldest,
)

BATCH_RECORDS = 1 << 16
IDLE_REPORTING = 120 * SECOND
"""An open connection that the server has not answered is reported for this long after its last packet."""
_STEP_BACK = 10 * SECOND
"""A packet that is this much earlier than the clock means that the clock has been set back."""
_AHEAD = 8
"""How many packets ahead a flow is fetched into the CPU's cache."""
_LISTED, _REPLACED = 1, 2
"""Bits of a slot's status: it is in the list `due`; a newer flow has the same addresses and ports."""

CLOCK = np.dtype(
    [
        ("period", "i8"),
        ("next_tick", "i8"),  # There are two ticks in a period. Each visits the flows in the list `due`.
        ("sensor", "i8"),
        ("sampling", "i8"),
        ("listed", "i8"),  # The length of that list.
        ("visited", "i8"),  # How many of its flows the current tick has visited.
        ("kept", "i8"),  # How many of those stay in the list.
        ("written", "i8"),  # Records in the output so far.
        ("skips_left", "i8"),  # How many more live conversations may be passed over when a slot is needed.
    ]
)


class MeterState(NamedTuple):
    table: FlowTable
    due: np.ndarray
    """The slots that the next tick looks at, each listed once."""
    status: np.ndarray
    clock: np.ndarray


@inlined
def _state(table: FlowTable, slot: int) -> State:
    flow = table.flows[slot]
    packets = int64(flow["earlier_packets"]) + flow["src_packets"]
    return state_of(flow, packets, table.lifetimes[slot]["earlier_bytes"] + flow["src_bytes"])


@inlined
def _report(meter: MeterState, slot: int, now: int, out: np.ndarray) -> None:
    flow, lifetime, clock = meter.table.flows[slot], meter.table.lifetimes[slot], meter.clock[0]
    flow["age"] = max(now - lifetime["born"], 0) / SECOND
    flow["state"] = _state(meter.table, slot).value
    flow["sensor"], flow["sampling"] = clock["sensor"], clock["sampling"]
    out[clock["written"]] = flow
    clock["written"] += 1
    lifetime["earlier_bytes"] += flow["src_bytes"]
    flow["earlier_packets"] = min(int64(flow["earlier_packets"]) + flow["src_packets"], 0xFFFFFFFF)
    flow["src_packets"] = flow["dst_packets"] = flow["src_bytes"] = flow["dst_bytes"] = 0
    flow["marks"] &= ~FIRST


@inlined
def _visit(meter: MeterState, slot: int, flush: bool, out: np.ndarray) -> bool:
    """Reports the flow if its time has come. Returns whether the next tick must look at it again."""
    flow, clock = meter.table.flows[slot], meter.clock[0]
    now, period = clock["next_tick"], clock["period"]
    period_start = now - now % period
    unreported = flow["src_packets"] > 0 or flow["dst_packets"] > 0
    settled = meter.table.lifetimes[slot]["born"] <= now - period // 2
    if unreported and not flush and not (settled and flow["start"] < period_start):
        return True
    # A connection that waits for its server is reported every second, even without packets.
    waiting = flow["marks"] & (OPENED | CONFIRMED | DST_DATA) == OPENED | CONFIRMED and not is_closed(flow)
    waiting = waiting and not flush and period == SECOND and not meter.status[slot] & _REPLACED
    waiting = waiting and now - flow["end"] < IDLE_REPORTING
    if unreported or (waiting and now == period_start):
        _report(meter, slot, now if waiting else flow["end"], out)
    if waiting and not unreported and now == period_start:
        idle = out[clock["written"] - 1]
        idle["start"] = idle["end"] = now - 1
        if idle["state"] != State.EMPTY.value and idle["state"] != State.HELD.value:
            clock["written"] -= 1  # Only idle connections that may tie up a server are worth a record.
    return waiting


@inlined
def _run_clock(meter: MeterState, now: int, out: np.ndarray) -> bool:
    """Runs the ticks up to now. Returns False if `out` filled up first; a later call goes on from there."""
    clock = meter.clock[0]
    half = clock["period"] // 2
    while now >= clock["next_tick"] or now < clock["next_tick"] - half - _STEP_BACK:
        jumped = now < clock["next_tick"] or now - clock["next_tick"] > IDLE_REPORTING + 4 * half
        while clock["visited"] < clock["listed"]:
            if clock["written"] == len(out):
                return False
            slot = int64(meter.due[clock["visited"]])
            clock["visited"] += 1
            if _visit(meter, slot, jumped, out):
                meter.due[clock["kept"]] = slot
                clock["kept"] += 1
            else:
                meter.status[slot] &= ~_LISTED
        clock["listed"], clock["visited"], clock["kept"] = clock["kept"], 0, 0
        if not clock["listed"]:  # With no flow to visit, the ticks up to now can be skipped.
            clock["next_tick"] = now - now % half
        clock["next_tick"] += half
    return clock["written"] < len(out)


@inlined
def _open(meter: MeterState, packet: Packet, hashed: int, out: np.ndarray) -> int:
    """Takes the oldest slot for a new flow. Live conversations are passed over, at most half of the time."""
    table, clock = meter.table, meter.clock[0]
    while True:
        slot = oldest_slot(table)
        flow = table.flows[slot]
        connected = flow["marks"] & OPENED and flow["marks"] & CONFIRMED
        talking = connected or (flow["marks"] & DST_DATA)
        over = is_closed(flow) or meter.status[slot] & _REPLACED or tracking.has_expired(flow, packet["time"])
        if over or not talking or clock["skips_left"] == 0:
            break
        clock["skips_left"] -= 1
        reuse_oldest(table, flow_hash(table, flow))
    clock["skips_left"] = min(clock["skips_left"] + 1, len(table.flows) // 2)
    if flow["src_packets"] or flow["dst_packets"]:
        _report(meter, slot, flow["end"], out)
    reuse_oldest(table, hashed)
    tracking.begin(flow, packet)
    table.lifetimes[slot]["born"], table.lifetimes[slot]["earlier_bytes"] = packet["time"], 0
    meter.status[slot] &= ~_REPLACED
    return slot


@inlined
def _add_packet(meter: MeterState, packet: Packet, hashed: int, out: np.ndarray) -> None:
    slot, direction = find(meter.table, packet, hashed)
    if direction != NO_FLOW:
        flow = meter.table.flows[slot]
        is_sampled = meter.clock[0]["sampling"] > 1
        is_request = direction == BACKWARD and tracking.is_request(flow, packet, is_sampled)
        began_with_a_reply = direction == BACKWARD and tracking.began_with_a_reply(flow, packet)
        # A flow that has been reported cannot swap its ends, so the request begins a new flow.
        if began_with_a_reply or (is_request and flow["marks"] & FIRST):
            tracking.swap_ends(flow)
            direction = FORWARD
        elif is_request or tracking.starts_new_flow(flow, packet):
            meter.status[slot] |= _REPLACED
            direction = NO_FLOW
    if direction == NO_FLOW:
        slot = _open(meter, packet, hashed, out)
    tracking.count(meter.table.flows[slot], packet, direction != BACKWARD)
    if not meter.status[slot] & _LISTED:
        meter.status[slot] |= _LISTED
        meter.due[meter.clock[0]["listed"]] = slot
        meter.clock[0]["listed"] += 1


@kernel
def _meter(meter: MeterState, packets: np.ndarray, hashes: np.ndarray, until: int, out: np.ndarray) -> int:
    """Adds the packets, then runs the clock to `until`.

    If `out` fills up first, it returns the index of the packet to go on from. Otherwise it returns one more
    than the number of packets.
    """
    total = len(packets)
    for index in range(total):
        hashes[index] = flow_hash(meter.table, packets[index])
    for index in range(total + 1):
        if not _run_clock(meter, packets[index]["time"] if index < total else until, out):
            return index
        if index + 2 * _AHEAD < total:
            prefetch_chain(meter.table, hashes[index + 2 * _AHEAD])
            prefetch_flow(meter.table, hashes[index + _AHEAD])
        if index < total:
            _add_packet(meter, packets[index], hashes[index], out)
    return total + 1


class Meter:
    """With a period of one second its records suit detection. A long period gives whole flows."""

    def __init__(self, sensor: int = 0, period: int = SECOND, capacity: int = CAPACITY) -> None:
        due, status = np.zeros(capacity, np.int32), np.zeros(capacity, np.uint8)
        self._state = MeterState(new_table(capacity), due, status, np.zeros(1, CLOCK))
        self._clock = self._state.clock[0]
        self._clock["period"], self._clock["sensor"], self._clock["sampling"] = period, sensor, 1
        self._fragments: Fragments | None = None
        self._out = np.empty(min(BATCH_RECORDS, max(capacity // 2, 16)), FLOW)

    def set_sampling(self, one_in: int) -> None:
        self._clock["sampling"] = one_in

    def feed(self, packets: np.ndarray, now: int | None = None) -> Iterator[FlowBatch]:
        """Takes PACKET records, then moves the clock to `now`, which is by default the last one's time."""
        until = int(packets["time"][-1]) if now is None else now
        if has_fragments(packets) or (self._fragments and is_waiting(self._fragments)):
            # The tables take 2 MB, and most meters of sFlow agents never need them.
            self._fragments = self._fragments or new_fragments()
            out = np.empty(len(packets) + MAX_WAITING, PACKET)
            packets = out[: join_fragments(self._fragments, packets, until, out)]
        hashes = np.empty(len(packets), np.int64)
        while (taken := _meter(self._state, packets, hashes, until, self._out)) <= len(packets):
            yield FlowBatch(self._written())
            packets = packets[taken:]
        period = int(self._clock["period"])
        yield FlowBatch(self._written(), (int(self._clock["next_tick"]) - period) // period * period)

    def advance(self, now: int) -> Iterator[FlowBatch]:
        return self.feed(np.empty(0, PACKET), now)

    def finish(self) -> Iterator[FlowBatch]:
        """Reports all that is left."""
        return (FlowBatch(batch.flows) for batch in self.advance(1 << 62))

    def _written(self) -> np.ndarray:
        flows, self._clock["written"] = self._out[: self._clock["written"]], 0
        if 2 * len(flows) <= len(self._out):
            return join_records([flows])  # A small batch is copied, so that the buffer can be used again.
        self._out = np.empty(len(self._out), FLOW)
        return flows
