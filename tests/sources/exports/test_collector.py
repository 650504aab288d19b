import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.export_datagrams import (
    EXPORT_SECONDS,
    EXPORTER,
    FLOW_FIELDS,
    UPTIME,
    flow_set,
    ipfix,
    record,
    sflow,
    template,
    udp_packet,
    version_9,
)
from firstseen.flows.schema import SECOND
from firstseen.sources.exports import netflow, sessions
from firstseen.sources.exports.collector import Collector
from firstseen.sources.exports.datagrams import MALFORMED
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, frame_of, rows

NOW = EXPORT_SECONDS * SECOND
VALUES = ("192.0.2.10", "198.51.100.7", 40000, 53, 17, 0, 3, 300, UPTIME - 5000, UPTIME - 3500)
FLOW = (
    EXPORT_SECONDS - 5,
    EXPORT_SECONDS - 3.5,
    "192.0.2.10",
    40000,
    "198.51.100.7",
    53,
    "udp",
    3,
    300,
    0,
    0,
)
TEMPLATE = flow_set(0, template(256, FLOW_FIELDS))
DATA = flow_set(256, record(FLOW_FIELDS, VALUES))
REPLY = flow_set(256, record(FLOW_FIELDS, ("198.51.100.7", "192.0.2.10", 53, 40000, *VALUES[4:])))
SAMPLE = sflow([(udp_packet(bytes(972)), 1000)], rate=512, protocol=11)


def collect(*datagrams, reading=None):
    reading = reading or Reading()
    collector = Collector(reading)
    for datagram in datagrams:
        collector.decode(datagram, EXPORTER, NOW)
    return frame_of([collector.finish()], reading)


def flows(*datagrams):
    return rows(collect(*datagrams), "start", "end", *ENDS, *COUNTS)


def version_5(sampling=0, uptime=UPTIME, times=VALUES[-2:]):
    fields = [(0, length) for length in (4, 4, 8, 4, 4, 4, 4, 2, 2, 2, 1, 9)]
    body = record(fields, (*VALUES[:2], 0, 3, 300, *times, 40000, 53, 0, 17, 0))
    return struct.pack(">HHIIIIHH", 5, 1, uptime, EXPORT_SECONDS, 0, 0, 0, sampling) + body


def ipfix_flow(more_fields, more_values):
    fields = [*FLOW_FIELDS[:-2], *more_fields]
    return ipfix(
        flow_set(2, template(256, fields)), flow_set(256, record(fields, [*VALUES[:-2], *more_values]))
    )


def ipfix_options(fields, *records):
    layout = template(300, fields)
    data = b"".join(record(fields, values) for values in records)
    return ipfix(flow_set(3, layout[:4] + b"\0\1" + layout[4:]), flow_set(300, data))


def version_9_rate(rate):
    layout = struct.pack(">7H", 300, 4, 4, 2, 4, 34, 4)
    return version_9(flow_set(1, layout), flow_set(300, struct.pack(">II", 9, rate)))


def ntp(seconds):
    return int((seconds + 2_208_988_800) * 2) << 31


@pytest.mark.parametrize(
    "datagrams",
    [
        [version_5()],
        [version_5(uptime=1000, times=(2**32 - 4000, 2**32 - 2500))],
        [version_9(TEMPLATE, DATA)],
        [version_9(DATA), version_9(TEMPLATE)],
        [ipfix_flow([(152, 8), (153, 8)], [NOW // 1000 - 5000, NOW // 1000 - 3500])],
        [ipfix_flow([(154, 8), (155, 8)], [ntp(EXPORT_SECONDS - 5), ntp(EXPORT_SECONDS - 3.5)])],
        [ipfix_flow([(150, 4), (161, 3)], [EXPORT_SECONDS - 5, 1500])],
        [ipfix_flow([(158, 4), (159, 4)], [5_000_000, 3_500_000])],
        [ipfix_flow(FLOW_FIELDS[-2:], VALUES[-2:]), ipfix_options([(160, 8)], [NOW // 1000 - UPTIME])],
    ],
)
def test_every_version_and_clock_gives_the_same_flow(datagrams):
    assert flows(*datagrams) == [FLOW]


def test_variable_lengths_enterprise_elements_and_biflows():
    fields = [(27, 16), (28, 16), (4, 1), (139, 2), (2, 1), (1, 3)]
    layout = struct.pack(">HH", 256, 10) + struct.pack(">HH", 82, 0xFFFF) + template(0, fields)[4:]
    layout += struct.pack(">HHIHHIHHI", 0x8001, 4, 9, 0x8002, 4, 29305, 0x8001, 4, 29305)
    fixed = record(fields, ["2001:db8::1", "2001:db8::2", 58, 128 << 8, 2, 208]) + struct.pack(
        ">3I", 7, 1, 104
    )
    data = b"\4eth0" + fixed + b"\xff\1\0" + bytes(256) + fixed
    frame = collect(ipfix(flow_set(2, layout), flow_set(256, data)))
    assert (
        rows(frame, *ENDS, *COUNTS) == [("2001:db8::1", 128, "2001:db8::2", 0, "icmp6", 2, 208, 1, 104)] * 2
    )


@pytest.mark.parametrize(
    "datagrams",
    [
        [version_5(sampling=0x4000 | 100)],
        [version_9_rate(100), version_9(TEMPLATE, DATA)],
        [version_9(TEMPLATE, DATA), version_9_rate(100)],
        [ipfix_flow([(34, 4)], [100])],
        [ipfix_options([(149, 4), (305, 4), (306, 4)], [0, 1, 99]), ipfix_flow([], [])],
        [ipfix_options([(302, 4), (309, 4), (310, 4)], [1, 2, 200], [2, 1, 7]), ipfix_flow([(302, 4)], [1])],
    ],
)
def test_a_stated_rate_scales_counts_once(datagrams):
    reading = Reading(sampling={"": 9})
    assert rows(collect(*datagrams, reading=reading), "src_packets", "src_bytes", "sampling") == [
        (300, 30_000, 100)
    ]
    assert not reading.notes


def test_a_changed_rate_holds_from_then_on():
    frame = collect(version_9_rate(10), version_9(TEMPLATE, DATA), version_9_rate(20), version_9(DATA))
    assert frame["sampling"].to_list() == [10, 20]


def test_says_which_rate_was_assumed_and_takes_the_users():
    reading = Reading()
    collect(version_5(), reading=reading)
    assert f"1 in 1 was assumed; --sampling {EXPORTER}=N" in reading.notes[0]
    assert collect(version_5(), reading=Reading(sampling={"": 50}))["sampling"][0] == 50
    assert collect(version_5(100), reading=Reading(sampling={EXPORTER: 50}))["sampling"][0] == 50


def test_sflow_headers_go_through_the_packet_decoder():
    assert rows(collect(SAMPLE), "start", *ENDS, *COUNTS, "sampling") == [
        (EXPORT_SECONDS, EXPORTER, 50000, "192.0.2.2", 2055, "udp", 512, 512_000, 0, 0, 512)
    ]


def test_sflow_samples_that_the_agent_took_apart():
    parts = struct.pack(">II4B4B4I", 60, 6, 192, 0, 2, 10, 192, 0, 2, 20, 40000, 80, 2, 0)
    sample = struct.pack(">13I", 0, 0, 0, 10, 0, 0, 0, 1, 0, 2, 1, 3, len(parts)) + parts
    frame = collect(SAMPLE[:24] + struct.pack(">3I", 1, 3, len(sample)) + sample)
    assert rows(frame, *ENDS, "src_bytes", "state") == [
        ("192.0.2.10", 40000, "192.0.2.20", 80, "tcp", 600, "half-open")
    ]


def test_templates_belong_to_their_exporter():
    reading = Reading()
    collector = Collector(reading)
    collector.decode(version_9(TEMPLATE), "192.0.2.99", NOW)
    collector.decode(version_9(DATA), EXPORTER, NOW)
    assert not len(collector.finish().flows)
    assert reading.skipped == {netflow.NO_TEMPLATE: 1}


def test_endless_templates_and_orphaned_data_are_forgotten(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_TEMPLATES", 8)
    monkeypatch.setattr(netflow, "MAX_HELD_BYTES", 5000)
    others = [version_9(flow_set(0, template(number, FLOW_FIELDS))) for number in range(300, 310)]
    reading = Reading()
    collector = Collector(reading)
    for datagram in (version_9(TEMPLATE), *others, *[version_9(DATA)] * 100):
        collector.decode(datagram, EXPORTER, NOW)
    assert not len(collector.flush(NOW).flows)
    collector.decode(version_9(TEMPLATE), EXPORTER, NOW)
    frame = collector.finish().flows
    assert len(frame) <= 12
    assert len(frame) + reading.skipped[netflow.NO_TEMPLATE] == 100


def test_counts_gaps_in_the_sequence():
    collector = Collector(Reading())
    for sequence in (2**32 - 1, 0, 1, 5, 6, 0, 1):
        collector.decode(version_9(TEMPLATE, DATA, sequence=sequence), EXPORTER, NOW)
    collector.finish()
    assert collector.gaps == {EXPORTER: 1}


@pytest.mark.parametrize(
    "datagram",
    [
        b"",
        b"hello",
        version_5()[:-1],
        version_9(b"\1\0\0\2"),
        version_9(flow_set(0, template(256, [(1, 0)]))),
        SAMPLE[:-9],
    ],
)
def test_a_malformed_datagram_is_counted(datagram):
    reading = Reading()
    assert len(collect(datagram, version_5(), reading=reading)) == 1
    assert reading.skipped == {MALFORMED: 1}


SOUND = [
    version_5(),
    version_9(TEMPLATE, DATA),
    version_9_rate(5),
    SAMPLE,
    ipfix_flow([(152, 8), (315, 60)], [1, 2]),
]


@settings(deadline=None, max_examples=200)
@given(
    st.sampled_from(SOUND),
    st.lists(st.tuples(st.integers(0, 150), st.sampled_from([0, 1, 8, 128, 255])), max_size=5),
)
def test_damage_never_raises(datagram, changes):
    damaged = bytearray(datagram)
    for at, value in changes:
        damaged[at % len(damaged)] = value
    frame = collect(bytes(damaged), version_5())
    assert len(frame) >= 1
    assert (frame["start"] <= frame["end"]).all()


def test_live_halves_wait_a_little_for_each_other():
    collector = Collector(Reading(live=True))
    collector.decode(version_9(TEMPLATE, DATA), EXPORTER, NOW)
    assert not len(collector.flush(NOW).flows)
    collector.decode(version_9(REPLY), EXPORTER, NOW + SECOND)
    assert not len(collector.flush(NOW + SECOND).flows)
    assert collector.flush(NOW + 5 * SECOND).flows["dst_packets"].tolist() == [3]


def test_live_samples_are_out_within_two_seconds():
    collector = Collector(Reading(live=True))
    collector.decode(SAMPLE, EXPORTER, NOW)
    batch = collector.flush(NOW + 3 * SECOND // 2)
    assert len(batch.flows) == 1


def test_a_replay_keeps_its_times_beside_a_recording_from_another_day():
    collector = Collector(Reading())
    collector.decode(SAMPLE, "192.0.2.99", NOW)
    collector.flush(NOW)
    collector.decode(version_9(TEMPLATE, DATA), EXPORTER, NOW + 10**6 * SECOND)
    assert collector.finish().flows["start"].min() == NOW - 5 * SECOND


@pytest.mark.parametrize(("seconds", "delay"), [(1, 75), (300, 315)])
def test_the_first_long_record_says_how_long_to_wait_for_the_next(seconds, delay):
    reading = Reading(live=True)
    collect(version_5(times=(UPTIME - 1000 * seconds, UPTIME)), reading=reading)
    assert reading.delays == {EXPORTER: delay}


def test_a_live_exporter_with_a_wrong_clock_is_moved_to_the_others():
    collector = Collector(Reading(live=True))
    collector.decode(version_9(TEMPLATE, DATA), EXPORTER, NOW)
    collector.decode(version_9(TEMPLATE, DATA, seconds=EXPORT_SECONDS - 7200), "192.0.2.99", NOW)
    assert collector.finish().flows["start"].tolist() == [NOW - 5 * SECOND] * 2
