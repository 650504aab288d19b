"""Packets and bytes are conserved, however the traffic is wrapped, cut into files and read in blocks."""

from itertools import pairwise
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from firstseen.sources.captures import frames
from tests.captured import counts, pcap, pcapng, read, segment
from tests.flows.test_decode import WRAPPINGS

SEGMENTS = st.builds(
    segment,
    st.sampled_from(["S", "SA", "A", "PA", "FA", "R", ""]),
    st.integers(0, 1400).map(bytes),
    st.booleans(),
    st.integers(40000, 40002),
)
PAUSES = st.sampled_from([0.001, 0.3, 1, 7, 400])


@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.lists(st.tuples(PAUSES, SEGMENTS), min_size=1, max_size=20),
    st.sampled_from(list(WRAPPINGS)),
    st.sampled_from([pcap, lambda frames, link: pcapng(frames, (link,))]),
    st.sets(st.integers(1, 19), max_size=3),
    st.integers(1, 3000),
    st.booleans(),
)
def test_any_traffic(tmp_path_factory, steps, wrapping, container, cuts, block_bytes, whole_flows):
    timeline, now = [], 1_700_000_000
    for pause, packet in steps:
        timeline.append((now := now + pause, packet))
    plain, _ = read(tmp_path_factory.mktemp("plain"), pcap(timeline, 101), whole_flows=whole_flows)
    assert (plain["src_packets"] + plain["dst_packets"]).sum() == len(steps)
    assert (plain["src_bytes"] + plain["dst_bytes"]).sum() == sum(len(packet) for _, packet in steps)

    link, wrap = WRAPPINGS[wrapping]
    wrapped = [(time, wrap(packet)) for time, packet in timeline]
    parts = [wrapped[start:stop] for start, stop in pairwise([0, *sorted(cuts), 20]) if wrapped[start:stop]]
    with patch.object(frames, "BLOCK_BYTES", block_bytes):
        files = [container(part, link) for part in parts]
        other, _ = read(tmp_path_factory.mktemp("other"), *files, whole_flows=whole_flows)
    assert sorted(counts(other)) == sorted(counts(plain))
