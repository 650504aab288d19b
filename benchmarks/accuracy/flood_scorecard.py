"""Floods and healthy events from a generator that shares no scene with the training simulator."""

import itertools
import random
from collections import defaultdict

from benchmarks.accuracy.detectors import FASTNETMON, WHOLE, describe, scorecard_parser
from benchmarks.accuracy.fastnetmon import hosts_over
from benchmarks.accuracy.scenes import views
from benchmarks.accuracy.scenes.events import EVENTS
from benchmarks.accuracy.scenes.floods import FEW_ANSWERED_FLOWS, FLOODS
from benchmarks.accuracy.scenes.scene import BEGIN, END, LEAST_PPS, make_scene, sweep_id
from benchmarks.accuracy.scenes.views import VIEW_NAMES
from benchmarks.accuracy.trial import EVIDENCE_PACKETS, run_trial
from benchmarks.processes import print_table

FLOOD_DRAWS, RANDOM_DRAWS, EVENT_DRAWS = 2, 20, 3
ENOUGH_HELD = 0.9
SWEEP_RATES = {"10 Mbit/s": 1e7, "100 Mbit/s": 1e8, "1 Gbit/s": 1e9, "10 Gbit/s": 1e10, "100 Gbit/s": 1e11}
SWEEP_SIZES, SWEEP_SENDERS, SWEEP_SAMPLING = (64, 1200), (1, 3000, 0), (1, 100, 1000, 16384)
MOST_SAMPLES_PER_SECOND = 13_000


def _chosen(ids, options):
    kept = set(random.Random(options.seed).sample(ids, max(round(len(ids) * options.share), 1)))
    return [scene_id for scene_id in ids if scene_id in kept]


def _ids(kinds, draws, options):
    return _chosen(
        ["/".join(map(str, parts)) for parts in itertools.product(kinds, VIEW_NAMES, range(draws))], options
    )


def _run(ids, options):
    """For each detector, each scene's trial. For FastNetMon's thresholds, whether a host went over them."""
    results = defaultdict(dict)
    for scene_id in ids:
        scene = make_scene(scene_id, options.seed)
        for variant in options.variants:
            results[variant][scene_id] = run_trial(scene, variant)
        results[FASTNETMON][scene_id] = bool(hosts_over(views.batches(scene.packets, scene.view)))
    return results


def _by_view(trials):
    for view in (*VIEW_NAMES, "all"):
        chosen = [trial for scene_id, trial in trials.items() if view in ("all", scene_id.split("/")[1])]
        yield chosen


def _share(flags):
    return f"{sum(flags)} of {len(flags)}"


def _faults(trial):
    if not trial.incidents:
        yield "missed"
    elif not trial.prompt:
        yield "found only at the end" if trial.delay is None else f"late, within {trial.delay:.1f} s"
    if trial.incidents and trial.held < ENOUGH_HELD:
        yield f"holds {trial.held:.0%}"
    yield from (f"called {name}" for name in sorted(trial.wrong_names))
    yield from (f"false {describe(incident)}" for incident in trial.false_alarms)


def _print_faults(title, faults):
    if rows := [[f"`{scene_id}`", "; ".join(found)] for scene_id, found in faults.items() if found]:
        print_table(title, ["Scene", "What went wrong"], rows)


def _score_floods(title, kinds, draws, options):
    results = _run(_ids(kinds, draws, options), options)
    rows = []
    for variant in options.variants:
        found = [trial for trial in results[variant].values() if trial.incidents]
        rows.append(
            [
                variant,
                *(_share([trial.prompt for trial in trials]) for trials in _by_view(results[variant])),
                len(found),
                sum(trial.held >= ENOUGH_HELD for trial in found),
                sum(bool(trial.wrong_names) for trial in found),
            ]
        )
    over = results[FASTNETMON]
    rows.append([FASTNETMON, *map(_share, _by_view(over)), sum(over.values()), "", ""])
    headers = ["Found within 5 s", *VIEW_NAMES, "all", "Found at all", "90% held", "Wrong name"]
    print_table(title, headers, rows)
    faults = {scene_id: list(_faults(trial)) for scene_id, trial in results[WHOLE].items()}
    _print_faults(f"{title}: faults", faults)


def floods(options):
    _score_floods("Generated floods with a signature", FLOODS, FLOOD_DRAWS, options)


def drawn(options):
    _score_floods("Floods drawn at random", ["random"], RANDOM_DRAWS, options)


def few(options):
    _score_floods("Generated floods on a few answered flows", FEW_ANSWERED_FLOWS, FLOOD_DRAWS, options)


def events(options):
    results = _run(_ids(EVENTS, EVENT_DRAWS, options), options)
    rows = [
        [
            variant,
            *(
                _share([bool(trial.false_alarms) for trial in trials])
                for trials in _by_view(results[variant])
            ),
            f"{sum(trial.judged for trial in results[variant].values()):,}",
        ]
        for variant in options.variants
    ]
    rows.append([FASTNETMON, *map(_share, _by_view(results[FASTNETMON])), ""])
    print_table(
        "Generated healthy events", ["With a false alarm", *VIEW_NAMES, "all", "Windows judged"], rows
    )
    faults = {key: sorted(set(map(describe, trial.false_alarms))) for key, trial in results[WHOLE].items()}
    _print_faults("Generated healthy events: false alarms", faults)


def sweep(options):
    """Leaves out what gives a sensor too few samples to judge, or more than it would export."""
    cells = defaultdict(list)
    for (name, rate), size, senders, one_in in itertools.product(
        SWEEP_RATES.items(), SWEEP_SIZES, SWEEP_SENDERS, SWEEP_SAMPLING
    ):
        pps = rate / 8 / size
        if (
            pps >= LEAST_PPS
            and EVIDENCE_PACKETS / (END - BEGIN - 10) <= pps / one_in <= MOST_SAMPLES_PER_SECOND
        ):
            cells[name].append(sweep_id(rate, size, senders, one_in))
    results = _run(_chosen([scene_id for ids in cells.values() for scene_id in ids], options), options)
    rows = [
        [
            detector,
            *(
                _share(
                    [
                        trials[key] if detector == FASTNETMON else trials[key].prompt
                        for key in ids
                        if key in trials
                    ]
                )
                for ids in cells.values()
            ),
        ]
        for detector, trials in results.items()
    ]
    print_table("A sweep of UDP floods", ["Found within 5 s", *cells], rows)
    faults = {scene_id: list(_faults(trial)) for scene_id, trial in results[WHOLE].items()}
    _print_faults("Holes in the sweep, as sweep/BITS PER SECOND/BYTES/SENDERS/SAMPLING", faults)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (floods, drawn, few, events, sweep)}
    arguments = scorecard_parser(__doc__, list(parts)).parse_args()
    for part in arguments.only:
        parts[part](arguments)
