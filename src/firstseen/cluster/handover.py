"""Cohorts that can pass from one worker to the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firstseen.cohorts.backlog import END_OF_TIME, Backlog
from firstseen.cohorts.schema import WINDOW_SECONDS, Cells
from firstseen.cohorts.windows import Cohorts


@dataclass(frozen=True)
class Handover:
    """All that cohorts remember: the records whose seconds are still open, and the latest cells."""

    flows: np.ndarray
    done: np.ndarray
    recent: Cells
    reached: int

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (self.flows, self.done, *self.recent))


class _Backlog(Backlog):
    def __init__(self, handover: Handover | None, skimming: bool) -> None:
        super().__init__()
        self._skimming, self.reached = skimming, handover.reached if handover else -END_OF_TIME
        if handover:
            self.add(handover.flows)
            self._done[: self.size] = handover.done

    def take(self, before: int) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        for flows, pieces, stop in super().take(before):
            self.reached = max(self.reached, stop)
            yield flows, pieces[pieces["second"] >= stop - WINDOW_SECONDS] if self._skimming else pieces, stop

    def hand_over(self, recent: Cells) -> Handover:
        return Handover(self._flows[: self.size], self._done[: self.size], recent, self.reached)


class PartCohorts(Cohorts):
    """When skimming, they summarise only the seconds that they will remember, and end in the same state."""

    _backlog: _Backlog

    def __init__(self, handover: Handover | None = None, skimming: bool = False) -> None:
        super().__init__()
        self._backlog = _Backlog(handover, skimming)
        if handover:
            self._recent = Cells(*(array.copy() for array in handover.recent))
            self._recent.cells["counted"] = True

    @property
    def recent(self) -> Cells:
        return self._recent

    @property
    def reached(self) -> int:
        """No second from this one on has been closed."""
        return self._backlog.reached

    def hand_over(self) -> Handover:
        return self._backlog.hand_over(self._recent)
