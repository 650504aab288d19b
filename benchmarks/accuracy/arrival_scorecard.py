"""Whether judging flow records on arrival gives the incidents that a scan of the same records gives.

The scenes are simulated, and their records reach a whole watch when a router's timeouts would export them.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.accuracy import detectors
from benchmarks.accuracy.scenes import views
from benchmarks.accuracy.scenes.events import EVENTS
from benchmarks.accuracy.scenes.floods import FLOODS
from benchmarks.accuracy.scenes.scene import make_scene
from benchmarks.processes import print_table
from benchmarks.speed.service_stepping import stepped
from firstseen.detection.builtin import builtin_model
from firstseen.flows.schema import SECOND, FlowBatch, join_records
from firstseen.pipeline import Pipeline, run

STEP_SECONDS = 2


def watched(flows):
    exported = np.minimum(flows["end"] + views.IDLE_TIMEOUT, flows["start"] + views.ACTIVE_TIMEOUT)
    steps, events = (np.maximum(exported, flows["end"]) - exported.min()) // (STEP_SECONDS * SECOND), []
    with TemporaryDirectory() as folder, stepped(events.append, lambda text: None, folder) as watch:
        for step in np.unique(steps).tolist():
            watch.now = step * STEP_SECONDS
            watch.give("router", flows[steps == step])
            watch.look()
        watch.stop()
    return list({event.subject: event.incident for event in events if hasattr(event, "incident")}.values())


def rows(kinds, seed):
    for kind in kinds:
        scene = make_scene(f"{kind}/log/0", seed)
        flows = join_records([batch.flows for batch in views.batches(scene.packets, scene.view)])
        scanned = run(Pipeline(builtin_model(), ["router"]), [FlowBatch(flows)])
        described = (
            "; ".join(f"{it.attack} on {it.target} by {it.decided_by}, {it.packets:,}" for it in found)
            for found in (scanned, watched(flows))
        )
        yield kind, *(text or "nothing" for text in described)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*EVENTS, *FLOODS])
    parser.add_argument("--seed", type=int, default=detectors.TUNING_SEED)
    options = parser.parse_args()
    print_table("Incidents and their packets", ["Scene", "Scan", "Watch"], rows(options.kinds, options.seed))


if __name__ == "__main__":
    main()
