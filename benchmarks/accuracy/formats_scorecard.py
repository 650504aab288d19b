"""Packet counts against tshark's, and flows against the Zeek logs that lie beside the captures."""

import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from benchmarks.accuracy.recordings import data_folder
from benchmarks.processes import print_table
from firstseen.errors import InputError
from firstseen.flows.schema import CARRIER, FLOW
from firstseen.sources.captures.reader import COPIES
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading

_ENDS = ["src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port"]


def read(path):
    reading, batches = Reading(), [np.zeros(0, FLOW)]
    with suppress(InputError):  # Some of the files hold no IP packet.
        batches += [batch.flows for batch in read_inputs([path], reading, whole_flows=True)]
    flows = np.concatenate(batches)
    return flows[flows["marks"] & CARRIER == 0], reading


def tshark_counts(path):
    """Frames, and those of them that hold IP."""
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-e", "frame.protocols"]
    layers = [
        line.split(":")
        for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    ]
    return len(layers), sum("ip" in frame or "ipv6" in frame for frame in layers)


def packet_counts(captures):
    rows = []
    for path in captures:
        flows, reading = read(path)
        in_flows = int(flows["src_packets"].sum() + flows["dst_packets"].sum())
        ours = reading.packets, in_flows + reading.skipped[COPIES]
        if ours != (theirs := tshark_counts(path)):
            rows.append([path.name, *ours, *theirs, "; ".join(reading.skipped)])
    headers = ["Capture", "Frames", "Packets in flows, and copies", "tshark: frames", "IP frames", "Skipped"]
    print_table(
        f"Packet counts equal tshark's on {len(captures) - len(rows)} of {len(captures)} captures",
        headers,
        rows,
    )


def by_direction(flows):
    """Packets and bytes from one end to another, however the connections were cut and whoever began them."""
    totals = Counter()
    for flow in flows:
        ends = flow[_ENDS].tolist()
        for side, key in (("src", ends), ("dst", ends[3:] + ends[:3])):
            totals[key, "packets"] += int(flow[f"{side}_packets"])
            totals[key, "bytes"] += int(flow[f"{side}_bytes"])
    return +totals


def zeek_agreement(logs):
    rows = []
    for log in logs:
        with NamedTemporaryFile() as dated:  # Zeek's test suite masks the times in its logs.
            Path(dated.name).write_text(log.read_text().replace("XXXXXXXXXX.XXXXXX", "1700000000.0"))
            theirs = read(dated.name)[0]
        ours = read(log.with_name(log.name.removesuffix(".conn.log")))[0]
        mine, other = by_direction(ours), by_direction(theirs)
        directions = {key for key, _ in mine}
        equal = sum(
            all(mine[key, unit] == other[key, unit] for unit in ("packets", "bytes")) for key in directions
        )
        only_zeek = len({key for key, _ in other} - directions)
        rows.append(
            [log.name.split(".")[0], len(ours), len(theirs), f"{equal} of {len(directions)}", only_zeek]
        )
    headers = ["Capture", "Flows", "Zeek's rows", "Directions with Zeek's packets and bytes", "Only in Zeek"]
    print_table("Flows beside Zeek's", headers, rows)


if __name__ == "__main__":
    folder = data_folder(__doc__) / "captures"
    zeek_agreement(sorted(folder.rglob("*.conn.log")))
    packet_counts([path for path in sorted(folder.rglob("*.*cap*")) if path.suffix != ".log"])
