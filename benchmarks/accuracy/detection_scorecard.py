"""Detection and false alarms on the public recordings, beside the counter baseline."""

from ipaddress import ip_network

import numpy as np

from benchmarks.accuracy import recordings as recorded
from benchmarks.accuracy.counter import count_alerts
from benchmarks.accuracy.recordings import packets_of
from benchmarks.processes import print_table
from firstseen.flows.schema import FLOW

UNLISTED_PORT = 40123
BACKGROUNDS = (
    "server/dns_auth_knot-live.pcap.gz",
    "web/cs458_browsing.pcap.gz",
    "apps/ndpi_gnutella.pcap.gz",
)


def counter(packets, sampling=1):
    batches = recorded.batches_of(packets, sampling)
    return count_alerts(np.concatenate([np.zeros(0, FLOW), *(batch.flows for batch in batches)]))


def names_at(target, incidents):
    return {incident.attack for incident in incidents if incident.target == target}


def counter_names(target, packets):
    """The counter knows no prefixes, so an address inside the target will do."""
    return {
        alert.attack for alert in counter(packets) if ip_network(alert.target).overlaps(ip_network(target))
    }


def tally(cases):
    """Found, rightly named and wrongly named, for firstseen and then for the counter."""
    columns = []
    for names in (
        lambda one, packets: names_at(one.target, recorded.scan(packets)),
        lambda one, packets: counter_names(one.target, packets),
    ):
        results = [(one, names(one, packets)) for one, packets in cases]
        found = sum(bool(given) for _, given in results)
        right = sum(bool(given & one.right_names) for one, given in results)
        wrong = sum(bool(given - one.right_names - {"unknown"}) for one, given in results)
        columns += [found, right, wrong]
    return [len(cases), *columns]


def attacks(data):
    recordings = recorded.attack_recordings(data)
    plain = [(one, packets_of(one.path)) for one in recordings]
    rows = []
    for one, packets in plain:
        given = ", ".join(f"{found.attack} at {found.target}" for found in recorded.scan(packets))
        rows.append(
            [
                one.name,
                one.attack,
                given or "nothing",
                ", ".join(sorted(counter_names(one.target, packets))) or "nothing",
            ]
        )
    print_table(
        "Attack recordings (seen during design)", ["Recording", "Label", "firstseen", "Counter"], rows
    )

    backgrounds = [packets_of(data / "captures" / "benign" / name) for name in BACKGROUNDS]
    reflections = [(one, packets) for one, packets in plain if "amplification" in one.name]
    variants = {
        "As recorded": plain,
        "Laid over each of three benign captures": [
            (one, recorded.laid_over(packets, benign, one.target))
            for one, packets in plain
            for benign in backgrounds
        ],
        "Ten times as long, if 100 packets/s remain": [
            (one, recorded.stretched(packets, 10))
            for one, packets in plain
            if len(packets) >= 1000 * recorded.seconds_of(packets)
        ],
        "Reflections from an unlisted port (right is unknown)": [
            (one._replace(attack="unknown"), recorded.from_other_port(packets, UNLISTED_PORT))
            for one, packets in reflections
        ],
    }
    headers = ["", "Cases", "Found", "Right name", "Wrong name", "Counter: found", "right", "wrong"]
    print_table("Altered recordings", headers, [[name, *tally(cases)] for name, cases in variants.items()])


def benign(data):
    random = np.random.default_rng(0)
    views = {
        "As recorded": lambda packets: (packets, 1),
        "Clients' direction only": lambda packets: (recorded.one_direction(packets, True), 1),
        "Servers' direction only": lambda packets: (recorded.one_direction(packets, False), 1),
        "Ten times faster": lambda packets: (recorded.stretched(packets, 0.1), 1),
        "Clients' direction only, ten times faster": lambda packets: (
            recorded.stretched(recorded.one_direction(packets, True), 0.1),
            1,
        ),
        "Sampled 1 in 100": lambda packets: (packets[random.random(len(packets)) < 0.01], 100),
    }
    captures, rows = recorded.benign_captures(data), []
    for name, view in views.items():
        seen = {path.name: view(packets_of(path)) for path in captures}
        alarms = [
            [
                capture
                for capture, case in seen.items()
                if any(found.attack != "port-scan" for found in detect(*case))
            ]
            for detect in (recorded.scan, counter)
        ]
        rows.append([name, len(captures), " ".join([str(len(alarms[0])), *alarms[0]]), len(alarms[1])])
    title = "Benign captures with an incident other than port-scan (seen during design)"
    print_table(title, ["View", "Captures", "firstseen", "Counter"], rows)


if __name__ == "__main__":
    folder = recorded.data_folder(__doc__)
    attacks(folder)
    benign(folder)
