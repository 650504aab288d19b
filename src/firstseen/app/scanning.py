"""One scan, of traffic or of tables: the input picks the model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from firstseen.app.options import as_paths, as_prefix, as_time, parse_sampling
from firstseen.detection.local import LocalKnowledge
from firstseen.errors import InputError
from firstseen.flows.addresses import Network
from firstseen.flows.schema import FlowBatch
from firstseen.incidents.incident import Incident
from firstseen.openset import file
from firstseen.openset.detector import Detector, Verdicts
from firstseen.pipeline import Pipeline, run
from firstseen.rows import UNKNOWN
from firstseen.sources.inputs import is_traffic, list_files, read_inputs, read_streams
from firstseen.sources.reading import Reading
from firstseen.sources.streams import Stream, open_stream
from firstseen.sources.tables.table import Table
from firstseen.workspace.models import require_current_features
from firstseen.workspace.packing import to_microseconds
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_tables import keep_unknown_rows
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import builtin

if TYPE_CHECKING:
    import polars as pl

    from firstseen.app.settings import Settings

Columns = dict[str, np.ndarray]
Tap = Callable[[Iterable[FlowBatch]], Iterable[FlowBatch]]
"""Sees the flows on their way to the pipeline. On a cluster they never come by."""


def make_reading(
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    sampling: int | str | Iterable[str] | None = None,
) -> Reading:
    first, last = (to_microseconds(time) if time else None for time in map(as_time, (since, until)))
    if first is not None and last is not None and first >= last:
        raise InputError(f"the time range is empty: {since} is not before {until}")
    return Reading(first, last, parse_sampling(sampling))


@dataclass
class TrafficScan:
    incidents: list[Incident]
    pipeline: Pipeline
    elsewhere: list[Incident] = field(default_factory=list)
    """The incidents outside the scan's target. They are recorded too, so that no attack is forgotten."""

    def record(self, store: Store) -> None:
        self.incidents = store.incidents.record(self.incidents + self.elsewhere)[: len(self.incidents)]

    def unknown_count(self) -> int:
        return sum(incident.attack == UNKNOWN for incident in self.incidents)

    def result(self) -> list[Incident]:
        return self.incidents


@dataclass
class TableScan:
    table: Table
    verdicts: Verdicts

    def record(self, store: Store) -> None:
        unknown = self.verdicts.verdict == UNKNOWN
        keep_unknown_rows(store.database, store.unknown, self.table, unknown, self.verdicts.nearest)

    def unknown_count(self) -> int:
        return int(np.count_nonzero(self.verdicts.verdict == UNKNOWN))

    def columns(self) -> Columns:
        return {name: getattr(self.verdicts, name) for name in ("verdict", "nearest", "novelty")}

    def result(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.columns())


@dataclass
class Scanner:
    """Reads and judges. Nothing is stored until the outcome's `record` is called."""

    store: Store | None = None
    model_file: str | Path | None = None
    own: Sequence[Network] = ()
    reading: Reading = field(default_factory=Reading)
    on_model: Callable[[str], None] = lambda name: None
    on_verdicts: Callable[[Columns], None] | None = None
    cluster: str | None = None
    """The address of a Dask scheduler."""
    settings: "Settings | None" = None
    """Their own networks and sampling rates add to those given here. A table is scanned without them."""
    target: Network | None = None
    """All traffic is judged as ever, but only the incidents that overlap this are given."""
    taps: list[Tap] = field(default_factory=list)

    def choose(self, config: str | Path | None, target: str | None) -> Self:
        """Takes a settings file and a target, as people give them."""
        if config is not None:
            from firstseen.app.settings import load_settings  # Importing pydantic slows a small scan.

            self.settings = load_settings(as_paths(config)[0])
        self.target = None if target is None else as_prefix(target)
        return self

    def scan(self, paths: Sequence[Path]) -> TrafficScan | TableScan:
        if self.cluster is not None:
            return self._scan_on_cluster(self.cluster, paths)
        if len(paths) == 1 and _is_pipe(paths[0]):
            with open_stream(paths[0], self.reading.on_progress) as stream:
                if _is_table(stream):
                    return self._scan_tables([stream])
                return self._scan_traffic(read_streams([stream], self.reading))
        if are_tables(paths):
            return self._scan_tables(paths)
        return self._scan_traffic(read_inputs(paths, self.reading))

    def pipeline(self) -> Pipeline:
        name, detector = self._models(traffic=True)[0]
        self.on_model(name)
        own, networks = list(self.own), []
        if self.settings:
            own, networks = own + self.settings.own, self.settings.named_networks()
            self.reading.sampling = self.settings.sampling | self.reading.sampling
        local = self.store.local(own, networks) if self.store else LocalKnowledge(own, networks=networks)
        history = self.store.history.open(self.reading.note) if self.store else None
        return Pipeline(detector, self.reading.sensors, local, self.on_verdicts, history)

    def _models(self, traffic: bool) -> list[tuple[str, Detector]]:
        if self.model_file:
            detector = file.load(self.model_file)
            if (detector.schema.name == TRAFFIC) != traffic:
                given = "traffic" if traffic else "a table"
                raise InputError(
                    f"{self.model_file} is a model for {detector.schema.name}, and the input is {given}"
                )
            require_current_features(detector, str(self.model_file), "rebuild it, and export it again")
            return [(str(self.model_file), detector)]
        if not self.store:
            return [(str(version), detector) for version, detector in ([builtin()] if traffic else [])]
        schemas = [schema for schema in self.store.models.schemas() if (schema == TRAFFIC) == traffic]
        return [(str(version), detector) for version, detector in map(self.store.models.active, schemas)]

    def _scan_traffic(self, batches: Iterable[FlowBatch]) -> TrafficScan:
        pipeline = self.pipeline()
        for tap in self.taps:
            batches = tap(batches)
        return self._outcome(run(pipeline, batches), pipeline)

    def _outcome(self, incidents: list[Incident], pipeline: Pipeline) -> TrafficScan:
        scan = TrafficScan([], pipeline)
        for incident in incidents:
            is_wanted = not self.target or self.target.overlaps(ip_network(incident.target))
            (scan.incidents if is_wanted else scan.elsewhere).append(incident)
        return scan

    def _scan_on_cluster(self, address: str, paths: Sequence[Path]) -> TrafficScan:
        from firstseen.cluster.connection import connect
        from firstseen.cluster.scan import run_on

        if are_tables(paths):
            raise InputError("--cluster is for captures and flow logs, and the input is a table")
        pipeline = self.pipeline()
        with connect(address) as cluster:
            return self._outcome(run_on(cluster, pipeline, paths, self.reading), pipeline)

    def _scan_tables(self, inputs: Sequence[Path | Stream]) -> TableScan:
        from firstseen.openset.blame import blamed_column
        from firstseen.sources.tables.read import read_into

        if (
            self.reading.since is not None
            or self.reading.until is not None
            or self.reading.sampling
            or self.own
            or self.target
        ):
            raise InputError(
                "--since, --until, --sampling, --own and --target are for traffic, and the input is a table"
            )
        models = {detector.schema: (name, detector) for name, detector in self._models(traffic=False)}
        if not models:
            name = inputs[0].name if isinstance(inputs[0], Stream) else str(inputs[0])
            raise InputError(
                f"{name}: is not a capture or a flow log, and there is no model for tables. "
                f"If it is a table, train one on labelled rows: firstseen train {name}"
            )
        table = read_into(inputs, list(models))
        name, detector = models[table.rows.schema]
        self.on_model(name)
        for note in table.notes:
            self.reading.note(note)
        scan = TableScan(table, detector.judge(table.rows))
        if blame := blamed_column(detector, table.rows, scan.verdicts.verdict):
            self.reading.note(str(blame))
        if self.on_verdicts:
            self.on_verdicts(scan.columns())
        return scan


def _is_pipe(path: Path) -> bool:
    """It can be read only once."""
    return str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir())


def _is_table(stream: Stream) -> bool:
    if is_traffic(stream):
        return False
    from firstseen.sources.tables.files import is_table

    return is_table(stream.head)


def are_tables(paths: Sequence[Path]) -> bool:
    """A folder of traffic may hold tables too, such as its labels."""
    files = [path for path in list_files(paths) if not _is_pipe(path)]

    def any_file(test: Callable[[Stream], bool]) -> bool:
        for path in files:
            with open_stream(path, is_named=False) as stream:
                if test(stream):
                    return True
        return False

    return not any_file(is_traffic) and any_file(_is_table)
