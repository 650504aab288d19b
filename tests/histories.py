"""History's entries, made by hand."""

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.history.table import DAY, ENTRY

START = 20_000 * DAY
FIRST_TARGET = MAPPED_IPV4 | 10 << 24


def entries(seconds, packets_per_second, target=1, port=443):
    """Established TCP at 10.0.0.0 plus `target`."""
    made = np.zeros(len(seconds), ENTRY)
    made["second"], made["low"] = START + np.array(seconds), FIRST_TARGET + np.array(target)
    made["protocol"], made["port"], made["trait_count"] = 6, port, 4
    made["load"] = np.outer(np.broadcast_to(packets_per_second, len(made)), [1, 4000, 0.1, 0.2])
    made["traits"] = (made["second"] % 1000)[:, None, None]
    return made


def teach(history, made):
    found, stretches = history.follow(made, np.zeros(len(made), bool))
    list(stretches)
    return found
