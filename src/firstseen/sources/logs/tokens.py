"""Finds where the wanted fields of each row lie in a block of delimited text or JSON.

Nothing is copied and other fields are only stepped over, which is what lets a scan outrun a general parser.
`spans[field, row]` is a start and an end. Field 0 is the whole row, and a wanted field is 1 or more.
"""

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.wire import u8

MAX_DEPTH = 64
NAME_SLOTS = 256

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _LF, _CR = b'"\\,: \n\r'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END = b"{}[]"
_FOLDED = np.array([ord(chr(byte).lower()) if bytes([byte]).isalnum() else 0 for byte in range(256)])
_ENDS_WORD = np.array([byte <= _SPACE or byte in b',:{}[]"' for byte in range(256)])
_NAME_BASE, _NAME_MASK = 131, (1 << 55) - 1
_UNFINISHED, _WHOLE, _BROKEN = range(3)


def name_table(fields: dict[str, int]) -> np.ndarray:
    """An open-addressing table from the hash of a JSON path, in lower-case letters and digits, to a field."""
    table = np.zeros((NAME_SLOTS, 2), np.int64)
    for name, field in fields.items():
        hashed = 0
        for byte in name.encode():
            hashed = (hashed * _NAME_BASE + byte) & _NAME_MASK
        slot = next(
            s % NAME_SLOTS for s in range(hashed, hashed + NAME_SLOTS) if not table[s % NAME_SLOTS, 1]
        )
        table[slot] = hashed, field
    return table


@step
def _line_end(data: np.ndarray, at: int) -> int:
    while at < len(data) and u8(data, at) != _LF and u8(data, at) != _CR:
        at += 1
    return at


@step
def _clear(spans: np.ndarray, row: int) -> None:
    for field in range(len(spans)):
        spans[field, row, 0] = spans[field, row, 1] = 0


@step
def _cell(data: np.ndarray, at: int, separator: int) -> tuple[int, int, int]:
    """Where the cell's text starts and ends, and where the separator or line end after it is."""
    while u8(data, at) == _SPACE or u8(data, at) == 0:
        at += 1
    start = end = at
    if u8(data, at) == _QUOTE:
        at += 1
        while u8(data, at) != _LF and u8(data, at) != _CR:
            if u8(data, at) == _QUOTE and u8(data, at + 1) != _QUOTE:
                break
            at += 2 if u8(data, at) == _QUOTE else 1
        start, end, at = (start + 1, at, at) if u8(data, at) == _QUOTE else (start, start, start)
    quoted = at > start
    while u8(data, at) != separator and u8(data, at) != _LF and u8(data, at) != _CR:
        at += 1
    end = end if quoted else at
    return start, end, at


@step
def _may_be_address(data: np.ndarray, start: int, end: int) -> bool:
    for at in range(start, min(end, start + 6)):
        if u8(data, at) == _COLON or u8(data, at) == ord("."):
            return u8(data, at) == _COLON or ord("0") <= u8(data, at - 1) <= ord("9")
    return False


@kernel
def split_lines(
    data: np.ndarray, at: int, layout: tuple[int, int, int], fields: np.ndarray, spans: np.ndarray, row: int
) -> tuple[int, int, int]:
    """Reads rows from data that ends with a line end. `fields` gives each column's field, or 0.

    `layout` is the separator and the least and most columns. Stops after a line that does not fit, or has no
    address in field 1. Returns the offset, the number of rows, and that line's number of columns or else 0.
    """
    separator, least, most = layout
    while at < len(data) and row < spans.shape[1]:
        if u8(data, at) == _LF or u8(data, at) == _CR:
            at += 1
            continue
        _clear(spans, row)
        first, columns, filled = at, 0, 0
        while True:
            start, end, at = _cell(data, at, separator)
            if columns < len(fields) and fields[columns]:
                spans[fields[columns], row, 0], spans[fields[columns], row, 1] = start, end
            columns += 1
            filled = columns if end > start else filled
            at += 1
            if u8(data, at - 1) != separator:
                break
        spans[0, row, 0], spans[0, row, 1] = first, at - 1
        if not filled:
            continue
        fits = least <= columns and filled <= most
        if not (fits and _may_be_address(data, spans[1, row, 0], spans[1, row, 1])):
            return at, row, columns
        row += 1
    return at, row, 0


@step
def _string_end(data: np.ndarray, at: int) -> int:
    """The closing quote, or else the line end or the end of the data."""
    while at < len(data):
        byte = u8(data, at)
        if byte == _QUOTE or byte == _LF:
            return at
        at += 2 if byte == _BACKSLASH and at + 1 < len(data) and u8(data, at + 1) != _LF else 1
    return at


@step
def _name(data: np.ndarray, at: int, hashed: int) -> tuple[int, int]:
    """Like `_string_end`, and extends the hash of the path."""
    while at < len(data):
        byte = u8(data, at)
        if _FOLDED[byte]:
            hashed = hashed * _NAME_BASE + _FOLDED[byte]
        elif byte == _QUOTE or byte == _LF or byte == _BACKSLASH:
            break
        at += 1
    return _string_end(data, at), hashed & _NAME_MASK


@step
def _field_of(names: np.ndarray, hashed: int) -> int:
    slot = hashed & (NAME_SLOTS - 1)
    while names[slot, 1] and names[slot, 0] != hashed:
        slot = (slot + 1) & (NAME_SLOTS - 1)
    return names[slot, 1]


@step
def _json_object(
    data: np.ndarray, at: int, names: np.ndarray, paths: np.ndarray, spans: np.ndarray, row: int
) -> tuple[int, int]:
    """`paths` holds the hash that leads to each open object, or -1 for an array."""
    depth, paths[0], path, field, wants_name = 0, 0, 0, 0, True
    at += 1
    while at < len(data):
        byte, start = u8(data, at), at
        if byte == _QUOTE or not _ENDS_WORD[byte]:
            if byte != _QUOTE:
                while at < len(data) and not _ENDS_WORD[u8(data, at)]:
                    at += 1
            elif wants_name:
                at, path = _name(data, at + 1, paths[depth])
                field = _field_of(names, path)
            else:
                start, at = at + 1, _string_end(data, at + 1)
            if at == len(data):
                break
            if u8(data, at) == _LF if byte == _QUOTE else wants_name:
                return _line_end(data, at), _BROKEN
            if field and not wants_name:
                if paths[depth] >= 0 or not spans[field, row, 1]:
                    spans[field, row, 0] = start
                spans[field, row, 1] = at
            at += byte == _QUOTE
            continue
        if byte == _COMMA or byte == _COLON:
            wants_name = byte == _COMMA and paths[depth] >= 0
        elif byte == _OBJECT and u8(data, at - 1) == _LF and paths[depth] >= 0:
            return at, _BROKEN  # The next row begins, so this one was cut short.
        elif byte == _OBJECT or byte == _ARRAY:
            if wants_name or depth + 1 == MAX_DEPTH:
                return _line_end(data, at), _BROKEN
            depth, wants_name = depth + 1, byte == _OBJECT
            paths[depth] = path if wants_name else -1
        elif byte == _OBJECT_END or byte == _ARRAY_END:
            if depth == 0:
                return at + 1, _WHOLE
            depth, field, wants_name = depth - 1, 0, False
        elif byte == _LF and paths[depth] < 0 and u8(data, spans[0, row, 0] + 1) == _QUOTE:
            return at, _BROKEN  # A row that is not laid out over several lines ends in an array.
        at += 1
    return at, _UNFINISHED


@kernel
def split_objects(
    data: np.ndarray, names: np.ndarray, spans: np.ndarray, broken: np.ndarray
) -> tuple[int, int]:
    """Reads JSON objects, one a line or in an array. Returns the bytes used and the number of rows."""
    paths = np.zeros(MAX_DEPTH, np.int64)
    at = row = 0
    while at < len(data) and row < spans.shape[1]:
        byte = u8(data, at)
        if byte <= _SPACE or byte == _COMMA or byte == _ARRAY or byte == _ARRAY_END or byte > 127:
            at += 1
            continue
        _clear(spans, row)
        spans[0, row, 0] = at
        if byte == _OBJECT:
            end, outcome = _json_object(data, at, names, paths, spans, row)
        else:
            end, outcome = _line_end(data, at), _BROKEN
        if outcome == _UNFINISHED or (outcome == _BROKEN and end == len(data)):
            break
        spans[0, row, 1], broken[row] = end, outcome == _BROKEN
        at, row = end, row + 1
    return at, row
