"""Reads a text log, a block at a time, and accounts for every row."""

import codecs
import json
import time
from collections.abc import Iterator

import numpy as np

from firstseen.errors import InputError
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import LogFormat
from firstseen.sources.logs.rotation import is_outside_range, skip_file
from firstseen.sources.logs.syntax import DelimitedRows, JsonRows
from firstseen.sources.logs.values import count_lines
from firstseen.sources.records.assembly import HELD_RECORDS, Assembly
from firstseen.sources.records.details import select
from firstseen.sources.streams import HEAD_BYTES, Stream

BLOCK_BYTES = 1 << 21
MAX_ROW_BYTES = 1 << 22
BAD_ROWS = "rows that cannot be read"

_ENOUGH_TO_JUDGE = 100_000


def _blocks(stream: Stream) -> Iterator[bytes | memoryview]:
    """The stream in UTF-8, or in any encoding that spells ASCII alike. The first block is small."""
    encoding = json.detect_encoding(stream.head)
    decoder = None if encoding.startswith("utf-8") else codecs.getincrementaldecoder(encoding)("replace")
    buffer, size = np.empty(BLOCK_BYTES, np.uint8).data, HEAD_BYTES
    while count := stream.fill(buffer[:size]):
        yield decoder.decode(buffer[:count]).encode() if decoder else buffer[:count]
        size = BLOCK_BYTES


class LogReader:
    def __init__(self, stream: Stream, log: LogFormat, is_json: bool) -> None:
        self._stream, self._log, self._reading = stream, log, log.reading
        self._rows = JsonRows(log) if is_json else DelimitedRows(log)
        self._assembly = Assembly(log.reading, log.delay)
        self._good = self._bad = self._lines = 0
        self._first_bad = ""
        self._unfinished, self._in_endless_row = b"", False

    def batches(self) -> Iterator[FlowBatch]:
        for block in _blocks(self._stream):
            for cells in self._split(block):
                flows = self._convert(cells)
                if not self._good and len(flows) and is_outside_range(self._stream, flows, self._reading):
                    skip_file(self._reading)
                    return
                self._take(cells, flows)
            # The next block of a live log may be long in coming, so nothing waits for it.
            if self._reading.live or self._assembly.is_full:
                yield self._assembly.release(keep=0 if self._reading.live else HELD_RECORDS)
        self._finish()
        yield self._assembly.release(keep=0)
        self._assembly.report(self._stream.name)

    def _split(self, block: bytes | memoryview) -> Iterator[Cells]:
        text, done = self._unfinished + block, 0
        if self._in_endless_row:
            _, line_end, text = text.partition(b"\n")
            self._in_endless_row = not line_end
        for cells, used in self._rows.split(text):
            yield cells
            self._lines += 0 if self._first_bad else count_lines(cells.data[:used])
            done += used
        self._unfinished = text[done:]
        if len(self._unfinished) > MAX_ROW_BYTES:
            self._reading.rows += 1
            self._count_bad(1, 0, f"it is longer than {MAX_ROW_BYTES >> 20} MiB")
            self._unfinished, self._in_endless_row = b"", True

    def _convert(self, cells: Cells) -> np.ndarray:
        try:
            return select(self._log.convert(cells), cells.used)
        except InputError as error:
            raise InputError(f"{self._stream.name}: {error}") from None

    def _take(self, cells: Cells, flows: np.ndarray) -> None:
        self._reading.rows += len(cells)
        for what, count in cells.skipped.items():
            self._reading.skip(what, count)
        if cells.first_bad:
            row, cause = cells.first_bad
            self._count_bad(cells.bad, count_lines(cells.data[: cells.row_starts[row]]), cause)
        if cells.had_local_times:
            zone = time.strftime("%Z", time.localtime(flows["start"][:1].sum() // SECOND))
            self._reading.note(f"times without a zone were read as local time ({zone}); set TZ for another")
        self._good += len(flows)
        if self._good + self._bad >= _ENOUGH_TO_JUDGE:
            self._stop_if_mostly_bad()
        details = None if self._log.details is None else select(self._log.details, cells.used)
        self._assembly.add(flows, self._log.shape, details)

    def _count_bad(self, count: int, lines_before: int, cause: str) -> None:
        self._bad += count
        self._reading.skip(BAD_ROWS, count)
        if not self._first_bad:
            self._first_bad = f"line {self._lines + lines_before + 1}: {cause}"
            self._reading.note(f"{self._stream.name}: the first row skipped is on {self._first_bad}")

    def _finish(self) -> None:
        """The last line may lack its line end. If the stream was cut, it may lack more."""
        if self._stream.damage:
            self._reading.note(f"{self._stream.name} is cut short or damaged ({self._stream.damage})")
        else:
            for cells in self._split(b"\n"):
                self._take(cells, self._convert(cells))
        if self._unfinished.strip():
            self._reading.rows += 1
            self._count_bad(1, 0, "it is cut short")
        self._stop_if_mostly_bad()

    def _stop_if_mostly_bad(self) -> None:
        if self._bad > self._good and not self._reading.live:
            raise InputError(
                f"{self._stream.name}: {self._bad:,} of {self._bad + self._good:,} rows cannot be read as "
                f"{self._log.name}; the first is on {self._first_bad}{self._log.advice}"
            )
