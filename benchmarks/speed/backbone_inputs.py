"""A simulated backbone's sampled traffic, as sFlow and as IPFIX: few packets for each of very many targets.

Its shares of protocols, flags and sizes are rounded from those of a real backbone's records.
"""

import struct
from pathlib import Path

import numpy as np

from benchmarks import export_datagrams as exports
from firstseen.flows.links import LINK_ETHERNET

ROUTERS, ONE_IN, SAMPLES_PER_SECOND = 32, 3000, 50_000
FLOOD_TARGET = 0xCB00710A
_ETHERNET = bytes(12) + b"\x08\x00"
_FLOOD_SHARE = 0.002
_BUSIEST_RANK = 100
"""Popularity falls as one over the rank, from this one on. The busiest target gets 0.06% of the packets."""
_SAMPLES_PER_DATAGRAM, _RECORDS_PER_DATAGRAM = 8, 24
_FIELDS = {
    "src": (8, 4), "dst": (12, 4), "src_port": (7, 2), "dst_port": (11, 2), "protocol": (4, 1),
    "flags": (6, 1), "input": (10, 4), "output": (14, 4), "packets": (2, 4), "size": (1, 4),
    "start": (152, 8), "end": (153, 8),
}  # fmt: skip
RECORD = np.dtype([(name, f">u{length}") for name, (_, length) in _FIELDS.items()])


def samples(count: int, targets: int, seed: int = 0) -> np.ndarray:
    """A record of one packet for each sample. Half go to any target, and half favour the busy ones."""
    random, out = np.random.default_rng(seed), np.zeros(count, RECORD)
    ranks = np.where(
        random.random(count) < 0.5,
        random.integers(targets, size=count),
        _BUSIEST_RANK * (targets / _BUSIEST_RANK) ** random.random(count),
    ).astype(int)
    connections = ranks * 31 + random.integers(8, size=count)
    out["dst"], out["src"] = (
        0x0B000000 + number * 2654435761 % (0x70 << 24) for number in (ranks, connections + targets)
    )
    from_server, is_udp = connections % 3 > 0, connections % 7 == 0
    clients = 32768 + connections * 40503 % 28_000
    out["src_port"], out["dst_port"] = (
        np.where(from_server, 443, clients),
        np.where(from_server, clients, 443),
    )
    out["protocol"], out["size"] = (
        np.where(is_udp, 17, 6),
        np.where(from_server, 1450, np.where(is_udp, 70, 52)),
    )
    out["flags"] = np.where(is_udp, 0, np.where(random.random(count) < 0.2, 0x18, 0x10))
    flood = np.flatnonzero(random.random(count) < _FLOOD_SHARE)
    for name, value in {"dst": FLOOD_TARGET, "dst_port": 80, "protocol": 6, "flags": 2, "size": 40}.items():
        out[name][flood] = value
    out["src"][flood], out["src_port"][flood] = (
        random.integers(1 << 24, 223 << 24, len(flood)),
        random.integers(1024, 65536, len(flood)),
    )
    out["start"] = out["end"] = exports.EXPORT_SECONDS * 1000 + np.arange(count) * 1000 // SAMPLES_PER_SECOND
    out["input"], out["output"], out["packets"] = 1, 2, 1
    return out


def _by_router(records: np.ndarray, size: int) -> list[tuple[int, int, np.ndarray]]:
    """Each datagram's router, its number there, and its records, in order of time. A /24 has one router."""
    routers = np.where(records["dst"] == FLOOD_TARGET, 0, records["dst"] // 256 % ROUTERS)
    datagrams = []
    for router in range(ROUTERS):
        own = records[routers == router]
        datagrams += [(router, at // size, own[at : at + size]) for at in range(0, len(own), size)]
    return sorted(datagrams, key=lambda datagram: datagram[2]["end"][-1])


def _packet(router: int, milliseconds: int, datagram: bytes, port: int) -> tuple[float, bytes]:
    return milliseconds / 1000, _ETHERNET + exports.udp_packet(datagram, port, f"192.0.2.{100 + router}")


def write_ipfix(path: Path, count: int, targets: int) -> None:
    options = [(149, 4), (34, 4)]
    opening = exports.ipfix(
        exports.flow_set(2, exports.template(256, list(_FIELDS.values()))),
        exports.flow_set(3, exports.options_template(257, options)),
        exports.flow_set(257, exports.record(options, (0, ONE_IN))),
    )

    def packets():
        for router, number, records in _by_router(samples(count, targets), _RECORDS_PER_DATAGRAM):
            now, data = int(records["end"][-1]), exports.flow_set(256, records.tobytes())
            if not number:
                yield _packet(router, now, opening, 4739)
            yield _packet(
                router,
                now,
                exports.ipfix(data, sequence=1 + number * _RECORDS_PER_DATAGRAM, seconds=now // 1000),
                4739,
            )

    exports.write_capture(path, packets(), LINK_ETHERNET)


def write_sflow(path: Path, count: int, targets: int) -> None:
    frame = _ETHERNET + b"\x45" + bytes(31) + b"\x50" + bytes(81)
    blank = np.frombuffer(exports.flow_sample(frame, 1500, ONE_IN, source=1), np.uint8)
    ip = len(blank) - len(frame) + 14
    places = {
        "size": ip,
        "protocol": ip + 9,
        "src": ip + 12,
        "dst": ip + 16,
        "src_port": ip + 20,
        "dst_port": ip + 22,
        "flags": ip + 33,
    }
    layout = np.dtype(
        {
            "names": list(places),
            "formats": [RECORD[name] for name in places],
            "offsets": list(places.values()),
            "itemsize": len(blank),
        }
    )

    def packets():
        for router, number, records in _by_router(samples(count, targets), _SAMPLES_PER_DATAGRAM):
            body = np.tile(blank, len(records))
            body.view(layout)[:] = records[list(places)]
            body.reshape(len(records), -1)[:, ip] = 0x45  # The size is four bytes wide, and began here.
            header = struct.pack(">7I", 5, 1, 0xC0000264 + router, 0, number, exports.UPTIME, len(records))
            yield _packet(router, int(records["end"][-1]), header + body.tobytes(), 6343)

    exports.write_capture(path, packets(), LINK_ETHERNET)
