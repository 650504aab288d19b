"""Runs one scene as a watch would, and says what became of it.

python -m benchmarks.accuracy.trial dns-queries/one-way/0
"""

import argparse
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import detectors
from benchmarks.accuracy.scenes import views
from benchmarks.accuracy.scenes.scene import BEGIN, END, make_scene
from benchmarks.accuracy.scenes.streams import MIDNIGHT
from firstseen.flows.schema import SECOND

EVIDENCE_PACKETS, PROMPT_SECONDS = 50, 5
_LATE_STEP_SECONDS = 10


class Trial(NamedTuple):
    incidents: list
    """Those that cover the flood's target while it lasts."""
    false_alarms: list
    delay: float | None
    """Seconds from the flood's 50th observed packet to an open incident. None if there was none."""
    held: float
    """The largest incident's packets, as a share of the flood's."""
    wrong_names: set
    judged: int

    @property
    def prompt(self):
        return self.delay is not None and self.delay <= PROMPT_SECONDS


def _clock(deadline):
    """Each second from the flood's beginning to the deadline, and then longer steps, which cost less."""
    last = min(max(deadline // SECOND + 1 - MIDNIGHT, BEGIN), END)
    seconds = np.union1d(np.arange(BEGIN, last + 1), np.arange(END, last, -_LATE_STEP_SECONDS))
    return (MIDNIGHT + seconds) * SECOND


def _ticks(scene, times):
    """Each time, and the batches that have come since the one before."""
    if scene.view.logged:
        # A router exports a flow up to a minute late. That delay is the router's, and is left out.
        yield times[0], list(views.batches(scene.packets, scene.view))
        yield from ((time, []) for time in times[1:])
        return
    meter = views.new_meter(scene.view.one_in)
    parts = np.split(scene.packets, np.searchsorted(scene.packets["time"], times[:-1]))
    for time, packets in zip(times, parts, strict=True):
        yield time, [*meter.feed(packets, int(time)), *(meter.finish() if time == times[-1] else ())]


def run_trial(scene, variant):
    def is_the_flood(incident):
        covers = ip_network(incident.target).overlaps(ip_network(scene.addresses.target))
        return len(scene.flood) > 0 and covers and incident.end.timestamp() > MIDNIGHT + BEGIN

    pipeline, incidents, opened = detectors.new_pipeline(variant), [], None
    evident = scene.flood[:EVIDENCE_PACKETS].max(initial=0)
    for time, batches in _ticks(scene, _clock(evident + PROMPT_SECONDS * SECOND)):
        for batch in batches:
            incidents += pipeline.feed(batch)
        if scene.view.logged:
            incidents += pipeline.advance(int(time))
        if opened is None and len(scene.flood) and any(map(is_the_flood, pipeline.open_incidents())):
            opened = time
    outcome = detectors.Outcome(incidents + pipeline.finish(), pipeline.judged)

    found = [incident for incident in outcome.incidents if is_the_flood(incident)]
    held = max((incident.packets for incident in found), default=0) / scene.view.one_in
    return Trial(
        found,
        [incident for incident in outcome.attacks if not is_the_flood(incident)],
        None if opened is None else max(opened - evident, 0) / SECOND,
        held / max(len(scene.flood), 1),
        {incident.attack for incident in found} - {*scene.names, "unknown"},
        outcome.judged,
    )


def print_trial(scene, variant):
    trial = run_trial(scene, variant)
    result = "no flood found" if trial.delay is None else f"found within {trial.delay:.1f} s"
    result = f"{result}, {trial.held:.0%} held" if len(scene.flood) else "healthy"
    print(f"\n{variant}: {result}, {len(trial.false_alarms)} false alarms, {trial.judged} windows judged")
    for incident in trial.incidents + trial.false_alarms:
        start, end = (time.timestamp() - MIDNIGHT for time in (incident.start, incident.end))
        print(f"  {detectors.describe(incident)}, {start:.0f} to {end:.0f} s, {incident.packets:,} packets")
        print("".join(f"    {reason}\n" for reason in incident.reasons), end="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", help="KIND/VIEW/DRAW, as a scorecard prints it")
    parser.add_argument("--seed", type=int, default=detectors.TUNING_SEED)
    options = parser.parse_args()
    chosen = make_scene(options.scene, options.seed)
    print(f"{chosen.description}, from {BEGIN} to {END} s")
    for name in detectors.VARIANTS:
        print_trial(chosen, name)
