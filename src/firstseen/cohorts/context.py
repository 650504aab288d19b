"""Adds context to cells: all that their target received and sent, and their sensor saw, in that second."""

import numpy as np

from firstseen.cohorts.schema import CELL, as_numbers, column_of
from firstseen.cohorts.scopes import cut_to_scope
from firstseen.compiled import inlined, int64, kernel
from firstseen.flows.hashing import address_hash
from firstseen.flows.numbering import ABSENT, Numbering, look_up, new_numbering, number_rows
from firstseen.flows.schema import ANSWERED, CARRIER, DST_DATA, FIRST, OPENED, SECOND, SRC_DATA

_FIELDS = (
    "target_packets",
    "target_flow_seconds",
    "target_with_data",
    "target_opened",
    "target_sent",
    "target_served",
    "target_new_flows",
)
_RECEIVED, _FLOWS, _WITH_DATA, _OPENED, _SENT, _SERVED, _NEW_FLOWS = range(len(_FIELDS))
_COLUMNS = [column_of(CELL, name) for name in _FIELDS]


@inlined
def place_key(second: int, sensor: int, high: int, low: int, scope: int) -> int:
    """A hash that stands for one target in one second, as one sensor saw it."""
    # The multiplication spreads time over all bits, so that it cannot cancel a change of address.
    moment = (second << 16 | sensor) * 0x2545F4914F6CDD1D
    high, low = cut_to_scope(high, low, scope)
    return address_hash(moment, high, low)


@kernel
def _add_up(flows: np.ndarray, pieces: np.ndarray, scope: int, places: Numbering, totals: np.ndarray) -> None:
    for piece in pieces:
        flow = flows[piece["record"]]
        second, sensor, marks = piece["second"], int64(flow["sensor"]), flow["marks"]
        weight = float(flow["sampling"])
        forward = weight * piece["share"] * flow["src_packets"]
        backward = weight * piece["share"] * flow["dst_packets"]
        destination = place_key(second, sensor, flow["dst_high"], flow["dst_low"], scope)
        row = look_up(places, destination)
        if row != ABSENT:
            totals[row, _RECEIVED] += forward
            totals[row, _SENT] += backward
            totals[row, _FLOWS] += weight
            totals[row, _WITH_DATA] += weight if marks & SRC_DATA else 0
            totals[row, _OPENED] += weight if marks & OPENED else 0
            totals[row, _SERVED] += weight if marks & DST_DATA else 0
            totals[row, _NEW_FLOWS] += weight if marks & FIRST and flow["start"] >= second * SECOND else 0
        # The flows that a target starts itself also count toward what it sends and receives.
        source = place_key(second, sensor, flow["src_high"], flow["src_low"], scope)
        row = look_up(places, source)
        if row != ABSENT and source != destination and not marks & CARRIER:
            totals[row, _RECEIVED] += backward
            totals[row, _SENT] += forward


def add_target_context(
    cells: np.ndarray, place_keys: np.ndarray, flows: np.ndarray, pieces: np.ndarray, scope: int
) -> None:
    # Most look-ups miss. In a table that is mostly empty, a miss is a single predictable test.
    places = new_numbering(max(len(cells), min(8 * len(cells), 16_384), 256))
    rows, firsts = number_rows(place_keys, numbering=places)
    totals = np.zeros((len(firsts), len(_FIELDS)))
    _add_up(flows, pieces, scope, places, totals)
    as_numbers(cells)[:, _COLUMNS] = totals.take(rows, 0)


@kernel
def _count_answered(flows: np.ndarray, pieces: np.ndarray, moments: Numbering, counts: np.ndarray) -> None:
    for piece in pieces:
        flow = flows[piece["record"]]
        if flow["marks"] & ANSWERED:
            row = look_up(moments, piece["second"] << 16 | flow["sensor"])
            if row != ABSENT:
                counts[row] += 1


def add_sensor_context(parts: list[np.ndarray], flows: np.ndarray, pieces: np.ndarray) -> None:
    """Counts the answered flows in each cell's second, which shows whether its sensor sees replies at all."""
    if not parts:
        return
    keys = np.concatenate([cells["second"] << 16 | cells["sensor"] for cells in parts])
    moments = new_numbering(len(keys))
    rows, firsts = number_rows(keys, numbering=moments)
    counts = np.zeros(len(firsts))
    _count_answered(flows, pieces, moments, counts)
    first = 0
    for cells in parts:
        cells["sensor_answered"] = counts[rows[first : first + len(cells)]]
        first += len(cells)
