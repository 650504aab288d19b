"""Works out how a CSV or ARFF table is laid out, from its first bytes."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from firstseen.sources.text.encoding import detect_encoding
from firstseen.sources.text.numbers import ABSENT_VALUE, shown_decimal_mark

_LINES_TO_EXAMINE = 300
_SEPARATORS = "\t;|,"
_JSON_STARTS = ('{"', "[{", "[\n", "{\n")
_NUMBER = re.compile(r"[-+\u2212(]?(\d[\d.,\s]*|[.,]\d+)([eE][-+]?\d+)?[-)]?")
_ARFF_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    width: int
    header: tuple[str, ...] | None
    """The names as typed, without the spaces around them. None if the first row is data."""
    lines_above: int
    """The number of lines before the first data row, including the header."""
    decimal_mark: str | None
    """A point or a comma. None if no number in the head shows which."""


def find_layout(head: bytes) -> Layout | None:
    """None if these bytes do not start a table in text."""
    encoding = detect_encoding(head)
    text = head.decode(encoding, errors="replace")
    lines = io.StringIO(text, newline=None).readlines()
    if text.count("\0") > min(len(lines), _LINES_TO_EXAMINE) or text.lstrip().startswith(_JSON_STARTS):
        return None
    return _arff_layout(lines, encoding) or _csv_layout(lines[:_LINES_TO_EXAMINE], encoding)


def _arff_layout(lines: list[str], encoding: str) -> Layout | None:
    keywords = [line.strip().lower() for line in lines]
    if "@data" not in keywords:
        return None
    names = tuple("".join(match.groups("")) for line in lines if (match := _ARFF_ATTRIBUTE.match(line)))
    if len(names) < 2:
        return None
    return Layout(encoding, ",", len(names), names, keywords.index("@data") + 1, ".")


def _csv_layout(lines: list[str], encoding: str) -> Layout | None:
    # csv.Sniffer is no use here: it gives up on a title, and takes decimal commas for the separator.
    splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _count_regular_rows(splits[separator]))
    rows = splits[separator]
    if (usual_width := _usual_width(rows)) < 2:
        return None
    header, lines_above = _find_header(rows, usual_width)
    data = rows[lines_above:]
    if header:
        width = len(header)
    else:  # Separators after the last value make no column.
        width = max((place + 1 for row in data for place, cell in enumerate(row) if cell), default=0)
    decimal_mark = next((mark for row in data for cell in row if (mark := shown_decimal_mark(cell))), None)
    return Layout(encoding, separator, width, header, lines_above, decimal_mark) if width > 1 else None


def _split(lines: list[str], separator: str) -> list[Row]:
    """One row for each line. A row with quoted line breaks is followed by empty rows, to keep the count."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):  # If a field is too long for the module, the rows before it will do.
        for cells in reader:
            rows.append([cell.strip() for cell in cells])
            rows += [[]] * (reader.line_num - len(rows))
    return rows


def _usual_width(rows: list[Row]) -> int:
    """The width that accounts for the most separators, so that a long title cannot outvote a short table."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width] * (width - 1), width), default=0)


def _count_regular_rows(rows: list[Row]) -> int:
    """The true separator splits all rows alike, which decimal commas do not."""
    width = _usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _find_header(rows: list[Row], width: int) -> tuple[tuple[str, ...] | None, int]:
    """The names, and the number of lines above the data. A title is known by filling few of the columns."""
    filled = [line for line, row in enumerate(rows) if 2 * sum(map(bool, row)) > width]
    if not filled:
        return None, 0
    top = filled[0]
    if _numbers_its_columns(rows[top]):
        has_names = any(name and not name.isdigit() for name in rows[top])
        return tuple(rows[top]) if has_names else None, top + 1
    first_data = next((line for line in filled if any(map(_NUMBER.fullmatch, rows[line]))), None)
    if first_data is None:
        return tuple(rows[top]), top + 1
    if first_data == top:
        return None, top
    # Rows of group names or of units repeat themselves, so the header is the row with most distinct cells.
    header = max(filled[: filled.index(first_data)], key=lambda line: len(set(rows[line]) - {""}))
    units = [line for line in range(header + 1, first_data) if _holds_units(rows[line], rows[first_data])]
    return tuple(rows[header]), max([header, *units]) + 1


def _numbers_its_columns(row: Row) -> bool:
    """pandas names the columns of an array 0, 1, 2 and so on."""
    names = [cell for cell in row if _NUMBER.fullmatch(cell)]
    counting = [str(number) for number in range(len(names) + 1)]
    return len(names) > 2 and names in (counting[:-1], counting[1:])


def _holds_units(row: Row, data: Row) -> bool:
    """Whether a row that has no number is blank, or has words above the numbers of a data row."""
    above_numbers = (cell for cell, value in zip(row, data, strict=False) if _NUMBER.fullmatch(value))
    return set(row) <= {"", "-"} or any(not re.match(ABSENT_VALUE, cell) for cell in above_numbers)
