"""A scan whose reading and judging is done by workers. One process runs history and the policy, in order."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from firstseen.cluster.archive import ArchiveFile, FileKind, find_files, spans
from firstseen.cluster.captures import scan_captures
from firstseen.cluster.connection import DaskCluster
from firstseen.cluster.judging import PartResult, ScanConfig
from firstseen.cluster.logs import scan_logs
from firstseen.cluster.part_reading import identify_all
from firstseen.cluster.steps import unpack_step
from firstseen.cores import map_ahead
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline, in_order, run
from firstseen.sources.inputs import read_streams
from firstseen.sources.reading import Reading


def _in_reading_order(cluster: DaskCluster, files: list[ArchiveFile]) -> list[ArchiveFile]:
    shares = spans([1] * len(files), cluster.threads)
    futures = [cluster.submit(identify_all, files[share.start : share.stop]) for share in shares]
    return sorted(
        (file for future in futures for file in cluster.result(future)), key=lambda file: file.start
    )


def _part_results(
    cluster: DaskCluster, files: list[ArchiveFile], reading: Reading, config: ScanConfig
) -> Iterator[PartResult]:
    files = _in_reading_order(cluster, files)
    captures = (at for at, file in enumerate(files) if file.kind in (FileKind.CAPTURE, FileKind.EXPORTS))
    # Logs have no start time, so they sort before all captures.
    cut, handover = next(captures, len(files)), None
    if any(file.kind is FileKind.LOG for file in files[:cut]):
        handover = yield from scan_logs(cluster, config, files[:cut], reading, cut == len(files))
        files = files[cut:]
    if files:
        yield from scan_captures(cluster, config, files, reading, handover)


def run_on(
    cluster: DaskCluster, pipeline: Pipeline, paths: Sequence[Path], reading: Reading
) -> list[Incident]:
    """The counterpart of `run(pipeline, read_inputs(paths, reading))`."""
    files = find_files(paths, reading)
    # A file that cannot be read here either gets the same error or note as in one process.
    cluster.require_visible([file.path for file in files if os.access(file.path, os.R_OK)])
    config = ScanConfig(pipeline.detector, pipeline.local, pipeline.on_verdicts is not None)
    records = 0
    closed: list[Incident] = []
    for result in _part_results(cluster, files, reading, config):
        result.reading.add_to(reading)
        records += result.reading.records
        pipeline.dropped.update(result.dropped)
        for step in map_ahead(unpack_step, result.steps, threads=1):
            closed += pipeline.follow(*step)
    # With no records, reading nothing more raises the error that says why there were none.
    closed += run(pipeline, () if records else read_streams((), reading))
    return in_order(closed)
