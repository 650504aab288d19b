"""Logs in parts. A row may belong to any earlier second, so the open seconds pass from part to part.

Reading and judging run side by side. Only the skim, which finds what a part hands over, waits its turn.
Every part so takes the very steps that one process takes.
"""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from math import ceil

from firstseen.cluster.archive import File, spans
from firstseen.cluster.connection import Cluster, Future
from firstseen.cluster.part_reading import PartReading
from firstseen.cluster.summary import Summariser, Summary, Terms, resume_cohorts
from firstseen.cohorts.stream import Snapshot
from firstseen.flows.schema import FlowBatch
from firstseen.sources.captures.taps import Taps
from firstseen.sources.reading import Reading

PART_BYTES = 1 << 28
"""As stored. A part's flows are held in a worker's memory."""
_PARTS_AHEAD_PER_THREAD = 2
_FIRST = 1e6


@dataclass(frozen=True)
class Flows:
    batches: list[FlowBatch]
    reading: PartReading

    def __sizeof__(self) -> int:
        """Dask runs a task where its largest argument is."""
        return sum(batch.flows.nbytes for batch in self.batches)


def _read(files: list[File], blank: PartReading) -> Flows:
    reading = PartReading.like(blank, blank.sensors)
    taps = Taps(reading, whole_flows=False)
    return Flows([batch for file in files for batch in reading.read(file, taps)], reading)


def _skim(terms: Terms, flows: Flows, handover: Snapshot | None) -> Snapshot:
    cohorts = resume_cohorts(terms, handover, skimming=True)
    for batch in flows.batches:
        deque(cohorts.add_recorded(batch), maxlen=0)
    return cohorts.snapshot()


def _judge(terms: Terms, flows: Flows, handover: Snapshot | None, is_last: bool) -> Summary:
    cohorts = resume_cohorts(terms, handover)
    summariser = Summariser(terms, flows.reading, cohorts)
    summariser.feed(flows.batches)
    if is_last:
        summariser.take(cohorts.close())
    return summariser.finish()


def summarise_logs(
    cluster: Cluster, terms: Terms, files: Sequence[File], reading: Reading, ends_scan: bool
) -> Generator[Summary, None, Future | None]:
    """Each summary must be added to `reading` before the next is asked for. Returns the last handover."""
    sizes, threads = [file.size for file in files], cluster.threads
    parts = spans(sizes, threads * max(1, ceil(sum(sizes) / PART_BYTES / threads)))
    guess = list(dict.fromkeys(sensor for file in files for sensor in file.sensors))
    running: deque[tuple[Future | None, Future]] = deque()
    handover, done = None, 0
    while done < len(parts):
        for index in range(done + len(running), min(done + _PARTS_AHEAD_PER_THREAD * threads, len(parts))):
            own, is_last = [files[at] for at in parts[index]], ends_scan and index == len(parts) - 1
            flows = cluster.submit(_read, own, PartReading.like(reading, guess), priority=-index)
            running.append(
                (handover, cluster.submit(_judge, terms, flows, handover, is_last, priority=-index))
            )
            handover = None if is_last else cluster.submit(_skim, terms, flows, handover, priority=_FIRST)
            del flows
        summary = cluster.result(running[0][1])
        if summary.reading.is_numbered_after(reading.sensors):
            running.popleft()
            done += 1
            yield summary
        else:  # A sensor appeared in the middle of a file, and took a number that was meant for another.
            guess = list(dict.fromkeys([*summary.reading.sensors_after(reading.sensors), *guess]))
            handover = running[0][0]
            running.clear()
    return handover
