"""Infers what a packet meter would have seen of a flow, from its accumulated flags and its sizes."""

import numpy as np

from firstseen.compiled import kernel, step, wide
from firstseen.flows import schema
from firstseen.flows.schema import ACK, FIN, ICMP, ICMP6, PSH, RST, SCTP, SYN, TCP, UDP, FlowRecord

ICMP_REQUESTS = np.isin(np.arange(256), (8, 10, 13, 15, 17, 128, 130, 133, 135, 139, 144))

_BASIC_FLAGS = FIN | SYN | RST | PSH | ACK
_IPV4_BYTES = 20
_TCP_OPTION_BYTES = 24
_PADDED_BYTES = 46
"""Ethernet pads a shorter packet to this, and sensors that count frames include the padding."""


def is_version_6(flows: np.ndarray) -> np.ndarray:
    return (flows["src_high"] != 0) | (flows["src_low"] >> 32 != 0xFFFF)


@step
def port_rank(port: int) -> int:
    """Well-known, registered or ephemeral. Of two ports, the one of lower rank is likelier the server's."""
    return 0 if port < 1024 else 1 if port < 32768 else 2


@step
def swap_sides(flow: FlowRecord) -> None:
    flow["src_high"], flow["dst_high"] = flow["dst_high"], flow["src_high"]
    flow["src_low"], flow["dst_low"] = flow["dst_low"], flow["src_low"]
    flow["src_port"], flow["dst_port"] = flow["dst_port"], flow["src_port"]
    flow["src_packets"], flow["dst_packets"] = flow["dst_packets"], flow["src_packets"]
    flow["src_bytes"], flow["dst_bytes"] = flow["dst_bytes"], flow["src_bytes"]
    flow["src_flags"], flow["dst_flags"] = flow["dst_flags"], flow["src_flags"]


@kernel
def turn_round(flows: np.ndarray, chosen: np.ndarray) -> None:
    for index in range(len(flows)):
        if chosen[index]:
            swap_sides(flows[index])


@step
def is_icmp(flow: FlowRecord) -> bool:
    return flow["protocol"] == ICMP or flow["protocol"] == ICMP6


@step
def paired_type(flow: FlowRecord) -> int:
    return schema.ICMP_PAIRS[1 if flow["protocol"] == ICMP6 else 0, flow["src_port"] & 0xFF]


@kernel
def settle_ports(flows: np.ndarray) -> None:
    """Takes ICMP's type and code as ports. Clears what sensors put in the ports of other protocols."""
    for flow in flows:
        if flow["marks"] & schema.NO_PORTS:
            flow["src_port"] = flow["dst_port"] = 0
        elif is_icmp(flow):
            flow["dst_port"] = paired_type(flow) if paired_type(flow) >= 0 else flow["dst_port"]
        elif flow["protocol"] != TCP and flow["protocol"] != UDP and flow["protocol"] != SCTP:
            flow["src_port"] = flow["dst_port"] = 0
        if flow["protocol"] != TCP:
            flow["src_flags"] = flow["dst_flags"] = 0


@step
def _header_bytes(flow: FlowRecord) -> int:
    ip = _IPV4_BYTES if flow["src_high"] == 0 and flow["src_low"] >> 32 == 0xFFFF else 40
    ported = flow["protocol"] == UDP or is_icmp(flow)
    return ip + (20 if flow["protocol"] == TCP else 8 if ported else 0)


@step
def _at_least_headers(flow: FlowRecord, packets: int, size: int) -> int:
    """Some sensors count too few bytes, or none. But a last fragment may be shorter than any whole packet."""
    may_be_fragments = flow["src_port"] == 0 and flow["dst_port"] == 0 and size > packets * _IPV4_BYTES
    return size if may_be_fragments else max(size, packets * _header_bytes(flow))


@step
def _has_data(flow: FlowRecord, packets: int, size: int, flags: int) -> bool:
    if flow["protocol"] == TCP:
        # Headers and padding are of even length.
        return flags & PSH != 0 or size & 1 != 0 or size > packets * (_header_bytes(flow) + _TCP_OPTION_BYTES)
    return size > packets * _header_bytes(flow)


@step
def outlasts_first_flags(flow: FlowRecord) -> bool:
    """Whether a record with only a handshake's flags holds more than copies of that packet."""
    packets, size, flags = wide(flow["src_packets"]), flow["src_bytes"], flow["src_flags"] & _BASIC_FLAGS
    if packets < 3 or not _has_data(flow, packets, size, 0):
        return False
    # Sampling may well pick a SYN-ACK and data but no PSH. A SYN and data would show an ACK.
    return (flags == SYN and size % packets != 0) or (flags == SYN | ACK and flow["sampling"] == 1)


@kernel
def forget_first_flags(flows: np.ndarray, chosen_sensors: np.ndarray) -> None:
    """For sensors that give only the first packet's flags, which say nothing of how a connection went on."""
    for flow in flows:
        packets, size = wide(flow["src_packets"]), flow["src_bytes"]
        if not chosen_sensors[flow["sensor"]] or flow["protocol"] != TCP or packets < 2:
            continue
        replied = _has_data(flow, flow["dst_packets"], flow["dst_bytes"], 0)
        if replied or _has_data(flow, packets, size, 0):
            flow["src_flags"] = flow["dst_flags"] = 0
        elif size % packets != 0:
            flow["src_flags"] |= ACK  # The packets are not all repeats of the first.


@step
def _handshake_marks(flow: FlowRecord, has_data: bool) -> int:
    """Flags are ORed over a flow, so a SYN and an ACK may be one reply or two steps of a client."""
    flags, packets = flow["src_flags"], flow["src_packets"]
    if not flags & ACK:
        return schema.OPENED if flags & SYN else 0
    talked = has_data or flags & FIN != 0
    if not flags & SYN:
        return schema.CONFIRMED if talked or not flags & RST else 0
    accepted = flow["dst_flags"] & SYN != 0
    from_service = port_rank(flow["src_port"]) < max(port_rank(flow["dst_port"]), 1)
    refused = flow["dst_flags"] & RST != 0 and not flags & RST
    if not accepted and (packets == 1 or from_service or (refused and not talked)):
        return schema.CONFIRMED if talked and packets > 1 else 0
    # A client that resets the server's SYN-ACK has sent an ACK without confirming anything.
    return schema.OPENED | (schema.CONFIRMED if talked or not flags & RST or packets > 2 else 0)


@step
def _is_later_fragments(flow: FlowRecord) -> bool:
    if (flow["protocol"] != UDP and flow["protocol"] != TCP) or flow["marks"] & schema.NO_PORTS:
        return False
    large = flow["src_bytes"] > flow["src_packets"] * max(_header_bytes(flow) + 8, _PADDED_BYTES)
    too_short = flow["src_bytes"] < flow["src_packets"] * _header_bytes(flow)
    portless = flow["src_port"] == 0 and flow["dst_port"] == 0
    # Argus reads flags from whatever a fragment holds, so they do not speak against one that is too short.
    return portless and (too_short or (large and not flow["src_flags"]))


@step
def _is_backwards(flow: FlowRecord) -> bool:
    """Whether src only reacted to dst, or said nothing."""
    only_reset = flow["src_flags"] & ~ACK == RST and flow["dst_flags"] & (SYN | RST) == SYN
    one_way_icmp = is_icmp(flow) and paired_type(flow) < 0
    return (flow["src_packets"] == 0 or only_reset) and not one_way_icmp


@kernel
def infer_marks(flows: np.ndarray) -> None:
    """Marks each record as a whole flow. One that has FIRST already keeps its handshake and data marks."""
    for flow in flows:
        marks = np.int64(flow["marks"])
        if not marks & schema.FIRST and _is_backwards(flow):
            swap_sides(flow)
        flow["src_bytes"] = _at_least_headers(flow, flow["src_packets"], flow["src_bytes"])
        flow["dst_bytes"] = _at_least_headers(flow, flow["dst_packets"], flow["dst_bytes"])
        sent = _has_data(flow, flow["src_packets"], flow["src_bytes"], flow["src_flags"])
        if not marks & schema.FIRST or (marks & schema.OPENED and not marks & schema.CONFIRMED):
            marks |= schema.SRC_DATA if sent else 0
        if not marks & schema.FIRST:
            if _has_data(flow, flow["dst_packets"], flow["dst_bytes"], flow["dst_flags"]):
                marks |= schema.DST_DATA
            if flow["protocol"] == TCP:
                marks |= _handshake_marks(flow, sent) if flow["src_flags"] else schema.NO_FLAGS
        if _is_later_fragments(flow):
            marks |= schema.ORPHAN | schema.FRAGMENTED
        answered = schema.ANSWERED if flow["dst_packets"] or flow["dst_flags"] else 0
        flow["marks"] = marks | answered | schema.FIRST | schema.NO_PACKETS
        flow["age"] = (flow["end"] - flow["start"]) / schema.SECOND
