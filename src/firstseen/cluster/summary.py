"""What a worker makes of a part: verdicts, with the cells that incidents are built from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstseen.cluster.handover import PartCohorts
from firstseen.cluster.part_reading import PartReading
from firstseen.cluster.pruning import prune
from firstseen.cohorts.schema import WINDOW_SECONDS
from firstseen.cohorts.windows import Windows
from firstseen.detection.judging import judge, verdict_columns
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.flows.schema import FlowBatch
from firstseen.incidents.tracker import Judged
from firstseen.openset.detector import Detector
from firstseen.pipeline import recorded_steps
from firstseen.rows import BENIGN, UNKNOWN


class Terms(NamedTuple):
    """What all parts of a scan are judged by."""

    detector: Detector
    local: LocalKnowledge
    with_verdicts: bool


@dataclass
class Summary:
    reading: PartReading
    steps: list[Judged] = field(default_factory=list)
    """A cell is marked as counted if it is left over from an earlier step, and so may have been."""
    verdicts: list[dict[str, np.ndarray]] = field(default_factory=list)
    judged: int = 0
    unknown: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    calm: list[tuple] = field(default_factory=list)
    """The calm cells of its last seconds."""


def identities(cells: np.ndarray) -> list[tuple]:
    return cells[["second", "key", "first", "last", "observed"]].tolist()


class Summariser:
    """Does a pipeline's work up to the tracker."""

    def __init__(self, terms: Terms, reading: PartReading, cohorts: PartCohorts) -> None:
        self.summary = Summary(reading)
        self.alerted: dict[int, tuple[int, int]] = {}
        """For each cohort that has alerted, its state and the second of its latest alert."""
        self.judged_keys: set[int] = set()
        self._terms, self._limits, self._cohorts = terms, Limits(terms.local), cohorts
        self._inherited_until = cohorts.reached + WINDOW_SECONDS
        cohorts.ordinary = bool(terms.local.baseline)

    def feed(self, batches: Iterable[FlowBatch]) -> None:
        for batch in batches:
            self.take(recorded_steps(self._cohorts, batch))

    def take(self, steps: Iterable[Windows]) -> None:
        for windows in steps:
            judged = judge(windows, self._terms.detector, self._limits)
            if len(judged.names):
                self._keep(judged)
            windows.history.cells["counted"] = True

    def start_afresh(self) -> None:
        self.summary.reading.start_afresh()
        self._cohorts.dropped.clear()
        self.summary = Summary(self.summary.reading)

    def finish(self) -> Summary:
        cells = self._cohorts.recent.cells
        self.summary.calm, self.summary.dropped = identities(cells[cells["calm"]]), self._cohorts.dropped
        return self.summary

    def _keep(self, judged: Judged) -> None:
        summary, windows, alerting = self.summary, judged.windows.windows, judged.names != BENIGN
        summary.judged += len(windows)
        summary.unknown += int(np.sum(judged.names == UNKNOWN))
        if self._terms.with_verdicts:
            summary.verdicts.append(verdict_columns(judged))
            self.judged_keys.update(windows["key"].tolist())
        judged.windows.history.cells["calm"][judged.windows.ends - 1] = ~alerting
        for key, state, second in windows[alerting][["key", "state", "second"]].tolist():
            self.alerted[key] = state, second
        # A benign verdict counts against its cohort's episode, which an earlier part may have opened.
        followed = np.isin(windows["key"], np.fromiter(self.alerted, np.int64))
        kept = followed | (windows["second"] < self._inherited_until)
        if kept.any():
            summary.steps.append(prune(judged, kept))
