import io

import polars as pl
import pytest

from firstseen.errors import InputError
from firstseen.sources.tables import csv_blocks
from firstseen.sources.tables.layout import find_layout
from firstseen.sources.text.numbers import parse_numbers

CLEAN = "host,rate,count\nZoë,1234.5,7\nb,0.25,-8\nc,3,9\n"


def read(data):
    layout = find_layout(data)
    frame = pl.concat(csv_blocks.read_blocks(io.BytesIO(data), layout))
    values = [parse_numbers(frame[name], layout.decimal_mark).to_list() for name in "12"]
    return layout.header[:3], frame["0"].to_list(), *values


@pytest.mark.parametrize(
    "data",
    [
        *(
            CLEAN.encode(encoding)
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")
        ),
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
    monkeypatch.setattr(csv_blocks, "_BLOCK_CHARACTERS", 12)
    assert read(b'a,b,c\nz,1,2\nz,1,2\n"x\ny",3,4\nw,5,6\n')[1] == ["z", "z", "x\ny", "w"]


def test_a_row_with_too_many_fields_is_named():
    with pytest.raises(InputError, match=r"'d,1,2,3' has more than the table's 3 fields"):
        read(f"{CLEAN}d,1,2,3\n".encode())


@pytest.mark.parametrize(
    "data",
    [b"", b"one column\nonly\n", bytes(range(256)) * 9, b'{"a": 1, "b": 2}\n' * 3, b"@data\nno attributes\n"],
)
def test_other_content_has_no_layout(data):
    assert find_layout(data) is None


def test_a_head_that_ends_inside_a_character_is_still_utf_8():
    assert find_layout(f"{CLEAN}Zoë".encode()[:-1]).encoding == "utf-8"


def test_characters_may_follow_a_head_of_plain_ascii():
    assert find_layout(b"a,b\n1,2\n").encoding == "utf-8"
