"""sFlow version 5 datagrams (sflow.org/sflow_version_5.txt)."""

import struct
from collections.abc import Iterator
from socket import AF_INET, AF_INET6, inet_ntop
from typing import NamedTuple

from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.schema import ICMP, ICMP6
from firstseen.sources.exports.templates import Malformed

VERSION = (5).to_bytes(4)

_WORDS = {count: struct.Struct(f">{count}I") for count in (1, 2, 4)}
# Where the rate and the number of records lie in a flow sample, and in an expanded one.
_FLOW_SAMPLES = {1: (8, 28), 3: (12, 40)}
_RAW_HEADER, _IPV4_DATA, _IPV6_DATA = 1, 3, 4
_LINKS = {1: LINK_ETHERNET, 11: LINK_RAW, 12: LINK_RAW}


class Frame(NamedTuple):
    data: bytes
    wire_length: int
    link: int


class Datagram(NamedTuple):
    agent: str | None
    sub_agent: int
    sequence: int
    samples: list[tuple[int, Frame | None]]
    """Each flow sample's rate, and its packet if it holds one."""


def _items(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """A count, then that many items, each with a format and a length."""
    count, at = _WORDS[1].unpack_from(data, at)[0], at + 4
    for _ in range(count):
        kind, length = _WORDS[2].unpack_from(data, at)
        if at + 8 + length > len(data):
            raise Malformed
        yield kind, data[at + 8 : at + 8 + length]
        at += 8 + length + -length % 4


def _rebuilt(record: bytes, address_bytes: int) -> Frame:
    """The header of a packet that the agent has taken apart, so that one decoder reads all samples."""
    fields = struct.unpack_from(f">II{2 * address_bytes}sIII", record)
    length, protocol, addresses, src_port, dst_port, flags = fields
    length, protocol = min(length, 0xFFFF), protocol & 0xFF
    if address_bytes == 4:
        header = struct.pack(">BxH5xB2x", 0x45, length, protocol)
    else:
        header = struct.pack(">B3xHBx", 0x60, max(length - 40, 0), protocol)
    ports = struct.pack(">HH8xBB6x", src_port & 0xFFFF, dst_port & 0xFFFF, 0x50, flags & 0xFF)
    if protocol in (ICMP, ICMP6):
        ports = bytes([src_port & 0xFF, dst_port & 0xFF])
    return Frame(header + addresses + ports, length, LINK_RAW)


def _frame(records: dict[int, bytes]) -> Frame | None:
    if _RAW_HEADER in records:
        protocol, wire_length, stripped, length = _WORDS[4].unpack_from(records[_RAW_HEADER])
        if protocol in _LINKS:
            return Frame(records[_RAW_HEADER][16 : 16 + length], wire_length - stripped, _LINKS[protocol])
    if _IPV4_DATA in records:
        return _rebuilt(records[_IPV4_DATA], 4)
    return _rebuilt(records[_IPV6_DATA], 16) if _IPV6_DATA in records else None


def read_datagram(data: bytes) -> Datagram:
    """Raises Malformed or struct.error. Counters and discards are passed over."""
    family = _WORDS[1].unpack_from(data, 4)[0]
    if family > 2:
        raise Malformed
    at = 8 + (0, 4, 16)[family]
    sub_agent, sequence = _WORDS[2].unpack_from(data, at)
    agent = inet_ntop(AF_INET if family == 1 else AF_INET6, data[8:at]) if any(data[8:at]) else None
    samples = []
    for kind, sample in _items(data, at + 12):
        if kind in _FLOW_SAMPLES:
            rate_at, records_at = _FLOW_SAMPLES[kind]
            samples.append(
                (_WORDS[1].unpack_from(sample, rate_at)[0], _frame(dict(_items(sample, records_at))))
            )
    return Datagram(agent, sub_agent, sequence, samples)
