import io
from datetime import UTC, datetime

import polars as pl
import pytest

from firstseen.errors import InputError
from firstseen.sources import delimited

CLEAN = "host,rate,count\nZoë,1234.5,7\nb,0.25,-8\nc,3,9\n"


def read(data):
    layout = delimited.sniff(data)
    frame = pl.concat(delimited.frames(io.BytesIO(data), layout))
    values = [delimited.numbers(frame[name], layout.decimal_mark).to_list() for name in "12"]
    return layout.header[:3], frame["0"].to_list(), *values


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n", "\n  \n")),
        *(CLEAN.replace(",", separator).encode() for separator in (";", "\t", "|", ", ")),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234").encode(),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-8", "\u22128").encode(),
        CLEAN.replace("Zoë,1234.5", '"Zoë", "1234.5"').encode(),
        f"Monthly report,,\n\n{CLEAN}".encode(),
        f"sep=,\n{CLEAN}".encode(),
        CLEAN.replace("b,", "host,rate,count\nb,").encode(),
        CLEAN.replace("count\n", "count\n,per s,\n").encode(),
        f"{CLEAN}Total,1237.75,8\n".encode(),
        CLEAN.rstrip().encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert read(data) == (("host", "rate", "count"), ["Zoë", "b", "c"], [1234.5, 0.25, 3], [7, -8, 9])


def test_a_quoted_line_break_survives_the_end_of_a_block(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 12)
    assert read(b'a,b,c\nz,1,2\nz,1,2\n"x\ny",3,4\nw,5,6\n')[1] == ["z", "z", "x\ny", "w"]


def test_a_row_with_too_many_fields_is_named():
    with pytest.raises(InputError, match=r"'d,1,2,3' has more than the table's 3 fields"):
        read(f"{CLEAN}d,1,2,3\n".encode())


@pytest.mark.parametrize(
    "data", [b"", b"one column\nonly\n", bytes(range(256)) * 9, b'{"a": 1, "b": 2}\n' * 3]
)
def test_other_content_has_no_layout(data):
    assert delimited.sniff(data) is None


def test_absent_is_nan_and_unclear_is_null():
    values = delimited.numbers(pl.Series([None, "n/a", "#DIV/0!", "about 3", "1,234", "1,5"]))
    assert values[:3].is_nan().all()
    assert values[3:].to_list() == [None, None, 1.5]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-01-31 15:04:05",
            "2024-01-31T15:04:05Z",
            "2024-01-31T17:04:05.000+0200",
            "2024/01/31 15:04:05",
        ),
        *("31/01/2024 15:04:05", "1/31/2024 03:04:05 PM", "31.01.2024 15:04:05", "31 Jan 2024 15:04:05"),
        *("1706713445", "1706713445000"),
    ],
)
def test_dates_in_any_spelling(text):
    expected = datetime(2024, 1, 31, 15, 4, 5, tzinfo=UTC).timestamp()
    assert delimited.seconds(pl.Series([text, None])).to_list() == [expected, None]


def test_an_ambiguous_date_is_not_guessed():
    column = pl.Series(["01/02/2024"])
    with pytest.raises(InputError, match="01/02/2024"):
        delimited.seconds(column)
    assert delimited.seconds(column, day_first=True)[0] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()
