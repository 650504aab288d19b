import gzip
import json
import time

import pytest

from benchmarks.accuracy import second_opinions, sensors
from benchmarks.export_datagrams import udp_packet, write_capture
from firstseen.errors import InputError
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, frame_of, read, rows

OLD = """ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt,ra
2023-11-14 22:13:20,2023-11-14 22:13:21,1.500,198.51.100.7,192.0.2.1,443,40000,TCP,...AP.SF,4,2000,0,0,0.0.0.0
2023-11-14 22:13:20,2023-11-14 22:13:21,1.500,192.0.2.1,198.51.100.7,40000,443,TCP,.AP.SF,5,1000,0,0,0.0.0.0
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
2,3000,9,16000,6,333
"""
HEADER = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
NEW = f"""{HEADER}2023-11-14 22:13:20.000,1.500,6,192.0.2.1,40000,198.51.100.7,443,5,1000,1
2023-11-14 22:13:20.000,1.500,6,198.51.100.7,443,192.0.2.1,40000,4,2000,1
"""
EXPECTED = (
    1700000000,
    1700000001.5,
    "192.0.2.1",
    40000,
    "198.51.100.7",
    443,
    "tcp",
    5,
    1000,
    4,
    2000,
    "established",
)


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def change(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    change("UTC")
    yield change
    monkeypatch.undo()
    time.tzset()


def records(prefix=""):
    times = {f"{prefix}first": "2023-11-14T22:13:20.000", f"{prefix}last": "2023-11-14T22:13:21.500"}
    names = ("src4_addr", "src_port", "dst4_addr", "dst_port", "in_packets", "in_bytes")
    halves = [
        ("192.0.2.1", 40000, "198.51.100.7", 443, 5, 1000),
        ("198.51.100.7", 443, "192.0.2.1", 40000, 4, 2000),
    ]
    return [
        times | {"proto": 6, "tcp_flags": "...AP.SF"} | dict(zip(names, half, strict=True)) for half in halves
    ]


@pytest.mark.parametrize(
    "content",
    [
        OLD,
        NEW,
        json.dumps(records(), indent="\t"),
        json.dumps(records("t_")),
        "\n".join(map(json.dumps, records())),
    ],
)
def test_every_version_gives_one_joined_flow(content):
    reading = Reading()
    assert rows(read(content, reading), "start", "end", *ENDS, *COUNTS, "state") == [EXPECTED]
    assert (reading.rows, reading.joined, reading.skipped) == (2, 1, {})


def test_a_json_array_on_one_line_may_be_longer_than_any_row():
    content = json.dumps(records() * 12_000)
    assert len(content) > 1 << 22
    assert read(content)["src_packets"].sum() == 60_000


def test_times_without_a_zone_are_local(zone):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    reading = Reading()
    assert rows(read(NEW, reading), "start") == [(1700000000 - 3600,)]
    assert "CET" in reading.notes[0]
    assert rows(read(NEW.replace("-11-", "-07-")), "start") == [(1689372800 - 7200,)]


@pytest.mark.parametrize("port", ["3.1", "769"])
def test_icmp_type_and_code(port):
    frame = read(f"{HEADER}2023-11-14 22:13:20.000,0,1,192.0.2.1,0,192.0.2.2,{port},1,56,1\n")
    assert rows(frame, "src_port", "dst_port") == [(3, 1)]


def udp_rows(*counts):
    return HEADER + "".join(
        f"1700000000,{seconds},17,192.0.2.1,{5000 + port},192.0.2.2,53,{packets},{packets * 80},1\n"
        for port, (packets, seconds) in enumerate(counts)
    )


@pytest.mark.parametrize("given", [{}, {"": 1000}])
def test_counts_that_nfcapd_multiplied_are_not_scaled_again(given):
    frame = read(udp_rows((1000, 0), (3000, 9)), Reading(sampling=given))
    assert rows(frame, "src_packets", "sampling") == [(1000, 1000), (3000, 1000)]


def test_equal_flows_are_not_taken_for_sampling():
    assert rows(read(udp_rows(*[(10_000, 2)] * 20)), "src_packets", "sampling") == [(10_000, 1)] * 20


def test_a_given_rate_scales_counts_that_nfcapd_left_alone():
    frame = read(udp_rows((1, 0), (3, 9)), Reading(sampling={"": 100}))
    assert rows(frame, "src_packets", "sampling") == [(100, 100), (300, 100)]


def test_nfcapd_files_are_read_through_nfdump(tool, tmp_path):
    tool("nfpcapd")
    frames = [(1700000000.125 + step / 4, udp_packet(bytes(100))) for step in range(3)]
    [file] = sensors.nfpcapd(write_capture(tmp_path / "in.pcap", frames), tmp_path).iterdir()
    for content in (file.read_bytes(), gzip.compress(file.read_bytes())):
        frame = read(content)
        assert (rows(frame, "start")[0], frame["src_bytes"].sum()) == ((1700000000.125,), 384)
    reading = Reading(since=1800000000 * 10**6)
    with pytest.raises(InputError, match="files outside the time range"):
        frame_of(read_inputs([file], reading), reading)


def test_says_how_to_get_nfdump(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install nfdump"):
        read(b"\x0c\xa5\x02\x00" + bytes(100))


def test_agrees_with_nfdump_on_real_files(shared, tool):
    tool("nfdump")
    files = list((shared / "logs/nfdump").glob("*.nfcapd"))
    assert files
    for file in files:
        expected = second_opinions.nfdump(file)
        assert second_opinions.ours([file], scaled=True) == expected
        for printed in file.parent.glob(f"{file.name}.csv*"):
            assert second_opinions.ours([printed], scaled=True) == expected


EXPORTED = "ts,td,pr,sa,da,sp,dp,flg,ipkt,ibyt,opkt,obyt,ra,dir,in,out,tr,evt,xevt,msec\n"


def exported(*records):
    """Each record changes some fields of a UDP flow."""
    values = (
        "1700000000,1,17,192.0.2.1,192.0.2.2,5000,80,........,5,501,0,0,192.0.2.9,I,1,2,0,INVALID,Ignore,0"
    )
    usual = dict(zip(EXPORTED.strip().split(","), values.split(","), strict=True))
    return EXPORTED + "".join(",".join(map(str, (usual | one).values())) + "\n" for one in records)


def test_a_fortigates_out_counters_are_no_replies():
    frame = read(exported(*({"sp": port, "opkt": 5, "obyt": 501} for port in range(5000, 5010))))
    assert set(rows(frame, "dst_packets", "state")) == {(0, "unanswered")}


def test_what_is_exported_in_and_out_counts_once():
    assert len(read(exported({}, {"dir": "E"}))) == 1


@pytest.mark.parametrize("counts", [(601, 601, 601, 601), (601, 1202, 1803, 2404)])
def test_deltas_and_totals_are_told_apart_by_how_they_grow(counts):
    minutes = [
        {"td": 60 * minute, "ipkt": count, "ibyt": count * 99 + minute}
        for minute, count in enumerate(counts, 1)
    ]
    expected = [(1700000000 + 60 * minute, 601) for minute in range(4)]
    assert rows(read(exported(*minutes)), "start", "src_packets") == expected


def test_an_exporter_without_ports_is_known_by_its_tcp():
    frame = read(exported({"pr": 6, "sp": 0, "dp": 0, "ibyt": 6501}))
    assert frame["state"].to_list() == ["established"]


def test_firewall_events_but_not_those_of_nat_stand_for_packets():
    nothing = {"pr": 6, "td": 0, "ipkt": 0, "ibyt": 0, "msec": 1700000030000}
    teardowns = [
        nothing | {"evt": "DELETE", "xevt": cause, "sp": port} for cause, port in ((2030, 1), ("Ignore", 2))
    ]
    frame = read(exported(*teardowns, nothing | {"ts": 0, "evt": "DENIED", "xevt": "I-ACL", "sp": 3}))
    assert rows(frame, "src_port", "start", "state") == [
        (1, 1700000000, "half-open"),
        (3, 1700000030, "half-open"),
    ]


def test_a_slow_clock_shows_against_the_time_of_arrival():
    reading = Reading()
    slow = {"ts": 1700000000 - 8 * 3600, "ra": "192.0.2.8", "tr": 1700000016}
    assert rows(read(exported({"tr": 1700000016}, slow), reading), "start") == [(1700000000,)] * 2
    assert reading.profiles["192.0.2.8"].clock_offset_seconds == -8 * 3600
