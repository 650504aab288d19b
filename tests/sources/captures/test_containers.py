import bz2
import gzip
import lzma
import struct
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scapy.layers.l2 import ARP
from xopen import zstd

from firstseen.errors import InputError
from firstseen.sources.captures import frames as frame_blocks
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from tests.captured import CONVERSATION, conversation, counts, ether, pcap, pcapng, read, timed

FRAMES = timed([ether() / packet for packet in conversation()])
MIXED = timed([ether() / packet if index % 2 == 0 else packet for index, packet in enumerate(conversation())])
CONTAINERS = {
    "big-endian": pcap(FRAMES, order=">"),
    "nanoseconds": pcap(FRAMES, nanoseconds=True),
    "snap length of 54": pcap(FRAMES, snap=54),
    "pcapng": pcapng(FRAMES),
    "pcapng in nanoseconds": pcapng(FRAMES, order=">", digits=9),
    "two link types": pcapng(MIXED, links=(1, 101)),
    "two sections": pcapng(FRAMES[:3]) + pcapng(FRAMES[3:], order=">"),
    "gzip": gzip.compress(pcap(FRAMES), mtime=0),
    "bzip2": bz2.compress(pcap(FRAMES)),
    "xz": lzma.compress(pcapng(FRAMES)),
    "zstd": zstd.compress(pcap(FRAMES)),
}
reusing_the_folder = settings(suppress_health_check=list(HealthCheck), deadline=None, max_examples=60)


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_flow(tmp_path, name):
    flows, reading = read(tmp_path, CONTAINERS[name])
    assert counts(flows) == CONVERSATION
    assert flows[["start", "end"]].tolist() == [(1_700_000_000_000_000, 1_700_000_000_070_000)]
    assert (reading.packets, reading.notes) == (8, [])


@pytest.mark.parametrize("name", ["plain.pcap.gz", "packed.txt"])
def test_content_decides_and_not_the_extension(tmp_path, name):
    (tmp_path / name).write_bytes(pcap(FRAMES) if "plain" in name else CONTAINERS["xz"])
    assert sum(len(batch.flows) for batch in read_inputs([tmp_path / name], Reading())) == 1


def test_standard_input():
    command = [sys.executable, "-m", "firstseen", "flows", "-", "-o", "-"]
    lines = subprocess.run(
        command, input=CONTAINERS["gzip"], capture_output=True, check=True
    ).stdout.splitlines()
    assert len(lines) == 2
    assert b"192.0.2.1,40000,198.51.100.2,80,tcp,5,300,3,620" in lines[1]


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_a_cut_file_keeps_its_earlier_packets(tmp_path, container):
    flows, reading = read(tmp_path, container(FRAMES)[:-10])
    assert counts(flows) == [(40000, 80, 4, 260, 3, 620)]
    assert len(reading.notes) == 1
    assert f"cut short at byte {len(container(FRAMES[:-1])):,}" in reading.notes[0]


def test_a_record_that_claims_four_gibibytes(tmp_path):
    flows, reading = read(tmp_path, pcap(FRAMES) + struct.pack("<4I", 0, 0, 2**32 - 1, 60) + bytes(100))
    assert counts(flows) == CONVERSATION
    assert f"damaged at byte {len(pcap(FRAMES)):,}" in reading.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x00\x01 no capture", "not a capture"),
        (pcap([]), "no packets"),
        (pcap(timed([ether() / ARP()])), "1 frames that are not IP"),
        (pcap(FRAMES, link=147), "link type 147"),
        (CONTAINERS["gzip"][:12], "cannot be read"),
    ],
)
def test_an_input_that_yields_nothing_says_why(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_rotated_files_equal_one_file_in_whatever_order_they_are_named(tmp_path):
    flows, reading = read(tmp_path, pcapng(FRAMES[5:]), pcap(FRAMES[:2]), pcap(FRAMES[2:5]))
    assert counts(flows) == CONVERSATION
    assert reading.sensors == ["capture"]


def test_captures_of_the_same_time_are_different_sensors(tmp_path):
    flows, _ = read(tmp_path, pcap(FRAMES), pcapng(FRAMES))
    assert counts(flows) == 2 * CONVERSATION
    assert flows["sensor"].tolist() == [0, 1]


@reusing_the_folder
@given(size=st.integers(1, 300), container=st.sampled_from([pcap, pcapng]))
def test_the_block_size_changes_nothing(tmp_path, monkeypatch, size, container):
    monkeypatch.setattr(frame_blocks, "BLOCK_BYTES", size)
    assert counts(read(tmp_path, container(FRAMES))[0]) == CONVERSATION


@reusing_the_folder
@given(
    edits=st.dictionaries(st.integers(4, 1100), st.integers(0, 255), max_size=8),
    container=st.sampled_from([pcap, pcapng]),
)
def test_every_frame_of_a_damaged_file_is_counted_or_the_file_is_refused(tmp_path, edits, container):
    content = bytearray(container(FRAMES))
    for at, value in edits.items():
        content[at] = value
    try:
        flows, reading = read(tmp_path, content)
    except InputError as error:
        assert "no traffic" in str(error)
    else:
        assert (
            flows["src_packets"].sum() + flows["dst_packets"].sum() + reading.skipped.total()
            == reading.packets
        )
