"""Delimited text as people save it: any separator, decimal mark, title, empty rows and date spelling.

`sniff` works out the layout from the head of a stream. `frames` reads the stream as columns of text,
and `numbers` and `seconds` convert a column.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, TYPE_CHECKING

from firstseen.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_BLOCK_CHARACTERS = 1 << 23
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_NUMBER = re.compile(r"[-+\u2212(]?(\d[\d.,\s]*|[.,]\d+)([eE][-+]?\d+)?[-)]?")
_ABSENT = r"(?i)^(|-|--|\?|n/?a|nan|null|none|#[a-z/0!?]+|-?\u221e)$"
_GROUPED = r"^-?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d+)?$"
_CLOCKS = (" %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M:%S%.f %p", " %H:%M", " %I:%M %p", "")


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    width: int
    header: tuple[str, ...] | None
    """The names as typed, without the spaces around them. None if the first row is data."""
    lines_above: int
    """Lines before the first data row, the header among them."""
    decimal_mark: str | None
    """A point or a comma. None if no number in the head says which."""


@lru_cache(8192)
def key(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def decode(head: bytes) -> tuple[str, str]:
    """The text of the head's whole lines, and its encoding."""
    from charset_normalizer import from_bytes

    if b"\0" not in head:  # The last line may stop inside a character.
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        return "", "utf_8"
    return str(match), "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def sniff(head: bytes) -> Layout | None:
    """The layout of the table that starts with these bytes, or None if they are not delimited text."""
    text, encoding = decode(head)
    lines = io.StringIO(text, newline=None).readlines()[:300]
    if text.count("\0") > len(lines) or text.lstrip()[:2] in ('{"', "[{", "[\n", "{\n"):
        return None
    splits = {separator: _split(lines, separator) for separator in "\t;|,"}
    separator = max(splits, key=lambda separator: _regularity(splits[separator]))
    rows = splits[separator]
    width = _usual_width(rows)
    if width < 2:
        return None
    header, lines_above = _find_header(rows, width)
    if header is None:  # Separators after the last value make no column.
        width = max((i + 1 for row in rows[lines_above:] for i, cell in enumerate(row) if cell), default=0)
    cells = (cell for row in rows[lines_above:] for cell in row)
    mark = next(filter(None, map(_decimal_mark, cells)), None)
    return Layout(encoding, separator, len(header) if header else width, header, lines_above, mark)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """One list of cells per line. A row with quoted line breaks is followed by empty lists."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):  # A field past the module's limit: the rows before it will do.
        for cells in reader:
            rows.append([cell.strip() for cell in cells])
            rows += [[]] * (reader.line_num - len(rows))
    return rows


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width] * (width - 1), width), default=0)


def _regularity(rows: list[list[str]]) -> int:
    """The true separator splits all rows alike. Decimal commas do not."""
    width = _usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _find_header(rows: list[list[str]], width: int) -> tuple[tuple[str, ...] | None, int]:
    full = [i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > width]
    if not full:
        return None, 0
    if _numbers_its_columns(top := rows[full[0]]):
        return tuple(top) if any(name and not name.isdigit() for name in top) else None, full[0] + 1
    first_data = next((i for i in full if any(_NUMBER.fullmatch(cell) for cell in rows[i])), None)
    above = full[:1] if first_data is None else [i for i in full if i < first_data]
    if not above:
        return None, full[0]
    # Rows of group names or of units repeat themselves, and the header does not.
    header = max(above, key=lambda i: len(set(filter(None, rows[i]))))
    below = range(header + 1, first_data or 0)
    units = [i for i in below if _holds_units(rows[i], rows[first_data or 0])]
    return tuple(rows[header]), max([header, *units]) + 1


def _numbers_its_columns(row: list[str]) -> bool:
    """pandas names the columns of an array 0, 1, 2 and so on."""
    names = [cell for cell in row if _NUMBER.fullmatch(cell)]
    return len(names) > 2 and any(names == [str(first + i) for i in range(len(names))] for first in (0, 1))


def _holds_units(row: list[str], data: list[str]) -> bool:
    """Whether a row with no number has words above numbers, or is blank but for absent values."""
    above_numbers = (cell for cell, value in zip(row, data, strict=False) if _NUMBER.fullmatch(value))
    return any(cell and not re.match(_ABSENT, cell) for cell in above_numbers) or set(row) <= {"", "-"}


def _decimal_mark(cell: str) -> str | None:
    """What a cell proves about the decimal mark: 1,234 proves nothing, and 0,5 or 1.234,5 a comma."""
    match = re.fullmatch(r"-?([\d.,\s]*\d)([.,])(\d+)([eE][-+]?\d+)?", cell)
    if not match or match[2] in match[1] or (len(match[3]) == 3 and re.fullmatch(r"[1-9]\d?\d?", match[1])):
        return None
    return match[2]


def frames(stream: IO[bytes], layout: Layout) -> Iterator["pl.DataFrame"]:
    """The data rows of a whole stream, a block at a time. See `parse`."""
    text = io.TextIOWrapper(stream, layout.encoding, errors="replace")
    for _ in range(layout.lines_above):
        text.readline()
    while block := text.read(_BLOCK_CHARACTERS) + text.readline(_BLOCK_CHARACTERS):
        while block.count('"') % 2 and len(block) < 2 * _BLOCK_CHARACTERS and (line := text.readline()):
            block += line
        yield parse(block.encode(), layout)


def parse(lines: bytes, layout: Layout) -> "pl.DataFrame":
    """Whole UTF-8 lines as text columns named "0", "1", ..., less empty rows, totals and repeated headers."""
    import polars as pl

    names = [str(i) for i in range(layout.width + 1)]
    if b'"' in lines:
        lines = re.sub(rb'(?<=[%s]) +"' % layout.separator.encode(), b'"', lines)
    try:
        frame = pl.read_csv(
            layout.separator.join(names).encode() + b"\n" + lines,
            separator=layout.separator,
            infer_schema=False,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
    except pl.exceptions.ComputeError as error:
        raise InputError(f"a quote is left open or misplaced: {str(error).splitlines()[0][:200]}") from error
    if b" " in lines or b'"' in lines:
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    if len(long := frame.filter(pl.col(names[-1]).is_not_null())):
        start = layout.separator.join(cell or "" for cell in long.row(0))[:60]
        raise InputError(f"the row that starts {start!r} has more than the table's {layout.width} fields")
    data = pl.any_horizontal(pl.col(names[1:]).is_not_null())
    data &= ~pl.first().str.contains("(?i)^(grand )?totals?:?$").fill_null(False)
    if layout.header:
        named = [(str(i), name) for i, name in enumerate(layout.header) if name][-3:]
        data &= ~pl.all_horizontal(pl.col(i).eq_missing(name) for i, name in named)
    return frame.filter(data).drop(names[-1])


def numbers(column: "pl.Series", decimal_mark: str | None = None) -> "pl.Series":
    """Text as Float64. An absent value is NaN, and a cell that is no number, or is ambiguous, is null."""
    import polars as pl

    if column.dtype != pl.String:
        return column.cast(pl.Float64, strict=False).fill_null(float("nan"))
    plain = column.cast(pl.Float64, strict=False)
    if decimal_mark != "," and plain.null_count() == column.null_count():
        return plain.fill_null(float("nan"))
    text = pl.first().fill_null("").str.normalize("NFKC").str.replace_all(r"\s", "")
    text = text.str.replace("\u2212", "-").str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")
    by_commas, by_points = (text.str.contains(_GROUPED.format(*marks)) for marks in (",.", ".,"))
    if decimal_mark is None:
        by_commas &= text.str.contains(r",.*[,.]")
    value = (
        pl.when(text.str.contains(_ABSENT))
        .then(pl.lit("nan"))
        .when(by_points & (decimal_mark == ","))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(by_commas & (decimal_mark != ","))
        .then(text.str.replace_all(",", ""))
        .when(~text.str.contains(_GROUPED.format(",", ".")) | (decimal_mark == ","))
        .then(text.str.replace(",", "."))
    )
    return column.to_frame().select(value.cast(pl.Float64, strict=False).alias(column.name)).to_series()


def seconds(column: "pl.Series", day_first: bool | None = None) -> "pl.Series":
    """Dates as Float64 seconds since 1970, in UTC unless they name an offset. Null where there is no date.

    Raises InputError if the column reads as both day-first and month-first, unless `day_first` says which.
    """
    import polars as pl

    if column.dtype.is_temporal():
        return column.cast(pl.Datetime("us")).dt.epoch("us") / 1e6
    text = column.cast(pl.String)
    epoch = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    if epoch.count() and 2 * epoch.count() >= text.count():
        usual = epoch.abs().drop_nulls().sort()[epoch.count() // 2]
        return epoch / next((unit for unit in (1e9, 1e6, 1e3) if usual > 1e8 * unit), 1)
    text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r"(:\d\d),(\d)", "${1}.${2}")
    text = text.str.replace(r"^(\w+)[/. -](\w+),?[/. -](\d+),?", "${1}-${2}-${3}").str.replace(" ?UTC$", "")
    if text.str.contains(r"^\d\d?-\d\d?-").any():
        year = "%Y" if text.str.contains(r"^\d+-\d+-\d{4}").any() else "%y"
        by_day, by_month = (_by_clock(text, [f"{order}-{year}"]) for order in ("%d-%m", "%m-%d"))
        if by_day.count() != by_month.count():
            day_first = by_day.count() > by_month.count()
        if day_first is None and not by_day.equals(by_month):
            raise InputError(
                f"{column.drop_nulls()[0]!r} may have its day or its month first: save dates as 2024-01-31"
            )
        return by_day if day_first else by_month
    return _by_clock(text, ["%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y"])


def _by_clock(text: "pl.Series", dates: list[str]) -> "pl.Series":
    import polars as pl

    found = pl.Series(text.name, dtype=pl.Float64).extend_constant(None, len(text))
    for pattern in (date + clock for date in dates for clock in _CLOCKS):
        times = text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False)
        found = found.fill_null(times.dt.epoch("us") / 1e6)
        if found.count() == text.count():
            break
    return found
