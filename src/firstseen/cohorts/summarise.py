"""Pieces of flows to cells: one second of a cohort, as exact sums, a sample of flows and a sketch."""

from collections import Counter

import numpy as np

from firstseen.cohorts.context import add_context, add_sensor_context, place_key
from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.numbering import number
from firstseen.cohorts.ports import MEMBER, MIN_SENDERS, shared_ports
from firstseen.cohorts.schema import ANY_PORT, CELL, HEAVY_FLOWS, SAMPLE_FLOWS, Cells
from firstseen.cohorts.scopes import Scope, cut_to_scope
from firstseen.cohorts.sketches import (
    REGISTERS,
    count_sender,
    offer,
    offer_heavy,
    priority,
    sample_hash,
    sender_hash,
)
from firstseen.compiled import kernel, wide
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import FIRST, NO_PORTS, SECOND, UDP
from firstseen.flows.state import MALFORMED, State

MAX_CELLS_PER_SECOND = 16_384
MIN_CELL_SIZE = 4
"""Flows plus packets. Smaller cells could not add up to any floor, unless they are thinly sampled."""
THIN_SAMPLING = 100
MAX_THIN_CELLS = 256
"""Single samples get cells only in a second that has few of them. On a backbone they would be all the
work."""
MIN_SUBNET_TARGETS, MIN_BLOCK_TARGETS, MIN_BLOCK_SUBNETS = 3, 3, 2
_PIECES_AT_ONCE = 1 << 15


@kernel
def _describe(
    flows: np.ndarray, pieces: np.ndarray, chosen: np.ndarray, scope: int, members: np.ndarray
) -> np.ndarray:
    """Fills in the members, and gives each the key of its second, target, protocol and state."""
    keys = np.empty(len(chosen), np.int64)
    for index in range(len(chosen)):
        piece, member = pieces[chosen[index]], members[index]
        flow = flows[piece["record"]]
        place = place_key(piece["second"], wide(flow["sensor"]), flow["dst_high"], flow["dst_low"], scope)
        keys[index] = (place & ~0xFFFF) | wide(flow["protocol"]) << 8 | flow["state"]
        member["sender"], member["packets"] = sender_hash(flow), piece["share"] * flow["src_packets"]
        member["port"] = flow["src_port"] if flow["state"] == State.ICMP.value else flow["dst_port"]
        reflectable = flow["protocol"] == UDP and flow["state"] == State.UNANSWERED.value
        member["source_port"] = flow["src_port"] if reflectable else ANY_PORT
        if flow["marks"] & NO_PORTS:
            member["port"] = member["source_port"] = ANY_PORT
        member["piece"] = chosen[index]
    return keys


@kernel
def _keys_for_any_sensor(flows: np.ndarray, pieces: np.ndarray, scope: int) -> np.ndarray:
    """Empty if there is only one sensor."""
    keys, several = np.empty(len(pieces), np.int64), False
    for index in range(len(pieces)):
        flow = flows[pieces[index]["record"]]
        place = place_key(pieces[index]["second"], 0, flow["dst_high"], flow["dst_low"], scope)
        keys[index] = (place & ~0xFFFF) | wide(flow["protocol"]) << 8 | flow["state"]
        several = several or flow["sensor"] != flows[pieces[0]["record"]]["sensor"]
    return keys if several else keys[:0]


@kernel
def _name(flows: np.ndarray, pieces: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Fills in each cell's identity from one of its pieces. Returns the cells' place keys."""
    places = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        cell, flow = cells[index], flows[pieces[index]["record"]]
        high, low, sensor = flow["dst_high"], flow["dst_low"], wide(flow["sensor"])
        cell["target_high"], cell["target_low"] = cut_to_scope(high, low, wide(cell["whole_prefix"]))
        cell["sensor"], cell["protocol"], cell["state"] = sensor, flow["protocol"], flow["state"]
        cell["second"] = pieces[index]["second"]
        kind = ((sensor << 2 | cell["whole_prefix"]) << 8 | cell["protocol"]) << 8 | cell["state"]
        cell["key"] = address_hash(mix(kind << 20, cell["port"] + 1), cell["target_high"], cell["target_low"])
        places[index] = place_key(cell["second"], sensor, high, low, wide(cell["whole_prefix"]))
    return places


@kernel
def _fill(
    flows: np.ndarray, pieces: np.ndarray, members: np.ndarray, rows: np.ndarray, cells: np.ndarray,
    sampled: np.ndarray, sketches: np.ndarray, heavy: np.ndarray,
) -> None:  # fmt: skip
    hashes, priorities = np.empty(len(sampled), np.int64), np.full(heavy.shape, -1.0)
    for index in range(len(members)):
        if rows[index] < 0:
            continue
        cell, piece = cells[rows[index]], pieces[members[index]["piece"]]
        flow, weight = flows[piece["record"]], float(flows[piece["record"]]["sampling"])
        cell["sampling"] = max(cell["sampling"], flow["sampling"])
        cell["observed"] += piece["share"] * flow["src_packets"]
        cell["packets"] += weight * piece["share"] * flow["src_packets"]
        cell["bytes"] += weight * piece["share"] * flow["src_bytes"]
        cell["flow_seconds"] += weight
        begins = piece["second"] * SECOND
        cell["new_flows"] += weight if flow["marks"] & FIRST and flow["start"] >= begins else 0
        cell["first"] = min(cell["first"], max(flow["start"], begins))
        cell["last"] = max(
            cell["last"], flow["end"] if piece["share"] == 1 else min(flow["end"], begins + SECOND)
        )
        size, hashed = wide(cell["sample_size"]), sample_hash(flow)
        cell["sample_size"] = offer(hashes, sampled, cell["sample_at"], size, hashed, piece["record"])
        if cell["sketch"] >= 0:
            count_sender(sketches, cell["sketch"], members[index]["sender"])
            offer_heavy(priorities, heavy, cell["sketch"], priority(flow, hashed), piece["record"])


def _filled(
    flows: np.ndarray, pieces: np.ndarray, members: np.ndarray, rows: np.ndarray, cells: np.ndarray,
    flow_counts: np.ndarray,
) -> Cells:  # fmt: skip
    """Adds each member to the cell of its row, if it has one. The cells must have their identities."""
    room, sketched = np.minimum(flow_counts, SAMPLE_FLOWS), flow_counts > SAMPLE_FLOWS
    cells["sample_at"], cells["sketch"] = np.cumsum(room) - room, np.cumsum(sketched) * sketched - 1
    cells["fresh"], cells["first"], cells["last"] = True, 1 << 62, -(1 << 62)
    sampled, sketches = np.zeros(room.sum(), np.int32), np.zeros((sketched.sum(), REGISTERS), np.uint8)
    heavy = np.zeros((len(sketches), HEAVY_FLOWS), np.int32)
    if len(cells):
        _fill(flows, pieces, members, rows, cells, sampled, sketches, heavy)
    return Cells(cells, flows.take(sampled), sketches, flows.take(heavy))


def _worth_keeping(
    states: np.ndarray,
    seconds: np.ndarray,
    sizes: np.ndarray,
    sampling: np.ndarray,
    companions: np.ndarray,
    dropped: Counter[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Indexes of the cells to keep, and for each the highest packet rate that was left out of its second."""
    moments, firsts = number(seconds)
    wanted = (sizes >= MIN_CELL_SIZE) | np.isin(states, list(MALFORMED)) | companions
    thin = ~wanted & (sampling >= THIN_SAMPLING)
    wanted |= thin & (np.bincount(moments, thin) <= MAX_THIN_CELLS)[moments]
    kept = np.flatnonzero(wanted)
    if np.bincount(moments[kept]).max(initial=0) > MAX_CELLS_PER_SECOND:
        kept = kept[np.lexsort((-sizes[kept], moments[kept]))]
        rank = np.arange(len(kept)) - np.searchsorted(moments[kept], moments[kept])
        crowded_out, kept = kept[rank >= MAX_CELLS_PER_SECOND], kept[rank < MAX_CELLS_PER_SECOND]
        wanted[crowded_out] = False
        if unanswered := int(np.sum(states[crowded_out] != State.ESTABLISHED)):
            dropped["small cohorts in crowded seconds"] += unanswered
    unseen_pps = np.zeros(len(firsts))
    np.maximum.at(unseen_pps, moments, np.where(wanted, 0, (sizes - 1) * sampling))
    return kept, unseen_pps[moments[kept]]


class _Level:
    """Pieces grouped by second, target, protocol and state, where the targets are of one scope."""

    def __init__(self, flows: np.ndarray, pieces: np.ndarray, chosen: np.ndarray, scope: Scope) -> None:
        self.flows, self.pieces, self.scope = flows, pieces, scope
        self.members = np.empty(len(chosen), MEMBER)
        self.keys = _describe(flows, pieces, chosen, scope.value, self.members)
        self.groups, self.firsts = number(self.keys)

    def examples(self) -> np.ndarray:
        """One piece of each group."""
        return self.members["piece"][self.firsts]

    def _companions(self, examples: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The cells whose target has a large one of the same kind at any sensor, and may share in its
        attack."""
        keys = _keys_for_any_sensor(self.flows, examples, self.scope.value)
        if not len(keys):
            return np.zeros(len(examples), bool)
        numbers = number(keys)[0]
        return (np.bincount(numbers, sizes >= 2 * MIN_CELL_SIZE) > 0)[numbers]

    def cells(self, dropped: Counter[str]) -> Cells:
        ports = shared_ports(self.members, self.groups, len(self.firsts))
        numbers, firsts = number(self.groups.astype(np.int64) << 20 | ports + 1)
        flow_counts = np.bincount(numbers)
        sizes = flow_counts + np.bincount(numbers, self.members["packets"])
        examples = self.pieces.take(self.members["piece"][firsts])
        sampling = self.flows["sampling"][examples["record"]]
        states = self.keys[firsts] & 0xFF
        kept, unseen_pps = _worth_keeping(
            states, examples["second"].copy(), sizes, sampling, self._companions(examples, sizes), dropped
        )

        cells = np.zeros(len(kept), CELL)
        cells["whole_prefix"], cells["unseen_pps"] = self.scope, unseen_pps
        # One or two sampled packets do not show which port their many unseen companions share.
        too_few = (sampling[kept] >= THIN_SAMPLING) & (sizes[kept] < 2 * MIN_SENDERS)
        cells["port"] = np.where(too_few & (states[kept] != State.ICMP), ANY_PORT, ports[firsts[kept]])
        if len(kept):
            places = _name(self.flows, examples[kept], cells)
            add_context(cells, places, self.flows, self.pieces, self.scope.value)
            add_sensor_context(cells, self.flows, self.pieces)
        rows = np.full(len(firsts), -1, np.int32)
        rows[kept] = np.arange(len(kept))
        return _filled(self.flows, self.pieces, self.members, rows.take(numbers), cells, flow_counts[kept])


def _over_ceilings(flows: np.ndarray, pieces: np.ndarray, owners: np.ndarray, networks: NetworkMap) -> Cells:
    """A cell for each second in which the total of a named network is above its ceiling."""
    records = pieces["record"]
    owners, sensors = owners.astype(np.int64), flows["sensor"][records].astype(np.int64)
    cohorts = (owners - NO_NETWORK) << 16 | sensors
    numbers, firsts = number(cohorts << 28 ^ pieces["second"])
    scale = pieces["share"] * flows["sampling"][records]
    packets, size = (
        np.bincount(numbers, scale * flows[name][records]) for name in ("src_packets", "src_bytes")
    )
    ceilings = networks.ceilings[owners[firsts]]
    kept = np.flatnonzero((packets > ceilings[:, 0]) | (8 * size > ceilings[:, 1]))
    cells, examples = np.zeros(len(kept), CELL), firsts[kept]
    cells["second"], cells["sensor"] = pieces["second"][examples], sensors[examples]
    cells["target_high"], cells["target_low"] = networks.first_addresses[owners[examples]].T
    cells["key"], cells["port"], cells["whole_prefix"] = cohorts[examples], ANY_PORT, Scope.NETWORK
    cells["target_packets"], cells["target_flow_seconds"] = packets[kept], np.nan
    rows = np.full(len(firsts), -1, np.int32)
    rows[kept] = np.arange(len(kept))
    chosen = np.flatnonzero(rows[numbers] >= 0).astype(np.int32)
    members = np.empty(len(chosen), MEMBER)
    _describe(flows, pieces, chosen, Scope.ADDRESS.value, members)
    return _filled(flows, pieces, members, rows[numbers[chosen]], cells, np.bincount(numbers)[kept])


def stretches(pieces: np.ndarray) -> list[np.ndarray]:
    """The pieces of whole seconds, few enough at a time that their tables stay in the processor's cache."""
    count = min(len(pieces) // _PIECES_AT_ONCE, 255)
    if count < 2 or not (span := np.ptp(pieces["second"])):
        return [pieces]
    numbers = ((pieces["second"] - pieces["second"].min()) * (count / (span + 1))).astype(np.uint8)
    ordered = pieces.take(np.argsort(numbers, kind="stable"))
    return [part for part in np.split(ordered, np.cumsum(np.bincount(numbers))) if len(part)]


def _scope_levels(flows: np.ndarray, pieces: np.ndarray) -> list[_Level]:
    """The addresses, and the prefixes in which several of them receive the same unanswered kind of
    traffic."""
    addresses = _Level(flows, pieces, np.arange(len(pieces), dtype=np.int32), Scope.ADDRESS)
    levels = [addresses]
    unanswered = addresses.keys[addresses.firsts] & 0xFF != State.ESTABLISHED
    subnets = _Level(flows, pieces, addresses.firsts[unanswered], Scope.SUBNET)
    blocks = _Level(flows, pieces, subnets.examples(), Scope.BLOCK)
    in_subnet = (np.bincount(subnets.groups) >= MIN_SUBNET_TARGETS)[subnets.groups]
    block_of = blocks.groups[subnets.groups]
    in_block = (np.bincount(blocks.groups) >= MIN_BLOCK_SUBNETS) & (
        np.bincount(block_of) >= MIN_BLOCK_TARGETS
    )
    for scope, spread in ((Scope.SUBNET, in_subnet), (Scope.BLOCK, in_block[block_of])):
        if spread.any():
            groups = np.zeros(len(unanswered), bool)
            groups[unanswered] = spread
            levels.append(
                _Level(flows, pieces, np.flatnonzero(groups[addresses.groups]).astype(np.int32), scope)
            )
    return levels


def summarise(
    flows: np.ndarray, networks: NetworkMap, pieces: np.ndarray
) -> tuple[list[Cells], Counter[str]]:
    """The cells of every scope, and a count of what had to be left out."""
    dropped: Counter[str] = Counter()
    cells = []
    if networks.has_ceilings or networks.has_trusted_senders:
        records = flows.take(pieces["record"])
        owners = networks.numbers(records)
        cells.append(_over_ceilings(flows, pieces, owners, networks))
        pieces = pieces[~networks.is_trusted(records, owners)]
    if len(pieces):
        cells += [level.cells(dropped) for level in _scope_levels(flows, pieces)]
    return cells, dropped
