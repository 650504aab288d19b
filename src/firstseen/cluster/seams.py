"""Whether a part, which saw only a stretch of what came before it, begins as the one before it ended."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from firstseen.cluster.archive import File
from firstseen.cohorts.schema import COUNTS, Cells
from firstseen.cohorts.windows import sample_indexes
from firstseen.detection.tracks import CONNECTED
from firstseen.flows.schema import SECOND
from firstseen.flows.tracking import CONNECTION_TIMEOUT

_SILENT = b"silent"


class Seam(NamedTuple):
    taps: dict[int, File | None]
    """For each sensor, the last file that it read."""
    digests: dict[int, bytes]
    """For each cohort, of its last ten seconds."""


def digest_cohorts(
    recent: Cells, alerted: dict[int, tuple[int, int]], now: int, with_context: bool
) -> dict[int, bytes]:
    """The context, which is the target's other traffic, differs wherever a connection is very old."""
    # An attack's connections may be silent for minutes, and go on in the next part.
    digests = {
        key: _SILENT
        for key, (state, second) in alerted.items()
        if state in CONNECTED and second >= (now - CONNECTION_TIMEOUT) // SECOND
    }
    counts = [name for name in COUNTS if with_context or not name.startswith(("target_", "sensor_"))]
    keys, firsts = np.unique(recent.cells["key"], return_index=True)
    for key, cells in zip(keys.tolist(), np.split(recent.cells, firsts)[1:], strict=True):
        records = (cells[["second", *counts]], recent.samples.take(sample_indexes(cells)))
        digests[key] = hashlib.sha256(b"".join(repack_fields(part).tobytes() for part in records)).digest()
    return digests


def fit(end: Seam, beginning: Seam, cohorts: set[int]) -> bool:
    """Only these cohorts must agree: any busy link has some healthy connections older than a lead-in."""
    return end.taps == beginning.taps and all(
        end.digests.get(key) == beginning.digests.get(key) for key in cohorts
    )
