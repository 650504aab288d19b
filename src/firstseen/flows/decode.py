"""Frames to packets: IP, tunnels, and the transport header. Every read is checked against the frame's end."""

import numpy as np

from firstseen.compiled import inlined, int64, kernel
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.hashing import mix
from firstseen.flows.links import ETHERNET, IPV4, NOT_IP, UNSUPPORTED, find_ip, first_layer
from firstseen.flows.schema import (
    CARRIER,
    ENDPOINTS,
    FRAGMENTED,
    GRE,
    ICMP,
    ICMP6,
    ICMP_PAIRS,
    NO_FLAGS,
    ORPHAN,
    OVERSIZED,
    SCTP,
    SRC_DATA,
    TCP,
    UDP,
)
from firstseen.flows.wire import i64, u8, u16, u32

MAX_TUNNEL_DEPTH = 4
MAX_EXTENSION_HEADERS = 16
MAX_TZSP_TAGS = 32
TZSP_PORT = 37008
_VXLAN_PORT, _LINUX_VXLAN_PORT, _GENEVE_PORT = 4789, 8472, 6081
_IPV4_IN_IP, _IPV6_IN_IP = 4, 41
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _NO_NEXT_HEADER, _DESTINATION = 0, 43, 44, 51, 59, 60
_ERSPAN_1_OR_2, _ERSPAN_3 = 0x88BE, 0x22EB
_DAMAGED = -1

FRAME = np.dtype(
    [("time", "i8"), ("offset", "i4"), ("captured", "i4"), ("wire_length", "i4"), ("link", "i4")], align=True
)

PACKET = np.dtype(
    [
        ("time", "i8"),
        *ENDPOINTS,
        ("length", "u4"),  # IP bytes.
        ("payload_at", "u4"),  # Where a UDP payload lies in the buffer.
        ("datagram", "u4"),  # A fragment's identification.
        ("size", "u2"),  # The captured bytes of a UDP payload, or the length of a fragment's piece.
        ("fragment_offset", "u2"),
        # These three tell a mirror port's second copy of a packet from another packet.
        ("content_hash", "u4"),  # A hash of bytes that routing leaves alone.
        ("link_hash", "u2"),
        ("ttl", "u1"),
    ],
    align=True,
)

Packet = np.void

# Indexes into the tally of frames that gave no packet. The last holds a link type, and is no count.
NOT_IP_FRAMES, DAMAGED_FRAMES, UNSUPPORTED_FRAMES, UNSUPPORTED_LINK = range(4)


@inlined
def _fragment(packet: Packet, datagram: int, offset: int, size: int, header: int) -> None:
    packet["datagram"], packet["fragment_offset"], packet["size"] = datagram, offset, min(size, 0xFFFF)
    packet["marks"] |= FRAGMENTED | (ORPHAN if offset else 0)
    if header + offset + size > 0xFFFF:
        packet["marks"] |= OVERSIZED


@inlined
def _ipv4(data: np.ndarray, at: int, wire_end: int, packet: Packet) -> int:
    header = (u8(data, at) & 15) * 4
    length = u16(data, at + 2) or wire_end - at  # Segmentation offload leaves the length at 0.
    if header < 20 or length < header:
        return _DAMAGED
    packet["length"], packet["protocol"] = length, u8(data, at + 9)
    packet["src_high"], packet["src_low"] = 0, MAPPED_IPV4 | u32(data, at + 12)
    packet["dst_high"], packet["dst_low"] = 0, MAPPED_IPV4 | u32(data, at + 16)
    if u16(data, at + 6) & 0x3FFF:
        _fragment(packet, u16(data, at + 4), (u16(data, at + 6) & 0x1FFF) * 8, length - header, header)
    return at + header


@inlined
def _ipv6(data: np.ndarray, at: int, end: int, wire_end: int, packet: Packet) -> int:
    protocol = u8(data, at + 6)
    length = u16(data, at + 4) + 40
    if length == 40 and protocol != _NO_NEXT_HEADER:  # Segmentation offload leaves the length at 0.
        length = max(wire_end - at, 40)
    packet["length"] = length
    packet["src_high"], packet["src_low"] = i64(data, at + 8), i64(data, at + 16)
    packet["dst_high"], packet["dst_low"] = i64(data, at + 24), i64(data, at + 32)
    cursor = at + 40
    for _ in range(MAX_EXTENSION_HEADERS):
        if cursor + 8 > end or packet["marks"] & ORPHAN:
            break
        if protocol == _HOP_BY_HOP or protocol == _ROUTING or protocol == _DESTINATION:
            size = (u8(data, cursor + 1) + 1) * 8
        elif protocol == _AUTHENTICATION:
            size = (u8(data, cursor + 1) + 2) * 4
        elif protocol == _FRAGMENT:
            size = 8
            if u16(data, cursor + 2) & 0xFFF9:  # An atomic fragment is a whole packet (RFC 6946).
                piece = max(at + length - cursor - 8, 0)
                _fragment(packet, u32(data, cursor + 4), u16(data, cursor + 2) & 0xFFF8, piece, 0)
        else:
            break
        protocol, cursor = u8(data, cursor), cursor + size
    packet["protocol"] = protocol
    return cursor


@inlined
def _transport(data: np.ndarray, at: int, end: int, size: int, packet: Packet) -> None:
    """`size` is what the IP header says follows it."""
    protocol = packet["protocol"]
    if (protocol == TCP or protocol == UDP or protocol == SCTP) and at + 4 <= end:
        packet["src_port"], packet["dst_port"] = u16(data, at), u16(data, at + 2)
    elif (protocol == ICMP or protocol == ICMP6) and at + 2 <= end:
        paired = ICMP_PAIRS[1 if protocol == ICMP6 else 0, u8(data, at)]
        packet["src_port"], packet["dst_port"] = u8(data, at), paired if paired >= 0 else u8(data, at + 1)
    header = 8
    if protocol == TCP and at + 14 <= end:
        header, packet["src_flags"] = (u8(data, at + 12) >> 4) * 4, u8(data, at + 13)
    elif protocol == TCP:
        header = 40
        packet["marks"] |= NO_FLAGS
    elif protocol == UDP and not packet["marks"] & FRAGMENTED:
        packet["payload_at"], packet["size"] = at + 8, min(max(end - at - 8, 0), 0xFFFF)
    if size > header:
        packet["marks"] |= SRC_DATA


@inlined
def _gre_payload(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    options, kind = u16(data, at), u16(data, at + 2)
    for field in (0x8000, 0x2000, 0x1000, 0x0080):  # Checksum, key, sequence, PPTP's acknowledgement.
        at += 4 if options & field else 0
    at += 4
    if kind == _ERSPAN_1_OR_2:  # ERSPAN type I has no header of its own, and no sequence number.
        return at + (8 if options & 0x1000 else 0), ETHERNET
    if kind == _ERSPAN_3 and at + 12 <= end:
        return at + (20 if u8(data, at + 11) & 1 else 12), ETHERNET
    return at, kind


@inlined
def _tzsp_payload(data: np.ndarray, at: int, end: int) -> int:
    """Reads version 1 with an Ethernet frame, which follows some tags. Tag 0 pads, and tag 1 is the last."""
    if u32(data, at) & 0xFFFEFFFF != 0x01000001:
        return NOT_IP
    at += 4
    for _ in range(MAX_TZSP_TAGS):
        if at + 2 > end:
            break
        if u8(data, at) == 1:
            return at + 1
        at += 2 + u8(data, at + 1) if u8(data, at) else 1
    return NOT_IP


@inlined
def _tunnelled(data: np.ndarray, at: int, end: int, packet: Packet) -> tuple[int, int]:
    """The offset and EtherType of what the packet carries. The offset is NOT_IP if it is no tunnel."""
    protocol, port = packet["protocol"], packet["dst_port"]
    if protocol == TCP or packet["marks"] & ORPHAN or at + 20 > end:
        return NOT_IP, 0
    if protocol == _IPV4_IN_IP or protocol == _IPV6_IN_IP:
        return at, IPV4
    if protocol == GRE:
        return _gre_payload(data, at, end)
    if protocol == UDP and (port == _VXLAN_PORT or port == _LINUX_VXLAN_PORT) and u8(data, at + 8) & 8:
        return at + 16, ETHERNET
    if protocol == UDP and port == _GENEVE_PORT and u8(data, at + 8) >> 6 == 0:
        return at + 16 + (u8(data, at + 8) & 63) * 4, u16(data, at + 10)
    if protocol == UDP and port == TZSP_PORT:
        return _tzsp_payload(data, at + 8, end), ETHERNET
    return NOT_IP, 0


@inlined
def _ends_hash(data: np.ndarray, at: int, end: int) -> int:
    """A hash of the first and last eight bytes, which overlap if there are fewer than sixteen."""
    if end - at >= 8:
        return mix(i64(data, at) * 31, i64(data, end - 8))
    state = 0
    for index in range(at, end):
        state = state << 8 | u8(data, index)
    return mix(0, state)


@inlined
def _fingerprint(data: np.ndarray, link_at: int, ip_at: int, inside: int, end: int, packet: Packet) -> None:
    version_4 = u8(data, ip_at) >> 4 == 4
    # IPv4's identification and offset. IPv6 has a flow label instead.
    identity = u32(data, ip_at + 4) if version_4 else u32(data, ip_at) & 0xFFFFF
    packet["content_hash"] = _ends_hash(data, inside, min(inside + 16, end)) + identity
    packet["link_hash"] = _ends_hash(data, link_at, ip_at)
    packet["ttl"] = u8(data, ip_at + (8 if version_4 else 7))


@inlined
def _ip_packet(data: np.ndarray, at: int, end: int, wire_end: int, packet: Packet) -> tuple[int, int]:
    """Fills in the packet. Returns where its transport header starts, or _DAMAGED, and where it ends."""
    packet["marks"] = packet["src_port"] = packet["dst_port"] = packet["src_flags"] = packet["size"] = 0
    version_4 = u8(data, at) >> 4 == 4
    if at + (20 if version_4 else 40) > end:
        return _DAMAGED, end
    inside = _ipv4(data, at, wire_end, packet) if version_4 else _ipv6(data, at, end, wire_end, packet)
    if inside != _DAMAGED and not packet["marks"] & ORPHAN:
        end = min(end, at + packet["length"])  # Leaves Ethernet's padding out.
        _transport(data, inside, end, at + packet["length"] - inside, packet)
    return inside, end


@kernel
def decode(data: np.ndarray, frames: np.ndarray, packets: np.ndarray, tally: np.ndarray) -> int:
    """Writes each frame's innermost IP packet, after a CARRIER for its outermost tunnel if it has one.

    `packets` needs room for two per frame and one more. Returns how many were written.
    """
    count = 0
    for frame in frames:
        start = int64(frame["offset"])
        end, wire_end = start + frame["captured"], start + max(frame["wire_length"], frame["captured"])
        at, kind = first_layer(data, start, end, frame["link"])
        if at == UNSUPPORTED:
            tally[UNSUPPORTED_FRAMES] += 1
            tally[UNSUPPORTED_LINK] = frame["link"]
            continue
        layers, fault = 0, NOT_IP_FRAMES
        while at >= 0 and layers <= MAX_TUNNEL_DEPTH:
            link_at = at if layers else start
            ip_at = find_ip(data, at, end, kind)
            if ip_at < 0:
                break
            # A deeper packet replaces the one before it only once it has proved whole.
            packet = packets[count + min(layers, 2)]
            at, end = _ip_packet(data, ip_at, end, wire_end, packet)
            if at == _DAMAGED:
                fault = DAMAGED_FRAMES
                break
            packet["time"] = frame["time"]
            _fingerprint(data, link_at, ip_at, at, end, packet)
            if layers >= 2:
                packets[count + 1] = packet
            layers += 1
            at, kind = _tunnelled(data, at, end, packet)
        if layers > 1:
            # Source ports of UDP tunnels only spread the load. Equal ports let the two directions meet.
            carrier = packets[count]
            carrier["src_port"] = carrier["dst_port"]
            carrier["marks"] = carrier["marks"] & FRAGMENTED | CARRIER
        if not layers:
            tally[fault] += 1
        count += min(layers, 2)
    return count
