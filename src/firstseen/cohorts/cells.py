"""Fills cells from the pieces of flows that belong to them."""

import numpy as np

from firstseen.cohorts.context import place_key
from firstseen.cohorts.ports import MEMBER
from firstseen.cohorts.schema import ANY_PORT, HEAVY_FLOWS, SAMPLE_FLOWS, Cells
from firstseen.cohorts.scopes import cut_to_scope
from firstseen.cohorts.sketches import (
    REGISTERS,
    count_sender,
    flow_hash,
    offer,
    offer_heavy,
    priority,
    sender_hash,
)
from firstseen.compiled import inlined, int64, kernel, prefetch
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import FIRST, NO_PORTS, SECOND, UDP, FlowRecord
from firstseen.flows.state import State

_AHEAD = 32
"""How many members ahead a flow is fetched into the cache. A group's flows lie far apart."""


@kernel
def _gather(
    flows: np.ndarray, pieces: np.ndarray, groups: np.ndarray, next_places: np.ndarray, members: np.ndarray
) -> None:
    """`next_places` has the place of each group's next member, or -1 for a group that is left out."""
    for index in range(len(pieces)):
        group = groups[index]
        if group < 0 or next_places[group] < 0:
            continue
        member, flow = members[next_places[group]], flows[pieces[index]["record"]]
        next_places[group] += 1
        member["sender"], member["packets"] = sender_hash(flow), pieces[index]["share"] * flow["src_packets"]
        member["port"] = flow["src_port"] if flow["state"] == State.ICMP.value else flow["dst_port"]
        reflectable = flow["protocol"] == UDP and flow["state"] == State.UNANSWERED.value
        member["source_port"] = flow["src_port"] if reflectable else ANY_PORT
        if flow["marks"] & NO_PORTS:
            member["port"] = member["source_port"] = ANY_PORT
        member["piece"] = index


def gather_members(
    flows: np.ndarray, pieces: np.ndarray, groups: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A MEMBER record for each piece, sorted by group, and the index at which each group ends.

    `groups` has each piece's group, or -1. `counts` has each group's size, or 0 to leave it out.
    """
    ends, members = np.cumsum(counts), np.empty(counts.sum(), MEMBER)
    _gather(flows, pieces, groups, np.where(counts > 0, ends - counts, -1), members)
    return members, ends[counts > 0]


@kernel
def identify_cells(flows: np.ndarray, pieces: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Fills in each cell's identity from one of its pieces. Returns the cells' place keys."""
    places = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        cell, flow = cells[index], flows[pieces[index]["record"]]
        high, low, sensor = flow["dst_high"], flow["dst_low"], int64(flow["sensor"])
        cell["target_high"], cell["target_low"] = cut_to_scope(high, low, int64(cell["scope"]))
        cell["sensor"], cell["protocol"], cell["state"] = sensor, flow["protocol"], flow["state"]
        cell["second"] = pieces[index]["second"]
        # Workspaces store the key, so its formula must not change.
        packed = ((sensor << 2 | cell["scope"]) << 8 | cell["protocol"]) << 8 | cell["state"]
        vector = mix(packed << 20, cell["port"] + 1)
        cell["key"] = address_hash(vector, cell["target_high"], cell["target_low"])
        places[index] = place_key(cell["second"], sensor, high, low, int64(cell["scope"]))
    return places


@inlined
def _add_piece(cell: np.void, piece: np.void, flow: FlowRecord) -> None:
    weight, second_begins = float(flow["sampling"]), piece["second"] * SECOND
    first = max(flow["start"], second_begins)
    last = flow["end"] if piece["share"] == 1 else min(flow["end"], second_begins + SECOND)
    if not cell["fresh"]:  # This is the cell's first piece.
        cell["fresh"], cell["first"], cell["last"] = True, first, last
    cell["first"], cell["last"] = min(cell["first"], first), max(cell["last"], last)
    cell["sampling"] = max(cell["sampling"], flow["sampling"])
    cell["observed"] += piece["share"] * flow["src_packets"]
    cell["packets"] += weight * piece["share"] * flow["src_packets"]
    cell["bytes"] += weight * piece["share"] * flow["src_bytes"]
    cell["flow_seconds"] += weight
    cell["new_flows"] += weight if flow["marks"] & FIRST and flow["start"] >= second_begins else 0


@kernel
def _fill(
    flows: np.ndarray, pieces: np.ndarray, members: np.ndarray, rows: np.ndarray, cells: np.ndarray,
    sampled: np.ndarray, sketches: np.ndarray, heavy: np.ndarray,
) -> None:  # fmt: skip
    hashes, priorities = np.empty(len(sampled), np.int64), np.full(heavy.shape, -1.0)
    for index in range(len(members)):
        if index + 2 * _AHEAD < len(members):
            prefetch(pieces, int64(members[index + 2 * _AHEAD]["piece"]))
            prefetch(flows, int64(pieces[members[index + _AHEAD]["piece"]]["record"]))
        cell, piece = cells[rows[index]], pieces[members[index]["piece"]]
        flow = flows[piece["record"]]
        _add_piece(cell, piece, flow)
        size, hashed = int64(cell["sample_size"]), flow_hash(members[index]["sender"], flow)
        cell["sample_size"] = offer(hashes, sampled, cell["sample_at"], size, hashed, piece["record"])
        if cell["sketch"] >= 0:
            count_sender(sketches, cell["sketch"], members[index]["sender"])
            offer_heavy(priorities, heavy, cell["sketch"], priority(flow, hashed), piece["record"])


def fill_cells(
    flows: np.ndarray, pieces: np.ndarray, members: np.ndarray, rows: np.ndarray, cells: np.ndarray,
    flow_counts: np.ndarray,
) -> Cells:  # fmt: skip
    """Adds each member to the cell in its row. `flow_counts` has the number of members of each cell.

    The samples of the result are still indexes into `flows`, so that each flow is copied only once, later.
    """
    sample_room, needs_sketch = np.minimum(flow_counts, SAMPLE_FLOWS), flow_counts > SAMPLE_FLOWS
    cells["sample_at"] = np.cumsum(sample_room) - sample_room
    cells["sketch"] = np.where(needs_sketch, np.cumsum(needs_sketch) - 1, -1)
    sampled = np.zeros(sample_room.sum(), np.int32)
    sketches = np.zeros((needs_sketch.sum(), REGISTERS), np.uint8)
    heavy = np.zeros((len(sketches), HEAVY_FLOWS), np.int32)
    _fill(flows, pieces, members, rows, cells, sampled, sketches, heavy)
    return Cells(cells, sampled, sketches, heavy)
