"""sFlow version 5 datagrams (sflow.org/sflow_version_5.txt). Counters and discard events are passed over."""

from typing import NamedTuple

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.decode import FRAME
from firstseen.flows.links import LINK_ETHERNET, LINK_RAW
from firstseen.flows.schema import ICMP, ICMP6
from firstseen.flows.wire import i64, u32
from firstseen.sources.captures.pcap import MAX_FRAME_BYTES
from firstseen.sources.exports.datagrams import Datagrams
from firstseen.sources.records.details import DETAIL, EGRESS, INGRESS

HEADER = np.dtype([(name, "i8") for name in ("exporter", "agent_high", "agent_low", "sub_agent", "sequence")])
"""The agent's address is 0 where it gives none."""
SAMPLE = np.dtype(
    [("header", "i4"), *((name, "u4") for name in ("source", "sequence", "rate", "pool", "drops"))]
)

_FLOW_SAMPLE, _EXPANDED_FLOW_SAMPLE = 1, 3
_RAW_HEADER, _IPV4_DATA, _IPV6_DATA = 1, 3, 4
_LEAST_SAMPLE_BYTES = 40
_REBUILT_BYTES = 60


class Parsed(NamedTuple):
    """`samples`, `frames` and `details` are in step. A sample without a packet has an empty frame."""

    headers: np.ndarray
    samples: np.ndarray
    frames: np.ndarray
    details: np.ndarray
    rebuilt: np.ndarray
    """Headers of the packets that an agent took apart. Their frames point past the end of the datagrams."""
    totals: np.ndarray
    """How many headers, samples and rebuilt bytes there are."""


def are_sflow(block: Datagrams) -> np.ndarray:
    if not len(block.data):
        return np.zeros(len(block.entries), bool)
    heads = block.data.take(block.entries["offset"][:, None] + np.arange(4), mode="clip")
    return (heads.view(">u4")[:, 0] == 5) & (block.entries["size"] >= 4)


@step
def _item_end(data: np.ndarray, at: int, end: int) -> int:
    """Items have a format and a length. Gives -1 if this one does not fit."""
    return at + 8 + u32(data, at + 4) if at + 8 <= end and at + 8 + u32(data, at + 4) <= end else -1


@step
def _put(out: np.ndarray, at: int, value: int) -> None:
    out[at], out[at + 1] = value >> 8 & 0xFF, value & 0xFF


@step
def _rebuild(data: np.ndarray, at: int, address_bytes: int, frame: np.void, parsed: Parsed) -> None:
    """Writes the header of a packet that the agent has taken apart, so that one decoder reads all samples."""
    out, to, ports = parsed.rebuilt, parsed.totals[2], at + 8 + 2 * address_bytes
    length, protocol = min(u32(data, at), 0xFFFF), u32(data, at + 4) & 0xFF
    for index in range(_REBUILT_BYTES):
        out[to + index] = 0
    if address_bytes == 4:
        out[to], out[to + 9], addresses = 0x45, protocol, to + 12
        _put(out, to + 2, length)
    else:
        out[to], out[to + 6], addresses = 0x60, protocol, to + 8
        _put(out, to + 4, max(length - 40, 0))
    for index in range(2 * address_bytes):
        out[addresses + index] = data[at + 8 + index]
    inside = addresses + 2 * address_bytes
    if protocol == ICMP or protocol == ICMP6:
        out[inside], out[inside + 1], size = data[ports + 3], data[ports + 7], 2
    else:
        _put(out, inside, u32(data, ports))
        _put(out, inside + 2, u32(data, ports + 4))
        out[inside + 12], out[inside + 13], size = 0x50, data[ports + 11], 20
    frame["offset"], frame["captured"] = len(data) + to, inside + size - to
    frame["wire_length"], frame["link"] = length, LINK_RAW
    parsed.totals[2] += _REBUILT_BYTES


@step
def _read_records(data: np.ndarray, at: int, end: int, frame: np.void, parsed: Parsed) -> bool:
    """Finds the packet among a sample's records, and says whether they are well formed."""
    frame["offset"], frame["captured"], frame["wire_length"], frame["link"] = 0, 0, 0, LINK_RAW
    count, at, parts, address_bytes = u32(data, at), at + 4, 0, 0
    for _ in range(count):
        after = _item_end(data, at, end)
        if after < 0:
            return False
        kind, body = u32(data, at), at + 8
        protocol = u32(data, body) if kind == _RAW_HEADER and body + 16 <= after else 0
        if protocol == 1 or protocol == 11 or protocol == 12:
            frame["offset"], frame["captured"] = body + 16, min(u32(data, body + 12), after - body - 16)
            frame["wire_length"] = min(max(u32(data, body + 4) - u32(data, body + 8), 0), MAX_FRAME_BYTES)
            frame["link"] = LINK_ETHERNET if protocol == 1 else LINK_RAW
        elif (kind == _IPV4_DATA and body + 28 <= after) or (kind == _IPV6_DATA and body + 52 <= after):
            parts, address_bytes = body, 4 if kind == _IPV4_DATA else 16
        at = after + (at - after) % 4
    if parts and not frame["captured"]:
        _rebuild(data, parts, address_bytes, frame, parsed)
    return True


@step
def _interface(data: np.ndarray, at: int, is_expanded: bool) -> int:
    """0 unless the format says that it is one interface, rather than several or a reason for a discard."""
    if is_expanded:
        return 0 if u32(data, at) else u32(data, at + 4)
    return 0 if u32(data, at) >> 30 else u32(data, at)


@step
def _read_sample(data: np.ndarray, at: int, end: int, is_expanded: bool, time: int, parsed: Parsed) -> bool:
    width = 8 if is_expanded else 4
    if at + 20 + 3 * width > end:
        return False
    row, rate_at = parsed.totals[1], at + 4 + width
    sample, detail, frame = parsed.samples[row], parsed.details[row], parsed.frames[row]
    source = (u32(data, at + 4) << 24 if is_expanded else 0) | u32(data, at + width)
    sample["header"], sample["sequence"], sample["source"] = parsed.totals[0], u32(data, at), source
    sample["rate"], sample["pool"] = u32(data, rate_at), u32(data, rate_at + 4)
    sample["drops"] = u32(data, rate_at + 8)
    way_in, way_out = (
        _interface(data, rate_at + 12, is_expanded),
        _interface(data, rate_at + 12 + width, is_expanded),
    )
    # The source is the interface that took the sample. Other kinds of source have higher numbers.
    detail["side"] = 0 if not source else INGRESS if source == way_in else EGRESS if source == way_out else 0
    detail["input"], detail["output"], detail["received"] = way_in, way_out, time
    parsed.totals[1] += 1
    return _read_records(data, rate_at + 12 + 2 * width, end, frame, parsed)


@step
def _read_datagram(data: np.ndarray, datagram: np.void, parsed: Parsed) -> bool:
    at, end = datagram["offset"], datagram["offset"] + datagram["size"]
    family = u32(data, at + 4) if at + 8 <= end else -1
    after_agent = at + 8 + (4 if family == 1 else 16 if family == 2 else 0)
    if not 0 <= family <= 2 or after_agent + 16 > end:
        return False
    header = parsed.headers[parsed.totals[0]]
    header["exporter"], header["agent_high"], header["agent_low"] = datagram["exporter"], 0, 0
    if family == 2:
        header["agent_high"], header["agent_low"] = i64(data, at + 8), i64(data, at + 16)
    elif family == 1 and u32(data, at + 8):
        header["agent_low"] = MAPPED_IPV4 | u32(data, at + 8)
    header["sub_agent"], header["sequence"] = u32(data, after_agent), u32(data, after_agent + 4)
    at = after_agent + 16
    for _ in range(u32(data, after_agent + 12)):
        after = _item_end(data, at, end)
        if after < 0:
            return False
        kind = u32(data, at)
        is_flow_sample = kind == _FLOW_SAMPLE or kind == _EXPANDED_FLOW_SAMPLE
        if is_flow_sample and not _read_sample(
            data, at + 8, after, kind != _FLOW_SAMPLE, datagram["time"], parsed
        ):
            return False
        at = after + (at - after) % 4
    return True


@kernel
def _parse(data: np.ndarray, entries: np.ndarray, parsed: Parsed) -> None:
    for datagram in entries:
        samples = parsed.totals[1]
        if _read_datagram(data, datagram, parsed):
            parsed.totals[0] += 1
        else:
            parsed.totals[1] = samples


def parse(block: Datagrams) -> Parsed:
    """Malformed datagrams give no header and no samples."""
    most = int(block.entries["size"].sum()) // _LEAST_SAMPLE_BYTES + 1
    parsed = Parsed(
        np.empty(len(block.entries), HEADER), np.empty(most, SAMPLE), np.empty(most, FRAME),
        np.empty(most, DETAIL), np.empty(most * _REBUILT_BYTES, np.uint8), np.zeros(3, np.int64),
    )  # fmt: skip
    _parse(block.data, block.entries, parsed)
    headers, samples, rebuilt = parsed.totals
    return Parsed(
        parsed.headers[:headers], parsed.samples[:samples], parsed.frames[:samples], parsed.details[:samples],
        parsed.rebuilt[:rebuilt], parsed.totals,
    )  # fmt: skip
