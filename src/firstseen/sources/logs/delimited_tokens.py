"""Finds the wanted cells in a block of delimited text, and steps over the others."""

import numpy as np

from firstseen.compiled import inlined, int64, kernel, lowest_bit
from firstseen.flows.wire import u8
from firstseen.sources.logs.simd import VECTOR_BYTES, clear_lowest_bit, find_byte
from firstseen.sources.logs.spans import clear_row, set_cell, set_span

Layout = tuple[int, int, int]
"""The separator, and the least and most columns of a row. numba is slow to take a named tuple."""

_QUOTE, _COLON, _POINT, _SPACE, _LF, _CR = b'":. \n\r'


@inlined
def _is_line_end(byte: int) -> bool:
    return byte == _LF or byte == _CR


@inlined
def _find_cell_ends(data: np.ndarray, at: int, separator: int) -> np.uint64:
    return find_byte(data, at, separator) | find_byte(data, at, _LF) | find_byte(data, at, _CR)


@inlined
def _closing_quote(data: np.ndarray, at: int) -> int:
    """The quote that ends a quoted cell, or -1 if the line ends first. A doubled quote is text."""
    while not _is_line_end(u8(data, at)):
        if u8(data, at) == _QUOTE and u8(data, at + 1) != _QUOTE:
            return at
        at += 2 if u8(data, at) == _QUOTE else 1
    return -1


@inlined
def _indented_or_quoted_cell(data: np.ndarray, at: int, separator: int) -> tuple[int, int, int]:
    """Where the cell's text starts and ends, and where the separator or line end after it is."""
    while u8(data, at) == _SPACE or u8(data, at) == 0:
        at += 1
    start = at
    closing = _closing_quote(data, at + 1) if u8(data, at) == _QUOTE else -1
    at = max(at, closing)
    while u8(data, at) != separator and not _is_line_end(u8(data, at)):
        at += 1
    return (start + 1, closing, at) if closing >= 0 else (start, at, at)


@inlined
def _split_line(
    data: np.ndarray, at: int, separator: int, fields: np.ndarray, spans: np.ndarray, row: int
) -> tuple[int, int, int]:
    """Returns where the line ends, its number of columns, and that number up to the last one with text."""
    columns, filled_columns = 0, 0
    # `cell_ends` has a bit for each separator or line end still ahead, in the 64 bytes from `window`.
    window, cell_ends = at, _find_cell_ends(data, at, separator)
    while True:
        byte = u8(data, at)
        if byte <= _QUOTE and (byte == _QUOTE or byte == _SPACE or byte == 0):
            start, end, at = _indented_or_quoted_cell(data, at, separator)
            window, cell_ends = at + 1, _find_cell_ends(data, at + 1, separator)
        else:
            while not cell_ends:
                window += VECTOR_BYTES
                cell_ends = _find_cell_ends(data, window, separator)
            start, end = at, window + lowest_bit(cell_ends)
            at = end
            cell_ends = clear_lowest_bit(cell_ends)
        field = fields[np.uint64(columns)] if columns < len(fields) else 0
        if field:
            set_cell(data, spans, field, row, start, end)
        columns += 1
        if end > start:
            filled_columns = columns
        if u8(data, at) != separator:
            return at, columns, filled_columns
        at += 1


@inlined
def _may_be_address(data: np.ndarray, start: int, end: int) -> bool:
    """Tells an address from a column's name by its first colon, or by a first point after a digit."""
    for at in range(start, min(end, start + 6)):
        if u8(data, at) == _COLON:
            return True
        if u8(data, at) == _POINT:
            return at > start and ord("0") <= u8(data, at - 1) <= ord("9")
    return False


@inlined
def _count_byte(data: np.ndarray, byte: int) -> int:
    count = np.uint32(0)  # With a narrow counter, more bytes are compared at once.
    for at in range(len(data)):
        count = np.uint32(count + (data[at] == np.uint8(byte)))
    return int64(count)


@kernel
def count_lines(data: np.ndarray) -> int:
    """Some spreadsheets end lines with a carriage return alone."""
    return _count_byte(data, _LF) or _count_byte(data, _CR)


@kernel
def whole_lines_length(data: np.ndarray) -> int:
    length = len(data)
    while length and not _is_line_end(u8(data, length - 1)):
        length -= 1
    return length


@kernel
def split_lines(
    data: np.ndarray, at: int, layout: Layout, fields: np.ndarray, spans: np.ndarray, row: int
) -> tuple[int, int, int]:
    """Reads rows from padded text that ends with a line end. `fields` gives each column's field, or 0.

    Stops after an irregular line, which does not fit the layout or has no address in field 1, so that the
    caller can examine it. Returns the offset reached, the number of rows before that line, and that line's
    number of columns. The last is 0 if no line was irregular.
    """
    separator, least_columns, most_columns = layout
    while at < len(data) and row < spans.shape[1]:
        clear_row(spans, row)
        line_end, columns, filled_columns = _split_line(data, at, separator, fields, spans, row)
        set_span(spans, 0, row, at, line_end)
        at = line_end + 1
        if not filled_columns:
            continue
        fits = least_columns <= columns and filled_columns <= most_columns
        if not (fits and _may_be_address(data, int64(spans[1, row, 0]), int64(spans[1, row, 1]))):
            return at, row, columns
        row += 1
    return at, row, 0
