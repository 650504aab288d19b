"""Whether the same traffic gives the same incidents through every sensor, on public recordings and logs.

Run `python -m benchmarks.accuracy.sensors_scorecard --data DIR`.
It needs softflowd, nfdump, argus and tshark.
"""

import argparse
import csv
import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy import second_opinions, sensors
from benchmarks.processes import print_table
from firstseen.detection.builtin import builtin_model
from firstseen.errors import InputError
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline, run
from firstseen.sources.inputs import list_files, read_inputs
from firstseen.sources.reading import Reading

Row = tuple[str, str, str, list[str]]
"""What is checked, the result, the target, and the cases that differ."""

LARGE_FLOOD_PACKETS = 10_000
ONE_IN = 100
SAMPLERS = {
    "sFlow": lambda pcap, folder: sensors.sflow_agent(pcap, folder, ONE_IN),
    "softflowd v9": lambda pcap, folder: sensors.softflowd(pcap, folder, 9, ONE_IN),
}


def scan(path: Path) -> list[Incident]:
    reading = Reading()
    return run(Pipeline(builtin_model(), reading.sensors), read_inputs([path], reading))


def _largest(incidents: list[Incident]) -> Incident | None:
    return max(incidents, key=lambda incident: incident.packets, default=None)


def _named(incidents: list[Incident]) -> set[tuple[str, str]]:
    return {(incident.attack, incident.target) for incident in incidents}


def _listed(incidents: list[Incident]) -> str:
    return " and ".join(sorted({incident.attack for incident in incidents})) or "nothing"


def _share(misses: list[str], total: int) -> str:
    return f"{total - len(misses)} of {total} ({1 - len(misses) / max(total, 1):.0%})"


def _sampled_miss(truth: Incident, incidents: list[Incident]) -> str | None:
    found = [incident for incident in incidents if incident.target == truth.target]
    ratio = sum(incident.packets for incident in found) / truth.packets
    return None if abs(ratio - 1) <= 0.2 else f"{ratio:.2f} of the packets" if found else "not found"


def attacks(folder: Path) -> Iterator[Row]:
    with (folder / "labels.tsv").open() as labels:
        files = [row["file"] for row in csv.DictReader(labels, delimiter="\t") if row["attack"] != "other"]
    misses, sampled_misses, renamed, floods = defaultdict(list), defaultdict(list), defaultdict(list), 0
    for file in files:
        name, truth = file.split(".")[0], scan(folder / file)
        main = _largest(truth)
        is_large = main and main.attack != "port-scan" and main.packets >= LARGE_FLOOD_PACKETS
        floods += bool(is_large)
        with TemporaryDirectory() as work:
            pcap = sensors.plain_pcap(folder / file, Path(work))
            for sensor, report in sensors.SENSORS.items():
                seen = scan(report(pcap, Path(work)))
                if (main.attack, main.target) not in _named(seen) if main else seen:
                    misses[sensor].append(f"{name} ({_listed(seen)})")
            for sensor, report in SAMPLERS.items() if is_large else ():
                seen = scan(report(pcap, Path(work)))
                if miss := _sampled_miss(main, seen):
                    sampled_misses[sensor].append(f"{name} ({miss})")
                if (main.attack, main.target) not in _named(seen):
                    renamed[sensor].append(f"{name} ({_listed(seen)})")
    for sensor in sensors.SENSORS:
        check = f"{sensor}: recordings with the capture's name and target"
        yield check, _share(misses[sensor], len(files)), "90%", misses[sensor]
    for sensor in SAMPLERS:
        check = f"{sensor} at 1 in {ONE_IN}: large floods"
        yield (
            f"{check} found, packets within 20%",
            _share(sampled_misses[sensor], floods),
            "all",
            sampled_misses[sensor],
        )
        yield f"{check} with the capture's name", _share(renamed[sensor], floods), "", renamed[sensor]


def benign(folder: Path) -> Iterator[Row]:
    captures, alarms, read = list_files([folder]), defaultdict(list), Counter()

    def reports(capture: Path, work: Path) -> dict[str, Path]:
        work.mkdir()
        pcap = sensors.plain_pcap(capture, work)
        return {sensor: report(pcap, work) for sensor, report in sensors.SENSORS.items()}

    # The tools spend most of their time asleep, so many run at once.
    with TemporaryDirectory() as work, ThreadPoolExecutor(6) as threads:
        folders = [Path(work, str(number)) for number in range(len(captures))]
        for capture, paths in zip(captures, threads.map(reports, captures, folders), strict=True):
            for sensor, path in paths.items():
                try:
                    seen, read[sensor] = scan(path), read[sensor] + 1
                except InputError:  # The tool reported no flow, as for a link type that it does not know.
                    continue
                alarms[sensor] += [f"{capture.name.split('.')[0]} ({_listed(seen)})"] if seen else []
    for sensor in sensors.SENSORS:
        check = f"{sensor}: benign captures that stay quiet, of those that it can read"
        yield check, _share(alarms[sensor], read[sensor]), "all", alarms[sensor]


def decoding(logs: Path) -> Iterator[Row]:
    differing, compared = [], 0
    for name, captures in second_opinions.export_sets(logs / "export").items():
        if theirs := second_opinions.tshark(captures, "sflow" if "sflow" in name else "cflow"):
            compared += 1
            differing += [name] if second_opinions.ours(captures, scaled=False) != theirs else []
    yield (
        "Export captures whose packets and bytes equal tshark's",
        _share(differing, compared),
        "all",
        differing,
    )
    pairs = {
        path.with_name(path.name.replace(".expected.json", ".pcap")): second_opinions.pmacct(path)
        for path in (logs / "export").glob("*.expected.json")
    }
    pairs |= {path: second_opinions.nfdump(path) for path in (logs / "nfdump").glob("*.nfcapd")}
    differing = [path.name for path, theirs in pairs.items() if second_opinions.ours([path], True) != theirs]
    yield (
        "Files whose packets and bytes equal pmacct's or nfdump's",
        _share(differing, len(pairs)),
        "all",
        differing,
    )


def _text(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")


def _rows_in(path: Path) -> int:
    if path.suffix == ".nfcapd":
        return len(second_opinions.nfdump_records(path))
    if (text := _text(path)).startswith("["):
        return len(json.loads(text))
    return len(re.findall(r"(?m)^\s*(?!#|ts,|StartTime,)\S", text.partition("Summary\n")[0]))


def accounting(logs: Path) -> Iterator[Row]:
    files = list_files([logs / name for name in ("zeek", "suricata", "argus", "nfdump")])
    wrong, total = [], 0
    for path in files:
        reading = Reading()
        used = sum(len(batch.flows) for batch in read_inputs([path], reading)) + reading.joined
        total += (rows := _rows_in(path))
        wrong += [path.name] if not rows == reading.rows == used + reading.skipped.total() else []
    yield (
        f"Logs whose rows ({total:,}) are all used or counted as skipped",
        _share(wrong, len(files)),
        "all",
        wrong,
    )


def zeek(folder: Path) -> Iterator[Row]:
    incidents = scan(folder / "server-24h")
    others = [
        f"{incident.attack} at {incident.start:%H:%M}"
        for incident in incidents
        if incident.attack != "port-scan"
    ]
    result = f"{len(others)}, beside {len(incidents) - len(others)} port scans"
    yield "A day of one server: incidents other than port-scan", result, "0", others

    log = next(folder.glob("iot23_34-1*"))
    incidents = scan(log)
    rows = [line.split("\t") for line in _text(log).splitlines() if "DDoS" in line]
    inside = sum(
        any(
            incident.start.timestamp() <= float(row[0]) <= incident.end.timestamp()
            and ip_address(row[4]) in ip_network(incident.target)
            and row[2] in incident.top_sources
            for incident in incidents
        )
        for row in rows
    )
    result = f"{inside:,} of {len(rows):,} ({inside / len(rows):.1%})"
    found = [f"found: {attack} on {target}" for attack, target in sorted(_named(incidents))]
    yield "IoT-23 34-1: DDoS rows inside an incident that names their sender", result, "", found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parts = {
        "attacks": (attacks, "captures/attacks"),
        "benign": (benign, "captures/benign"),
        "decoding": (decoding, "logs"),
        "accounting": (accounting, "logs"),
        "zeek": (zeek, "logs/zeek"),
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    rows = (
        (check, result, target, "; ".join(cases))
        for part, folder in map(parts.get, arguments.only)
        for check, result, target, cases in part(arguments.data.resolve() / folder)
    )
    print_table("Flow sensors, on public recordings and logs", ["Check", "Result", "Target", "Cases"], rows)


if __name__ == "__main__":
    main()
