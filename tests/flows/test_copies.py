import random
import struct

import numpy as np
import pytest

from firstseen.flows.copies import PAIRS_TO_BELIEVE
from firstseen.flows.schema import join_records
from firstseen.sources.captures.frames import read_frames
from firstseen.sources.captures.reader import COPIES, CaptureReader
from firstseen.sources.reading import Reading
from firstseen.sources.streams import open_stream
from tests.captured import pcap, read, timed

COUNT = 2000


def frame(number, ttl=60, mac=1, vlan=None, version=4):
    """Packets of the same number are the same packet."""
    udp = struct.pack(">4H", 123, 4000, 8, number if version == 6 else 0)
    header = struct.pack(">HHHHBBHII", 0x4500, 28, number, 0, ttl, 17, 0, 0xC0000201, 0xC6336402)
    if version == 6:
        header = struct.pack(">IHBB4Q", 6 << 28, 8, 17, ttl, 0x20010DB8 << 32, 1, 0x20010DB8 << 32, 2)
    tag = b"" if vlan is None else struct.pack(">HH", 0x8100, vlan)
    return bytes(6) + mac.to_bytes(6) + tag + (b"\x08\x00" if version == 4 else b"\x86\xdd") + header + udp


def counted(folder, frames, every=1e-5):
    flows, reading = read(folder, pcap(timed(frames, every=every)))
    assert flows["src_packets"].sum() + reading.skipped[COPIES] == len(frames)
    assert bool(reading.notes) == bool(reading.skipped[COPIES])
    return flows["src_packets"].sum()


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("change", [{"ttl": 59}, {"ttl": 59, "mac": 2}, {"mac": 2}, {"vlan": 20}])
def test_a_packet_seen_before_and_after_forwarding_counts_once(tmp_path, change, version):
    frames = [frame(number, version=version, **way) for number in range(COUNT) for way in ({}, change)]
    assert counted(tmp_path, frames) == COUNT


def test_copies_may_wait_in_a_queue(tmp_path):
    bursts = [range(first, first + 100) for first in range(0, COUNT, 100)]
    frames = [frame(number, ttl) for burst in bursts for ttl in (60, 59) for number in burst]
    assert COUNT <= counted(tmp_path, frames) < 1.03 * COUNT


def test_exact_copies_are_dropped_once_most_packets_have_come_twice(tmp_path):
    frames = [frame(number) for number in range(COUNT) for _ in range(2)]
    assert COUNT <= counted(tmp_path, frames) <= COUNT + PAIRS_TO_BELIEVE


@pytest.mark.parametrize("every", [0, 1e-6, 1e-3, 0.02])
@pytest.mark.parametrize("burst", [3, 10, COUNT])
def test_a_flood_of_identical_packets_is_kept_whole(tmp_path, every, burst):
    assert counted(tmp_path, [frame(number // burst) for number in range(COUNT)], every) == COUNT


@pytest.mark.parametrize("senders", [2, 50, 200])
def test_a_flood_that_draws_on_a_few_identical_packets_is_kept_whole(tmp_path, senders):
    draw = random.Random(0).randrange
    assert counted(tmp_path, [frame(draw(senders)) for _ in range(COUNT)]) == COUNT


@pytest.mark.parametrize("field", ["ttl", "mac"])
def test_a_flood_that_varies_only_its_ttl_or_link_address_is_kept(tmp_path, field):
    draw = random.Random(0).randrange
    assert counted(tmp_path, [frame(0, **{field: draw(50, 60)}) for _ in range(COUNT)]) >= COUNT - 1


def test_a_flood_from_many_senders_that_repeat_with_any_ttl_is_kept(tmp_path):
    draw = random.Random(0).randrange
    assert counted(tmp_path, [frame(draw(500), draw(50, 54)) for _ in range(COUNT)]) >= COUNT - 2


def test_a_flood_of_identical_packets_that_is_also_mirrored_counts_once(tmp_path):
    assert counted(tmp_path, [frame(0), frame(0, ttl=59, mac=2)] * COUNT) == COUNT


def test_sampling_under_overload_still_counts_a_mirrored_packet_once(tmp_path):
    frames = [frame(number, ttl) for number in range(COUNT) for ttl in (60, 59)]
    (path := tmp_path / "mirror.pcap").write_bytes(pcap(timed(frames, every=1e-5)))
    reader = CaptureReader(Reading(), "mirror")
    reader.keep_one_in = 8
    with open_stream(path) as stream:
        fed = [batch for block in read_frames(stream, Reading()) for batch in reader.feed(*block, "mirror")]
    flows = join_records([batch.flows for batch in (*fed, *reader.finish())])
    assert np.sum(flows["src_packets"] * flows["sampling"]) == pytest.approx(COUNT, rel=0.2)
