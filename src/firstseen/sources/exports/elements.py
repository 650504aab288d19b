"""What the elements of a record say about its flow. Numbers are those of IANA's IPFIX registry."""

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.schema import FLOW, ICMP, ICMP6, SECOND
from firstseen.sources.exports.templates import REVERSE, Rows
from firstseen.sources.records.limits import ETHERNET_BYTES, LAST_SECOND, MAX_BYTES, MAX_PACKETS

SAMPLER = (48, 302)
BOOT_TIME = 160
FRAME_LENGTH = (312, 242)

_PACKETS, _BYTES = (2, 86, 298), (1, 85, 231)
_REPLY_PACKETS, _REPLY_BYTES = (REVERSE + 2, REVERSE + 86, 299), (REVERSE + 1, REVERSE + 85, 232)
_OUT_PACKETS, _OUT_BYTES, _FRAME_BYTES, _PACKET_LENGTH = 24, 23, 352, (224, 190)
_UPTIME_START, _UPTIME_END, _OBSERVED = 22, 21, 323
_NAT_EVENT, _NEW_TRANSLATIONS = 230, (1, 4, 6)
_MILLISECOND = 1000
_NTP_EPOCH = 2_208_988_800
_FULL_PACKET = 1500


def has_addresses(rows: Rows) -> bool:
    return (8 in rows and 12 in rows) or (27 in rows and 28 in rows)


def sampling_rates(rows: Rows) -> np.ndarray:
    """One packet in how many, or 0 where a record does not say."""
    interval, size = rows.get(305), rows.get(309)
    by_interval = np.where(interval > 0, (interval + rows.get(306)) / np.maximum(interval, 1), 0)
    by_size = np.where(size > 0, rows.get(310) / np.maximum(size, 1), 0)
    plain = rows.get(34, 50)
    rates = np.where(plain > 0, plain, np.where(by_size > 0, by_size, by_interval))
    return np.rint(rates.clip(0, MAX_PACKETS)).astype(np.int64)


def _signed_32(difference: np.ndarray) -> np.ndarray:
    """Uptimes wrap after 49.7 days."""
    return difference.astype(np.int32).astype(np.int64)


def _from_ntp(stamps: np.ndarray) -> np.ndarray:
    seconds = ((stamps >> 32) - _NTP_EPOCH) & 0xFFFFFFFF
    return seconds * SECOND + (((stamps & 0xFFFFFFFF) * SECOND + (1 << 31)) >> 32)


def _absolute_time(rows: Rows, is_end: bool, exported: np.ndarray) -> np.ndarray | None:
    if 152 + is_end in rows:
        return rows.get(152 + is_end).clip(0, LAST_SECOND * 1000) * _MILLISECOND
    if 154 + is_end in rows or 156 + is_end in rows:
        return _from_ntp(rows.get(154 + is_end, 156 + is_end))
    if 150 + is_end in rows:
        return rows.get(150 + is_end).clip(0, LAST_SECOND) * SECOND
    return exported - (rows.get(158 + is_end) & 0xFFFFFFFF) if 158 + is_end in rows else None


def _times(rows: Rows, exported: np.ndarray, uptime: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start, end = _absolute_time(rows, False, exported), _absolute_time(rows, True, exported)
    duration = _signed_32(rows.get(161)) * _MILLISECOND + _signed_32(rows.get(162))
    if start is not None:
        return start, start + duration if end is None else end
    if _UPTIME_START in rows and _UPTIME_END in rows:
        duration = _signed_32(rows.get(_UPTIME_END) - rows.get(_UPTIME_START)) * _MILLISECOND
        if end is None:
            end = exported - _signed_32(uptime - rows.get(_UPTIME_END)) * _MILLISECOND
    if end is None:
        observed = rows.get(_OBSERVED).clip(0, LAST_SECOND * 1000) * _MILLISECOND
        end = np.where(observed > 0, observed, exported)
    return end - duration, end


def uptimes(rows: Rows, exported: np.ndarray, boot_time: int, counts: np.ndarray) -> np.ndarray:
    """IPFIX headers have none. With no boot time either, each set's newest flow ends as it is exported."""
    booted = np.where(rows.get(BOOT_TIME) > 0, rows.get(BOOT_TIME), boot_time)
    newest = np.maximum.reduceat(rows.get(_UPTIME_END), np.cumsum(counts) - counts)
    return np.where(booted > 0, exported // _MILLISECOND - booted, np.repeat(newest, counts))


def _addresses(rows: Rows, flows: np.ndarray) -> None:
    """A template with both families leaves the unused one at 0."""
    halves = {"src": rows.halves(27), "dst": rows.halves(28)}
    version_6 = halves["src"].any(axis=0) | halves["dst"].any(axis=0) | (8 not in rows)
    for side, element in (("src", 8), ("dst", 12)):
        flows[f"{side}_high"] = halves[side][0]
        flows[f"{side}_low"] = np.where(
            version_6, halves[side][1], MAPPED_IPV4 | rows.get(element) & 0xFFFFFFFF
        )


def _ports(rows: Rows, flows: np.ndarray) -> None:
    src, dst = rows.get(7, 180, 182), rows.get(11, 181, 183)
    if (icmp := np.isin(flows["protocol"], (ICMP, ICMP6))).any():
        both = rows.get(32, 139) | rows.get(176, 178) << 8 | rows.get(177, 179)
        both = np.where(both > 0, both, dst)  # Version 5 put both in the destination port, and many still do.
        src, dst = np.where(icmp, both >> 8 & 0xFF, src), np.where(icmp, both & 0xFF, dst)
    flows["src_port"], flows["dst_port"] = src, dst


def _counts(rows: Rows) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    packets, size = rows.get(*_PACKETS), rows.get(*_BYTES)
    reply_packets, reply_size = rows.get(*_REPLY_PACKETS), rows.get(*_REPLY_BYTES)
    if _OUT_BYTES in rows:
        # Routers repeat a flow's counts here as it leaves, and probes put the other direction's.
        out_packets, out_size = rows.get(_OUT_PACKETS), rows.get(_OUT_BYTES)
        packets, size = (packets, size) if rows.has(*_BYTES) else (out_packets, out_size)
        differs = (out_size != size) & (reply_size == 0)
        reply_packets, reply_size = np.where(differs, (out_packets, out_size), (reply_packets, reply_size))
    if not rows.has(*_BYTES, _OUT_BYTES):
        size = np.maximum(rows.get(_FRAME_BYTES) - ETHERNET_BYTES * packets, rows.get(*_PACKET_LENGTH))
    if _NAT_EVENT in rows and not rows.has(*_PACKETS, *_BYTES):  # A new translation shows one packet.
        packets = np.isin(rows.get(_NAT_EVENT), _NEW_TRANSLATIONS).astype(np.int64)
    return {"src": (packets, size), "dst": (reply_packets, reply_size)}


def to_flows(rows: Rows, exported: np.ndarray, uptime: np.ndarray) -> np.ndarray:
    """`exported` is each record's time of export, and `uptime` the exporter's then, in milliseconds."""
    flows = np.zeros(rows.count, FLOW)
    flows["protocol"], flows["src_flags"], flows["dst_flags"] = (
        rows.get(4),
        rows.get(6),
        rows.get(REVERSE + 6),
    )
    flows["start"], flows["end"] = np.maximum(_times(rows, exported, uptime), 0)
    _addresses(rows, flows)
    _ports(rows, flows)
    for side, (packets, size) in _counts(rows).items():
        flows[f"{side}_bytes"] = size = size.clip(0, MAX_BYTES)
        # Some firewalls count only bytes.
        flows[f"{side}_packets"] = np.where(packets > 0, packets, -(-size // _FULL_PACKET)).clip(
            0, MAX_PACKETS
        )
    return flows
