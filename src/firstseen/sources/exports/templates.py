"""Templates of NetFlow v9 (RFC 3954) and IPFIX (RFC 7011), and the records that they describe."""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

MAX_FIELDS = 512
REVERSE = 1 << 16
"""Added to an element's number for the other direction of a biflow (RFC 5103)."""

_VARIABLE = 0xFFFF
_REVERSE_ENTERPRISE = 29305
_IGNORED = 0
_LINK_SECTIONS, _IP_SECTION = (104, 315), 313


class Malformed(ValueError):
    """The datagram makes no sense from here on."""


class Template:
    """Fields of fixed length make up a row. Others are cut out of it, as is a sampled packet's header."""

    def __init__(self, fields: Iterable[tuple[int, int]], is_options: bool = False) -> None:
        self.is_options = is_options
        self.places: dict[int, tuple[int, int]] = {}
        self.row_bytes = self._least_bytes = 0
        self.section = 0
        """The element that holds a sampled packet, if there is one."""
        self._cuts: list[tuple[int, int, bool]] = []
        run = 0
        for element, length in fields:
            is_section = element in (*_LINK_SECTIONS, _IP_SECTION) and not self.section
            self.section = element if is_section else self.section
            self._least_bytes += 1 if length == _VARIABLE else length
            if length == _VARIABLE or is_section:
                self._cuts.append((run, length, is_section))
                run = 0
            elif length:
                self.places.setdefault(element, (self.row_bytes, length))
                self.row_bytes, run = self.row_bytes + length, run + length
        self._tail = run
        if not self._least_bytes:
            raise Malformed

    @property
    def section_is_ip(self) -> bool:
        return self.section == _IP_SECTION

    def split(self, body: bytes) -> tuple[bytes, int, list[bytes]]:
        """The rows of a data set, their number, and their sampled packets. Padding is left out."""
        if not self._cuts:
            count = len(body) // self.row_bytes
            return body[: count * self.row_bytes], count, []
        parts, sections, at, count = [], [], 0, 0
        while len(body) - at >= max(self._least_bytes, 4):
            for run, length, is_section in self._cuts:
                parts.append(body[at : at + run])
                length, at = _length(body, at + run) if length == _VARIABLE else (length, at + run)
                sections += [body[at : at + length]] if is_section else []
                at += length
            parts.append(body[at : at + self._tail])
            at, count = at + self._tail, count + 1
        if at > len(body):
            raise Malformed
        return b"".join(parts), count, sections


def _length(body: bytes, at: int) -> tuple[int, int]:
    short = struct.unpack_from("B", body, at)[0]
    return (short, at + 1) if short < 255 else (struct.unpack_from(">H", body, at + 1)[0], at + 3)


class Rows:
    """Records of one template, as columns."""

    def __init__(self, template: Template, data: bytes, count: int) -> None:
        self.count, self._places = count, template.places
        self._table = np.frombuffer(data, np.uint8).reshape(count, template.row_bytes)

    def __contains__(self, element: int) -> bool:
        return element in self._places

    def has(self, *elements: int) -> bool:
        return any(element in self for element in elements)

    def get(self, *elements: int) -> np.ndarray:
        """In each row, the first of these elements that is there and not 0."""
        found = np.zeros(self.count, np.int64)
        for offset, length in (self._places[element] for element in elements if element in self):
            found = np.where(found, found, self._integers(offset + max(length - 8, 0), min(length, 8)))
        return found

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
_template = lru_cache(maxsize=256)(Template)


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


def read_templates(body: bytes, is_ipfix: bool, is_options: bool) -> Iterator[tuple[int, Template]]:
    """Withdrawals are passed over: over UDP they are not to be acted on (RFC 7011, 8.4)."""
    at = 0
    while at + (6 if is_options else 4) <= len(body):
        number, count = struct.unpack_from(">HH", body, at)
        at, scopes = at + 4, 0
        if is_options and not is_ipfix:  # v9 gives the sizes of scopes and options in bytes.
            scopes = count // 4
            count = scopes + struct.unpack_from(">H", body, at)[0] // 4
        if number >= 256 and count:
            fields, at = _fields(body, at + 2 * is_options, count, is_ipfix)
            # v9's scopes have numbers of their own, which are not elements.
            fields[:scopes] = [(_IGNORED, length) for _, length in fields[:scopes]]
            yield number, _template(tuple(fields), is_options)


VERSION_5 = Template(
    zip(
        (8, 12, 15, 10, 14, 2, 1, 22, 21, 7, 11, _IGNORED, 6, 4, _IGNORED),
        (4, 4, 4, 2, 2, 4, 4, 4, 4, 2, 2, 1, 1, 1, 9),
        strict=True,
    )
)
