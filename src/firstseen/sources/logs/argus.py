"""Argus records as `ra` prints them with a separator, known as binetflow."""

import re
import socket
from collections.abc import Collection
from typing import ClassVar

import numpy as np

from firstseen.flows.schema import ACK, FIN, ICMP, ICMP6, RST, SCTP, SECOND, SYN, TCP, UDP
from firstseen.sources.delimited import key
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import LogFormat, flags_by_letter
from firstseen.sources.records.assembly import Shape
from firstseen.sources.records.limits import ETHERNET_BYTES, MAX_PACKETS, MAX_PORT
from firstseen.sources.records.marks import ICMP_REQUESTS, is_version_6, turn_round

_NOT_IP = re.compile("man|evt|r?arp|llc|lldp|stp|isis|ipxspx|loop|wlan|well|eapol")
_HANDSHAKE_STATES = {"REQ": (SYN, 0), "S0": (SYN, 0), "ACC": (SYN, SYN | ACK)}
_LONE_STATES = {"ACC": SYN | ACK, "RST": RST}
_TRANSITIONS = {
    "s": (SYN, 0),
    "S": (0, SYN | ACK),
    "E": (ACK, ACK),
    "f": (FIN, 0),
    "F": (0, FIN),
    "R": (0, RST),
}


def _flags(state: str) -> tuple[int, int]:
    """Each side's flags, as far as the state tells. `ra -Z b` prints them, and `ra -z` the handshake."""
    if "_" in state:
        src, _, dst = state.partition("_")
        return flags_by_letter(src), flags_by_letter(dst)
    if re.fullmatch("sS?E?f?F?R?", state):
        src_flags, dst_flags = np.bitwise_or.reduce([_TRANSITIONS[letter] for letter in state])
        return src_flags, dst_flags
    return _HANDSHAKE_STATES.get(state.upper(), (0, 0))


def _port(text: str) -> int:
    try:
        hexadecimal = text[:2].lower() == "0x"
        port = int(text, 16) if hexadecimal else 0 if text == "*" else socket.getservbyname(text.lower())
    except (OSError, ValueError):
        raise ValueError("a port (run ra with -n)") from None
    return port & MAX_PORT


def _is_ethernet_address(text: str) -> bool:
    return re.fullmatch(r"(\w\w?:){5}[\w*]+", text) is not None


def _says_answered(cells: Cells, flows: np.ndarray) -> np.ndarray:
    by_arrow = cells.lookup("direction", lambda arrow: "<" in arrow, False)
    by_state = cells.lookup("state", lambda state: key(state) in ("con", "fin", "clo"), False)
    return by_arrow | by_state | (flows["dst_flags"] > 0)


class Argus(LogFormat):
    name = "Argus's binetflow"
    fields: ClassVar = {
        "source": "srcaddr",
        "destination": "dstaddr",
        "source_port": "sport",
        "destination_port": "dport",
        "protocol": "proto",
        "start": "starttime",
        "end": "lasttime",
        "duration": "dur",
        "direction": "dir",
        "state": "state",
        "packets": "totpkts",
        "bytes": "totbytes",
        "src_packets": "srcpkts",
        "src_bytes": "srcbytes",
        "dst_packets": "dstpkts",
        "dst_bytes": "dstbytes",
    }
    required = ("source", "destination", "protocol", "start")
    delay = 15 * SECOND  # Argus reports each flow every 5 s.
    advice = "; print it with: ra -n -u -Z b -c , -s +dur +spkts +sbytes"
    shape = Shape.PIECES

    @classmethod
    def missing(cls, names: Collection[str]) -> list[str]:
        return super().missing(names) + ([] if {"totpkts", "srcpkts"}.intersection(names) else ["packets"])

    def convert(self, cells: Cells) -> np.ndarray:
        not_ip = cells.lookup("protocol", lambda name: bool(_NOT_IP.fullmatch(key(name))), False)
        not_ip |= cells.lookup("source", _is_ethernet_address, False, ~cells.is_address("source"))
        cells.skip(not_ip, "rows that are not IP flows")
        flows = self.new_flows(cells)
        self._ports(cells, flows)
        self.times(cells, flows)
        flags = cells.lookup("state", _flags, (0, 0), flows["protocol"] == TCP)
        flows["src_flags"], flows["dst_flags"] = flags.T
        self._count(cells, flows)
        self._lone_replies(cells, flows)
        self._lone_icmp(flows)
        return flows

    def _ports(self, cells: Cells, flows: np.ndarray) -> None:
        icmp = np.isin(flows["protocol"], (ICMP, ICMP6))
        ported = icmp | np.isin(flows["protocol"], (TCP, UDP, SCTP))
        for column, field in (("src_port", "source_port"), ("dst_port", "destination_port")):
            spelled = ported & cells.is_word(field)
            numbers = cells.count(field, MAX_PORT, 0, ported & ~spelled)
            flows[column] = np.where(spelled, cells.lookup(field, _port, 0, spelled), numbers)
        # For ICMP over IPv4 the source port holds the code, then the type.
        packed = (flows["protocol"] == ICMP) & cells.is_word("source_port")
        flows["dst_port"][packed] = flows["src_port"][packed] >> 8
        flows["src_port"][packed] &= 0xFF
        # The later fragments of IPv6 are listed to port 0, from a port that is part of their identification.
        flows["src_port"][(flows["protocol"] == UDP) & (flows["dst_port"] == 0) & is_version_6(flows)] = 0

    def _count(self, cells: Cells, flows: np.ndarray) -> None:
        """Older files give only totals, which are then shared out between the sides that spoke."""
        packets, size = (self._total(cells, name) for name in ("packets", "bytes"))
        src_bytes = cells.count("src_bytes", absent=-1)
        answered = np.where(src_bytes < 0, _says_answered(cells, flows), src_bytes < size) & (packets > 1)
        src_packets = cells.count("src_packets", absent=np.where(answered, (packets + 1) // 2, packets))
        src_packets = np.where(src_bytes == 0, 0, np.minimum(src_packets, packets))
        shared_out = np.rint(size * (src_packets / np.maximum(packets, 1)))
        src_bytes = np.where(src_bytes < 0, shared_out, src_bytes)
        sides = {"src": (src_packets, src_bytes), "dst": (packets - src_packets, size - src_bytes)}
        for side, (side_packets, side_bytes) in sides.items():
            flows[f"{side}_packets"] = np.minimum(side_packets, MAX_PACKETS)
            flows[f"{side}_bytes"] = side_bytes - ETHERNET_BYTES * side_packets

    def _lone_replies(self, cells: Cells, flows: np.ndarray) -> None:
        """Where one side spoke, a state in words tells what that side sent."""
        lone = (flows["protocol"] == TCP) & ((flows["src_packets"] == 0) | (flows["dst_packets"] == 0))
        flags = cells.lookup("state", lambda state: _LONE_STATES.get(state.upper(), 0), 0, lone)
        known = (flags == SYN | ACK) | ((flags == RST) & (flows["src_packets"] + flows["dst_packets"] == 1))
        for side in ("src", "dst"):
            flows[f"{side}_flags"][known] = (flags * (flows[f"{side}_packets"] > 0))[known]

    def _lone_icmp(self, flows: np.ndarray) -> None:
        """Argus lists a lone reply under the host that might have asked, but with the reply's own type."""
        lone = np.isin(flows["protocol"], (ICMP, ICMP6)) & (flows["src_packets"] == 0)
        lone &= ~ICMP_REQUESTS[flows["src_port"] & 0xFF]
        types, codes = flows["src_port"].copy(), flows["dst_port"].copy()
        turn_round(flows, lone)
        flows["src_port"], flows["dst_port"] = types, codes

    def _total(self, cells: Cells, name: str) -> np.ndarray:
        cells.refuse(~cells.has(name) & ~cells.has(f"src_{name}"), name, "")
        src, dst = (cells.count(f"{side}_{name}", absent=0) for side in ("src", "dst"))
        return cells.count(name, absent=src + dst)
