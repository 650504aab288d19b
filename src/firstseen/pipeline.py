"""Flow batches in, incidents out. Time comes from the records, so a replay equals a live run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from firstseen.cohorts.features import reads_traffic
from firstseen.cohorts.schema import WINDOW_SECONDS
from firstseen.cohorts.stream import CohortStream
from firstseen.cohorts.windows import Windows
from firstseen.cores import map_ahead, usable_cores
from firstseen.detection.findings import Findings, verdict_columns
from firstseen.detection.local import LocalKnowledge
from firstseen.detection.policy import Assessment, Policy, assess
from firstseen.errors import InputError
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.history.history import History
from firstseen.incidents.grouping import Group
from firstseen.incidents.incident import Incident
from firstseen.incidents.report import to_incident
from firstseen.incidents.tracker import Tracker
from firstseen.mitigation.matches import with_filter
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN


class Pipeline:
    """The one path of a scan, a watch and a cluster.

    Methods that take traffic return the incidents that they closed.
    """

    def __init__(
        self,
        detector: Detector,
        sensors: list[str],
        local: LocalKnowledge | None = None,
        on_verdicts: Callable[[dict[str, np.ndarray]], None] | None = None,
        history: History | None = None,
        learning: bool = True,
        memory_seconds: int = WINDOW_SECONDS,
    ) -> None:
        """Without a `history` to start from, it starts with none and learns as it goes.

        Without `learning` it only reads the history, which another pipeline updates. A record that is up to
        `memory_seconds` late is judged together with what came before it.
        """
        if not reads_traffic(detector.schema) or BENIGN not in detector.classes:
            raise InputError(f"the model is for {detector.schema.name} rows, and cannot judge this traffic")
        self.judged = self.unknown = 0
        self._sensors, self.on_verdicts = sensors, on_verdicts
        self._observers: list[Callable[[Findings], None]] = []
        self.policy = Policy(detector, sensors, local or LocalKnowledge(), history or History())
        self._cohorts, self._tracker = CohortStream(usable_cores(), memory_seconds=memory_seconds), Tracker()
        self.policy.learning = learning
        self._cohorts.networks = self.policy.networks

    @property
    def detector(self) -> Detector:
        return self.policy.detector

    @detector.setter
    def detector(self, detector: Detector) -> None:
        self.policy.detector = detector

    @property
    def local(self) -> LocalKnowledge:
        return self.policy.local

    @local.setter
    def local(self, local: LocalKnowledge) -> None:
        self.policy.learn_local(local)
        self._cohorts.networks = self.policy.networks

    @property
    def dropped(self) -> Counter[str]:
        return self._cohorts.dropped

    def observe(self, observer: Callable[[Findings], None]) -> None:
        """The observer gets the findings of each step. They cover every window, judged or not."""
        self._observers.append(observer)

    def feed(self, batch: FlowBatch) -> list[Incident]:
        closed = self._follow_all(self._cohorts.add(batch.flows))
        return closed if batch.complete_until is None else closed + self.advance(batch.complete_until)

    def feed_recorded(self, batch: FlowBatch) -> list[Incident]:
        """For a recording, where nobody waits: judges in large steps, and leaves incidents open."""
        return self._follow_all(self._cohorts.add_recorded(batch))

    def recorded_steps(self, batches: Iterable[FlowBatch]) -> Iterator[Windows]:
        """The windows of a whole recording, which the caller must pass to `follow` in order."""
        for batch in batches:
            yield from self._cohorts.add_recorded(batch)
        yield from self._cohorts.close()

    def follow(self, windows: Windows, assessment: Assessment | None = None) -> list[Incident]:
        """Takes one step's windows. They and their assessment may have been made elsewhere."""
        if self.on_verdicts and not assessment:  # The table shows the model's view of usual windows too.
            assessment = assess(windows, self.detector)
        findings = self.policy.decide(windows, assessment)
        for observer in self._observers:
            observer(findings)
        self.judged += int(findings.judged.sum())
        self.unknown += int(np.sum(findings.names[findings.alerting] == UNKNOWN))
        if self.on_verdicts and findings.judged.any():
            self.on_verdicts(verdict_columns(findings))
        self._tracker.add(findings)
        return self._report(self._tracker.make_room())

    def advance(self, time: int) -> list[Incident]:
        """Says that no more records will come from before this time, in microseconds."""
        closed = self._follow_all(self._cohorts.close(time // SECOND))
        return closed + self._report(self._tracker.close(time // SECOND))

    def finish(self) -> list[Incident]:
        closed = self._follow_all(self._cohorts.close()) + self._report(self._tracker.close(None))
        self._cohorts.restart()
        self.policy.forget_attacks()
        return closed

    def open_incidents(self) -> list[Incident]:
        return self._report(self._tracker.open_groups(), is_open=True)

    def hold(self, sensor_name: str, held: bool) -> None:
        """Keeps a sensor's incidents open while it is silent, as silence does not show that they are over."""
        if sensor_name not in self._sensors:
            return
        if held:
            self._tracker.held_sensors.add(self._sensors.index(sensor_name))
        else:
            self._tracker.held_sensors.discard(self._sensors.index(sensor_name))

    def _follow_all(self, steps: Iterable[Windows]) -> list[Incident]:
        return [incident for windows in steps for incident in self.follow(windows)]

    def _report(self, groups: list[Group], is_open: bool = False) -> list[Incident]:
        own, networks = self.local.own, self.policy.networks
        return in_order(with_filter(to_incident(it, self._sensors, own, networks, is_open)) for it in groups)


def in_order(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda incident: (incident.start, incident.id))


def run(pipeline: Pipeline, batches: Iterable[FlowBatch]) -> list[Incident]:
    """A whole scan. A second thread judges each step, and calls the observers, while the next is prepared."""
    closed = map_ahead(pipeline.follow, pipeline.recorded_steps(batches), threads=min(usable_cores() - 1, 1))
    return in_order([*chain.from_iterable(closed), *pipeline.finish()])
