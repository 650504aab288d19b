"""Checks that a part of captures begins in the state in which the part before it ended."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from firstseen.cluster.archive import ArchiveFile
from firstseen.cohorts.schema import COUNTS, Cells
from firstseen.cohorts.windows import sample_indexes
from firstseen.detection.states import CONNECTION_ATTACKS
from firstseen.flows.schema import SECOND
from firstseen.flows.tracking import CONNECTION_TIMEOUT

_SILENT = b"silent"


class Boundary(NamedTuple):
    taps: dict[int, ArchiveFile | None]
    """For each sensor, the last file that it read."""
    digests: dict[int, bytes]
    """For each cohort, a hash of its last ten seconds."""


def digest_cohorts(
    recent: Cells, alerted: dict[int, tuple[int, int]], now: int, with_context: bool
) -> dict[int, bytes]:
    """`with_context` includes the target's other traffic, which differs wherever a connection is very old."""
    # An attack's connections may be silent for minutes and then go on, so the next part must know of them.
    digests = {
        key: _SILENT
        for key, (state, second) in alerted.items()
        if state in CONNECTION_ATTACKS and second >= (now - CONNECTION_TIMEOUT) // SECOND
    }
    counts = [name for name in COUNTS if with_context or not name.startswith(("target_", "sensor_"))]
    keys, firsts = np.unique(recent.cells["key"], return_index=True)
    first_samples = (np.cumsum(recent.cells["sample_size"]) - recent.cells["sample_size"])[firsts]
    # Repacking drops the padding between fields, whose bytes are arbitrary.
    cells = np.split(repack_fields(recent.cells[["second", *counts]]), firsts)[1:]
    samples = np.split(repack_fields(recent.samples.take(sample_indexes(recent.cells))), first_samples)[1:]
    for key, own_cells, own_samples in zip(keys.tolist(), cells, samples, strict=True):
        digests[key] = hashlib.sha256(own_cells.tobytes() + own_samples.tobytes()).digest()
    return digests


def agree(end: Boundary, beginning: Boundary, cohorts: set[int]) -> bool:
    """Only these cohorts must agree: any busy link has some healthy connections older than a lead-in."""
    return end.taps == beginning.taps and all(
        end.digests.get(key) == beginning.digests.get(key) for key in cohorts
    )
