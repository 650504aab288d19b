"""False alarms on long healthy traffic: the lab, the World Cup's load, and a backbone."""

import numpy as np

from benchmarks.accuracy import recordings as recorded
from benchmarks.accuracy.detectors import run_parts
from benchmarks.accuracy.false_alarms import print_quiet
from benchmarks.accuracy.scenes import views, world_cup
from benchmarks.accuracy.scenes.backbone import ONE_IN, SAMPLES, Backbone
from benchmarks.accuracy.scenes.streams import in_time_order, take
from benchmarks.accuracy.scenes.views import View
from benchmarks.lab import plan

LAB_VIEWS = {
    "two-way": View(),
    "one-way": View(replies=False),
    "sampled 1 in 10": View(one_in=10),
    "one-way, sampled 1 in 10": View(replies=False, one_in=10),
    "log": View(logged=True),
}
WORLD_CUP_DAYS, WORLD_CUP_SAMPLING, RISE_SCALE = 4, 1000, 0.1
RISE_VIEWS = {name: LAB_VIEWS[name] for name in ("two-way", "one-way", "log")}


def _in_view(packets, view, random):
    packets = packets if view.replies else views.inbound(packets, str(plan.SERVERS))
    return views.batches(take(packets, random.integers(view.one_in, size=len(packets)) == 0), view)


def lab(options):
    recordings = {
        path.stem: in_time_order([recorded.packets_of(path)]) for path in sorted(options.lab.glob("*.pcap"))
    }
    if not recordings:
        print(f"\nThere are no recordings in {options.lab}. `make lab` makes them.")
        return
    # Alone, a recording tells the sensor less about its replies and its other targets.
    recordings["all together"] = in_time_order(list(recordings.values()))
    random = np.random.default_rng(options.seed)
    cases = (
        (name, ((service, _in_view(packets, view, random)) for service, packets in recordings.items()))
        for name, view in LAB_VIEWS.items()
    )
    print_quiet("The lab's real programs, each alone and all together", cases, options.variants)


def _crowd(requests, view, random):
    blocks = world_cup.packets(requests, view, random)
    return (
        views.batches(in_time_order(list(blocks)), view)
        if view.logged
        else views.metered(blocks, view.one_in)
    )


def crowds(options):
    path = options.data / "load" / "world-cup-1998.csv.gz"
    days = world_cup.busiest_days(path, max(round(WORLD_CUP_DAYS * options.share), 1))
    rises = {day: RISE_SCALE * world_cup.steepest_rise(requests) for day, requests in days.items()}
    whole = View(replies=False, one_in=WORLD_CUP_SAMPLING)
    runs = [(f"Whole days, one-way, sampled 1 in {WORLD_CUP_SAMPLING:,}", days, whole)]
    runs += [
        (f"Steepest half hours at a tenth of the load, {name}", rises, view)
        for name, view in RISE_VIEWS.items()
    ]
    random = np.random.default_rng(options.seed)
    cases = (
        (name, ((day, _crowd(requests, view, random)) for day, requests in loads.items()))
        for name, loads, view in runs
    )
    print_quiet(
        f"A simulated web service with the load of {len(days)} World Cup days", cases, options.variants
    )


def backbone(options):
    samples = round(SAMPLES * options.share)
    as_records = views.assembled(Backbone(options.seed).records(samples))
    as_packets = views.metered(Backbone(options.seed + 1).packets(samples // 10), ONE_IN)
    cases = [
        (f"{samples:,} samples in flow records", [("records", as_records)]),
        (f"{samples // 10:,} samples as packets", [("packets", as_packets)]),
    ]
    print_quiet("A simulated one-way backbone with 300,000 targets", cases, options.variants)


PARTS = {"lab": lab, "crowds": crowds, "backbone": backbone}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
