"""Times that sensors get wrong, and how far a live sensor has got."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firstseen.flows.schema import SECOND

WILD = 30 * 86_400 * SECOND
"""A record this far from most of its neighbours has a wrong time."""
LONGEST_FLOW = 365 * 86_400 * SECOND

_NEIGHBOURS = 2
_RECENT_RECORDS = 101
_ENOUGH_RECORDS = 3


def clamp_times(flows: np.ndarray) -> int:
    """Mends records that end before they start, last for years or stand alone in time. Returns how many."""
    start, end = flows["start"].copy(), flows["end"].copy()
    wrong = (end < start) | (end - start > LONGEST_FLOW)
    usual = end if not wrong.any() else np.where(wrong, start, end)
    if len(flows) > _NEIGHBOURS and np.ptp(usual) > WILD:
        # Both ends of the batch borrow the nearest whole window.
        window = 2 * min(_NEIGHBOURS, (len(flows) - 1) // 2) + 1
        medians = np.sort(sliding_window_view(usual, window))[:, window // 2]
        around = np.pad(medians, window // 2, mode="edge")
        wild = np.abs(usual - around) > WILD
        start = np.where(wild, np.where(np.abs(start - around) > WILD, around, start), start)
        start = np.where(wrong & (np.abs(end - around) <= WILD) & wild, end, start)
        wrong |= wild
    if wrong.any():
        flows["start"], flows["end"] = start, np.where(wrong, start, end)
    return int(np.count_nonzero(wrong))


class Watermark:
    """Follows the median end of the newest records, which no single one can move."""

    def __init__(self, delay: int) -> None:
        self.time: int | None = None
        self._delay, self._recent = delay, np.zeros(0, np.int64)

    def see(self, ends: np.ndarray) -> None:
        self._recent = np.concatenate([self._recent, ends[-_RECENT_RECORDS:]])[-_RECENT_RECORDS:]
        if len(self._recent) >= _ENOUGH_RECORDS:
            self.time = int(np.sort(self._recent)[(len(self._recent) - 1) // 2]) - self._delay
