"""Decodes flow logs and export datagrams with other tools, to compare with our readers.

A tally holds packets and bytes by sender, receiver and protocol, however halves are joined.
"""

import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from socket import AF_INET, AF_INET6, inet_pton
from tempfile import NamedTemporaryFile
from typing import Any
from xml.etree import ElementTree

from firstseen.sources.flow_table import COUNTS, to_frame
from firstseen.sources.inputs import read_inputs
from firstseen.sources.logs.log_format import protocol_number
from firstseen.sources.reading import Reading

Tally = Counter[tuple[bytes, bytes, int, str]]

_protocol_number = cache(protocol_number)


def _packed(address: str) -> bytes:
    return inet_pton(AF_INET6 if ":" in address else AF_INET, address)


def _output(command: list[str | Path]) -> bytes:
    return subprocess.run(command, capture_output=True, check=True).stdout


def tally(records: Iterable[tuple[Any, Any, Any, Any, Any]]) -> Tally:
    found: Tally = Counter()
    for src, dst, protocol, packets, size in records:
        for unit, count in (("packets", packets), ("bytes", size)):
            found[_packed(src), _packed(dst), int(protocol), unit] += int(count)
    return +found


def ours(paths: Sequence[Path], scaled: bool) -> Tally:
    def halves() -> Iterator[tuple[Any, Any, Any, Any, Any]]:
        reading = Reading()
        for batch in read_inputs(paths, reading):
            frame = to_frame(batch.flows, reading.sensors)
            for src, dst, name, rate, *counts in frame.select(
                "src", "dst", "protocol", "sampling", *COUNTS
            ).rows():
                counts = counts if scaled else [count // rate for count in counts]
                yield src, dst, _protocol_number(name), *counts[:2]
                yield dst, src, _protocol_number(name), *counts[2:]

    return tally(halves())


def pmacct(expected: Path) -> Tally:
    rows = map(json.loads, expected.read_text().splitlines())
    return tally(
        (r["ip_src"], r["ip_dst"], protocol_number(r["ip_proto"]), r["packets"], r["bytes"]) for r in rows
    )


def nfdump_records(nfcapd: Path) -> list[dict[str, Any]]:
    return json.loads(_output(["nfdump", "-r", nfcapd, "-o", "json"]))


def nfdump(nfcapd: Path) -> Tally:
    lines = _output(["nfdump", "-r", nfcapd, "-q", "-N", "-6", "-o", "fmt:%sa %da %pr %ipkt %ibyt"]).decode()
    return tally(tuple(line.split()) for line in lines.splitlines())


def _tshark_records(tree: ElementTree.Element) -> Iterator[tuple[Any, Any, Any, Any, Any]]:
    for parent in tree.iter("field"):
        values: dict[str, list[str]] = defaultdict(list)
        for field in parent:
            values[field.get("name", "")].append(field.get("show", ""))
        family = "" if set(values["cflow.srcaddr"] + values["cflow.dstaddr"]) - {"0.0.0.0"} else "v6"
        ends = values[f"cflow.srcaddr{family}"][:1] + values[f"cflow.dstaddr{family}"][:1]
        # A biflow's second counters are those of the other direction.
        for counts in (
            zip(values["cflow.packets"], values["cflow.octets"], strict=False) if len(ends) == 2 else ()
        ):
            yield *ends, values["cflow.protocol"][0], *counts
            ends.reverse()


def _tshark_samples(tree: ElementTree.Element) -> Iterator[tuple[Any, Any, Any, Any, Any]]:
    """The innermost IP header of each sampled packet."""
    for header in tree.iter("field"):
        if header.get("name") in ("sflow_245.header", "cflow.data_link_frame_section"):
            layers = [layer for layer in header.iter("proto") if layer.get("name") in ("ip", "ipv6")]
            if layers:
                name = layers[-1].get("name")
                show = {field.get("name"): field.get("show", "") for field in reversed(layers[-1])}
                size = show["ip.len"] if name == "ip" else int(show["ipv6.plen"]) + 40
                yield (
                    show[f"{name}.src"],
                    show[f"{name}.dst"],
                    show.get("ip.proto") or show["ipv6.nxt"],
                    1,
                    size,
                )


def tshark(captures: Sequence[Path], protocol: str) -> Tally:
    """`protocol` is cflow or sflow. Templates must come before their data. Counts are as observed."""
    with NamedTemporaryFile() as merged:
        _output(["mergecap", "-a", "-w", merged.name, *captures])
        command = ["tshark", "-2", "-r", merged.name, "-T", "pdml", "-d", f"udp.port==1024-10000,{protocol}"]
        tree = ElementTree.fromstring(_output(command))
    return tally([*_tshark_records(tree), *_tshark_samples(tree)])


def export_sets(folder: Path) -> dict[str, list[Path]]:
    """The captures in a folder, grouped with those that hold their templates, which come first."""
    groups = defaultdict(list)
    for path in sorted(folder.glob("*.pcap"), key=lambda path: "template" not in path.name):
        groups[
            re.sub(r"[-_]?(options-)?(?<!\+)(data|templates?)$", "", path.stem)
            if "netflow_" in path.stem
            else path.stem
        ].append(path)
    return dict(sorted(groups.items()))
