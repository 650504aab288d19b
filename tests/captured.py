"""Small captures, built byte by byte, and what the product reads from them."""

import struct

import numpy as np
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from firstseen.flows.schema import CARRIER, FLOW
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading

CLIENT, SERVER = "192.0.2.1", "198.51.100.2"


def ether(**fields):
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02", **fields)


def segment(flags, payload=b"", reply=False, port=40000):
    ends = [(CLIENT, port), (SERVER, 80)][:: -1 if reply else 1]
    return IP(src=ends[0][0], dst=ends[1][0]) / TCP(sport=ends[0][1], dport=ends[1][1], flags=flags) / payload


def conversation():
    """Five packets and 300 bytes from the client; three and 620 from the server."""
    return [
        segment("S"), segment("SA", reply=True), segment("A"), segment("PA", b"q" * 100),
        segment("PA", b"a" * 500, reply=True), segment("FA"), segment("FA", reply=True), segment("A"),
    ]  # fmt: skip


def timed(frames, start=1_700_000_000, every=0.01):
    return [(start + index * every, frame) for index, frame in enumerate(frames)]


def pcap(frames, link=1, order="<", nanoseconds=False, snap=65535):
    out = struct.pack(order + "IHHiIII", 0xA1B23C4D if nanoseconds else 0xA1B2C3D4, 2, 4, 0, 0, snap, link)
    for time, frame in frames:
        seconds, fraction, data = *divmod(round(time * 1e6), 10**6), bytes(frame)
        header = (seconds, fraction * (1000 if nanoseconds else 1), len(data[:snap]), len(data))
        out += struct.pack(order + "IIII", *header) + data[:snap]
    return out


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def pcapng(frames, links=(1,), order="<", digits=6):
    """Frames take turns on the interfaces."""
    out = block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)
    for link in links:
        out += block(1, struct.pack(order + "HHIHHB", link, 0, 0, 9, 1, digits), order)
    out += block(0xBAD, b"a block of an unknown kind", order)
    for index, (time, frame) in enumerate(frames):
        ticks, data = round(time * 1e6) * 10 ** (digits - 6), bytes(frame)
        header = struct.pack(
            order + "5I", index % len(links), ticks >> 32, ticks % 2**32, len(data), len(data)
        )
        out += block(6, header + data, order)
    return out


def read(folder, *contents, whole_flows=True):
    paths = [folder / f"input{index}" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    reading = Reading()
    flows = np.concatenate(
        [np.zeros(0, FLOW), *(batch.flows for batch in read_inputs(paths, reading, whole_flows))]
    )
    return flows[flows["marks"] & CARRIER == 0], reading


def counts(flows):
    return flows[["src_port", "dst_port", "src_packets", "src_bytes", "dst_packets", "dst_bytes"]].tolist()


CONVERSATION = [(40000, 80, 5, 300, 3, 620)]
