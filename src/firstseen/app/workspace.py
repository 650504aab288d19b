"""The whole loop from Python: scan, discover, learn."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from firstseen.app.functions import Sampling, Time, warn_of_notes
from firstseen.app.options import Paths, as_networks, as_paths
from firstseen.app.scanning import Scanner, make_reading
from firstseen.detection.local import LocalKnowledge, UsualLoad
from firstseen.incidents.incident import Incident
from firstseen.rows import UNKNOWN, Rows
from firstseen.sources.inputs import read_inputs
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import Version

if TYPE_CHECKING:
    import polars as pl

    from firstseen.app.teaching import Learned
    from firstseen.openset.training.parts import Progress


class Baseline(NamedTuple):
    loads: list[UsualLoad]
    """What these inputs showed."""
    left_out: list[Incident]
    """Named attacks, whose traffic was not learned as usual."""
    taken_as_usual: list[Incident]
    """Unknown incidents, as an unfamiliar healthy service makes. Such traffic now raises nothing."""


def learn_usual(store: Store, scanner: Scanner, paths: list[Path], replace: bool) -> Baseline:
    from firstseen.app.baseline import learn_baseline, merge_loads

    pipeline = scanner.pipeline()
    if replace:
        pipeline.local = LocalKnowledge(exemptions=pipeline.local.exemptions)
    loads, incidents = learn_baseline(read_inputs(paths, scanner.reading), pipeline)
    store.usual.change(lambda old: merge_loads([] if replace else old, loads))
    named = [incident for incident in incidents if incident.attack != UNKNOWN]
    return Baseline(loads, named, [incident for incident in incidents if incident.attack == UNKNOWN])


class Workspace(Store):
    """Holds incidents, unknown rows, lessons and model versions. Threads and processes may share one.

    `location` is a folder or a PostgreSQL URL; without it, FIRSTSEEN_WORKSPACE or the user's data folder.
    `capacity` sets, from now on, how many unknown rows are kept for each schema. It starts at 50,000.

    >>> with Workspace("net") as workspace:  # doctest: +SKIP
    ...     workspace.scan("monday.pcap")
    ...     workspace.learn(workspace.discover()[0].id, "isakmp-amplification")
    """

    def scan(
        self,
        path: Paths,
        *,
        record: bool = True,
        own: str | Iterable[str] = (),
        since: Time = None,
        until: Time = None,
        sampling: Sampling = None,
    ) -> "list[Incident] | pl.DataFrame":
        """The incidents in traffic or, for a table, a frame with each row's verdict, nearest and novelty."""
        scanner = Scanner(self, None, as_networks(own), make_reading(since, until, sampling))
        outcome = scanner.scan(as_paths(path))
        if record:
            outcome.record(self)
        warn_of_notes(scanner.reading)
        return outcome.result()

    def baseline(
        self,
        path: Paths,
        *,
        replace: bool = False,
        since: Time = None,
        until: Time = None,
        sampling: Sampling = None,
    ) -> Baseline:
        """Adds each target's load in this traffic to what is usual, or with `replace` starts afresh."""
        scanner = Scanner(self, reading=make_reading(since, until, sampling))
        learned = learn_usual(self, scanner, as_paths(path), replace)
        warn_of_notes(scanner.reading)
        return learned

    def discover(self, schema: str | None = None) -> list[Candidate]:
        """Groups what is stored as unknown into candidates, largest first."""
        from firstseen.app.discovering import discover_candidates

        return discover_candidates(self, schema)

    def members(self, schema: str | None = None) -> dict[str, list]:
        """For tables, the columns candidate, input and row: every stored row of every candidate."""
        from firstseen.app.discovering import table_members

        return table_members(self, schema)

    def unknown_rows(self, schema: str = TRAFFIC) -> tuple[Rows, np.ndarray]:
        """The rows that discovery clusters, and each one's candidate id or ""."""
        from firstseen.app.discovering import unknown_rows

        return unknown_rows(self, schema)

    def learn(
        self,
        id: str,
        name: str | None = None,
        *,
        benign: bool = False,
        progress: "Progress | None" = None,
    ) -> "Learned":
        """Teaches a candidate or an incident, under a new or a known name, or as benign.

        Raises RefusedError, with the `check`, if an old class would suffer or the new one is not recognised.
        """
        from firstseen.app.teaching import learn_subject

        return learn_subject(self, id, name, benign, progress)

    def rebuild(self, schema: str = TRAFFIC, progress: "Progress | None" = None) -> Version:
        """Teaches the active lessons again, to this release's built-in model or the last one trained."""
        from firstseen.app.teaching import rebuild

        return rebuild(self, schema, progress)
