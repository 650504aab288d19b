"""What the elements of a record say about its flow. Numbers are those of IANA's IPFIX registry."""

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.schema import FLOW, ICMP, ICMP6, NO_PORTS, SECOND
from firstseen.sources.exports.templates import REVERSE, Rows
from firstseen.sources.records import details as detail
from firstseen.sources.records.limits import ETHERNET_BYTES, LAST_SECOND, MAX_BYTES, MAX_PACKETS

SAMPLER = (48, 302)
INPUT, OUTPUT, LINE_CARD, TEMPLATE, DOMAIN = 10, 14, 141, 145, 149
RATES = (34, 50, 305, 309, 311)
BOOT_TIME = 160
FRAME_LENGTH = (312, 242)

# Counts since the last record, those of a firewall's initiator, those that were dropped, and running totals.
_PACKETS, _BYTES = (2, 298, 133), (1, 231, 132)
_REPLY_PACKETS, _REPLY_BYTES = (REVERSE + 2, 299), (REVERSE + 1, 232)
_TOTAL_PACKETS, _TOTAL_BYTES = (86, 135), (85, 134)
_PAYLOAD_BYTES, _OUT_PACKETS, _OUT_BYTES, _FRAME_BYTES, _PACKET_LENGTH = 231, 24, 23, 352, (224, 190)
_STARTS = (22, 150, 152, 154, 156, 158, 161, 162)
_UPTIME_START, _UPTIME_END, _OBSERVED = 22, 21, 323
_SOURCE_PORTS, _PORTS, _ICMP_TYPES, _ICMP_CODES, _ICMP_BOTH = (
    (7, 180, 182),
    (11, 181, 183),
    (176, 178),
    (177, 179),
    (32, 139),
)
_DIRECTION, _FIREWALL_EVENT, _EXTENDED_EVENT, _NOT_A_SYN = 61, (233, 40005), 33002, 1004
_NAT_EVENT, _NEW_TRANSLATIONS = 230, (1, 4, 6)
_MILLISECOND = 1000
_NTP_EPOCH = 2_208_988_800


def has_addresses(rows: Rows) -> bool:
    return (8 in rows and 12 in rows) or (27 in rows and 28 in rows)


def sampling_rates(rows: Rows) -> np.ndarray:
    """One packet in how many, or 0 where a record does not say."""
    if not rows.has(*RATES):
        return np.zeros(rows.count, np.int64)
    interval, size, probability = rows.get(305), rows.get(309), rows.get(311).view(np.float64)
    with np.errstate(all="ignore"):
        by_probability = np.where((probability > 1e-9) & (probability <= 1), 1 / probability, 0)
    by_interval = np.where(interval > 0, (interval + rows.get(306)) / np.maximum(interval, 1), by_probability)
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
    if start is not None and end is not None:
        return start, end
    duration = _signed_32(rows.get(161)) * _MILLISECOND + _signed_32(rows.get(162))
    observed = rows.get(_OBSERVED).clip(0, LAST_SECOND * 1000) * _MILLISECOND
    if start is not None and _OBSERVED in rows and not rows.has(161, 162):
        end = np.where(observed > 0, observed, start)  # A firewall's event ends the stretch that it reports.
        return np.where(start > 0, start, end), end
    if start is not None:
        return start, start + duration
    if _UPTIME_START in rows and _UPTIME_END in rows:
        duration = _signed_32(rows.get(_UPTIME_END) - rows.get(_UPTIME_START)) * _MILLISECOND
        if end is None:
            end = exported - _signed_32(uptime - rows.get(_UPTIME_END)) * _MILLISECOND
    if end is None:
        end = np.where(observed > 0, observed, exported)
    return end - duration, end


def counts_uptime(rows: Rows) -> bool:
    return _UPTIME_END in rows


def uptimes(rows: Rows, exported: np.ndarray, boot_times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """IPFIX headers have none. With no boot time either, each set's newest flow ends as it is exported."""
    booted = np.where(rows.get(BOOT_TIME) > 0, rows.get(BOOT_TIME), boot_times)
    newest = np.maximum.reduceat(rows.get(_UPTIME_END), np.cumsum(counts) - counts)
    return np.where(booted > 0, exported // _MILLISECOND - booted, np.repeat(newest, counts))


def _addresses(rows: Rows, flows: np.ndarray) -> None:
    """A template with both families leaves the unused one at 0."""
    if 27 not in rows:
        flows["src_low"], flows["dst_low"] = (
            MAPPED_IPV4 | rows.get(element) & 0xFFFFFFFF for element in (8, 12)
        )
        return
    halves = {"src": rows.halves(27), "dst": rows.halves(28)}
    version_6 = halves["src"].any(axis=0) | halves["dst"].any(axis=0) | (8 not in rows)
    for side, element in (("src", 8), ("dst", 12)):
        flows[f"{side}_high"] = halves[side][0]
        flows[f"{side}_low"] = np.where(
            version_6, halves[side][1], MAPPED_IPV4 | rows.get(element) & 0xFFFFFFFF
        )


def _protocols_and_ports(rows: Rows, flows: np.ndarray) -> None:
    flows["protocol"] = protocols = rows.get(4) & 0xFF
    src, dst = rows.get(*_SOURCE_PORTS), rows.get(*_PORTS)
    absent = np.full(rows.count, not rows.has(*_SOURCE_PORTS, *_PORTS))
    if (icmp := (protocols == ICMP) | (protocols == ICMP6)).any():
        both = rows.get(*_ICMP_BOTH) | rows.get(*_ICMP_TYPES) << 8 | rows.get(*_ICMP_CODES)
        if not rows.has(*_ICMP_TYPES):
            # Version 5 put both in the destination port, and many still do, even beside an empty element.
            # But a firewall puts the echo's identifier in a port.
            is_unused = (both == 0) & (src == 0) & (not rows.has(*_FIREWALL_EVENT))
            both = np.where(is_unused | (not rows.has(*_ICMP_BOTH)), dst, both)
        src, dst = np.where(icmp, both >> 8 & 0xFF, src), np.where(icmp, both & 0xFF, dst)
        absent &= ~icmp | (not rows.has(*_ICMP_TYPES, *_ICMP_BOTH))
    flows["src_port"], flows["dst_port"] = src, dst
    flows["marks"][absent] = NO_PORTS


def counts_packets(rows: Rows) -> np.ndarray:
    """Whether each record stands for more than the one packet whose header it may hold."""
    return rows.count_of(*_PACKETS, *_TOTAL_PACKETS, limit=MAX_PACKETS) > 1


def _counts(rows: Rows, flows: np.ndarray) -> int:
    """Returns the form of the counters. Totals serve only where there are no deltas, even deltas of 0."""
    form = 0
    for unit, deltas, replies, totals, out, limit, as_total in (
        (
            "packets",
            _PACKETS,
            _REPLY_PACKETS,
            _TOTAL_PACKETS,
            _OUT_PACKETS,
            MAX_PACKETS,
            detail.TOTAL_PACKETS,
        ),
        ("bytes", _BYTES, _REPLY_BYTES, _TOTAL_BYTES, _OUT_BYTES, MAX_BYTES, detail.TOTAL_BYTES),
    ):
        own: tuple[int, ...] = deltas
        other: tuple[int, ...] = replies
        if not rows.has(*deltas[:2]) and rows.has(*totals):
            own, other, form = totals, (REVERSE + totals[0],), form | as_total
        if not rows.has(*own):
            own = (out,)
        elif out in rows and not rows.has(*other):
            other, form = (out,), form | detail.OUT_COUNTERS
        flows[f"src_{unit}"] = rows.count_of(*own, limit=limit)
        if rows.has(*other):
            flows[f"dst_{unit}"] = rows.count_of(*other, limit=limit)
    if not rows.has(*_BYTES, *_TOTAL_BYTES, _OUT_BYTES):
        frames = rows.count_of(_FRAME_BYTES, limit=MAX_BYTES) - ETHERNET_BYTES * flows["src_packets"].astype(
            int
        )
        flows["src_bytes"] = np.maximum(frames, rows.count_of(*_PACKET_LENGTH, limit=MAX_BYTES))
        form |= 0 if rows.has(_FRAME_BYTES, *_PACKET_LENGTH) else detail.NO_COUNTERS
    if _NAT_EVENT in rows and form & detail.NO_COUNTERS and not rows.has(*_PACKETS, *_TOTAL_PACKETS):
        flows["src_packets"] = np.isin(rows.get(_NAT_EVENT), _NEW_TRANSLATIONS)  # Each shows one packet.
    # An ASA that is too old for element 231 counts payload in element 85.
    is_payload = _PAYLOAD_BYTES in rows or (form & detail.TOTAL_BYTES and _EXTENDED_EVENT in rows)
    return form | (detail.PAYLOAD if is_payload and _BYTES[0] not in rows else 0)


def to_details(rows: Rows) -> np.ndarray:
    """Where the records were observed, and on which event."""
    details = np.zeros(rows.count, detail.DETAIL)
    if _DIRECTION in rows:
        direction = rows.get(_DIRECTION)
        details["side"] = np.select([direction == 0, direction == 1], [detail.INGRESS, detail.EGRESS])
    if rows.has(INPUT, OUTPUT):
        details["input"], details["output"] = rows.get(INPUT), rows.get(OUTPUT)
    if rows.has(*_FIREWALL_EVENT):
        details["event"] = rows.get(*_FIREWALL_EVENT)
        details["form"] = np.where(rows.get(_EXTENDED_EVENT) == _NOT_A_SYN, detail.MIDSTREAM, 0)
    return details


def to_flows(rows: Rows, details: np.ndarray, uptime: np.ndarray) -> np.ndarray:
    """Adds the form of the records to their details. `uptime` is that at export, in milliseconds."""
    flows = np.zeros(rows.count, FLOW)
    flows["src_flags"] = rows.get(6)
    if REVERSE + 6 in rows:
        flows["dst_flags"] = rows.get(REVERSE + 6)
    flows["start"], flows["end"] = (np.maximum(time, 0) for time in _times(rows, details["exported"], uptime))
    _addresses(rows, flows)
    _protocols_and_ports(rows, flows)
    details["form"] |= _counts(rows, flows) | (0 if rows.has(*_STARTS) else detail.NO_START)
    return flows
