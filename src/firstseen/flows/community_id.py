"""Community ID version 1: the name under which Zeek, Suricata and Wireshark know the same flow."""

import struct
from base64 import b64encode
from hashlib import sha1

from firstseen.flows.addresses import to_address
from firstseen.flows.schema import ICMP, ICMP6, ICMP_PAIRS, SCTP, TCP, UDP, FlowRecord

_SEED = bytes(2)


def community_id(flow: FlowRecord) -> str:
    protocol = int(flow["protocol"])
    icmp = protocol in (ICMP, ICMP6)
    ends = [
        (to_address(flow[f"{side}_high"], flow[f"{side}_low"]).packed, int(flow[f"{side}_port"]))
        for side in ("src", "dst")
    ]
    # An ICMP message that has no counterpart keeps its direction.
    if not icmp or ICMP_PAIRS[int(protocol == ICMP6), ends[0][1] & 0xFF] >= 0:
        ends.sort()
    (first, first_port), (second, second_port) = ends
    ports = struct.pack(">HH", first_port, second_port) if icmp or protocol in (TCP, UDP, SCTP) else b""
    digest = sha1(_SEED + first + second + bytes([protocol, 0]) + ports, usedforsecurity=False)
    return "1:" + b64encode(digest.digest()).decode()
