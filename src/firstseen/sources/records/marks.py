"""Infers what a packet meter would have seen of a flow, from its accumulated flags and its sizes."""

import numpy as np

from firstseen.compiled import inlined, int64, kernel
from firstseen.flows import schema
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import ACK, FIN, ICMP, ICMP6, PSH, RST, SCTP, SYN, TCP, UDP, FlowRecord
from firstseen.flows.tracking import port_rank

ICMP_REQUESTS = np.isin(np.arange(256), (8, 10, 13, 15, 17, 128, 130, 133, 135, 139, 144))

_BASIC_FLAGS = FIN | SYN | RST | PSH | ACK
_IPV4_BYTES = 20
_TCP_OPTION_BYTES = 24
"""A TCP packet may be this much longer than its plain headers and still carry no data."""
_PADDED_BYTES = 46
"""Ethernet pads a shorter packet to this, and sensors that count frames include the padding."""


def is_version_6(flows: np.ndarray) -> np.ndarray:
    return (flows["src_high"] != 0) | (flows["src_low"] >> 32 != 0xFFFF)


@inlined
def flow_key(flow: FlowRecord) -> int:
    """A hash of the sensor, the protocol and both endpoints, which differs between the two directions."""
    ports = int64(flow["src_port"]) << 16 | flow["dst_port"]
    key = mix(0, (int64(flow["sensor"]) << 8 | flow["protocol"]) << 32 | ports)
    key = address_hash(key, flow["src_high"], flow["src_low"])
    return address_hash(key, flow["dst_high"], flow["dst_low"])


@inlined
def swap_sides(flow: FlowRecord) -> None:
    flow["src_high"], flow["dst_high"] = flow["dst_high"], flow["src_high"]
    flow["src_low"], flow["dst_low"] = flow["dst_low"], flow["src_low"]
    flow["src_port"], flow["dst_port"] = flow["dst_port"], flow["src_port"]
    flow["src_packets"], flow["dst_packets"] = flow["dst_packets"], flow["src_packets"]
    flow["src_bytes"], flow["dst_bytes"] = flow["dst_bytes"], flow["src_bytes"]
    flow["src_flags"], flow["dst_flags"] = flow["dst_flags"], flow["src_flags"]


@kernel
def turn_round(flows: np.ndarray, chosen: np.ndarray) -> None:
    """Swaps src and dst in the chosen records."""
    for index in range(len(flows)):
        if chosen[index]:
            swap_sides(flows[index])


@inlined
def is_icmp(flow: FlowRecord) -> bool:
    return flow["protocol"] == ICMP or flow["protocol"] == ICMP6


@inlined
def paired_type(flow: FlowRecord) -> int:
    """The ICMP type that answers the flow's type or that it answers, or -1 if there is none."""
    return schema.ICMP_PAIRS[1 if flow["protocol"] == ICMP6 else 0, flow["src_port"] & 0xFF]


@inlined
def normalise_ports(flow: FlowRecord) -> None:
    """Stores ICMP's ports as the packet decoder does. Clears ports and flags that the protocol lacks."""
    if flow["marks"] & schema.NO_PORTS:
        flow["src_port"] = flow["dst_port"] = 0
    elif is_icmp(flow):
        if paired_type(flow) >= 0:
            flow["dst_port"] = paired_type(flow)
    elif flow["protocol"] != TCP and flow["protocol"] != UDP and flow["protocol"] != SCTP:
        flow["src_port"] = flow["dst_port"] = 0
    if flow["protocol"] != TCP:
        flow["src_flags"] = flow["dst_flags"] = 0


@inlined
def _header_bytes(flow: FlowRecord) -> int:
    """The length of one packet's IP and transport headers, without options."""
    ip = _IPV4_BYTES if flow["src_high"] == 0 and flow["src_low"] >> 32 == 0xFFFF else 40
    if flow["protocol"] == TCP:
        return ip + 20
    return ip + 8 if flow["protocol"] == UDP or is_icmp(flow) else ip


@inlined
def _at_least_headers(flow: FlowRecord, packets: int, size: int) -> int:
    """Raises a byte count that is too low to cover the packets' headers, as some sensors report.

    A count that may be of later fragments is kept, because those have no transport header.
    """
    may_be_fragments = flow["src_port"] == 0 and flow["dst_port"] == 0 and size > packets * _IPV4_BYTES
    return size if may_be_fragments else max(size, packets * _header_bytes(flow))


@inlined
def _has_data(flow: FlowRecord, packets: int, size: int, flags: int) -> bool:
    if flow["protocol"] == TCP:
        # Headers and padding are of even length, so an odd size proves that there was data.
        return flags & PSH != 0 or size & 1 != 0 or size > packets * (_header_bytes(flow) + _TCP_OPTION_BYTES)
    return size > packets * _header_bytes(flow)


@inlined
def outlasts_first_flags(flow: FlowRecord) -> bool:
    """Whether a record carries data though it has only a handshake's flags.

    That is a sign that its sensor reports only the first packet's flags.
    """
    packets, size, flags = int64(flow["src_packets"]), flow["src_bytes"], flow["src_flags"] & _BASIC_FLAGS
    if packets < 3 or not _has_data(flow, packets, size, 0):
        return False
    # SYN and ACK are no sign under sampling, which may pick a SYN-ACK and data but no packet with PSH.
    return (flags == SYN and size % packets != 0) or (flags == SYN | ACK and flow["sampling"] == 1)


@kernel
def forget_first_flags(flows: np.ndarray, chosen_sensors: np.ndarray) -> None:
    """Clears the flags of connections that carried data, for sensors that give only the first packet's.

    Otherwise every complete connection of such a sensor would look like an unanswered SYN.
    """
    for flow in flows:
        packets, size = int64(flow["src_packets"]), flow["src_bytes"]
        if not chosen_sensors[flow["sensor"]] or flow["protocol"] != TCP or packets < 2:
            continue
        replied = _has_data(flow, flow["dst_packets"], flow["dst_bytes"], 0)
        if replied or _has_data(flow, packets, size, 0):
            flow["src_flags"] = flow["dst_flags"] = 0
        elif size % packets != 0:
            flow["src_flags"] |= ACK  # The packets differ in size, so they are not all repeats of the SYN.


@inlined
def _handshake_marks(flow: FlowRecord, has_data: bool) -> int:
    """Infers OPENED and CONFIRMED from src's flags.

    Flags are ORed over a flow, so SYN with ACK may be a server's one reply or a client's two packets.
    """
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


@inlined
def _is_later_fragments(flow: FlowRecord) -> bool:
    """Fragments after the first have no transport header, so sensors report them with both ports 0."""
    if (flow["protocol"] != UDP and flow["protocol"] != TCP) or flow["marks"] & schema.NO_PORTS:
        return False
    large = flow["src_bytes"] > flow["src_packets"] * max(_header_bytes(flow) + 8, _PADDED_BYTES)
    too_short = flow["src_bytes"] < flow["src_packets"] * _header_bytes(flow)
    portless = flow["src_port"] == 0 and flow["dst_port"] == 0
    # Argus reads flags from a fragment's payload, so flags do not rule out a packet that is too short.
    return portless and (too_short or (large and not flow["src_flags"]))


@inlined
def _is_backwards(flow: FlowRecord) -> bool:
    """Whether dst is the real client, because src sent nothing or only reset its SYN."""
    only_reset = flow["src_flags"] & ~ACK == RST and flow["dst_flags"] & (SYN | RST) == SYN
    one_way_icmp = is_icmp(flow) and paired_type(flow) < 0
    return (flow["src_packets"] == 0 or only_reset) and not one_way_icmp


@kernel
def infer_marks(flows: np.ndarray) -> None:
    """Sets each record's marks as if it were a whole flow.

    A reader that knows the handshake and data marks from its log sets them, with FIRST, and they are kept.
    """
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
