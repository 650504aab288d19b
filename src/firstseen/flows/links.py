"""Link layers: finds the IP header in a frame. Numbers are those of tcpdump's LINKTYPE registry."""

import numpy as np

from firstseen.compiled import step
from firstseen.flows.wire import u8, u16

LINK_ETHERNET, LINK_RAW = 1, 101
NOT_IP, UNSUPPORTED = -1, -2
MAX_TAGS = 16

# EtherTypes. Ethernet inside GRE has one too, so a single loop peels every layer.
IPV4, IPV6, ETHERNET, PPP = 0x0800, 0x86DD, 0x6558, 0x880B
_LLC = 4


@step
def _inner_layer(data: np.ndarray, at: int, end: int, kind: int) -> tuple[int, int]:
    """Steps over one header. Gives the next one's offset and EtherType, which is 0xFFFF for none."""
    if kind == ETHERNET and at + 14 <= end:
        return at + 14, u16(data, at + 12)
    if at + 8 > end:
        return at, 0xFFFF
    if kind == 0x8100 or kind == 0x88A8 or kind == 0x9100:
        return at + 4, u16(data, at + 2)
    if kind == 0x8847 or kind == 0x8848:
        if not u8(data, at + 2) & 1:
            return at + 4, kind
        # MPLS names no payload. A pseudowire's control word starts with 0 (RFC 4385).
        return (at + 8, ETHERNET) if u8(data, at + 4) >> 4 == 0 else (at + 4, IPV4)
    if kind == 0x8864:
        return at + 6, PPP
    if kind == PPP:
        at += 2 if u16(data, at) == 0xFF03 else 0
        at += 0 if u8(data, at) & 1 else 1  # The protocol may be compressed to one byte (RFC 1661, 6.5).
        return at + 1, IPV4 if u8(data, at) == 0x21 or u8(data, at) == 0x57 else 0xFFFF
    if kind <= 1500 and u16(data, at) == 0xAAAA:  # A length, then LLC with SNAP.
        return at + 8, u16(data, at + 6)
    return at, 0xFFFF


@step
def find_ip(data: np.ndarray, at: int, end: int, kind: int) -> int:
    """The offset of the IP header behind a layer of the given EtherType, or NOT_IP."""
    for _ in range(MAX_TAGS + 2):
        if kind == IPV4 or kind == IPV6:
            version = u8(data, at) >> 4 if at < end else 0
            return at if version == 4 or version == 6 else NOT_IP
        if kind == 0xFFFF:
            break
        at, kind = _inner_layer(data, at, end, kind)
    return NOT_IP


@step
def _nflog_payload(data: np.ndarray, at: int, end: int) -> int:
    at += 4
    while at + 4 <= end:
        length, kind = u8(data, at) | u8(data, at + 1) << 8, u8(data, at + 2)
        if kind == 0:  # Attributes are in the writer's byte order.
            length, kind = u16(data, at), u8(data, at + 3)
        if kind == 9:
            return at + 4
        at += max(4, (length + 3) & ~3)
    return end


@step
def _wifi_payload(data: np.ndarray, at: int, end: int) -> int:
    if at + 2 > end or u8(data, at) & 0x0C != 8 or u8(data, at + 1) & 0x40:  # Not data, or encrypted.
        return end
    return at + 24 + (6 if u8(data, at + 1) & 3 == 3 else 0) + (2 if u8(data, at) & 0x80 else 0)


@step
def first_layer(data: np.ndarray, at: int, end: int, link: int) -> tuple[int, int]:
    """The offset and EtherType of what a frame starts with. The offset is UNSUPPORTED for other links."""
    if link == LINK_ETHERNET:
        return at, ETHERNET
    if link == LINK_RAW or link == 12 or link == 14 or link == 228 or link == 229:
        return at, IPV4
    if link == 0 or link == 108:  # BSD loopback.
        return at + 4, IPV4
    if link == 113:  # Linux cooked.
        return at + 16, u16(data, at + 14) if at + 16 <= end else 0xFFFF
    if link == 276:
        return at + 20, u16(data, at) if at + 20 <= end else 0xFFFF
    if link == 9 or link == 50:
        return at, PPP
    if link == 51:
        return at, 0x8864
    if link == 239:
        return _nflog_payload(data, at, end), IPV4
    if link == 105 or link == 127:  # 802.11, bare or behind radiotap.
        radiotap = u8(data, at + 2) | u8(data, at + 3) << 8 if link == 127 and at + 4 <= end else 0
        return _wifi_payload(data, at + radiotap, end), _LLC
    return UNSUPPORTED, 0xFFFF
