"""Finds the wanted values in a block of JSON objects, and steps over the others.

A value is known by the hash of its path: the names that lead to it, in lower-case letters and digits alone.
So `{"id.orig_h": x}`, `{"id_orig_h": x}` and `{"id": {"orig_h": x}}` all have the path `idorigh`.
"""

import numpy as np

from firstseen.compiled import inlined, int64, kernel, lowest_bit
from firstseen.flows.wire import u8
from firstseen.sources.logs.simd import VECTOR_BYTES, find_byte
from firstseen.sources.logs.spans import clear_row, set_cell, set_span

MAX_DEPTH = 64

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _LF, _CR = b'"\\,: \n\r'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END = b"{}[]"
_LOWER_CASE = np.array([ord(chr(byte).lower()) if bytes([byte]).isalnum() else 0 for byte in range(256)])
"""0 for a byte that is no letter or digit."""
_ENDS_WORD = np.array([byte <= _SPACE or byte in b',:{}[]"' for byte in range(256)])
_PATH_SLOTS = 256
_HASH_BASE, _HASH_MASK = 131, (1 << 55) - 1
_IN_ARRAY = -1
_UNFINISHED, _WHOLE, _BROKEN = range(3)


def path_table(fields: dict[str, int]) -> np.ndarray:
    """An open-addressing hash table, whose rows are the hash of a path and the number of its field."""
    table = np.zeros((_PATH_SLOTS, 2), np.int64)
    for path, field in fields.items():
        hashed = 0
        for byte in path.encode():
            hashed = (hashed * _HASH_BASE + byte) & _HASH_MASK
        slot = hashed % _PATH_SLOTS
        while table[slot, 1]:
            slot = (slot + 1) % _PATH_SLOTS
        table[slot] = hashed, field
    return table


@inlined
def _field_of(table: np.ndarray, path: int) -> int:
    """0 if the path is not wanted."""
    slot = path & (_PATH_SLOTS - 1)
    while table[slot, 1] and table[slot, 0] != path:
        slot = (slot + 1) & (_PATH_SLOTS - 1)
    return table[slot, 1]


@inlined
def _extend_path(data: np.ndarray, start: int, end: int, path: int) -> int:
    for at in range(start, end):
        letter = _LOWER_CASE[u8(data, at)]
        path = path * _HASH_BASE + letter if letter else path
    return path & _HASH_MASK


@inlined
def _line_end(data: np.ndarray, at: int) -> int:
    while at < len(data) and u8(data, at) != _LF and u8(data, at) != _CR:
        at += 1
    return at


@inlined
def _word_end(data: np.ndarray, at: int) -> int:
    """The end of a number, or of a word such as `true`."""
    while at < len(data) and not _ENDS_WORD[u8(data, at)]:
        at += 1
    return at


@inlined
def _string_end(data: np.ndarray, at: int) -> int:
    """The closing quote, or else the line end or the end of the data."""
    while at < len(data):
        stops = find_byte(data, at, _QUOTE) | find_byte(data, at, _LF) | find_byte(data, at, _BACKSLASH)
        if not stops:
            at += VECTOR_BYTES
            continue
        at += lowest_bit(stops)
        if at >= len(data) or u8(data, at) != _BACKSLASH:
            break
        at += 2 if at + 1 < len(data) and u8(data, at + 1) != _LF else 1
    return min(at, len(data))


@inlined
def _store_value(
    data: np.ndarray, spans: np.ndarray, field: int, row: int, start: int, end: int, in_array: bool
) -> None:
    """The values of an array make one cell, from the first to the last."""
    if in_array and spans[field, row, 1]:
        start = int64(spans[field, row, 0])
    set_cell(data, spans, field, row, start, end)


@inlined
def _split_object(
    data: np.ndarray, at: int, table: np.ndarray, parents: np.ndarray, spans: np.ndarray, row: int
) -> tuple[int, int]:
    """Returns where the object ends, and whether it is whole, broken or unfinished.

    `parents` is a stack that holds the path of each open object, or _IN_ARRAY for an open array.
    """
    depth = path = field = parents[0] = 0
    wants_name = True
    at += 1
    is_one_line = at < len(data) and u8(data, at) == _QUOTE
    while at < len(data):
        byte, in_array = u8(data, at), parents[depth] == _IN_ARRAY
        if byte == _QUOTE:
            end = _string_end(data, at + 1)
            if end == len(data):
                return end, _UNFINISHED
            if u8(data, end) == _LF:
                return end, _BROKEN
            if wants_name:
                path = _extend_path(data, at + 1, end, parents[depth])
                field = _field_of(table, path)
            elif field:
                _store_value(data, spans, field, row, at + 1, end, in_array)
            at = end
        elif byte == _COLON or byte == _COMMA:
            wants_name = byte == _COMMA and not in_array
        elif not _ENDS_WORD[byte]:
            if wants_name:
                return _line_end(data, at), _BROKEN
            end = _word_end(data, at)
            if field:
                _store_value(data, spans, field, row, at, end, in_array)
            at = end - 1
        elif byte == _OBJECT and u8(data, at - 1) == _LF and not in_array:
            return at, _BROKEN  # The next row begins, so this one was cut short.
        elif byte == _OBJECT or byte == _ARRAY:
            if wants_name or depth + 1 == MAX_DEPTH:
                return _line_end(data, at), _BROKEN
            depth, wants_name = depth + 1, byte == _OBJECT
            parents[depth] = path if wants_name else _IN_ARRAY
        elif byte == _OBJECT_END or byte == _ARRAY_END:
            if depth == 0:
                return at + 1, _WHOLE
            depth, field, wants_name = depth - 1, 0, False
        elif byte == _LF and in_array and is_one_line:
            return at, _BROKEN  # The row was cut short inside an array.
        at += 1
    return at, _UNFINISHED


@kernel
def split_objects(
    data: np.ndarray, table: np.ndarray, spans: np.ndarray, broken: np.ndarray
) -> tuple[int, int]:
    """Reads padded text that holds objects, one a line or in an array. Returns the bytes and rows read."""
    parents = np.zeros(MAX_DEPTH, np.int64)
    at = row = 0
    while at < len(data) and row < spans.shape[1]:
        byte = u8(data, at)
        # The bytes above 127 are those of a byte order mark.
        if byte <= _SPACE or byte == _COMMA or byte == _ARRAY or byte == _ARRAY_END or byte > 127:
            at += 1
            continue
        clear_row(spans, row)
        if byte == _OBJECT:
            end, outcome = _split_object(data, at, table, parents, spans, row)
        else:
            end, outcome = _line_end(data, at), _BROKEN
        if outcome == _UNFINISHED or (outcome == _BROKEN and end == len(data)):
            break
        set_span(spans, 0, row, at, end)
        broken[row] = outcome == _BROKEN
        at, row = end, row + 1
    return at, row
