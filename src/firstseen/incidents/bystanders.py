"""Samples an attacked target's other traffic, from which a rule's damage is estimated."""

import numpy as np

from firstseen.cohorts.schema import Cells
from firstseen.cohorts.sketches import lowest
from firstseen.cohorts.windows import sample_indexes
from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import join_records
from firstseen.incidents.episode import Episode

_MAX_CELLS = 32


def add_bystanders(episodes: list[Episode], history: Cells) -> None:
    if not episodes:
        return
    cells = history.cells[~history.cells["counted"] & (history.cells["whole_prefix"] == 0)]
    cells = cells.take(np.lexsort((cells["target_low"], cells["target_high"])))
    highs, lows, states, protocols = (
        cells[name].copy() for name in ("target_high", "target_low", "state", "protocol")
    )
    for episode in episodes:
        high, low = to_halves(episode.target.network_address)
        begin, end = highs.searchsorted(high), highs.searchsorted(high, "right")
        if (count := episode.target.num_addresses) < 2**64:
            inside = lows[begin:end]
            begin, end = (
                begin + inside.searchsorted(low),
                begin + inside.searchsorted(low + count - 1, "right"),
            )
        unlike = (states[begin:end] != episode.state) | (protocols[begin:end] != episode.protocol)
        if len(others := begin + np.flatnonzero(unlike)):
            chosen = cells.take(others[:: 1 + len(others) // _MAX_CELLS])
            flows = history.samples.take(sample_indexes(chosen))
            episode.bystanders = lowest(join_records([episode.bystanders, flows[flows["src_packets"] > 0]]))
