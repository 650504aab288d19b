"""Packs a step's windows and their assessment for the way from a worker to the client."""

import pickle

from xopen import zstd

from firstseen.cohorts.schema import Cells
from firstseen.cohorts.windows import Windows, to_windows
from firstseen.detection.policy import Assessment

_FASTEST_LEVEL = 1


def pack_step(cells: Cells, watched_since: dict[int, int], assessment: Assessment) -> bytes:
    """The windows stay behind, since making them again from the cells is faster than sending them."""
    pickled = pickle.dumps((cells, watched_since, assessment), pickle.HIGHEST_PROTOCOL)
    return zstd.compress(pickled, _FASTEST_LEVEL)


def unpack_step(packed: bytes) -> tuple[Windows, Assessment]:
    """Only for what a worker sent. Dask itself unpickles every result, so the client trusts them already."""
    cells, watched_since, assessment = pickle.loads(zstd.decompress(packed))
    return to_windows(cells, watched_since), assessment
