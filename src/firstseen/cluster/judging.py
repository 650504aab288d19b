"""What a worker makes of a part: its windows, with the model's verdicts on them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from firstseen.cluster.part_reading import PartReading
from firstseen.cluster.pruning import Pruner
from firstseen.cluster.steps import pack_step
from firstseen.cohorts.stream import CohortStream, Snapshot
from firstseen.cohorts.windows import Windows
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.detection.policy import assess, network_map
from firstseen.detection.screening import screen
from firstseen.flows.schema import FlowBatch
from firstseen.openset.detector import Detector


class ScanConfig(NamedTuple):
    """What every part of a scan is judged with."""

    detector: Detector
    local: LocalKnowledge
    with_verdicts: bool


@dataclass
class PartResult:
    reading: PartReading
    steps: list[bytes] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


def resume_cohorts(config: ScanConfig, snapshot: Snapshot | None, skimming: bool = False) -> CohortStream:
    cohorts = CohortStream(skimming=skimming)
    cohorts.networks = network_map(config.local)
    if snapshot:
        cohorts.restore(snapshot)
    return cohorts


class PartJudge:
    """Does the part of a pipeline's work that needs no memory of earlier parts."""

    def __init__(self, config: ScanConfig, reading: PartReading, cohorts: CohortStream) -> None:
        self.result = PartResult(reading)
        self.alerted: dict[int, tuple[int, int]] = {}
        """For each cohort that the model has raised, its state and the second of its latest alert."""
        self.judged_keys: set[int] = set()
        self._config, self._limits, self._cohorts = config, Limits(config.local), cohorts
        self._pruner = Pruner()

    def feed(self, batches: Iterable[FlowBatch]) -> None:
        for batch in batches:
            self.take(self._cohorts.add_recorded(batch))

    def take(self, steps: Iterable[Windows]) -> None:
        for windows in steps:
            assessment = assess(windows, self._config.detector)
            counts, verdicts = windows.windows, assessment.verdicts
            for key, state, second in counts[verdicts["alerts"]][["key", "state", "second"]].tolist():
                self.alerted[key] = state, second
            if self._config.with_verdicts:
                self.judged_keys.update(counts["key"][verdicts["judged"]].tolist())
            may_alert = screen(windows, self._config.detector, self._limits)["may_alert"]
            cells = self._pruner.prune(windows, may_alert)
            self.result.steps.append(pack_step(cells, windows.watched_since, assessment))

    def start_afresh(self) -> None:
        """Drops the results of the lead-in."""
        self.result.reading.start_afresh()
        self._cohorts.dropped.clear()
        self.result = PartResult(self.result.reading)

    def finish(self) -> PartResult:
        self.result.dropped = self._cohorts.dropped
        return self.result
