import gzip
import lzma
from pathlib import Path

import pytest

from firstseen.errors import InputError
from firstseen.sources.inputs import list_files, read_inputs
from firstseen.sources.reading import Reading

ROWS = 3000
FIELDS = b"#fields ts id.orig_h id.orig_p id.resp_h id.resp_p proto conn_state orig_pkts\n"
HEADER = b"#separator \\x09\n" + FIELDS.replace(b" ", b"\t")


def log(hour=0):
    row = "{}.5\t192.0.2.1\t{}\t198.51.100.2\t80\ttcp\tS0\t1\n"
    return (
        HEADER
        + "".join(row.format(1_700_000_000 + 3600 * hour + at, 1024 + at) for at in range(ROWS)).encode()
    )


def read_folder(folder):
    reading = Reading()
    return sum(len(batch.flows) for batch in read_inputs([folder], reading)), reading


def test_a_folder_is_walked_through_links_but_not_hidden_files_or_loops(tmp_path):
    for name in ("logs/old/conn.log", "logs/.cache/conn.log", "spool/conn.log"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    (tmp_path / "logs/old/loop").symlink_to(tmp_path / "logs")
    assert list_files([tmp_path / "logs"]) == [
        tmp_path / f"logs/{day}/conn.log" for day in ("current", "old")
    ]


def test_a_subfolder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    (tmp_path / "closed").mkdir()
    (tmp_path / "conn.log").write_bytes(log())
    listing = Path.iterdir

    def refusing(folder):  # Permissions do not stop root.
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied", str(folder))
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    rows, reading = read_folder(tmp_path)
    assert rows == ROWS
    assert "closed: cannot be read" in reading.notes[0]
    with pytest.raises(InputError, match="closed: cannot be read: Permission denied"):
        list_files([tmp_path / "closed"])


ODD_FILES = {
    "half a row": HEADER + b"1700000000.5\t192.0",
    "a tail of NULs": HEADER + bytes(8 << 20),
    "only NULs": bytes(100_000),
    "a gzip damaged near its start": gzip.compress(log(1))[:12] + b"\xff" * 40 + gzip.compress(log(1))[52:],
    "a capture with half a header": b"\xd4\xc3\xb2\xa1\x02\x00",
    "an empty file": b"",
    "other text": b"Connection summary\n",
}


@pytest.mark.parametrize("odd", ODD_FILES)
def test_an_odd_file_is_named_and_spoils_nothing(tmp_path, odd):
    for name, content in {"conn.01.log": log(), "conn.02.log": ODD_FILES[odd], "conn.03.log": log(2)}.items():
        (tmp_path / name).write_bytes(content)
    rows, reading = read_folder(tmp_path)
    assert rows == 2 * ROWS
    assert any("conn.02.log" in note for note in reading.notes)
    with pytest.raises(InputError, match=r"conn\.02\.log"):
        list(read_inputs([tmp_path / "conn.02.log"], Reading()))


def test_a_link_that_leads_nowhere_is_named(tmp_path):
    (tmp_path / "conn.01.log").write_bytes(log())
    (tmp_path / "conn.02.log").symlink_to("gone")
    assert "conn.02.log: cannot be read: No such file" in read_folder(tmp_path)[1].notes[0]


def test_a_series_of_other_texts_is_named_once(tmp_path):
    (tmp_path / "conn.log").write_bytes(log())
    for hour in range(5):
        (tmp_path / f"conn-summary.0{hour}.log").write_text(f"Summary {hour}")
    reading = read_folder(tmp_path)[1]
    assert (len(reading.notes), reading.skipped["files that hold no traffic"]) == (1, 5)


@pytest.mark.parametrize(
    ("files", "left_out"),
    [
        ({"conn.01.log": log(), "conn.01.log.gz": gzip.compress(log())}, "conn.01.log.gz"),
        ({"conn.01.log": log(), "a-backup.xz": lzma.compress(log())}, "a-backup.xz"),
        ({"conn.01.log": log(), "conn.01.log.gz": gzip.compress(log())[:-2000]}, "conn.01.log.gz"),
        ({"conn.01.log": log()[:50_000], "conn.01.log.gz": gzip.compress(log())}, "conn.01.log"),
        ({"conn.log.gz": gzip.compress(log()), "conn.log.xz": lzma.compress(log())}, "conn.log.xz"),
    ],
    ids=["gzip", "another name", "being compressed", "being unpacked", "two compressions"],
)
def test_a_log_beside_its_copy_counts_once(tmp_path, files, left_out):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    rows, reading = read_folder(tmp_path)
    assert rows == ROWS
    assert reading.notes[0].startswith(f"{tmp_path / left_out} repeats ")


def test_files_that_only_begin_alike_are_both_read(tmp_path):
    (tmp_path / "conn.log").write_bytes(log())
    (tmp_path / "conn.log.gz").write_bytes(gzip.compress(log().replace(b"1700002999.", b"1700003999.")))
    assert read_folder(tmp_path)[0] == 2 * ROWS
