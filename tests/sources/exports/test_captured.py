import polars as pl
import pytest

from benchmarks import export_datagrams as build
from benchmarks.accuracy import second_opinions, sensors
from benchmarks.export_datagrams import EXPORTER, FLOW_FIELDS, udp_packet
from firstseen.sources.exports import captured
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import frame_of

TEMPLATE = build.version_9(build.flow_set(0, build.template(256, FLOW_FIELDS)))
DATA = build.version_9(
    build.flow_set(256, build.record(FLOW_FIELDS, ("10.0.0.1", "10.0.0.2", 1, 2, 17, 0, 1, 99, 0, 0)))
)
OTHER = udp_packet(bytes(40), port=53)


def packets_by_source(folder, *captures):
    for number, packets in enumerate(captures):
        build.write_capture(folder / f"{number}.pcap", ((1 + number, packet) for packet in packets))
    reading = Reading()
    frame = frame_of(read_inputs([folder], reading), reading)
    return dict(frame.group_by("src").agg(pl.sum("src_packets")).rows()), reading


def test_datagrams_on_any_port_are_read_as_their_flows(tmp_path):
    packets = [udp_packet(datagram, port=777) for datagram in (TEMPLATE, DATA, b"damaged", DATA)]
    found, reading = packets_by_source(tmp_path, packets)
    assert (found, reading.sensors, reading.skipped.total()) == ({"10.0.0.1": 2}, [EXPORTER], 1)


def test_a_template_may_come_in_a_later_file(tmp_path):
    assert packets_by_source(tmp_path, [udp_packet(DATA)], [udp_packet(TEMPLATE)])[0] == {"10.0.0.1": 1}


@pytest.mark.parametrize("exports_first", [0, 3, 40_000])
def test_a_capture_with_other_traffic_stays_a_capture(tmp_path, exports_first):
    packets = [*[udp_packet(DATA)] * exports_first, OTHER, udp_packet(TEMPLATE)]
    assert packets_by_source(tmp_path, packets)[0] == {EXPORTER: exports_first + 2}


def test_a_flood_at_a_collector_stays_a_capture(tmp_path):
    packets = [udp_packet(TEMPLATE)] * 70 + [udp_packet(bytes(40))] * 1000
    assert packets_by_source(tmp_path, packets)[0] == {EXPORTER: 1070}


def test_traffic_beyond_the_look_ahead_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(captured, "LOOK_AHEAD_BYTES", 1)
    found, reading = packets_by_source(tmp_path, [udp_packet(TEMPLATE), *[udp_packet(DATA)] * 40_000, OTHER])
    assert sum(found.values()) == 40_001
    assert any("other traffic follows" in note for note in reading.notes)


@pytest.mark.parametrize("version", [5, 9, 10])
def test_softflowd_reports_the_packets_that_it_was_given(tool, tmp_path, version):
    tool("softflowd")
    packets = ((1_700_000_000 + port / 10, udp_packet(bytes(port), port=port)) for port in range(1, 100))
    pcap = build.write_capture(tmp_path / "in.pcap", packets)
    exported = sensors.softflowd(pcap, tmp_path, version)
    assert second_opinions.ours([exported], scaled=True) == second_opinions.ours([pcap], scaled=True)


def test_agrees_with_pmacct_on_real_routers(shared):
    files = list((shared / "logs/export").glob("*.expected.json"))
    assert files
    for expected in files:
        capture = expected.with_name(expected.name.replace(".expected.json", ".pcap"))
        assert second_opinions.ours([capture], scaled=True) == second_opinions.pmacct(expected)
