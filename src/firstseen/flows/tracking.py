"""What one packet does to its flow: who the client is, what has been seen, and when a new flow begins."""

from firstseen.compiled import inlined, int64
from firstseen.flows.decode import Packet
from firstseen.flows.schema import (
    ACK,
    ANSWERED,
    CONFIRMED,
    DST_DATA,
    FIRST,
    ICMP,
    ICMP6,
    OPENED,
    RST,
    SAME_SIZE,
    SECOND,
    SRC_DATA,
    SYN,
    TCP,
    UDP,
    FlowRecord,
)
from firstseen.flows.state import is_closed

IDLE_TIMEOUT = 60 * SECOND
CONNECTION_TIMEOUT = 300 * SECOND
_HANDSHAKE_FLAGS = SYN | ACK | RST
_ECHO_REQUEST, _ECHO_REQUEST_6 = 8, 128


@inlined
def has_expired(flow: FlowRecord, now: int) -> bool:
    connected = flow["marks"] & CONFIRMED and not is_closed(flow)
    return abs(now - flow["end"]) > (CONNECTION_TIMEOUT if connected else IDLE_TIMEOUT)


@inlined
def begin(flow: FlowRecord, packet: Packet) -> None:
    """Starts a flow whose client is the packet's sender. The packet is not counted yet."""
    flow["src_high"], flow["src_low"] = packet["src_high"], packet["src_low"]
    flow["dst_high"], flow["dst_low"] = packet["dst_high"], packet["dst_low"]
    flow["src_port"], flow["dst_port"] = packet["src_port"], packet["dst_port"]
    flow["protocol"], flow["marks"], flow["end"] = packet["protocol"], FIRST | SAME_SIZE, packet["time"]
    flow["src_flags"] = flow["dst_flags"] = flow["earlier_packets"] = 0


@inlined
def began_with_a_reply(flow: FlowRecord, packet: Packet) -> bool:
    """For a packet from dst: whether it shows that dst is the client, whose SYN was missed or stored late."""
    if flow["marks"] & (FIRST | OPENED | ANSWERED) != FIRST:
        return False
    flags = packet["src_flags"] & _HANDSHAKE_FLAGS
    if flow["src_flags"] & SYN:
        return flags == SYN or flags == ACK
    just_refused = flow["src_flags"] & RST and abs(packet["time"] - flow["end"]) < SECOND
    return flags == SYN and just_refused and not flow["marks"] & CONFIRMED


@inlined
def port_rank(port: int) -> int:
    """0 is well-known, 1 registered and 2 ephemeral. The server's port usually has the lower rank."""
    if port < 1024:
        return 0
    return 1 if port < 32768 else 2


@inlined
def is_request(flow: FlowRecord, packet: Packet, is_sampled: bool) -> bool:
    """For a packet from dst: whether it is a request, so that dst is the client though src came first.

    Ports are only a hint. They decide only in a sample, where the order of packets means nothing.
    """
    ports_say_so = is_sampled and port_rank(packet["dst_port"]) < port_rank(packet["src_port"])
    if packet["protocol"] == UDP:
        return ports_say_so
    if packet["protocol"] == TCP:
        # A victim resets a flood from a server's port, and that must not make the victim its client.
        is_midstream = packet["src_flags"] & _HANDSHAKE_FLAGS == ACK and not flow["marks"] & OPENED
        return ports_say_so and is_midstream
    if packet["protocol"] == ICMP:
        return packet["src_port"] == _ECHO_REQUEST
    return packet["protocol"] == ICMP6 and packet["src_port"] == _ECHO_REQUEST_6


@inlined
def swap_ends(flow: FlowRecord) -> None:
    """Makes dst the client. All that has been counted so far becomes its server's answer."""
    flow["src_high"], flow["dst_high"] = flow["dst_high"], flow["src_high"]
    flow["src_low"], flow["dst_low"] = flow["dst_low"], flow["src_low"]
    flow["src_port"], flow["dst_port"] = flow["dst_port"], flow["src_port"]
    flow["src_packets"], flow["dst_packets"] = 0, flow["src_packets"]
    flow["src_bytes"], flow["dst_bytes"] = 0, flow["src_bytes"]
    flow["src_flags"], flow["dst_flags"] = 0, flow["src_flags"]
    data = DST_DATA if flow["marks"] & SRC_DATA else 0
    opened = OPENED if flow["dst_flags"] & SYN else 0
    flow["marks"] = flow["marks"] & ~(SRC_DATA | CONFIRMED) | opened | ANSWERED | data


@inlined
def starts_new_flow(flow: FlowRecord, packet: Packet) -> bool:
    """Whether the packet belongs to a later use of the same addresses and ports."""
    if packet["src_flags"] & _HANDSHAKE_FLAGS == SYN:
        idle = packet["time"] - flow["end"] > SECOND
        if is_closed(flow) or (idle and flow["marks"] & (OPENED | CONFIRMED) != OPENED):
            return True
    return has_expired(flow, packet["time"])


@inlined
def count(flow: FlowRecord, packet: Packet, from_src: bool) -> None:
    time, flags = packet["time"], packet["src_flags"]
    if flow["src_packets"] == 0 and flow["dst_packets"] == 0:
        flow["start"] = flow["end"] = time
    flow["start"], flow["end"] = min(flow["start"], time), max(flow["end"], time)
    if from_src:
        if flow["src_bytes"] != int64(flow["src_packets"]) * packet["length"]:
            flow["marks"] &= ~SAME_SIZE
        flow["src_packets"] += 1
        flow["src_bytes"] += packet["length"]
        flow["src_flags"] |= flags
        handshake = flags & _HANDSHAKE_FLAGS
        flow["marks"] |= packet["marks"]
        if handshake == SYN:
            flow["marks"] |= OPENED
        elif handshake == ACK:
            flow["marks"] |= CONFIRMED
    else:
        flow["dst_packets"] += 1
        flow["dst_bytes"] += packet["length"]
        flow["dst_flags"] |= flags
        data = DST_DATA if packet["marks"] & SRC_DATA else 0
        flow["marks"] |= packet["marks"] & ~SRC_DATA | ANSWERED | data
