"""Pieces of flows to cells: one second of a cohort, as exact sums, a sample of flows and a sketch."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.cells import fill_cells, gather_members, name_cells
from firstseen.cohorts.context import add_context, add_sensor_context, place_key
from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.numbering import number
from firstseen.cohorts.ports import MIN_SENDERS, split_by_port
from firstseen.cohorts.schema import ANY_PORT, CELL, Cells
from firstseen.cohorts.scopes import Scope
from firstseen.compiled import kernel, wide
from firstseen.flows.state import IS_MALFORMED, State

# A size is a second's flows plus their observed packets. Where a second has too many small groups, they
# would be nearly all of the work, and none of them could reach a floor. History is told what was left out.
LARGE_SIZE, MAX_CELLS_PER_SECOND = 10, 16_384
SMALL_SIZE, MAX_SMALL_GROUPS = 4, 1024
THIN_SAMPLING, MAX_THIN_GROUPS = 100, 256
"""From this sampling on, even a single sample gets a cell."""
MIN_PREFIX_TARGETS, MIN_ANSWERING_TARGETS, MIN_BLOCK_SUBNETS = 3, 9, 2
_PIECES_AT_ONCE = 1 << 16


class _Groups(NamedTuple):
    """Pieces by second, sensor, target, protocol and state, where the targets are of one scope."""

    scope: Scope
    of_pieces: np.ndarray
    """Each piece's group, or -1."""
    examples: np.ndarray
    """One piece of each group."""
    states: np.ndarray
    counts: np.ndarray
    packets: np.ndarray
    spread: np.ndarray
    """Whether it goes to enough targets to be worth cells at this scope."""


@kernel
def _keys(
    flows: np.ndarray, pieces: np.ndarray, scope: int, by_sensor: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's key, whose lowest byte is its state, and its observed packets."""
    keys, packets = np.empty(len(pieces), np.int64), np.empty(len(pieces))
    for index in range(len(pieces)):
        piece = pieces[index]
        flow = flows[piece["record"]]
        sensor = wide(flow["sensor"]) if by_sensor else 0
        place = place_key(piece["second"], sensor, flow["dst_high"], flow["dst_low"], scope)
        keys[index] = (place & ~0xFFFF) | wide(flow["protocol"]) << 8 | flow["state"]
        packets[index] = piece["share"] * flow["src_packets"]
    return keys, packets


def _by_address(flows: np.ndarray, pieces: np.ndarray) -> _Groups:
    keys, packets = _keys(flows, pieces, Scope.ADDRESS.value, True)
    groups, firsts = number(keys)
    sums, everywhere = (np.bincount(groups), np.bincount(groups, packets)), np.ones(len(firsts), bool)
    return _Groups(Scope.ADDRESS, groups, pieces.take(firsts), keys[firsts] & 0xFF, *sums, everywhere)


def _widened(
    flows: np.ndarray, narrow: _Groups, chosen: np.ndarray, scope: Scope
) -> tuple[_Groups, np.ndarray]:
    """Joins the chosen groups into those of a wider scope. Also gives the wide group of each chosen one."""
    examples = narrow.examples.take(chosen)
    joined, firsts = number(_keys(flows, examples, scope.value, True)[0])
    wide_of = np.full(len(narrow.counts) + 1, -1, np.int32)
    wide_of[chosen] = joined
    counts, packets = (np.bincount(joined, column[chosen]) for column in (narrow.counts, narrow.packets))
    columns = examples.take(firsts), narrow.states[chosen[firsts]], counts.astype(int), packets
    return _Groups(scope, wide_of.take(narrow.of_pieces), *columns, np.zeros(len(firsts), bool)), joined


def _all_scopes(flows: np.ndarray, pieces: np.ndarray) -> list[_Groups]:
    """The addresses, and the prefixes in which several of them receive one kind of traffic."""
    addresses = _by_address(flows, pieces)
    if len(addresses.counts) < MIN_PREFIX_TARGETS:
        return [addresses]
    subnets, subnet_of = _widened(flows, addresses, np.arange(len(addresses.counts)), Scope.SUBNET)
    targets, answered = np.bincount(subnet_of), subnets.states == State.ESTABLISHED
    subnets.spread[:] = targets >= np.where(answered, MIN_ANSWERING_TARGETS, MIN_PREFIX_TARGETS)
    # Only hosts that exist can answer, so an answered flood is never thin enough to need a block.
    unanswered = np.flatnonzero(~answered)
    blocks, block_of = _widened(flows, subnets, unanswered, Scope.BLOCK)
    blocks.spread[:] = np.bincount(block_of, targets[unanswered]) >= MIN_PREFIX_TARGETS
    blocks.spread[np.bincount(block_of) < MIN_BLOCK_SUBNETS] = False
    return [groups for groups in (addresses, subnets, blocks) if groups.spread.any()]


def _shares_in_large(flows: np.ndarray, groups: _Groups, large: np.ndarray) -> np.ndarray:
    """The groups whose target gets a large one of the same kind at any sensor, and may share in its
    attack."""
    numbers = number(_keys(flows, groups.examples, groups.scope.value, False)[0])[0]
    return (np.bincount(numbers, large) > 0)[numbers]


def _worth_keeping(
    flows: np.ndarray, groups: _Groups, dropped: Counter[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Which groups get cells, and for each the highest packet rate that was left out of its second."""
    sizes, records = groups.counts + groups.packets, groups.examples["record"]
    sampling, sensors = flows["sampling"][records], flows["sensor"][records]
    moments, firsts = number(groups.examples["second"].copy())

    def if_few(candidates: np.ndarray, most: int) -> np.ndarray:
        return candidates & (np.bincount(moments, candidates & groups.spread) <= most)[moments]

    large = sizes >= LARGE_SIZE
    if sensors.min() != sensors.max():
        large = _shares_in_large(flows, groups, large)
    kept = large | IS_MALFORMED[groups.states] | if_few(~large & (sizes >= SMALL_SIZE), MAX_SMALL_GROUPS)
    kept |= if_few(~large & (sizes < SMALL_SIZE) & (sampling >= THIN_SAMPLING), MAX_THIN_GROUPS)
    kept &= groups.spread
    if np.bincount(moments, kept).max() > MAX_CELLS_PER_SECOND:
        order = np.flatnonzero(kept)
        order = order[np.lexsort((-sizes[order], moments[order]))]
        crowded_out = order[
            np.arange(len(order)) - np.searchsorted(moments[order], moments[order]) >= MAX_CELLS_PER_SECOND
        ]
        kept[crowded_out] = False
        if unanswered := int(np.sum(groups.states[crowded_out] != State.ESTABLISHED)):
            dropped["small cohorts in crowded seconds"] += unanswered
    unseen_pps = np.zeros(len(firsts))
    np.maximum.at(unseen_pps, moments, groups.packets * sampling * (groups.spread & ~kept))
    return kept, unseen_pps[moments]


def _cells(flows: np.ndarray, pieces: np.ndarray, groups: _Groups, dropped: Counter[str]) -> Cells:
    kept_groups, unseen_pps = _worth_keeping(flows, groups, dropped)
    members, ends = gather_members(flows, pieces, groups.of_pieces, groups.counts * kept_groups)
    numbers, parts = split_by_port(members, ends)
    first_pieces = members["piece"][parts["first"]]
    examples, group = pieces.take(first_pieces), groups.of_pieces[first_pieces]
    cells = np.zeros(len(parts), CELL)
    cells["scope"], cells["unseen_pps"] = groups.scope, unseen_pps[group]
    # One or two sampled packets do not show which port their many unseen companions share.
    too_few = (parts["flows"] + parts["packets"] < 2 * MIN_SENDERS) & (groups.states[group] != State.ICMP)
    too_few &= flows["sampling"][examples["record"]] >= THIN_SAMPLING
    cells["port"] = np.where(too_few, ANY_PORT, parts["port"])
    if len(cells):
        add_context(cells, name_cells(flows, examples, cells), flows, pieces, groups.scope.value)
    return fill_cells(flows, pieces, members, numbers, cells, parts["flows"])


def _over_ceilings(flows: np.ndarray, pieces: np.ndarray, owners: np.ndarray, networks: NetworkMap) -> Cells:
    """A cell for each second in which the total of a named network is above its ceiling."""
    records = pieces["record"]
    cohorts = (owners.astype(np.int64) - NO_NETWORK) << 16 | flows["sensor"][records]
    groups, firsts = number(cohorts << 28 ^ pieces["second"])
    scale = pieces["share"] * flows["sampling"][records]
    packets, size = (np.bincount(groups, scale * flows[it][records]) for it in ("src_packets", "src_bytes"))
    ceilings = networks.ceilings[owners[firsts]]
    over = (packets > ceilings[:, 0]) | (8 * size > ceilings[:, 1])
    cells, examples, counts = np.zeros(over.sum(), CELL), firsts[over], np.bincount(groups) * over
    cells["second"], cells["sensor"] = pieces["second"][examples], cohorts[examples] & 0xFFFF
    cells["target_high"], cells["target_low"] = networks.first_addresses[owners[examples]].T
    cells["key"], cells["port"], cells["scope"] = cohorts[examples], ANY_PORT, Scope.NETWORK
    cells["target_packets"], cells["target_flow_seconds"] = packets[over], np.nan
    rows = np.repeat(np.arange(len(cells), dtype=np.int32), counts[over])
    return fill_cells(
        flows, pieces, gather_members(flows, pieces, groups, counts)[0], rows, cells, counts[over]
    )


def stretches(pieces: np.ndarray) -> list[np.ndarray]:
    """The pieces of whole seconds, few enough at a time that their tables stay in the processor's cache."""
    count = min(len(pieces) // _PIECES_AT_ONCE, 255)
    if count < 2 or not (span := np.ptp(pieces["second"])):
        return [pieces]
    numbers = ((pieces["second"] - pieces["second"].min()) * (count / (span + 1))).astype(np.uint8)
    ordered = pieces.take(np.argsort(numbers, kind="stable"))
    return [part for part in np.split(ordered, np.cumsum(np.bincount(numbers))) if len(part)]


def summarise(
    flows: np.ndarray, networks: NetworkMap, pieces: np.ndarray
) -> tuple[list[Cells], Counter[str]]:
    """The cells of every scope, as `fill_cells` gives them, and a count of what had to be left out."""
    dropped: Counter[str] = Counter()
    parts = []
    if networks.has_ceilings or networks.has_trusted_senders:
        records = flows.take(pieces["record"])
        owners = networks.numbers(records)
        trusted = networks.is_trusted(records, owners)
        # A trusted address can be forged, so what looks like no connection counts toward a ceiling.
        connected = np.isin(records["state"], (State.ESTABLISHED, State.CHATTY, State.STRAY_ACK))
        counted = ~networks.limits_only_trusted[owners] | (trusted & ~connected)
        parts.append(_over_ceilings(flows, pieces[counted], owners[counted], networks))
        pieces = pieces[~trusted]
    if len(pieces):
        parts += [_cells(flows, pieces, groups, dropped) for groups in _all_scopes(flows, pieces)]
        add_sensor_context([part.cells for part in parts], flows, pieces)
    return parts, dropped
