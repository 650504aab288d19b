"""Times whole scans of simulated captures beside the C flow meters, which only build flows."""

import argparse
import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import FIRSTSEEN, apart, median, print_table, run, softflowd
from benchmarks.speed import capture_inputs as inputs
from firstseen.simulation.demo import demo_captures

NFSTREAM = "import sys, nfstream; sum(1 for _ in nfstream.NFStreamer(source=sys.argv[1], n_dissections=0))"
NFSTREAM_PACKETS = 200_000


def scan(path, repeats, expected):
    result = median(
        [FIRSTSEEN, "scan", path, "--format", "json", "--workspace", path.parent / "workspace"], repeats
    )
    names = {json.loads(line)["attack"] for line in result.output.splitlines()}
    if expected is not None and names != expected:
        raise SystemExit(f"the scan of {path.name} gave {names}, not {expected}")
    return result


def peers(path, repeats):
    (flows := path.parent / "nfcapd").mkdir(exist_ok=True)
    commands = (
        softflowd(path),
        ["nfpcapd", "-r", path.name, "-w", flows],
    )
    runs = [
        median(command, repeats, cwd=path.parent) if shutil.which(command[0]) else None
        for command in commands
    ]
    shutil.rmtree(flows)
    return runs


def row(name, shape, count, folder, repeats, expected):
    apart(inputs.write, path := folder / "input.pcap", shape, count)
    ours = scan(path, repeats, expected)
    theirs = [
        f"{peer.seconds:.1f} s ({peer.seconds / ours.seconds:.1f}x)" if peer else "not installed"
        for peer in peers(path, repeats)
    ]
    return [
        name,
        f"{count:,}",
        f"{ours.seconds:.2f} s",
        f"{ours.cpu_seconds:.1f} s",
        f"{ours.megabytes:.0f} MB",
        *theirs,
    ]


def start_up(folder):
    small = Path(shutil.copy(demo_captures()[0], folder))
    cold = run(
        [FIRSTSEEN, "scan", small, "--no-record"], env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    )
    yield "First run, which compiles", f"{cold.seconds:.1f} s"
    yield "The demo capture, recorded in a workspace", f"{scan(small, 5, None).seconds:.2f} s"


def nfstream(folder):
    for name, shape in (("Connections", inputs.connections), ("Flood", inputs.flood)):
        apart(inputs.write, path := folder / "part.pcap", shape, NFSTREAM_PACKETS)
        yield name, f"{NFSTREAM_PACKETS / run([sys.executable, '-c', NFSTREAM, path]).seconds:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packets", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    full, syn = options.packets, {"syn-flood"}
    cases = [
        ("Complete connections", inputs.connections, full, set()),
        ("Spoofed flood", inputs.flood, full, syn),
        ("Spoofed flood", inputs.flood, full // 10, syn),
        ("A million targets", inputs.many_targets, full // 4, syn),
    ]
    with TemporaryDirectory() as name:
        folder = Path(name)
        print_table("Start-up", ["", "Time"], start_up(folder))
        headers = ["Simulated capture", "Packets", "scan", "CPU", "Memory", "softflowd", "nfpcapd"]
        rows = (
            row(title, shape, count, folder, options.repeats, names) for title, shape, count, names in cases
        )
        print_table("Whole scans, and how many times as long the flow meters take", headers, rows)
        if find_spec("nfstream"):
            print_table(f"NFStream on {NFSTREAM_PACKETS:,} packets", ["", "Packets/s"], nfstream(folder))


if __name__ == "__main__":
    main()
