"""What else a cohort's target received and sent in the same second."""

import numpy as np

from firstseen.cohorts.numbering import Numbering, new_numbering, number, slot_of
from firstseen.cohorts.schema import CELL, as_numbers, column_of
from firstseen.cohorts.scopes import cut_to_scope
from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import address_hash
from firstseen.flows.schema import ANSWERED, CARRIER, DST_DATA, FIRST, OPENED, SECOND, SRC_DATA

FIELDS = (
    "target_packets",
    "target_flow_seconds",
    "target_with_data",
    "target_opened",
    "target_sent",
    "target_served",
    "target_new_flows",
)
_COLUMNS = [column_of(CELL, name) for name in FIELDS]


@step
def place_key(second: int, sensor: int, high: int, low: int, scope: int) -> int:
    """Stands for one target in one second, as one sensor saw it."""
    # The multiplication spreads time over all bits, so that it cannot cancel a change of address.
    moment = (second << 16 | sensor) * 0x2545F4914F6CDD1D
    high, low = cut_to_scope(high, low, scope)
    return address_hash(moment, high, low)


@kernel
def _add_up(flows: np.ndarray, pieces: np.ndarray, scope: int, places: Numbering, totals: np.ndarray) -> None:
    for piece in pieces:
        flow = flows[piece["record"]]
        second, sensor, weight = piece["second"], wide(flow["sensor"]), float(flow["sampling"])
        share = weight * piece["share"]
        key = place_key(second, sensor, flow["dst_high"], flow["dst_low"], scope)
        row = places.slots[slot_of(places, key)] - 1
        if row >= 0:
            totals[row, 0] += share * flow["src_packets"]
            totals[row, 1] += weight
            totals[row, 2] += weight if flow["marks"] & SRC_DATA else 0
            totals[row, 3] += weight if flow["marks"] & OPENED else 0
            totals[row, 4] += share * flow["dst_packets"]
            totals[row, 5] += weight if flow["marks"] & DST_DATA else 0
            totals[row, 6] += weight if flow["marks"] & FIRST and flow["start"] >= second * SECOND else 0
        origin = place_key(second, sensor, flow["src_high"], flow["src_low"], scope)
        row = places.slots[slot_of(places, origin)] - 1
        if row >= 0 and origin != key and not flow["marks"] & CARRIER:
            totals[row, 0] += share * flow["dst_packets"]
            totals[row, 4] += share * flow["src_packets"]


def add_context(
    cells: np.ndarray, place_keys: np.ndarray, flows: np.ndarray, pieces: np.ndarray, scope: int
) -> None:
    # A roomy table makes a miss, the usual case, a single predictable test.
    places = new_numbering(max(len(cells), 256))
    rows, firsts = number(place_keys, places)
    totals = np.zeros((len(firsts), len(FIELDS)))
    _add_up(flows, pieces, scope, places, totals)
    as_numbers(cells)[:, _COLUMNS] = totals.take(rows, 0)


@kernel
def _answered_moments(flows: np.ndarray, pieces: np.ndarray, moments: Numbering, counts: np.ndarray) -> None:
    for piece in pieces:
        flow = flows[piece["record"]]
        if flow["marks"] & ANSWERED:
            row = moments.slots[slot_of(moments, piece["second"] << 16 | flow["sensor"])] - 1
            if row >= 0:
                counts[row] += 1


def add_sensor_context(parts: list[np.ndarray], flows: np.ndarray, pieces: np.ndarray) -> None:
    """Counts the answered flows in each cell's second, which shows whether its sensor sees replies at all."""
    keys = [cells["second"] << 16 | cells["sensor"] for cells in parts]
    moments = new_numbering(sum(map(len, keys)))
    rows, firsts = number(np.concatenate(keys), moments)
    counts = np.zeros(len(firsts))
    _answered_moments(flows, pieces, moments, counts)
    for cells, own_rows in zip(parts, np.split(rows, np.cumsum(list(map(len, keys)))), strict=False):
        cells["sensor_answered"] = counts[own_rows]
