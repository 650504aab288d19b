"""The pipelines of a watch. Each clock has its own, so that no sensor waits for another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import SECOND, FlowBatch, join_records
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline
from firstseen.service.clocks import SensorClock
from firstseen.service.live.source import MAX_TICK, NO_FLOWS

GATHER_SECONDS = 0.4
"""Records that arrive within this time are judged together."""
SETTLE_SECONDS = 5
"""Nobody waits for the settled stage, and each step has a fixed cost, so it takes longer ones."""
MAX_GATHERED_RECORDS = 1 << 18
PAUSE_SECONDS = 1
"""After this long without a record, a sensor has sent what it had."""
EARLY_MEMORY_SECONDS = 90

MakePipeline = Callable[[bool], Pipeline]
"""Takes whether the pipeline is an early one, which learns nothing."""


class Reports(NamedTuple):
    """All the open incidents of one pipeline, and those that it has closed since it was last asked."""

    lane: "Lane"
    is_early: bool
    incidents: list[Incident]


class _Stage:
    def __init__(self, make_pipeline: MakePipeline, is_early: bool) -> None:
        self.is_early, self.pipeline = is_early, make_pipeline(is_early)
        self._closed: list[Incident] = []
        self._until: int | None = None
        self.has_news = False

    def feed(self, flows: np.ndarray, until: int | None, is_news: bool = True) -> None:
        if len(flows) or until not in (None, self._until):
            self._closed += self.pipeline.feed(FlowBatch(flows, until))
            self.has_news |= is_news or bool(self._closed)
            self._until = until or self._until

    def finish(self) -> None:
        self._closed += self.pipeline.finish()
        self.has_news = True

    def incidents(self) -> list[Incident]:
        closed, self._closed, self.has_news = self._closed, [], False
        return closed + self.pipeline.open_incidents()


class Lane(ABC):
    """Takes the flows of sensors that share a clock. Times are theirs, and arrivals are monotonic seconds."""

    def __init__(self, make_pipeline: MakePipeline) -> None:
        self.clocks: list[SensorClock] = []
        self.delay = 0
        """How long after a packet its record may come."""
        self.judged_until = self.settled_until = 0
        """All that has come from before the first has been judged, and from before the second for good."""
        self._settled = _Stage(make_pipeline, is_early=False)
        self._stages = [self._settled]

    @property
    def now(self) -> int:
        return max(clock.now for clock in self.clocks)

    @property
    def pipelines(self) -> list[Pipeline]:
        """The settled one first."""
        return [stage.pipeline for stage in self._stages]

    @abstractmethod
    def take(self, batch: FlowBatch, arrival: float) -> None: ...

    def work(self, arrival: float) -> None:  # noqa: B027
        """Judges what has been gathered, if that is due."""

    def flush(self) -> None:
        """Judges all but records from the future, whose date is wrong."""
        for stage in self._stages:
            stage.feed(NO_FLOWS, self.now + MAX_TICK)
        self.judged_until = self.settled_until = self.now + MAX_TICK

    def finish(self) -> None:
        """Judges all, and ends every report."""
        self.flush()
        for stage in self._stages:
            stage.finish()

    def reports(self) -> Iterator[Reports]:
        for stage in self._stages:
            if stage.has_news:
                yield Reports(self, stage.is_early, stage.incidents())


class FileLane(Lane):
    """A finished file, judged exactly as a scan would."""

    def take(self, batch: FlowBatch, arrival: float) -> None:
        self._settled.feed(*batch)
        self.judged_until = self.settled_until = batch.complete_until or self.judged_until


class PacketLane(Lane):
    """Flows made here from packets or samples. They come in order, so each second is judged once."""

    def take(self, batch: FlowBatch, arrival: float) -> None:
        flows, until = batch
        if until is not None:  # One packet with a wrong date moves the meter's clock.
            until = self.judged_until = self.settled_until = min(until, self.now + MAX_TICK)
        self._settled.feed(flows, until)


class RecordLane(Lane):
    """NetFlow, IPFIX and logs, whose records come late and out of order. Each record is judged twice.

    The early stage judges it on arrival, with all that has come so far. The settled stage waits until its
    seconds are complete, so its totals are exact, and it alone teaches history.
    """

    def __init__(self, make_pipeline: MakePipeline) -> None:
        super().__init__(make_pipeline)
        self._early = _Stage(make_pipeline, is_early=True)
        self._stages.append(self._early)
        self._gathered: list[np.ndarray] = []
        self._arrived = self._worked = 0.0
        self._newest = 0

    def take(self, batch: FlowBatch, arrival: float) -> None:
        if len(batch.flows):
            self._gathered.append(batch.flows)
            self._arrived = arrival
            if sum(map(len, self._gathered)) >= MAX_GATHERED_RECORDS:
                self._judge(0)

    def work(self, arrival: float) -> None:
        if arrival >= self._worked + GATHER_SECONDS:
            self._worked = arrival
            self._judge(arrival - self._arrived)

    def flush(self) -> None:
        self._judge(0)
        super().flush()

    def finish(self) -> None:
        super().finish()
        self.settled_until = self._newest = self.now - self.delay  # The clock may have stepped back.

    def _judge(self, idle_seconds: float) -> None:
        flows, self._gathered = join_records(self._gathered), []
        # Stragglers come within the delay, whether or not any other record moves the sensor's clock.
        idle = int(idle_seconds) * SECOND
        complete = self.now + min(idle - self.delay, MAX_TICK)
        is_due = complete >= min(self.settled_until + SETTLE_SECONDS * SECOND, self.now)
        is_due |= bool((flows["end"] < self.settled_until).any())
        if is_due:
            self.settled_until = max(self.settled_until, complete)
        self._settled.feed(flows, self.settled_until if is_due else None, is_news=is_due)
        if len(flows):
            # The last record may be ahead of the clock, because nothing has yet confirmed its time.
            self._newest = max(self.now, int(flows["end"][-1]))
        # A burst too short to be confirmed by its length is confirmed once time has run past its end.
        lead = MAX_TICK if idle_seconds >= PAUSE_SECONDS else SECOND
        self._early.feed(flows[flows["end"] >= self.settled_until], self._newest + lead)
        self.judged_until = self.now
