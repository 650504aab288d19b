"""Captures in parts. Each first reads a lead-in, to know the flows that are open where it begins.

A flow may be older than any lead-in, so every seam is checked, and a part that does not fit is redone.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from firstseen.cluster.archive import File, Kind, spans
from firstseen.cluster.connection import Cluster, Future
from firstseen.cluster.part_reading import PartReading
from firstseen.cluster.seams import Seam, digest_cohorts, fit
from firstseen.cluster.summary import Summariser, Summary, Terms, resume_cohorts
from firstseen.cohorts.stream import Snapshot
from firstseen.flows.schema import SECOND
from firstseen.flows.tracking import CONNECTION_TIMEOUT
from firstseen.sources.captures.taps import Taps
from firstseen.sources.reading import Reading

SHORTEST_LEAD = 30 * SECOND
LONGEST_LEAD = CONNECTION_TIMEOUT + SHORTEST_LEAD
_LEAD_SHARE = 1 / 16
"""Of a part's bytes, how much more may be spent on a lead-in longer than the shortest."""
_MOST_PARTS_PER_THREAD = 8


class Part(NamedTuple):
    """Indexes of files. It reads from `lead`, and answers for those from `start` to before `stop`."""

    lead: int
    start: int
    stop: int


@dataclass
class Outcome:
    summary: Summary
    beginning: Seam
    end: Seam
    cohorts: set[int]
    """Those that show in the result."""


def _part(files: Sequence[File], span: range) -> Part:
    def lead(length: int) -> int:
        wanted = files[span.start].start - length
        return max(bisect_right(files, wanted, hi=span.start, key=lambda file: file.start) - 1, 0)

    first, allowance = lead(SHORTEST_LEAD), _LEAD_SHARE * sum(files[at].size for at in span)
    allowance -= sum(file.size for file in files[first : span.start])
    while first > lead(LONGEST_LEAD) and (allowance := allowance - files[first - 1].size) >= 0:
        first -= 1
    return Part(first, span.start, span.stop)


def plan(files: Sequence[File], threads: int) -> list[Part]:
    """A part for each thread, or several where their lead-ins cost little."""
    sizes = [file.size for file in files]
    for count in range(_MOST_PARTS_PER_THREAD * threads, 0, -threads):
        parts = [_part(files, span) for span in spans(sizes, count)]
        if sum(sum(sizes[part.lead : part.start]) for part in parts) <= _LEAD_SHARE * sum(sizes):
            break
    return parts


class _Run:
    def __init__(self, terms: Terms, blank: PartReading, handover: Snapshot | None) -> None:
        self._reading, self._cohorts = PartReading.like(blank, blank.sensors), resume_cohorts(terms, handover)
        self.summariser = Summariser(terms, self._reading, self._cohorts)
        self._taps, self._with_context = Taps(self._reading, whole_flows=False), terms.with_verdicts

    def read(self, files: Sequence[File]) -> None:
        for file in files:
            self.summariser.feed(self._reading.read(file, self._taps))

    def seam(self) -> Seam:
        """Closes the seconds that are complete. Both neighbours do so at the same point."""
        if now := self._reading.complete_until:
            self.summariser.take(self._cohorts.close(now // SECOND))
        digests = digest_cohorts(
            self._cohorts.snapshot().recent, self.summariser.alerted, now, self._with_context
        )
        return Seam(dict(self._reading.last_files), digests)

    def end_scan(self) -> Seam:
        self.summariser.feed(self._reading.in_range(self._taps.finish()))
        self.summariser.take(self._cohorts.close())
        return Seam({}, {})


def _scan_part(
    terms: Terms, files: list[File], part: Part, blank: PartReading, handover: Snapshot | None, is_last: bool
) -> Outcome:
    run = _Run(terms, blank, handover)
    run.read(files[: part.start - part.lead])
    beginning, summariser = run.seam(), run.summariser
    summariser.start_afresh()
    run.read(files[part.start - part.lead :])
    end = run.end_scan() if is_last else run.seam()
    return Outcome(summariser.finish(), beginning, end, {*summariser.alerted, *summariser.judged_keys})


def summarise_captures(
    cluster: Cluster, terms: Terms, files: Sequence[File], reading: Reading, handover: Future | None
) -> Iterator[Summary]:
    """`handover` is that of the logs which came before, if any did."""

    def submit(part: Part) -> Future:
        own, is_last = list(files[part.lead : part.stop]), part.stop == len(files)
        return cluster.submit(_scan_part, terms, own, part, blank, handover, is_last, priority=-part.start)

    blank = PartReading.like(reading, reading.sensors)
    # A log's open seconds and an exporter's templates may be needed at any later time.
    divisible = handover is None and all(file.kind in (Kind.CAPTURE, Kind.OTHER) for file in files)
    parts = plan(files, cluster.threads) if divisible else [Part(0, 0, len(files))]
    waiting = [(part, submit(part)) for part in parts]
    earlier: Outcome | None = None
    lead = 0
    while waiting:
        part, future = waiting.pop(0)
        outcome = cluster.result(future)
        if earlier and not fit(earlier.end, outcome.beginning, earlier.cohorts | outcome.cohorts):
            # With the same lead it must fit. It takes as much as it rereads, so that work stays linear.
            stop = part.stop
            while waiting and stop - part.start < part.start - lead:
                stop = waiting.pop(0)[0].stop
            part = Part(lead, part.start, stop)
            outcome = cluster.result(submit(part))
        earlier, lead = outcome, part.lead
        yield outcome.summary
