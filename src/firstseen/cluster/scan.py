"""A scan whose reading and judging is done by workers. One tracker follows their verdicts, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from firstseen.cluster.archive import File, Kind, find_files, spans
from firstseen.cluster.captures import summarise_captures
from firstseen.cluster.connection import Cluster
from firstseen.cluster.logs import summarise_logs
from firstseen.cluster.part_reading import survey
from firstseen.cluster.summary import Summary, Terms, identities
from firstseen.cohorts.schema import WINDOW_SECONDS, Cells
from firstseen.cohorts.windows import Windows
from firstseen.incidents.incident import Incident
from firstseen.incidents.tracker import Judged
from firstseen.pipeline import Pipeline, in_order, run
from firstseen.sources.inputs import read_streams
from firstseen.sources.reading import Reading


def _in_reading_order(cluster: Cluster, files: list[File]) -> list[File]:
    shares = spans([1] * len(files), cluster.threads)
    futures = [cluster.submit(survey, files[share.start : share.stop]) for share in shares]
    return sorted(
        (file for future in futures for file in cluster.result(future)), key=lambda file: file.start
    )


def _summaries(cluster: Cluster, files: list[File], reading: Reading, terms: Terms) -> Iterator[Summary]:
    files = _in_reading_order(cluster, files)
    captures = (at for at, file in enumerate(files) if file.kind in (Kind.CAPTURE, Kind.EXPORTS))
    cut, handover = next(captures, len(files)), None
    if any(file.kind is Kind.LOG for file in files[:cut]):
        handover = yield from summarise_logs(cluster, terms, files[:cut], reading, cut == len(files))
        files = files[cut:]
    if files:
        yield from summarise_captures(cluster, terms, files, reading, handover)


class _Follower:
    """Keeps the marks that, in one process, stay on the last ten seconds' cells from step to step."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._counted: set[tuple] = set()
        self._calm: set[tuple] = set()

    def follow(self, summary: Summary) -> list[Incident]:
        pipeline = self._pipeline
        pipeline.judged += summary.judged
        pipeline.unknown += summary.unknown
        pipeline.dropped.update(summary.dropped)
        for columns in summary.verdicts if pipeline.on_verdicts else ():
            pipeline.on_verdicts(columns)  # type: ignore[misc]
        closed = [incident for step in summary.steps for incident in self._step(step)]
        self._calm.update(summary.calm)
        return closed

    def _step(self, judged: Judged) -> list[Incident]:
        sent = judged.windows
        history = Cells(*(array.copy() for array in sent.history))  # What came over the wire is read-only.
        cells, old = history.cells, np.flatnonzero(history.cells["counted"])
        known = identities(cells[old])
        cells["counted"][old] = [identity in self._counted for identity in known]
        cells["calm"][old] |= np.array([identity in self._calm for identity in known], bool)
        windows = Windows(sent.windows, sent.begins, sent.ends, history)
        closed = self._pipeline.follow(judged._replace(windows=windows))
        oldest = cells["second"].max() - WINDOW_SECONDS
        self._counted, self._calm = (
            {identity for identity in marked if identity[0] >= oldest}
            for marked in (self._counted, self._calm)
        )
        self._counted.update(identities(cells[cells["counted"] & (cells["second"] >= oldest)]))
        return closed


def run_on(cluster: Cluster, pipeline: Pipeline, paths: Sequence[Path], reading: Reading) -> list[Incident]:
    """The counterpart of `run(pipeline, read_inputs(paths, reading))`."""
    files = find_files(paths)
    cluster.require_visible([file.path for file in files])
    terms = Terms(pipeline.detector, pipeline.local, pipeline.on_verdicts is not None)
    follower, records = _Follower(pipeline), 0
    closed: list[Incident] = []
    for summary in _summaries(cluster, files, reading, terms):
        summary.reading.add_to(reading)
        records += summary.reading.records
        closed += follower.follow(summary)
    # With no records, reading nothing more raises the error that says why there were none.
    closed += run(pipeline, () if records else read_streams((), reading))
    return in_order(closed)
