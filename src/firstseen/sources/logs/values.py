"""Parses columns of cells as machines write them. An absent value is NaN, and any other spelling is ODD."""

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.schema import SECOND
from firstseen.flows.wire import u8, u32

ODD = -np.inf
ABSENT, NO_COUNT = -1, -2

_ZERO, _POINT, _COLON, _DASH, _PLUS, _SPACE = b"0.:-+ "
_NULL = int.from_bytes(b"null")
_TOO_MANY_SECONDS = 1e11
_TENS = 10.0 ** np.arange(19)
_HEX = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 for byte in range(256)])
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@step
def _span(data: np.ndarray, spans: np.ndarray, row: int) -> tuple[int, int]:
    """Where a cell's text is, without the spaces around it."""
    start, end = spans[row, 0] + 0, spans[row, 1] + 0  # Adding widens them to 64 bits.
    while start < end and u8(data, end - 1) <= _SPACE:
        end -= 1
    while start < end and u8(data, start) <= _SPACE:
        start += 1
    return start, end


@step
def _is_absent(data: np.ndarray, start: int, end: int) -> bool:
    size = end - start
    return size == 0 or (size == 1 and u8(data, start) == _DASH) or (size == 4 and u32(data, start) == _NULL)


@step
def _digits(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    value = 0
    while at < end and 0 <= u8(data, at) - _ZERO <= 9:
        value, at = value * 10 + u8(data, at) - _ZERO, at + 1
    return value, at


@step
def _fraction(data: np.ndarray, at: int, end: int) -> tuple[float, int]:
    if at == end or u8(data, at) != _POINT:
        return 0.0, at
    value, stop = _digits(data, at + 1, min(end, at + 18))
    return value / _TENS[stop - at - 1], _digits(data, stop, end)[1]


@step
def _number(data: np.ndarray, start: int, end: int) -> float:
    leading, cut = _digits(data, start, min(end, start + 18))
    rest, at = _digits(data, cut, min(end, cut + 18))
    fraction, stop = _fraction(data, at, end)
    if stop == end and at > start:
        return leading * _TENS[at - cut] + rest + fraction
    return np.nan if _is_absent(data, start, end) else ODD


@kernel
def parse_numbers(data: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, end = _span(data, spans, row)
        out[row] = _number(data, start, end)


@kernel
def parse_counts(data: np.ndarray, spans: np.ndarray, limit: int, out: np.ndarray) -> tuple[int, int]:
    """Writes ABSENT, or NO_COUNT for all but plain digits up to the limit. Returns how many of each."""
    absent = others = 0
    for row in range(len(out)):
        start, end = _span(data, spans, row)
        out[row], at = _digits(data, start, min(end, start + 18))
        if at < end or at == start or out[row] > limit:
            out[row] = ABSENT if _is_absent(data, start, end) else NO_COUNT
            absent, others = absent + (out[row] == ABSENT), others + (out[row] == NO_COUNT)
    return absent, others


@step
def _pair(data: np.ndarray, at: int) -> int:
    value, stop = _digits(data, at, at + 2)
    return value if stop == at + 2 else -10_000


@step
def _whole_seconds(data: np.ndarray, at: int) -> float:
    """Of 19 bytes like 2024-01-31T23:59:59."""
    year = _pair(data, at) * 100 + _pair(data, at + 2)
    month, day = _pair(data, at + 5), _pair(data, at + 8)
    hour, minute, second = _pair(data, at + 11), _pair(data, at + 14), _pair(data, at + 17)
    if (
        year < 1900
        or not 1 <= month <= 12
        or not 1 <= day <= _MONTH_DAYS[month] + (month == 2 and year % 4 == 0)
    ):
        return ODD
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60 and u8(data, at + 16) == _COLON):
        return ODD
    # Counting years from March puts the leap day last.
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719_469
    return float(((days * 24 + hour) * 60 + minute) * 60 + second)


@step
def _offset_seconds(data: np.ndarray, at: int, end: int) -> float:
    if at == end or (at + 1 == end and u8(data, at) == ord("Z")):
        return 0.0
    sign = 1 if u8(data, at) == _PLUS else -1 if u8(data, at) == _DASH else 0
    if not sign or not (end - at == 5 or (end - at == 6 and u8(data, at + 3) == _COLON)):
        return np.inf
    minutes = _pair(data, at + 1) * 60 + _pair(data, end - 2)
    return sign * minutes * 60.0 if minutes >= 0 else np.inf


@kernel
def parse_times(data: np.ndarray, spans: np.ndarray, out: np.ndarray, zoneless: np.ndarray) -> None:
    """Microseconds, from a date that starts with its year or a number since 1970 in any unit."""
    for row in range(len(out)):
        start, end = _span(data, spans, row)
        seconds, zoneless[row] = _number(data, start, end), False
        if seconds == ODD and end - start >= 19:
            fraction, at = _fraction(data, start + 19, end)
            seconds = _whole_seconds(data, start) - _offset_seconds(data, at, end)
            out[row], zoneless[row] = seconds * SECOND + np.rint(fraction * SECOND), at == end
        else:
            while seconds > _TOO_MANY_SECONDS:
                seconds /= 1000
            out[row] = np.rint(seconds * SECOND)


@step
def _ipv4(data: np.ndarray, at: int, end: int) -> int:
    address = 0
    for part in range(4):
        octet, stop = _digits(data, at, min(end, at + 3))
        closed = stop == end if part == 3 else stop < end and u8(data, stop) == _POINT
        if stop == at or octet > 255 or not closed:
            return -1
        address, at = address << 8 | octet, stop + 1
    return address


@step
def _ipv6(data: np.ndarray, at: int, end: int, groups: np.ndarray) -> bool:
    count, gap = 0, -1
    if end - at >= 2 and u8(data, at) == _COLON and u8(data, at + 1) == _COLON:
        gap, at = 0, at + 2
    while at < end and count < 8:
        embedded = _ipv4(data, at, end)
        if count <= 6 and embedded >= 0:
            groups[count], groups[count + 1] = embedded >> 16, embedded & 0xFFFF
            count, at = count + 2, end
            break
        start, groups[count] = at, 0
        while at < min(end, start + 4) and _HEX[u8(data, at)] >= 0:
            groups[count], at = groups[count] << 4 | _HEX[u8(data, at)], at + 1
        count += 1
        if at == start or (at < end and (u8(data, at) != _COLON or at + 1 == end)):
            return False
        at += 1
        if at < end and u8(data, at) == _COLON and gap < 0:
            gap, at = count, at + 1
    if at < end or (count == 8) != (gap < 0):
        return False
    for place in range(7, gap - 1 if gap >= 0 else 7, -1):
        groups[place] = groups[place - 8 + count] if place - 8 + count >= gap else 0
    return True


@kernel
def parse_addresses(data: np.ndarray, spans: np.ndarray, out: np.ndarray, valid: np.ndarray) -> None:
    """`out` gets the high halves, then the low ones."""
    groups = np.zeros(8, np.int64)
    for row in range(len(valid)):
        start, end = _span(data, spans, row)
        address = _ipv4(data, start, end)
        out[0, row], out[1, row], valid[row] = 0, MAPPED_IPV4 | address, address >= 0
        if address < 0 and _ipv6(data, start, end, groups):
            out[0, row] = groups[0] << 48 | groups[1] << 32 | groups[2] << 16 | groups[3]
            out[1, row] = groups[4] << 48 | groups[5] << 32 | groups[6] << 16 | groups[7]
            valid[row] = True


@kernel
def find_present(data: np.ndarray, spans: np.ndarray, present: np.ndarray) -> None:
    for row in range(len(present)):
        start, end = _span(data, spans, row)
        present[row] = not _is_absent(data, start, end)


@kernel
def count_lines(data: np.ndarray) -> int:
    """Some spreadsheets end lines with a carriage return alone."""
    feeds = returns = np.uint32(0)
    for at in range(len(data)):
        feeds = np.uint32(feeds + (data[at] == 10))
        returns = np.uint32(returns + (data[at] == 13))
    return int(feeds or returns)


@kernel
def number_texts(data: np.ndarray, spans: np.ndarray, wanted: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Gives equal values among the wanted cells one code, from 1 up. Returns the first row of each."""
    slots = 256
    while slots < 2 * len(codes):
        slots *= 2
    table, hashes, firsts = np.zeros(slots, np.int32), np.empty(slots, np.int64), np.empty(slots, np.int64)
    count = 0
    for row in range(len(codes)):
        codes[row] = 0
        start, end = _span(data, spans, row)
        if wanted[row] and not _is_absent(data, start, end):
            hashed = 0x2545F4914F6CDD1D
            for at in range(start, end):
                hashed = (hashed ^ u8(data, at)) * 0x100000001B3
            slot = (hashed ^ hashed >> 32) & (slots - 1)
            while table[slot] and hashes[table[slot]] != hashed:
                slot = (slot + 1) & (slots - 1)
            if not table[slot]:
                count += 1
                table[slot], hashes[count], firsts[count] = count, hashed, row
            codes[row] = table[slot]
    return firsts[1 : count + 1]
