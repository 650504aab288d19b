"""`baseline`: takes recorded traffic as usual for this network."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from firstseen.app.scanning import Scanner
from firstseen.app.usual_loads import learn_baseline, merge_loads
from firstseen.detection.local import UsualLoad
from firstseen.history.history import History
from firstseen.incidents.incident import Incident
from firstseen.rows import UNKNOWN
from firstseen.sources.inputs import read_inputs
from firstseen.workspace.store import Store


class Baseline(NamedTuple):
    loads: list[UsualLoad]
    """What these inputs showed."""
    left_out: list[Incident]
    """Named attacks, whose traffic was not learned as usual."""
    taken_as_usual: list[Incident]
    """Unknown incidents, as an unfamiliar healthy service makes. Such traffic now raises nothing."""


def learn_usual(store: Store, scanner: Scanner, paths: list[Path], replace: bool) -> Baseline:
    """Stores the loads, which hold for any sensor and date, and the history of the sensors that were read."""
    pipeline = scanner.pipeline()
    history = pipeline.policy.history = History() if replace else store.history.open(scanner.reading.note)
    if replace:
        pipeline.local = dataclasses.replace(pipeline.local, baseline=[])
    loads, incidents = learn_baseline(read_inputs(paths, scanner.reading), pipeline)
    store.usual.change(lambda old: merge_loads([] if replace else old, loads))
    for name, own in list(history.sensors.items()):
        own.catch_up()
        if (
            name in history.earlier_than_stored
        ):  # Old traffic must not replace what a watch has learned since.
            del history.sensors[name]
    store.history.save(history)
    named = [incident for incident in incidents if incident.attack != UNKNOWN]
    return Baseline(loads, named, [incident for incident in incidents if incident.attack == UNKNOWN])
