"""Times whole scans of a simulated backbone's sFlow and IPFIX, beside pmacct adding up each target's traffic.

pmacct spends most of its wall time waiting, so its user CPU time stands for it. Its run counts only if
it added up every record. The last column leaves out the socket and the detection.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import FIRSTSEEN, apart, median, print_table
from benchmarks.speed.backbone_inputs import write_ipfix, write_sflow
from firstseen.flows.schema import SECOND
from firstseen.sources.exports.collector import Collector
from firstseen.sources.reading import Reading

INPUTS = {"sFlow": (write_sflow, "sfacctd"), "IPFIX": (write_ipfix, "nfacctd")}
_PMACCT_SETTINGS = """
pcap_savefile: {capture}
plugins: print
aggregate: dst_host
plugin_pipe_size: 400000000
plugin_buffer_size: 100000
print_cache_entries: 100003
print_refresh_time: 3600
print_output: csv
print_output_file: {output}
print_output_file_append: true
"""


def pmacct_seconds(program: str, capture: Path, count: int) -> float | None:
    """None if it is not installed, or lost records."""
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        return None
    settings, output = capture.with_suffix(".conf"), capture.with_suffix(".csv")
    output.unlink(missing_ok=True)
    settings.write_text(_PMACCT_SETTINGS.format(capture=capture, output=output))
    before = os.times().children_user
    subprocess.run([path, "-f", settings], capture_output=True, check=True, timeout=900)
    seconds = os.times().children_user - before
    rows = [line.split(",") for line in output.read_text().splitlines()] if output.exists() else []
    return seconds if sum(int(row[1]) for row in rows if row[1].isdigit()) == count else None


def live_rate(capture: Path, count: int) -> float:
    """Records for each second of CPU time, when datagrams come one by one and are flushed as a watch does."""
    data, at, arrivals = capture.read_bytes(), 24, []
    while at < len(data):
        seconds, fraction, size = (int.from_bytes(data[at + n : at + n + 4], "little") for n in (0, 4, 8))
        arrivals.append(
            (data[at + 58 : at + 16 + size], f"192.0.2.{data[at + 45]}", seconds * SECOND + fraction)
        )
        at += 16 + size
    # These hold a tenth of a second at 500,000 records a second.
    step = max(len(arrivals) * 50_000 // count, 1)
    collector, began = Collector(Reading(live=True)), 0.0
    for first in range(0, len(arrivals), step):
        began = time.process_time() if first == step else began  # The first step loads compiled code.
        for arrival in arrivals[first : first + step]:
            collector.decode(*arrival)
        collector.flush(arrival[2])
    return count * (1 - step / len(arrivals)) / (time.process_time() - began)


def measure(name: str, count: int, targets: int, repeats: int) -> list[str]:
    write, peer = INPUTS[name]
    with TemporaryDirectory() as folder:
        capture = Path(folder, "exports.pcap")
        apart(write, capture, count, targets)
        command = [FIRSTSEEN, "scan", capture, "--format", "json", "--no-record"]
        ours = median(command, repeats)
        if "syn-flood" not in [json.loads(line)["attack"] for line in ours.output.splitlines()]:
            raise SystemExit(f"the scan of {name} missed its flood")
        theirs = [seconds for _ in range(repeats) if (seconds := pmacct_seconds(peer, capture, count))]
        live = apart(live_rate, capture, count)
    compared = ["no whole run", ""]
    if theirs:
        compared = [f"{statistics.median(theirs):.1f}", f"{statistics.median(theirs) / ours.seconds:.1f}"]
    figures = f"{ours.seconds:.1f}", f"{ours.cpu_seconds:.1f}", f"{ours.megabytes:.0f}"
    return [name, *figures, *compared, f"{round(live, -4):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3_000_000)
    parser.add_argument("--targets", type=int, default=300_000)
    parser.add_argument("--repeats", type=int, default=3, help="the median run counts")
    arguments = parser.parse_args()
    print_table(
        f"Scanning {arguments.samples:,} simulated samples with {arguments.targets:,} targets",
        ["Input", "Scan, s", "CPU, s", "MB", "pmacct, s", "Times as fast", "Live decoding, records/s"],
        (measure(name, arguments.samples, arguments.targets, arguments.repeats) for name in INPUTS),
    )


if __name__ == "__main__":
    main()
