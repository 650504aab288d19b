"""Samples an attacked target's other traffic, from which a rule's damage is estimated."""

import numpy as np

from firstseen.cohorts.schema import ANY_PORT, SOURCE_PORT, Cells
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.sketches import lowest
from firstseen.cohorts.windows import sample_indexes
from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import CARRIER, join_records
from firstseen.incidents.episode import Episode

_MAX_CELLS = 32


def add_bystanders(episodes: list[Episode], source: Cells, alerting_keys: np.ndarray) -> None:
    if not episodes:
        return
    cells = source.cells.compress((source.cells["scope"] == 0) & ~np.isin(source.cells["key"], alerting_keys))
    if not len(cells):
        return
    cells = cells.take(np.lexsort((cells["target_low"], cells["target_high"])))
    highs, lows, states, protocols, ports = (
        cells[name].copy() for name in ("target_high", "target_low", "state", "protocol", "port")
    )
    for episode in episodes:
        high, low = to_halves(episode.target.network_address)
        begin, end = highs.searchsorted(high), highs.searchsorted(high, "right")
        if (count := episode.target.num_addresses) > 2**64:
            end = highs.searchsorted(high + (count >> 64) - 1, "right")
        elif count < 2**64:
            inside = lows[begin:end]
            begin, end = (
                begin + inside.searchsorted(low),
                begin + inside.searchsorted(low + count - 1, "right"),
            )
        unlike = (states[begin:end] != episode.state) | (protocols[begin:end] != episode.protocol)
        # The flows of one vector move between a port's cohort and that of any port by chance.
        if episode.port != ANY_PORT:
            other_port = (ports[begin:end] != episode.port) & (ports[begin:end] != ANY_PORT)
            unlike |= (
                other_port
                & ((episode.port < SOURCE_PORT) | (ports[begin:end] >= SOURCE_PORT))
                & (episode.scope == Scope.ADDRESS)
            )
        if len(others := begin + np.flatnonzero(unlike)):
            chosen = cells.take(others[:: 1 + len(others) // _MAX_CELLS])
            flows = source.samples.take(sample_indexes(chosen))
            episode.bystanders = lowest(
                join_records(
                    [episode.bystanders, flows[(flows["src_packets"] > 0) & (flows["marks"] & CARRIER == 0)]]
                )
            )
