"""Cuts a log's bytes into rows of cells, following its headers wherever they stand."""

from collections.abc import Iterator

import numpy as np

from firstseen.sources.delimited import key
from firstseen.sources.logs import tokens
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import LogFormat

MAX_ROWS = 1 << 14
MAX_ASIDES = 50_000
"""Successive lines that are headers, titles or comments. Any more count as bad rows."""
OTHER_LOGS = "rows of other logs"

_LONGEST_HEADER, _MOST_COLUMNS = 1 << 14, 512
_NO_ROW_FITS = 1 << 30
_MISSHAPEN, _FOREIGN = 1, 2


def split_header(line: str) -> tuple[str, list[str]]:
    """The separator of a line, and its cells as keys. Zeek's leading `#fields` is left out."""
    separator = max("\t,;|", key=line.count)
    names = [key(name) for name in line[:_LONGEST_HEADER].split(separator, _MOST_COLUMNS)]
    return separator, names[1:] if names[0] == "fields" else names


class JsonRows:
    def __init__(self, log: LogFormat) -> None:
        self._fields, self._names = list(log.fields), tokens.name_table(log.spellings())
        self._spans = np.empty((len(self._fields) + 1, MAX_ROWS, 2), np.int32)

    def split(self, text: bytes) -> Iterator[tuple[Cells, int]]:
        """Yields cells, with the number of bytes that each lot used up. An unfinished row is left."""
        data, broken = np.frombuffer(text, np.uint8), np.empty(MAX_ROWS, bool)
        while (found := tokens.split_objects(data, self._names, self._spans, broken))[0]:
            used, rows = found
            cells = Cells(data, self._spans[:, :rows], self._fields)
            cells.reject(broken[:rows], lambda row: "it is not a whole JSON object")
            yield cells, used
            data = data[used:]


class DelimitedRows:
    def __init__(self, log: LogFormat) -> None:
        self._log, self._fields, self._spellings = log, list(log.fields), log.spellings()
        self._spans = np.empty((len(self._fields) + 1, MAX_ROWS, 2), np.int32)
        self._columns = np.zeros(0, np.int64)
        self._layout = (ord(","), _NO_ROW_FITS, 0)
        self._foreign = self._in_summary = False
        self._asides = 0

    def split(self, text: bytes) -> Iterator[tuple[Cells, int]]:
        """As `JsonRows.split`."""
        last_line_feed = text.rfind(b"\n")
        data = np.frombuffer(text, np.uint8)[: max(last_line_feed, text.rfind(b"\r", last_line_feed + 1)) + 1]
        while len(data):
            cells, used = self._cells(data)
            yield cells, used
            data = data[used:]

    def _cells(self, data: np.ndarray) -> tuple[Cells, int]:
        kinds, causes = np.zeros(MAX_ROWS, np.uint8), {}
        at = rows = 0
        while True:
            before = rows
            at, rows, width = tokens.split_lines(data, at, self._layout, self._columns, self._spans, rows)
            self._asides = (self._asides if rows == before else 0) + bool(width)
            if not width:
                break
            line = data[slice(*self._spans[0, rows])].tobytes().decode(errors="replace")
            if self._is_row(line) or self._asides > MAX_ASIDES:
                if self._foreign or not self._layout[1] <= width <= self._layout[2]:
                    kinds[rows] = _FOREIGN if self._foreign else _MISSHAPEN
                    causes[rows] = f"it has {width} fields where the header has {len(self._columns)}"
                rows += 1
        cells = Cells(data, self._spans[:, :rows], self._fields)
        cells.skip(kinds[:rows] == _FOREIGN, OTHER_LOGS)
        cells.reject(kinds[:rows] == _MISSHAPEN, causes.__getitem__)
        return cells, at

    def _is_row(self, line: str) -> bool:
        """Takes in a line that the fast loop stopped at: a header, a title, a summary or a bad row."""
        line = line.lstrip(" \0\ufeff")
        comment = line.lstrip('"\t').startswith("#")
        if self._foreign and not comment:
            return True
        separator, names = split_header(line)
        if not self._log.missing(names):
            self._follow(separator, names)
        elif line.lstrip('"').startswith("#fields"):
            self._foreign, self._layout = True, (ord(separator), _NO_ROW_FITS, 0)
        elif names[:1] in (["summary"], ["nomatchingflows"], ["nomatchedflows"]):
            self._in_summary = True
        elif self._in_summary and any(names):
            self._in_summary = names[0] == "flows"
        else:
            return not comment and any(names) and len(self._columns) > 0
        return False

    def _follow(self, separator: str, names: list[str]) -> None:
        fields = [self._spellings.get(name, 0) for name in names]
        self._columns = np.array([0 if field in fields[:at] else field for at, field in enumerate(fields)])
        named = max(column for column, name in enumerate(names) if name) + 1
        # One more column shows that the last wanted cell is whole.
        least = min(int(np.flatnonzero(self._columns)[-1]) + 2, named)
        free_text = any(name.endswith("udata") for name in names)  # Argus does not quote payloads.
        self._layout = (ord(separator), least, _NO_ROW_FITS if free_text else len(names))
        self._foreign = self._in_summary = False
