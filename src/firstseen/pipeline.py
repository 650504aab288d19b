"""Flow batches in, incidents out. Time comes from the records, so a replay equals a live run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from firstseen.cohorts.features import reads_traffic
from firstseen.cohorts.windows import Cohorts, Windows
from firstseen.detection.judging import judge, verdict_columns
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.errors import InputError
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.incidents.grouping import Group
from firstseen.incidents.incident import Incident
from firstseen.incidents.report import to_incident
from firstseen.incidents.tracker import Judged, Tracker
from firstseen.mitigation.matches import with_filter
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN

_WORTH_CLOSING = 1 << 16


class Pipeline:
    """Each verb returns the incidents that it closed."""

    def __init__(
        self,
        detector: Detector,
        sensors: list[str],
        local: LocalKnowledge | None = None,
        on_verdicts: Callable[[dict[str, np.ndarray]], None] | None = None,
    ) -> None:
        if not reads_traffic(detector.schema) or BENIGN not in detector.classes:
            raise InputError(f"the model is for {detector.schema.name} rows, and cannot judge this traffic")
        self.detector = detector
        self.judged = self.unknown = 0
        self._sensors, self.on_verdicts = sensors, on_verdicts
        self._on_windows: Callable[[np.ndarray], None] | None = None
        self._cohorts, self._tracker = Cohorts(threaded=True), Tracker()
        self.local = local or LocalKnowledge()

    @property
    def local(self) -> LocalKnowledge:
        return self._local

    @local.setter
    def local(self, local: LocalKnowledge) -> None:
        self._local, self._limits = local, Limits(local)
        self._cohorts.ordinary = bool(local.baseline or self._on_windows)

    @property
    def dropped(self) -> Counter[str]:
        return self._cohorts.dropped

    def observe(self, on_windows: Callable[[np.ndarray], None]) -> None:
        """Shows every window to the callback, judged or not, and those of established flows too."""
        self._on_windows, self._cohorts.ordinary = on_windows, True

    def feed(self, batch: FlowBatch) -> list[Incident]:
        closed = self._take(self._cohorts.add(batch.flows))
        return closed if batch.complete_until is None else closed + self.advance(batch.complete_until)

    def feed_recorded(self, batch: FlowBatch) -> list[Incident]:
        """For when nobody waits on the next second: judges in large steps, and leaves incidents open."""
        return self._take(recorded_steps(self._cohorts, batch))

    def follow(self, judged: Judged) -> list[Incident]:
        """Takes verdicts, which may have been reached elsewhere."""
        self._tracker.add(judged)
        return self._report(self._tracker.make_room())

    def advance(self, time: int) -> list[Incident]:
        """No more records are expected from before this time, in microseconds."""
        closed = self._take(self._cohorts.close(time // SECOND))
        return closed + self._report(self._tracker.close(time // SECOND))

    def finish(self) -> list[Incident]:
        return self._take(self._cohorts.close()) + self._report(self._tracker.close(None))

    def open_incidents(self) -> list[Incident]:
        return self._report(self._tracker.open_groups(), is_open=True)

    def hold(self, sensor_name: str, held: bool) -> None:
        """A silent sensor says nothing about whether its incidents are over."""
        if sensor_name in self._sensors:
            change = self._tracker.held_sensors.add if held else self._tracker.held_sensors.discard
            change(self._sensors.index(sensor_name))

    def _take(self, steps: Iterable[Windows]) -> list[Incident]:
        closed = []
        for windows in steps:
            if self._on_windows:
                self._on_windows(windows.windows)
            judged = judge(windows, self.detector, self._limits)
            if len(judged.names):
                self.judged += len(judged.names)
                self.unknown += int(np.sum(judged.names == UNKNOWN))
                if self.on_verdicts:
                    self.on_verdicts(verdict_columns(judged))
                closed += self.follow(judged)
        return closed

    def _report(self, groups: list[Group], is_open: bool = False) -> list[Incident]:
        return in_order(
            with_filter(to_incident(found, self._sensors, self._local.own, is_open)) for found in groups
        )


def recorded_steps(cohorts: Cohorts, batch: FlowBatch) -> Iterator[Windows]:
    yield from cohorts.add(batch.flows)
    if batch.complete_until is not None and cohorts.waiting >= _WORTH_CLOSING:
        yield from cohorts.close(batch.complete_until // SECOND)


def in_order(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda incident: (incident.start, incident.id))


def run(pipeline: Pipeline, batches: Iterable[FlowBatch]) -> list[Incident]:
    """A whole scan."""
    closed = [incident for batch in batches for incident in pipeline.feed_recorded(batch)]
    return in_order(closed + pipeline.finish())
