"""Opens a CSV, ARFF or Parquet file as named columns, a block of rows at a time."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from firstseen.errors import InputError
from firstseen.sources import delimited
from firstseen.sources.streams import Stream
from firstseen.sources.tables.cicflowmeter import CICFLOWMETER
from firstseen.sources.tables.dialect import Dialect
from firstseen.sources.tables.nsl_kdd import NSL_KDD
from firstseen.sources.tables.unsw_nb15 import UNSW_NB15

DIALECTS = (NSL_KDD, CICFLOWMETER, UNSW_NB15)
MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000

_HEAD_BYTES = 1 << 18
_PARQUET = b"PAR1"
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")


@dataclass(frozen=True)
class TableFile:
    columns: tuple[str, ...]
    """The names as typed. Columns in the frames are named by their position in this."""
    dialect: Dialect | None
    decimal_mark: str | None
    first: pl.DataFrame
    """The first block, from which the type of each column is judged."""
    frames: Iterator[pl.DataFrame]
    """Every block, the first among them."""


def is_table(head: bytes) -> bool:
    """Whether these first bytes start a table. Ask the readers of flow logs first: some logs are CSV too."""
    return head.startswith(_PARQUET) or _layout(head) is not None


def open_table(stream: Stream) -> TableFile:
    buffered = io.BufferedReader(_Filled(stream), _HEAD_BYTES)
    head = buffered.peek()
    if head.startswith(_PARQUET):
        header, frames = _parquet(buffered.read())
        mark: str | None = "."
    elif layout := _layout(head):
        header, frames, mark = layout.header or (), delimited.frames(buffered, layout), layout.decimal_mark
    else:
        raise InputError("it is not a CSV, ARFF or Parquet table" if head.strip() else "it is empty")
    if len(header) > MAX_COLUMNS:
        raise InputError(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
    first = next((frame for frame in frames if len(frame)), None)
    if first is None:
        raise InputError("it has a header and no rows")
    columns = header or _usual_names(first)
    dialect = next((dialect for dialect in DIALECTS if dialect.describes(columns)), None)
    return TableFile(columns, dialect, mark, first, chain([first], frames))


def require_room(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"the input passes the limit of {MAX_CELLS:,} numbers. Split or sample it")


class _Filled(io.RawIOBase):
    """Fills each read, so that one peek sees the whole head of a pipe."""

    def __init__(self, stream: Stream) -> None:
        self._stream = io.BufferedReader(stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _layout(head: bytes) -> delimited.Layout | None:
    text, encoding = delimited.decode(head) if b"@" in head else ("", "")
    lines = [line.strip().lower() for line in io.StringIO(text, newline=None)]
    if "@data" not in lines:
        return delimited.sniff(head)
    names = tuple("".join(match) for match in _ARFF_ATTRIBUTE.findall(text))
    return delimited.Layout(encoding, ",", len(names), names, lines.index("@data") + 1, ".")


def _usual_names(frame: pl.DataFrame) -> tuple[str, ...]:
    """The names of a public data set that has this many columns, with its protocols in the same place."""
    for dialect in DIALECTS:
        if names := dialect.headerless.get(frame.width):
            protocols = frame[:, names.index(dialect.schema.hierarchy[0])]
            if protocols.str.contains("(?i)tcp|udp|icmp").any():
                return names
    raise InputError(f"it has {frame.width} columns and no header, and is not NSL-KDD. Add a row of names")


def _parquet(data: bytes) -> tuple[tuple[str, ...], Iterator[pl.DataFrame]]:
    try:
        lazy = pl.scan_parquet(data)
        # A small file of constant columns can unpack to more than all memory.
        require_room(lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()))
        frame = lazy.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"it is a damaged Parquet file: {error}") from error
    flat = [name for name, kind in frame.schema.items() if not kind.is_nested() and kind != pl.Binary]
    frame = frame.select(frame[name].alias(str(i)) for i, name in enumerate(flat))
    frame = frame.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum, pl.Boolean).cast(pl.String))
    return tuple(name.strip() for name in flat), frame.iter_slices(100_000)
