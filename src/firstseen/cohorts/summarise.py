"""Pieces of flows to cells: one second of a cohort, as exact sums, a sample of flows and a sketch."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.cells import fill_cells, gather_members, identify_cells
from firstseen.cohorts.context import add_sensor_context, add_target_context
from firstseen.cohorts.groups import THIN_SAMPLING, Groups, group_at_all_scopes, select
from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.ports import MIN_SENDERS, split_by_port
from firstseen.cohorts.schema import ANY_PORT, CELL, Cells
from firstseen.cohorts.scopes import Scope
from firstseen.flows.numbering import number_rows, rows_by_number
from firstseen.flows.state import State

_PIECES_AT_ONCE = 1 << 15
_MAX_STRETCHES = 255
_CONNECTED_STATES = (State.ESTABLISHED, State.CHATTY, State.STRAY_ACK)


class NewCells(NamedTuple):
    parts: list[Cells]
    """One for each scope, as `fill_cells` gives them."""
    crowded_out: int
    """How many cohorts were left out because their second had too many."""


def _cells_of_scope(flows: np.ndarray, pieces: np.ndarray, of_scope: Groups) -> NewCells:
    kept, unseen_pps, crowded_out = select(of_scope)
    if not kept.any():
        return NewCells([], crowded_out)
    members, ends = gather_members(flows, pieces, of_scope.of_pieces, of_scope.groups["flows"] * kept)
    cell_of_member, splits = split_by_port(members, ends)
    first_pieces = members["piece"][splits["first"]]
    examples, group_of_cell = pieces.take(first_pieces), of_scope.of_pieces[first_pieces]
    cells = np.zeros(len(splits), CELL)
    cells["scope"], cells["unseen_pps"] = of_scope.scope, unseen_pps[group_of_cell]
    # One or two sampled packets do not show which port their many unseen companions share.
    too_few = splits["flows"] + splits["packets"] < 2 * MIN_SENDERS
    too_few &= of_scope.groups["state"][group_of_cell] != State.ICMP
    too_few &= flows["sampling"][examples["record"]] >= THIN_SAMPLING
    cells["port"] = np.where(too_few, ANY_PORT, splits["port"])
    place_keys = identify_cells(flows, examples, cells)
    add_target_context(cells, place_keys, flows, pieces, of_scope.scope.value)
    return NewCells([fill_cells(flows, pieces, members, cell_of_member, cells, splits["flows"])], crowded_out)


def _cells_over_ceilings(
    flows: np.ndarray, pieces: np.ndarray, owners: np.ndarray, networks: NetworkMap
) -> Cells:
    """A cell for each second in which the total of a named network is above its ceiling.

    `owners` has the number of each piece's network.
    """
    records = pieces["record"]
    cohort_keys = (owners.astype(np.int64) - NO_NETWORK) << 16 | flows["sensor"][records]
    groups, firsts = number_rows(cohort_keys << 28 ^ pieces["second"])
    scale = pieces["share"] * flows["sampling"][records]
    packets = np.bincount(groups, scale * flows["src_packets"][records])
    bits = 8 * np.bincount(groups, scale * flows["src_bytes"][records])
    ceiling_pps, ceiling_bps = networks.ceilings[owners[firsts]].T
    over = (packets > ceiling_pps) | (bits > ceiling_bps)
    cells, examples, flow_counts = np.zeros(over.sum(), CELL), firsts[over], np.bincount(groups) * over
    cells["second"], cells["sensor"] = pieces["second"][examples], cohort_keys[examples] & 0xFFFF
    cells["target_high"], cells["target_low"] = networks.first_addresses[owners[examples]].T
    cells["key"], cells["port"], cells["scope"] = cohort_keys[examples], ANY_PORT, Scope.NETWORK
    cells["target_packets"], cells["target_flow_seconds"] = packets[over], np.nan
    members, _ = gather_members(flows, pieces, groups, flow_counts)
    cell_of_member = np.repeat(np.arange(len(cells), dtype=np.int32), flow_counts[over])
    return fill_cells(flows, pieces, members, cell_of_member, cells, flow_counts[over])


def split_by_time(pieces: np.ndarray) -> list[np.ndarray]:
    """Stretches of whole seconds, in order, each small enough that its tables stay in the CPU's cache."""
    count = min(len(pieces) // _PIECES_AT_ONCE, _MAX_STRETCHES)
    if count < 2:
        return [pieces]
    seconds = pieces["second"] - pieces["second"].min()
    if not seconds.any():
        return [pieces]
    stretches = (seconds * (count / (seconds.max() + 1))).astype(np.int64)
    return [pieces.take(rows) for rows in rows_by_number(stretches) if len(rows)]


def summarise(
    flows: np.ndarray, networks: NetworkMap, pieces: np.ndarray, for_each: Callable[..., Iterable] = map
) -> NewCells:
    """The cells of every scope. `for_each` may be a thread pool's `map`, to make the scopes side by side."""
    parts, crowded_out = [], 0
    if networks.has_ceilings or networks.has_trusted_senders:
        records = flows.take(pieces["record"])
        owners = networks.numbers(records)
        trusted = networks.is_trusted(records, owners)
        # A trusted address can be forged, so what looks like no connection counts toward a ceiling.
        may_be_forged = trusted & ~np.isin(records["state"], _CONNECTED_STATES)
        counted = ~networks.limits_only_trusted[owners] | may_be_forged
        parts.append(_cells_over_ceilings(flows, pieces[counted], owners[counted], networks))
        pieces = pieces[~trusted]
    if len(pieces):
        for new in for_each(partial(_cells_of_scope, flows, pieces), group_at_all_scopes(flows, pieces)):
            parts += new.parts
            crowded_out += new.crowded_out
        add_sensor_context([part.cells for part in parts], flows, pieces)
    return NewCells(parts, crowded_out)
