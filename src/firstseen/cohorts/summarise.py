"""Pieces of flows to cells: one second of a cohort, as exact sums, a sample of flows and a sketch."""

from collections import Counter

import numpy as np

from firstseen.cohorts.context import add_context, add_sensor_context, place_key
from firstseen.cohorts.numbering import number
from firstseen.cohorts.ports import MEMBER, shared_ports
from firstseen.cohorts.schema import ANY_PORT, CELL, SAMPLE_FLOWS, Cells
from firstseen.cohorts.sketches import REGISTERS, count_sender, offer, sample_hash, sender_hash
from firstseen.compiled import kernel, wide
from firstseen.flows.addresses import prefix_low
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import FIRST, SECOND, UDP
from firstseen.flows.state import MALFORMED, State

MAX_CELLS_PER_SECOND = 2048
MIN_CELL_SIZE = 4
"""Flows plus packets. Smaller cells could not add up to any floor."""
MIN_PREFIX_TARGETS = 3
_BUSY_CELL_SIZE, _BUSY_CHATTY_SIZE = 10, 150
"""A second of a cohort that is at its floor."""
_PIECES_AT_ONCE = 1 << 15


@kernel
def _describe(
    flows: np.ndarray, pieces: np.ndarray, chosen: np.ndarray, whole_prefix: bool, members: np.ndarray
) -> np.ndarray:
    """Fills in the members, and gives each the key of its second, target, protocol and state."""
    keys = np.empty(len(chosen), np.int64)
    for index in range(len(chosen)):
        piece, member = pieces[chosen[index]], members[index]
        flow = flows[piece["record"]]
        place = place_key(
            piece["second"], wide(flow["sensor"]), flow["dst_high"], flow["dst_low"], whole_prefix
        )
        keys[index] = (place & ~0xFFFF) | wide(flow["protocol"]) << 8 | flow["state"]
        member["sender"], member["packets"] = sender_hash(flow), piece["share"] * flow["src_packets"]
        member["port"] = flow["src_port"] if flow["state"] == State.ICMP.value else flow["dst_port"]
        reflectable = flow["protocol"] == UDP and flow["state"] == State.UNANSWERED.value
        member["source_port"] = flow["src_port"] if reflectable else ANY_PORT
        member["piece"] = chosen[index]
    return keys


@kernel
def _name(flows: np.ndarray, pieces: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Fills in each cell's identity from one of its pieces. Returns the cells' place keys."""
    places = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        cell, flow = cells[index], flows[pieces[index]["record"]]
        high, low, sensor = flow["dst_high"], flow["dst_low"], wide(flow["sensor"])
        cell["target_high"], cell["target_low"] = high, prefix_low(high, low) if cell["whole_prefix"] else low
        cell["sensor"], cell["protocol"], cell["state"] = sensor, flow["protocol"], flow["state"]
        cell["second"], cell["first"], cell["last"] = pieces[index]["second"], 1 << 62, -(1 << 62)
        kind = ((sensor << 1 | cell["whole_prefix"]) << 8 | cell["protocol"]) << 8 | cell["state"]
        cell["key"] = address_hash(mix(kind << 20, cell["port"] + 1), high, cell["target_low"])
        places[index] = place_key(cell["second"], sensor, high, low, cell["whole_prefix"] != 0)
    return places


@kernel
def _fill(
    flows: np.ndarray, pieces: np.ndarray, members: np.ndarray, rows: np.ndarray, cells: np.ndarray,
    sampled: np.ndarray, sketches: np.ndarray,
) -> None:  # fmt: skip
    hashes = np.empty(len(sampled), np.int64)
    for index in range(len(members)):
        if rows[index] < 0:
            continue
        cell, piece = cells[rows[index]], pieces[members[index]["piece"]]
        flow, weight = flows[piece["record"]], float(flows[piece["record"]]["sampling"])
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
        size = wide(cell["sample_size"])
        cell["sample_size"] = offer(
            hashes, sampled, cell["sample_at"], size, sample_hash(flow), piece["record"]
        )
        if cell["sketch"] >= 0:
            count_sender(sketches, cell["sketch"], members[index]["sender"])


def _worth_keeping(
    keys: np.ndarray, seconds: np.ndarray, sizes: np.ndarray, ordinary: bool, dropped: Counter[str]
) -> np.ndarray:
    """Indexes of the cells to keep. Established flows serve only a baseline, and as bystanders."""
    established = keys & 0xFF == State.ESTABLISHED
    wanted = (sizes >= MIN_CELL_SIZE) | np.isin(keys & 0xFF, list(MALFORMED))
    if not ordinary:
        busy = sizes >= np.where(keys & 0xFF == State.CHATTY, _BUSY_CHATTY_SIZE, _BUSY_CELL_SIZE)
        wanted &= ~established | np.isin(keys >> 16, keys[~established & busy] >> 16)
    kept = np.flatnonzero(wanted)
    if len(kept) > MAX_CELLS_PER_SECOND:
        kept = kept[np.lexsort((-sizes[kept], established[kept], seconds[kept]))]
        rank = np.arange(len(kept)) - np.searchsorted(seconds[kept], seconds[kept])
        if crowded_out := int(np.sum((rank >= MAX_CELLS_PER_SECOND) & ~established[kept])):
            dropped["small cohorts in crowded seconds"] += crowded_out
        kept = kept[rank < MAX_CELLS_PER_SECOND]
    return kept


class _Level:
    """Pieces grouped by second, target, protocol and state, where targets are addresses or prefixes."""

    def __init__(self, flows: np.ndarray, pieces: np.ndarray, chosen: np.ndarray, whole_prefix: bool) -> None:
        self.flows, self.pieces, self.whole_prefix = flows, pieces, whole_prefix
        self.members = np.empty(len(chosen), MEMBER)
        self.keys = _describe(flows, pieces, chosen, whole_prefix, self.members)
        self.groups, self.firsts = number(self.keys)

    def cells(self, ordinary: bool, dropped: Counter[str]) -> Cells:
        ports = shared_ports(self.members, self.groups, len(self.firsts))
        numbers, firsts = number(self.groups.astype(np.int64) << 20 | ports + 1)
        flow_counts = np.bincount(numbers)
        sizes = flow_counts + np.bincount(numbers, self.members["packets"])
        examples = self.pieces[self.members["piece"][firsts]]
        kept = _worth_keeping(self.keys[firsts], examples["second"], sizes, ordinary, dropped)

        cells = np.zeros(len(kept), CELL)
        cells["port"], cells["whole_prefix"] = ports[firsts[kept]], self.whole_prefix
        room, sketched = np.minimum(flow_counts[kept], SAMPLE_FLOWS), flow_counts[kept] > SAMPLE_FLOWS
        cells["sample_at"], cells["sketch"] = np.cumsum(room) - room, np.cumsum(sketched) * sketched - 1
        sampled, sketches = np.zeros(room.sum(), np.int32), np.zeros((sketched.sum(), REGISTERS), np.uint8)
        if len(kept):
            places = _name(self.flows, examples[kept], cells)
            rows = np.full(len(firsts), -1, np.int32)
            rows[kept] = np.arange(len(kept))
            _fill(self.flows, self.pieces, self.members, rows.take(numbers), cells, sampled, sketches)
            add_context(cells, places, self.flows, self.pieces, self.whole_prefix)
            add_sensor_context(cells, self.flows, self.pieces)
        return Cells(cells, self.flows.take(sampled), sketches)


def stretches(pieces: np.ndarray) -> list[np.ndarray]:
    """The pieces of whole seconds, few enough at a time that their tables stay in the processor's cache."""
    count = min(len(pieces) // _PIECES_AT_ONCE, 255)
    if count < 2 or not (span := np.ptp(pieces["second"])):
        return [pieces]
    numbers = ((pieces["second"] - pieces["second"].min()) * (count / (span + 1))).astype(np.uint8)
    ordered = pieces.take(np.argsort(numbers, kind="stable"))
    return [part for part in np.split(ordered, np.cumsum(np.bincount(numbers))) if len(part)]


def summarise(flows: np.ndarray, ordinary: bool, pieces: np.ndarray) -> tuple[list[Cells], Counter[str]]:
    """Cells for addresses, and for the prefixes in which several addresses receive the same thing.

    Also counts what had to be left out.
    """
    dropped: Counter[str] = Counter()
    addresses = _Level(flows, pieces, np.arange(len(pieces), dtype=np.int32), False)
    prefixes = _Level(flows, pieces, addresses.firsts, True)
    established = prefixes.keys & 0xFF == State.ESTABLISHED
    spread = (np.bincount(prefixes.groups)[prefixes.groups] >= MIN_PREFIX_TARGETS) & ~established
    levels = [addresses]
    if spread.any():
        levels.append(
            _Level(flows, pieces, np.flatnonzero(spread.take(addresses.groups)).astype(np.int32), True)
        )
    return [level.cells(ordinary, dropped) for level in levels], dropped
