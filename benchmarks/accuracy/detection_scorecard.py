"""Detection and false alarms on the public recordings and logs."""

from ipaddress import ip_network

import numpy as np

from benchmarks.accuracy import recordings as recorded
from benchmarks.accuracy.detectors import FASTNETMON, WHOLE, describe, run_parts, scan_with_each
from benchmarks.accuracy.false_alarms import print_quiet
from benchmarks.accuracy.recordings import batches_of, packets_of
from benchmarks.processes import print_table
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading

UNLISTED_PORT = 40123
BACKGROUNDS = (
    "server/dns_auth_knot-live.pcap.gz",
    "web/cs458_browsing.pcap.gz",
    "apps/ndpi_gnutella.pcap.gz",
)


def _names_at(target, incidents):
    return {incident.attack for incident in incidents if incident.target == target}


def _covers(target, hosts):
    return any(ip_network(host).overlaps(ip_network(target)) for host in hosts)


def _listed(recording, incidents):
    names = [
        found.attack + (f" at {found.target}" if found.target != recording.target else "")
        for found in incidents
    ]
    return ", ".join(names) or "nothing"


def attacks(options):
    rows, empty = [], 0
    for recording in recorded.attack_recordings(options.data, left_out=()):
        outcomes, hosts = scan_with_each(batches_of(packets_of(recording.path)), options.variants)
        label = recording.attack + (" (not scored)" if recording.path.name in recorded.UNSCORED else "")
        given = [_listed(recording, outcome.incidents) for outcome in outcomes.values()]
        rows.append(
            [recording.name, label, *given, "over" if _covers(recording.target, hosts) else "nothing"]
        )
        empty += sum(incident.packets == 0 for incident in outcomes[WHOLE].incidents)
    print_table("Attack recordings", ["Recording", "Label", *options.variants, FASTNETMON], rows)
    print(f"\nIncidents with 0 packets: {empty}.")


def _tally(cases, variants):
    counts, over, faults = np.zeros((len(variants), 3), int), 0, set()
    for recording, packets in cases:
        outcomes, hosts = scan_with_each(batches_of(packets), variants)
        over += _covers(recording.target, hosts)
        for row, (variant, outcome) in zip(counts, outcomes.items(), strict=True):
            names = _names_at(recording.target, outcome.incidents)
            right, wrong = names & recording.right_names, names - recording.right_names - {"unknown"}
            row += bool(names), bool(right), bool(wrong)
            if variant == WHOLE and (wrong or not right):
                faults.add(f"{recording.name} ({', '.join(sorted(names)) or 'nothing'})")
    return [len(cases), *(" / ".join(map(str, row)) for row in counts), over, "; ".join(sorted(faults))]


def altered(options):
    plain = [(one, packets_of(one.path)) for one in recorded.attack_recordings(options.data)]
    backgrounds = [packets_of(options.data / "captures" / "benign" / name) for name in BACKGROUNDS]
    alterations = {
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
            for one, packets in plain
            if "amplification" in one.name
        ],
    }
    headers = ["Found / right name / wrong name", "Cases", *options.variants, FASTNETMON, "Not right"]
    rows = [[name, *_tally(cases, options.variants)] for name, cases in alterations.items()]
    print_table("Altered recordings", headers, rows)


def router(options):
    reading = Reading()
    batches = list(read_inputs([options.data / "logs" / "nfdump" / "backbone-sampled.nfcapd"], reading))
    outcomes, hosts = scan_with_each(batches, options.variants, reading.sensors)
    rows = [
        [variant, "; ".join(map(describe, outcome.incidents)) or "nothing", f"{outcome.judged:,}"]
        for variant, outcome in outcomes.items()
    ]
    rows.append([FASTNETMON, f"{len(hosts)} hosts over a threshold", ""])
    print_table("A minute of a real backbone", ["Detector", "Incidents", "Windows judged"], rows)


def benign(options):
    random = np.random.default_rng(options.seed)
    views = {
        "As recorded": batches_of,
        "Clients' direction only": lambda packets: batches_of(recorded.one_direction(packets, True)),
        "Servers' direction only": lambda packets: batches_of(recorded.one_direction(packets, False)),
        "Ten times faster": lambda packets: batches_of(recorded.stretched(packets, 0.1)),
        "Clients' direction only, ten times faster": lambda packets: batches_of(
            recorded.stretched(recorded.one_direction(packets, True), 0.1)
        ),
        "Sampled 1 in 100": lambda packets: batches_of(packets[random.random(len(packets)) < 0.01], 100),
    }
    captures = recorded.benign_captures(options.data)[:: round(1 / options.share)]

    def seen(view):
        return ((path.name, view(packets_of(path))) for path in captures)

    day = read_inputs([options.data / "logs" / "zeek" / "server-24h"], Reading())
    cases = [(name, seen(view)) for name, view in views.items()]
    cases.append(("A day of one server's Zeek log", [("server-24h", day)]))
    print_quiet(f"{len(captures)} real benign captures, and a log", cases, options.variants)


PARTS = {"attacks": attacks, "altered": altered, "router": router, "benign": benign}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
