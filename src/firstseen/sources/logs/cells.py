"""A block of rows as typed columns, with an account of the rows that cannot be used."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from firstseen.errors import InputError
from firstseen.flows.schema import SECOND
from firstseen.sources import delimited
from firstseen.sources.logs import values
from firstseen.sources.logs.values import ABSENT, NO_COUNT, ODD
from firstseen.sources.records.limits import LAST_SECOND, MAX_BYTES

if TYPE_CHECKING:
    import polars as pl

_QUARTER_HOUR = 900
_DAY = 86_400 * SECOND


def _local_to_utc(times: np.ndarray) -> np.ndarray:
    quarters, where = np.unique(times // SECOND // _QUARTER_HOUR * _QUARTER_HOUR, return_inverse=True)
    offsets = np.array([time.mktime((*time.gmtime(quarter)[:8], -1)) - quarter for quarter in quarters])
    return times + offsets[where] * SECOND


def _spelled_numbers(texts: "pl.Series") -> np.ndarray:
    numbers = delimited.numbers(texts).fill_null(delimited.numbers(texts, ","))
    return numbers.fill_nan(ODD).fill_null(ODD).to_numpy()


def _spelled_seconds(texts: "pl.Series") -> np.ndarray:
    import polars as pl

    # A spreadsheet that drops the seconds would pile a minute of flows into one moment.
    dates = delimited.seconds(texts.set(~texts.str.contains(r"\d:\d\d:\d\d"), None))
    numbers = pl.Series(_spelled_numbers(texts)).replace(ODD, None)
    return dates.fill_null(delimited.seconds(numbers)).to_numpy()


class Cells:
    """Each reading method rejects the rows whose cell it cannot read, among those in use and in `where`."""

    def __init__(self, data: np.ndarray, spans: np.ndarray, fields: list[str]) -> None:
        self.data, self.row_starts = data, spans[0, :, 0]
        self.used = np.ones(spans.shape[1], bool)
        self.skipped: Counter[str] = Counter()
        self.bad = 0
        self.first_bad: tuple[int, str] | None = None
        """A row, and what is wrong with it."""
        self.had_local_times = False
        self._spans = dict(zip(fields, spans[1:], strict=True))
        self._present: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.used)

    def skip(self, rows: np.ndarray, what: str) -> None:
        """Sets sound rows aside."""
        self.skipped[what] += int(np.count_nonzero(rows & self.used))
        self.used &= ~rows

    def reject(self, rows: np.ndarray, cause: Callable[[int], str]) -> None:
        if len(found := np.flatnonzero(rows & self.used)):
            self.bad += len(found)
            self.used[found] = False
            if self.first_bad is None or found[0] < self.first_bad[0]:
                self.first_bad = int(found[0]), cause(found[0])

    def refuse(self, rows: np.ndarray, field: str, expected: str) -> None:
        label = field.replace("_", " ")

        def cause(row: int) -> str:
            text = self.text(field, row)
            return (
                f"its {label}, {text[:60]!r}, is not {expected}"
                if self.has(field)[row]
                else f"it has no {label}"
            )

        self.reject(rows, cause)

    def has(self, field: str) -> np.ndarray:
        if field not in self._present:
            self._present[field] = np.empty(len(self), bool)
            values.find_present(self.data, self._spans[field], self._present[field])
        return self._present[field]

    def text(self, field: str, row: int) -> str:
        start, end = self._spans[field][row]
        return self.data[start:end].tobytes().decode(errors="replace").strip()

    def lookup(self, field: str, meaning: Callable[[str], Any], absent: Any, where: Any = True) -> np.ndarray:
        """Calls `meaning` once for each distinct text. It raises ValueError with what it expected."""
        codes = np.empty(len(self), np.int32)
        wanted = self.used & where
        table, failures = [absent], {}
        for code, row in enumerate(values.number_texts(self.data, self._spans[field], wanted, codes), 1):
            try:
                table.append(meaning(self.text(field, row)))
            except InputError:
                raise
            except ValueError as error:
                table.append(absent)
                failures[code] = str(error)
        if failures:
            self.refuse(np.isin(codes, list(failures)), field, next(iter(failures.values())))
        return np.array(table).take(codes, axis=0)

    def is_word(self, field: str) -> np.ndarray:
        """Whether each cell holds something other than a plain number."""
        return self._plain_numbers(field) == ODD

    def is_address(self, field: str) -> np.ndarray:
        return self._addresses(field)[1]

    def address(self, field: str) -> np.ndarray:
        halves, valid = self._addresses(field)
        self.refuse(~valid, field, "an IP address")
        return halves

    def count(self, field: str, limit: int = MAX_BYTES, absent: Any = None, where: Any = True) -> np.ndarray:
        """Whole numbers. A row without one is rejected, unless `absent` gives a value for it."""
        found = np.empty(len(self), np.int64)
        missing, others = values.parse_counts(self.data, self._spans[field], limit, found)
        if others and len(odd := np.flatnonzero((found == NO_COUNT) & self.used & where)):
            # In a count, a mark before three digits can only separate thousands.
            texts = self._texts(field, odd)
            grouped = texts.str.contains(r"^[1-9]\d?\d?([.,]\d{3})+$")
            numbers = _spelled_numbers(texts.str.replace_all(r"[.,]", "").zip_with(grouped, texts))
            sound = (numbers >= 0) & (numbers <= limit) & (numbers == np.rint(numbers))
            found[odd] = np.where(sound, numbers, NO_COUNT)
        if others or (missing and absent is None):
            expected = "a whole number" + (f" up to {limit:,}" if limit < MAX_BYTES else "")
            self.refuse((found < (0 if absent is None else ABSENT)) & where, field, expected)
        if missing or others or where is not True:
            return np.where((found >= 0) & where, found, 0 if absent is None else absent)
        return found

    def duration(self, field: str) -> np.ndarray:
        """Seconds as microseconds, and 0 where absent."""
        found = self._plain_numbers(field)
        if len(odd := np.flatnonzero((found == ODD) & self.used)):
            found[odd] = _spelled_numbers(self._texts(field, odd))
            self.refuse(np.isinf(found), field, "a number of seconds")
        # nfdump prints a negative duration as one near 2**64 milliseconds.
        found[np.abs(found) > LAST_SECOND] = -1
        return np.rint(np.where(np.isnan(found), 0, found) * SECOND).astype(np.int64)

    def time(self, field: str, where: Any = True) -> np.ndarray:
        """Dates, or numbers since 1970 in any unit, as microseconds. A date without a zone is local time."""
        found, zoneless = np.empty(len(self)), np.empty(len(self), bool)
        values.parse_times(self.data, self._spans[field], found, zoneless)
        if len(odd := np.flatnonzero((found == ODD) & self.used & where)):
            texts = self._texts(field, odd)
            found[odd] = np.rint(_spelled_seconds(texts) * SECOND)
            zoneless[odd] = texts.str.contains(r":\d\d([.,]\d+)?( ?[AaPp][Mm])?$").to_numpy()
        sound = (found > -_DAY) & (found < LAST_SECOND * SECOND)
        self.refuse(~sound & where, field, "a date with a time to the second")
        return self._to_utc(found, zoneless, sound)

    def optional_time(self, field: str) -> np.ndarray:
        """As `time`, for plain spellings only. It gives 0 for any other, and rejects no row."""
        found, zoneless = np.empty(len(self)), np.empty(len(self), bool)
        values.parse_times(self.data, self._spans[field], found, zoneless)
        return self._to_utc(found, zoneless, (found > _DAY) & (found < LAST_SECOND * SECOND))

    def _to_utc(self, found: np.ndarray, zoneless: np.ndarray, sound: np.ndarray) -> np.ndarray:
        times = np.where(sound, found, 0).astype(np.int64)
        if (local := zoneless & sound & self.used).any():
            times[local], self.had_local_times = _local_to_utc(times[local]), True
        return np.maximum(times, 0)

    def _addresses(self, field: str) -> tuple[np.ndarray, np.ndarray]:
        halves, valid = np.empty((2, len(self)), np.int64), np.empty(len(self), bool)
        values.parse_addresses(self.data, self._spans[field], halves, valid)
        return halves, valid

    def _plain_numbers(self, field: str) -> np.ndarray:
        found = np.empty(len(self))
        values.parse_numbers(self.data, self._spans[field], found)
        return found

    def _texts(self, field: str, rows: np.ndarray) -> "pl.Series":
        import polars as pl

        data = self.data.tobytes()
        cells = (data[start:end].decode(errors="replace") for start, end in self._spans[field][rows].tolist())
        return pl.Series(field, cells, pl.String).str.strip_chars()
