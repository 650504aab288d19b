"""Parses columns of cells as machines write them.

Each kernel takes padded text and the spans of one field. Where it returns floats, an absent value is NaN, and
a spelling that it does not know is UNPARSED.
"""

import numpy as np

from firstseen.compiled import inlined, kernel, lowest_bit
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.schema import SECOND
from firstseen.flows.wire import u8
from firstseen.sources.logs.simd import WORD_BYTES, clear_lowest_bit, find_byte, load_word
from firstseen.sources.logs.spans import cell_span

UNPARSED = -np.inf
ABSENT_COUNT, UNPARSED_COUNT = -1, -2

_ZERO, _POINT, _COLON, _DASH, _PLUS = b"0.:-+"
_EACH_BYTE = 0x0101010101010101
_MOST_DIGITS = 18
"""As many as always fit in 64 bits."""
_POWERS_OF_TEN = 10 ** np.arange(_MOST_DIGITS + 1)
_TOO_MANY_SECONDS = 1e11
"""This lies in the year 5138, so a larger time is in a smaller unit."""
_DATE_BYTES = len("2024-01-31T23:59:59")
_NOT_TWO_DIGITS = -10_000
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_HEX = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 for byte in range(256)])
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@kernel
def find_present(spans: np.ndarray) -> np.ndarray:
    present = np.empty(len(spans), np.bool_)
    for row in range(len(spans)):
        present[row] = spans[row, 0] < spans[row, 1]
    return present


@inlined
def _word_digits(data: np.ndarray, at: int, most: int) -> tuple[int, int]:
    """The value and number of the digits from `at`, up to `most` and up to eight.

    A loop over the digits would cost a mispredicted branch for nearly every number.
    """
    word = load_word(data, at) ^ (_ZERO * _EACH_BYTE)
    low_halves = word & (0x0F * _EACH_BYTE)
    # A digit is now a byte from 0 to 9: its high half is zero, and adding 6 to its low half does not carry.
    not_digits = (word ^ low_halves) | ((low_halves + 6 * _EACH_BYTE) & (0x10 * _EACH_BYTE))
    count = min(lowest_bit(np.uint64(not_digits)) >> 3, most)
    # Moving the digits to the top leaves leading zeros. It takes two shifts, since one by 64 is undefined.
    word = low_halves << (32 - 4 * count) << (32 - 4 * count)
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF  # Now four numbers of two digits.
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF  # Now two numbers of four digits.
    return (word * 10_000 + (word >> 32)) & 0xFFFFFFFF, count


@inlined
def _digits(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value of the digits from `at`, and where they stop. Reads at most _MOST_DIGITS."""
    end = min(end, at + _MOST_DIGITS)
    value, count = _word_digits(data, at, end - at)
    at += count
    while count == WORD_BYTES:
        part, count = _word_digits(data, at, end - at)
        value, at = value * _POWERS_OF_TEN[count] + part, at + count
    return value, at


@inlined
def _fraction(data: np.ndarray, at: int, end: int) -> tuple[float, int]:
    """The value of a point and its digits, if they stand at `at`, and where they stop."""
    if at == end or u8(data, at) != _POINT:
        return 0.0, at
    value, stop = _digits(data, at + 1, end)
    fraction = value / _POWERS_OF_TEN[stop - at - 1]
    while stop < end and 0 <= u8(data, stop) - _ZERO <= 9:  # Further digits are too small to matter.
        stop += 1
    return fraction, stop


@inlined
def _decimal(data: np.ndarray, start: int, end: int) -> float:
    leading, at = _digits(data, start, end)
    whole = float(leading)
    if at - start == _MOST_DIGITS:  # Nanoseconds since 1970 have one digit more.
        rest, stop = _digits(data, at, end)
        whole, at = whole * _POWERS_OF_TEN[stop - at] + rest, stop
    fraction, stop = _fraction(data, at, end)
    if stop == end and at > start:
        return whole + fraction
    return np.nan if start == end else UNPARSED


@kernel
def parse_decimals(data: np.ndarray, spans: np.ndarray) -> np.ndarray:
    numbers = np.empty(len(spans), np.float64)
    for row in range(len(spans)):
        start, end = cell_span(data, spans, row)
        numbers[row] = _decimal(data, start, end)
    return numbers


@kernel
def parse_counts(data: np.ndarray, spans: np.ndarray, limit: int) -> tuple[np.ndarray, bool]:
    """Plain digits up to the limit, or else ABSENT_COUNT or UNPARSED_COUNT; and whether all were plain."""
    counts = np.empty(len(spans), np.int64)
    least = 0
    for row in range(len(spans)):
        start, end = cell_span(data, spans, row)
        count, stop = _digits(data, start, end)
        if stop < end or count > limit:
            count = UNPARSED_COUNT
        elif start == end:
            count = ABSENT_COUNT
        counts[row], least = count, min(least, count)
    return counts, least == 0


@inlined
def _two_digits(data: np.ndarray, at: int) -> int:
    tens, ones = u8(data, at) - _ZERO, u8(data, at + 1) - _ZERO
    return 10 * tens + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else _NOT_TWO_DIGITS


@inlined
def _date_seconds(data: np.ndarray, at: int) -> float:
    """Seconds since 1970 of a date like 2024-01-31T23:59:59."""
    year = _two_digits(data, at) * 100 + _two_digits(data, at + 2)
    month, day = _two_digits(data, at + 5), _two_digits(data, at + 8)
    hour, minute, second = _two_digits(data, at + 11), _two_digits(data, at + 14), _two_digits(data, at + 17)
    if year < 1900 or not 1 <= month <= 12:
        return UNPARSED
    if not 1 <= day <= _MONTH_DAYS[month] + (month == 2 and year % 4 == 0):
        return UNPARSED
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60 and u8(data, at + 16) == _COLON):
        return UNPARSED
    # Counting years from March puts the leap day last.
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719_469
    return float(((days * 24 + hour) * 60 + minute) * 60 + second)


@inlined
def _seconds_to_utc(data: np.ndarray, at: int, end: int) -> float:
    """What to add for a zone such as `Z`, `+0200` or `-05:00`. With no zone it is 0."""
    if at == end or (at + 1 == end and u8(data, at) == ord("Z")):
        return 0.0
    is_ahead = u8(data, at) == _PLUS
    has_sign = is_ahead or u8(data, at) == _DASH
    if not has_sign or not (end - at == 5 or (end - at == 6 and u8(data, at + 3) == _COLON)):
        return UNPARSED
    minutes = _two_digits(data, at + 1) * 60 + _two_digits(data, end - 2)
    if minutes < 0:
        return UNPARSED
    return -60.0 * minutes if is_ahead else 60.0 * minutes


@kernel
def parse_times(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since 1970, and whether each is a date that names no zone.

    A cell may hold a date that starts with its year, or a number since 1970 in any unit.
    """
    times, zoneless = np.empty(len(spans), np.float64), np.empty(len(spans), np.bool_)
    for row in range(len(spans)):
        start, end = cell_span(data, spans, row)
        seconds = _decimal(data, start, end)
        if seconds == UNPARSED and end - start >= _DATE_BYTES:
            fraction, zone_start = _fraction(data, start + _DATE_BYTES, end)
            seconds = _date_seconds(data, start) + _seconds_to_utc(data, zone_start, end)
            times[row], zoneless[row] = seconds * SECOND + np.rint(fraction * SECOND), zone_start == end
        else:
            while seconds > _TOO_MANY_SECONDS:
                seconds /= 1000
            times[row], zoneless[row] = np.rint(seconds * SECOND), False
    return times, zoneless


@inlined
def _ipv4(data: np.ndarray, at: int, end: int) -> int:
    """The address that fills the text, or -1."""
    points, start = find_byte(data, at, _POINT), at
    address, valid = 0, True
    for part in range(4):
        stop = end if part == 3 else at + lowest_bit(points)
        if not 0 < stop - start <= 3 or stop > end:
            return -1
        octet, digits = _word_digits(data, start, stop - start)
        valid &= (digits == stop - start) & (octet <= 255)
        address, start, points = address << 8 | octet, stop + 1, clear_lowest_bit(points)
    return address if valid else -1


@inlined
def _ipv6(data: np.ndarray, at: int, end: int, groups: np.ndarray) -> bool:
    """Writes the eight groups of 16 bits, and says whether the text is an address."""
    count, gap = 0, -1  # `gap` is the number of groups before the double colon, if there is one.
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
    if gap >= 0:  # The groups after the double colon move to the end, and zeros take their place.
        zeros = 8 - count
        for place in range(7, gap - 1, -1):
            groups[place] = groups[place - zeros] if place - zeros >= gap else 0
    return True


@kernel
def parse_addresses(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The high and the low halves of the addresses, and which cells hold one."""
    halves, valid = np.empty((2, len(spans)), np.int64), np.empty(len(spans), np.bool_)
    groups = np.empty(8, np.int64)
    for row in range(len(spans)):
        start, end = cell_span(data, spans, row)
        address = _ipv4(data, start, end)
        halves[0, row], halves[1, row], valid[row] = 0, MAPPED_IPV4 | address, address >= 0
        if address < 0 and _ipv6(data, start, end, groups):
            halves[0, row] = groups[0] << 48 | groups[1] << 32 | groups[2] << 16 | groups[3]
            halves[1, row] = groups[4] << 48 | groups[5] << 32 | groups[6] << 16 | groups[7]
            valid[row] = True
    return halves, valid


@inlined
def _hash_text(data: np.ndarray, start: int, end: int) -> int:
    hashed = (end - start) * _HASH_MULTIPLIER
    for at in range(start, end, WORD_BYTES):
        bytes_past_end = max(at + WORD_BYTES - end, 0)
        hashed ^= load_word(data, at) << 8 * bytes_past_end
        hashed = (hashed ^ (hashed >> 32 & 0xFFFFFFFF)) * _HASH_MULTIPLIER
    return hashed


@kernel
def encode_texts(data: np.ndarray, spans: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives equal texts one code, from 1 up, and 0 to a cell that is absent or not wanted.

    Returns the code of each row, and the first row of each code. Texts are compared by their 64-bit hashes.
    """
    slots = 256
    while slots < 2 * len(spans):
        slots *= 2
    table = np.zeros(slots, np.uint16)  # A block has fewer than 65,536 rows.
    hashes, first_rows = np.empty(slots, np.int64), np.empty(slots, np.int64)
    codes, count = np.zeros(len(spans), np.int64), 0
    for row in range(len(spans)):
        start, end = cell_span(data, spans, row)
        if wanted[row] and start < end:
            hashed = _hash_text(data, start, end)
            slot = hashed >> 40 & (slots - 1)
            while table[slot] and hashes[table[slot]] != hashed:
                slot = (slot + 1) & (slots - 1)
            if not table[slot]:
                count += 1
                table[slot], hashes[count], first_rows[count] = count, hashed, row
            codes[row] = table[slot]
    return codes, first_rows[1 : count + 1]
