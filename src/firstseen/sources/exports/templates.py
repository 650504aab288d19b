"""Templates of NetFlow v9 (RFC 3954) and IPFIX (RFC 7011), and the records that they describe."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.wire import u8, u16

MAX_FIELDS = 512
REVERSE = 1 << 16
"""Added to an element's number for the other direction of a biflow (RFC 5103)."""

_VARIABLE = 0xFFFF
_REVERSE_ENTERPRISE = 29305
_IGNORED = 0
_LINK_SECTIONS, _IP_SECTION = (104, 315), 313
_SCOPES = {2: 10, 3: 141, 5: 145}
"""Version 9 numbers its scopes apart (RFC 3954, 6.1). These are interface, line card and template."""


class Malformed(ValueError):
    """The datagram makes no sense from here on."""


class Template:
    """Fields of fixed length make up a row. Others are cut out of it, as is a sampled packet's header."""

    def __init__(self, fields: Iterable[tuple[int, int]], is_options: bool = False) -> None:
        self.fields, self.is_options = tuple(fields), is_options
        self.places: dict[int, tuple[int, int]] = {}
        self.row_bytes = self.least_bytes = 0
        self.section = 0
        """The element that holds a sampled packet, if there is one."""
        cuts, run = [], 0
        for element, length in self.fields:
            is_section = element in (*_LINK_SECTIONS, _IP_SECTION) and not self.section
            self.section = element if is_section else self.section
            self.least_bytes += 1 if length == _VARIABLE else length
            if length == _VARIABLE or is_section:
                cuts.append((run, length, is_section))
                run = 0
            elif length:
                self.places.setdefault(element, (self.row_bytes, length))
                self.row_bytes, run = self.row_bytes + length, run + length
        self._cuts = np.array([*cuts, (run, 0, False)], np.int64)
        if not self.least_bytes:
            raise Malformed

    @property
    def section_is_ip(self) -> bool:
        return self.section == _IP_SECTION

    def split(self, data: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> "Records":
        """The records of some data sets, copied out of `data`. Padding is left out."""
        most = (
            int((lengths // self.least_bytes).sum()) + 1
        )  # A malformed set is found only part of the way in.
        table = np.empty((most, self.row_bytes), np.uint8)
        sections = np.empty(int(lengths.sum()) if self.section else 0, np.uint8)
        section_ends = np.empty(most if self.section else 0, np.int64)
        spans, counts = np.array([offsets, offsets + lengths], np.int64), np.empty(len(offsets), np.int64)
        rows = _split(
            data, spans, self._cuts, self.least_bytes, table.ravel(), sections, section_ends, counts
        )
        used = section_ends[rows - 1] if self.section and rows else 0
        return Records(table[:rows], counts, sections[:used], np.diff(section_ends[:rows], prepend=0))


class Records(NamedTuple):
    table: np.ndarray
    """A row of bytes for each record."""
    counts: np.ndarray
    """The number of records in each set, or -1 if it is malformed."""
    sections: np.ndarray
    """The sampled packets, end to end."""
    section_lengths: np.ndarray


@step
def _copy(data: np.ndarray, at: int, length: int, out: np.ndarray, to: int) -> int:
    for index in range(length):
        out[np.uint64(to + index)] = data[np.uint64(at + index)]
    return to + length


@step
def _variable_length(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The length of a field, and where its value begins (RFC 7011, 7)."""
    if at < end and u8(data, at) < 255:
        return u8(data, at), at + 1
    return (u16(data, at + 1) if at + 3 <= end else 0), at + 3


@kernel
def _split(
    data: np.ndarray, spans: np.ndarray, cuts: np.ndarray, least_bytes: int,
    table: np.ndarray, sections: np.ndarray, section_ends: np.ndarray, counts: np.ndarray,
) -> int:  # fmt: skip
    """Each cut is a run of bytes for the row, the next field's length, and whether that is a packet."""
    rows = filled = section_bytes = 0
    for number in range(len(counts)):
        at, end, before = spans[0, number], spans[1, number], (rows, filled, section_bytes)
        if len(cuts) == 1:
            rows += (end - at) // least_bytes
            filled = _copy(data, at, (end - at) // least_bytes * least_bytes, table, filled)
        while len(cuts) > 1 and end - at >= max(least_bytes, 4):
            for cut in range(len(cuts)):
                run, length, field = cuts[cut, 0], cuts[cut, 1], at + cuts[cut, 0]
                if length == _VARIABLE:
                    length, field = _variable_length(data, field, end)
                if field + length <= end:
                    filled = _copy(data, at, run, table, filled)
                    if cuts[cut, 2]:
                        section_ends[rows] = section_bytes = _copy(
                            data, field, length, sections, section_bytes
                        )
                at = field + length
            rows += 1
        counts[number] = rows - before[0] if at <= end else -1
        if at > end:
            rows, filled, section_bytes = before
    return rows


class Rows:
    """Records of one template, as columns."""

    def __init__(self, template: Template, table: np.ndarray) -> None:
        self.count, self._places, self._table = len(table), template.places, table

    def __contains__(self, element: int) -> bool:
        return element in self._places

    def has(self, *elements: int) -> bool:
        return any(element in self for element in elements)

    def get(self, *elements: int) -> np.ndarray:
        """In each row, the first of these elements that is there and not 0."""
        found = None
        for offset, length in (self._places[element] for element in elements if element in self):
            column = self._integers(offset + max(length - 8, 0), min(length, 8))
            found = column if found is None else np.where(found, found, column)
        return np.zeros(self.count, np.int64) if found is None else found

    def count_of(self, *elements: int, limit: int) -> np.ndarray:
        """As `get`, for unsigned values, cut off at a limit."""
        return np.minimum(self.get(*elements).view(np.uint64), np.uint64(limit)).view(np.int64)

    def halves(self, element: int) -> np.ndarray:
        offset, length = self._places.get(element, (0, 0))
        if length != 16:
            return np.zeros((2, self.count), np.int64)
        return np.array([self._integers(offset, 8), self._integers(offset + 8, 8)])

    def _integers(self, offset: int, length: int) -> np.ndarray:
        cells = self._table[:, offset : offset + length]
        if length not in (1, 2, 4, 8):
            cells, length = np.pad(cells, ((0, 0), (8 - length, 0))), 8
        return cells.view(f">u{length}")[:, 0].astype(np.int64)


# Exporters repeat their templates, and equal ones should share their buffered records.
shared_template = lru_cache(maxsize=256)(Template)


def _fields(body: bytes, at: int, count: int, is_ipfix: bool) -> tuple[list[tuple[int, int]], int]:
    if count > MAX_FIELDS:
        raise Malformed
    fields = []
    for _ in range(count):
        element, length = struct.unpack_from(">HH", body, at)
        at += 4
        if is_ipfix and element & 0x8000:
            is_reverse = struct.unpack_from(">I", body, at)[0] == _REVERSE_ENTERPRISE
            element, at = REVERSE + (element & 0x7FFF) if is_reverse else _IGNORED, at + 4
        fields.append((element, length))
    return fields, at


@lru_cache(maxsize=256)
def read_templates(body: bytes, is_ipfix: bool, is_options: bool) -> tuple[tuple[int, Template], ...]:
    """Withdrawals are passed over: over UDP they are not to be acted on (RFC 7011, 8.4)."""
    templates, at = [], 0
    while at + (6 if is_options else 4) <= len(body):
        number, count = struct.unpack_from(">HH", body, at)
        at, scopes = at + 4, 0
        if is_options and not is_ipfix:  # v9 gives the sizes of scopes and options in bytes.
            scopes = count // 4
            count = scopes + struct.unpack_from(">H", body, at)[0] // 4
        if number >= 256 and count:
            fields, at = _fields(body, at + 2 * is_options, count, is_ipfix)
            fields[:scopes] = [(_SCOPES.get(scope, _IGNORED), length) for scope, length in fields[:scopes]]
            templates.append((number, shared_template(tuple(fields), is_options)))
    return tuple(templates)


VERSION_5 = Template(
    zip(
        (8, 12, 15, 10, 14, 2, 1, 22, 21, 7, 11, _IGNORED, 6, 4, _IGNORED),
        (4, 4, 4, 2, 2, 4, 4, 4, 4, 2, 2, 1, 1, 1, 9),
        strict=True,
    )
)
