"""False alarms and detection on fresh simulated scenarios. These figures say nothing of real traffic."""

import argparse
from collections import Counter
from itertools import count, islice

import numpy as np

from benchmarks.accuracy.counter import count_alerts
from benchmarks.processes import print_table
from firstseen.cohorts.floors import floor_multiple
from firstseen.detection.builtin import builtin_model
from firstseen.detection.judging import judge
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.flows.schema import SECOND
from firstseen.incidents.tracker import Tracker
from firstseen.simulation.dice import is_hostile
from firstseen.simulation.examples import plan, windows_of
from firstseen.simulation.scenarios import ATTACKS, HEALTHY, simulate
from firstseen.simulation.training import simulate_rows, train_traffic_model
from firstseen.simulation.views import VIEWS, View

FOLDS = 6
STUDY_SHARE = 1 / 3
"""Models that leave kinds out are trained on this share of the scenarios, to save time."""
FRESH_SEED = 2
"""Training uses seed 0, and settings were chosen on seed 1."""
LARGE_PPS, LARGE_SECONDS = 100_000, 4


def outcome(scenario, detector):
    """The names of the incidents, and whether any of the attack was over a floor."""
    tracker, visible = Tracker(), False
    for windows in windows_of(scenario):
        tracker.add(judge(windows, detector, Limits(LocalKnowledge())))
        judged = windows[floor_multiple(windows.windows) >= 1]
        visible |= bool(is_hostile(judged[:50].samples()["src_low"][:, :3]).all(axis=1).any())
    return {found.main.name for found in tracker.close(None)}, visible


def alarm_rates(kinds, each, detector, seed=FRESH_SEED):
    """Counts, by (kind, view), of scenarios, of those that alert, and of those on which the counter does."""
    cases, alarms, counted = Counter(), Counter(), Counter()
    for kind, view, numbers in plan(kinds, each, seed):
        scenario = simulate(kind, view, numbers)
        cases[kind, view] += 1
        alarms[kind, view] += bool(outcome(scenario, detector)[0])
        counted[kind, view] += bool(count_alerts(scenario.flows))
    return cases, alarms, counted


def share(part, cases, view):
    total = sum(number for key, number in cases.items() if key[1] == view)
    return f"{sum(number for key, number in part.items() if key[1] == view) / total:.1%}"


def healthy(each, seed):
    cases, alarms, counted = alarm_rates(list(HEALTHY), each, builtin_model(), seed)
    rows = [
        [view, cases.total() // len(VIEWS), share(alarms, cases, view), share(counted, cases, view)]
        for view in VIEWS
    ]
    print_table("Simulated healthy scenarios that alert", ["View", "Scenarios", "firstseen", "Counter"], rows)
    print(
        "\nAlarms: "
        + (", ".join(f"{kind} {view} {number}" for (kind, view), number in (+alarms).most_common()) or "none")
    )


def attacks(each, seed):
    rows = []
    for kind in ATTACKS:
        results = {view: [] for view in VIEWS}
        for _, view, numbers in plan([kind], each, seed):
            names, visible = outcome(simulate(kind, view, numbers), builtin_model())
            results[view] += [names] * visible
        cells = [
            f"{sum(map(bool, given))} / {sum(kind in names for names in given)} / {len(given)}"
            for given in results.values()
        ]
        rows.append([kind, *cells])
    print_table("Simulated attacks over a floor: found / named / scenarios", ["Attack", *VIEWS], rows)


def _is_large(scenario):
    flows = scenario.flows
    flows = flows[is_hostile(flows["src_low"])] if scenario.kind in ATTACKS else flows
    seconds = np.ptp(flows["start"]) / SECOND if len(flows) else 0
    packets = flows["src_packets"] @ flows["sampling"].astype(float)
    return seconds >= LARGE_SECONDS and packets >= LARGE_PPS * seconds


def _large_outcomes(kinds, one_in, cases, seed):
    """The kinds take turns, seen both ways and one way. Small scenarios are passed over."""
    drawn = (
        simulate(kind, View(one_way=turn % 2 == 1, sampling=one_in), (seed, one_in, turn, number))
        for turn in count()
        for number, kind in enumerate(kinds)
    )
    return [(one.kind, outcome(one, builtin_model())[0]) for one in islice(filter(_is_large, drawn), cases)]


def heavily_sampled(cases, seed):
    floods, rows = [kind for kind, attack in ATTACKS.items() if attack.sampled_states is None], []
    floods.remove("port-scan")
    for one_in in (1000, 4096):
        attacked = _large_outcomes(floods, one_in, cases, seed)
        served = _large_outcomes(list(HEALTHY), one_in, cases, seed)
        found, named = (
            sum(bool(names) for _, names in attacked),
            sum(kind in names for kind, names in attacked),
        )
        rows.append([f"1 in {one_in:,}", cases, found, named, sum(bool(names) for _, names in served)])
    print_table(
        f"Simulated floods and healthy servers of {LARGE_PPS:,} packets/s or more",
        ["Sampling", "Scenarios of each", "Floods found", "Floods named", "Healthy servers that alert"],
        rows,
    )


def left_out(each, simulated):
    """Each healthy kind is left out once, together with three others that are unlike it."""
    rows, totals = [], (Counter(), Counter())
    for kinds in (list(HEALTHY)[fold::FOLDS] for fold in range(FOLDS)):
        detector = train_traffic_model(simulated.without(kinds))
        for kind in kinds:
            cases, alarms, _ = alarm_rates([kind], each, detector)
            rows.append([kind, *(share(alarms, cases, view) for view in VIEWS)])
            totals[0].update(alarms)
            totals[1].update(cases)
    rows.append(["**all**", *(share(*totals, view) for view in VIEWS)])
    title = "Simulated healthy scenarios that alert when their kind is left out of training"
    print_table(title, ["Kind", *VIEWS], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=200, help="scenarios of each healthy kind")
    parser.add_argument("--seed", type=int, default=FRESH_SEED)
    parser.add_argument("--left-out", action="store_true", help="also train without each healthy kind")
    options = parser.parse_args()
    healthy(options.each, options.seed)
    attacks(options.each // 2, options.seed)
    heavily_sampled(options.each, options.seed)
    if options.left_out:
        left_out(options.each // 2, simulate_rows(STUDY_SHARE))
