"""Simulated traffic for timing and testing `watch`. It is only ever written to files and pipes."""

import io
from ipaddress import ip_address

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4, to_address, to_halves
from firstseen.flows.decode import PACKET
from firstseen.flows.schema import ACK, FIN, PSH, SECOND, SYN, TCP, UDP
from firstseen.simulation.capture_file import write_capture
from firstseen.simulation.scene import in_time_order

START = 1_767_225_600
FILE_HEADER_BYTES = 24
ZEEK_HEADER = (
    "#separator \\x09\n#path\tconn\n#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\t"
    "duration\tconn_state\thistory\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\n"
)

# Seconds after the SYN, whether the server sends it, flags, and IP bytes.
_VISIT = (
    (0, False, SYN, 60),
    (0.01, True, SYN | ACK, 60),
    (0.02, False, ACK, 52),
    (0.021, False, PSH | ACK, 420),
    (0.04, True, PSH | ACK, 1400),
    (0.05, False, FIN | ACK, 52),
    (0.06, True, FIN | ACK, 52),
    (0.07, False, ACK, 52),
)


def _arrivals(target: str, start: float, seconds: float, rate: float, senders: int) -> np.ndarray:
    count = round(seconds * rate)
    random = np.random.default_rng([int(ip_address(target)), int(start), count])
    packets = np.zeros(count, PACKET)
    packets["time"] = round(start * SECOND) + np.sort(random.integers(round(seconds * SECOND), size=count))
    spread = random.integers(senders, size=count) * 2_654_435_761 % (100 << 24)
    packets["src_low"], packets["dst_low"] = (
        MAPPED_IPV4 + (20 << 24) + spread,
        to_halves(ip_address(target))[1],
    )
    packets["src_port"] = packets["dst_port"] = random.integers(1024, 65_536, count)
    return packets


def syn_flood(target: str, start: float = START, seconds: float = 3, rate: float = 1200) -> np.ndarray:
    packets = _arrivals(target, start, seconds, rate, 1 << 30)
    packets["protocol"], packets["dst_port"], packets["src_flags"], packets["length"] = TCP, 80, SYN, 40
    return packets


def reflection(
    target: str, port: int, start: float = START, seconds: float = 8, rate: float = 1200
) -> np.ndarray:
    packets = _arrivals(target, start, seconds, rate, 900)
    packets["protocol"], packets["length"] = UDP, 750 + packets["src_port"] % 550
    packets["src_port"] = port
    return packets


def ntp_flood(target: str, start: float = START, seconds: float = 3, rate: float = 1200) -> np.ndarray:
    packets = reflection(target, 123, start, seconds, rate)
    packets["length"] = 468
    return packets


def visits(target: str, start: float = START, seconds: float = 10, rate: float = 20) -> np.ndarray:
    """Short, complete connections to a web server: eight packets each."""
    opening, parts = _arrivals(target, start, seconds, rate, 50_000), []
    opening["protocol"], opening["dst_port"] = TCP, 443
    for delay, is_reply, flags, length in _VISIT:
        packets = opening.copy()
        for one, other in (("src_low", "dst_low"), ("src_port", "dst_port")) if is_reply else ():
            packets[one], packets[other] = opening[other], opening[one]
        packets["time"] += round(delay * SECOND)
        packets["src_flags"], packets["length"] = flags, length
        parts.append(packets)
    return in_time_order(parts)


def capture(*parts: np.ndarray) -> bytes:
    file = io.BytesIO()
    write_capture(file, [in_time_order(list(parts))] if parts else [])
    return file.getvalue()


def continued(*parts: np.ndarray) -> bytes:
    """More packets for a capture that has begun."""
    return capture(*parts)[FILE_HEADER_BYTES:]


def zeek_rows(datagrams: np.ndarray) -> list[str]:
    """The conn.log rows of UDP datagrams that nobody answered."""
    columns = datagrams[["time", "src_low", "src_port", "dst_low", "dst_port", "length"]].tolist()
    return [
        f"{time / SECOND:.6f}\tC{time}\t{to_address(0, src)}\t{src_port}\t{to_address(0, dst)}\t{dst_port}\t"
        f"udp\t-\tS0\tD\t1\t{length}\t0\t0\n"
        for time, src, src_port, dst, dst_port, length in columns
    ]
