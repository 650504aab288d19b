import json

from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, read, rows

TIMES = {"start": "2023-11-15T00:13:20.250000+0200", "end": "2023-11-15T00:13:21.750000+0200"}
COMMON = {"timestamp": "2023-11-15T00:20:00.000000+0200", "proto": "TCP"}
FORWARD = COMMON | {"src_ip": "192.0.2.1", "src_port": 40000, "dest_ip": "198.51.100.7", "dest_port": 443}
BACK = COMMON | {"src_ip": "198.51.100.7", "src_port": 443, "dest_ip": "192.0.2.1", "dest_port": 40000}
FLOW = FORWARD | {
    "event_type": "flow",
    "flow": TIMES | {"pkts_toserver": 5, "pkts_toclient": 4, "bytes_toserver": 1070, "bytes_toclient": 2056},
    "tcp": {"tcp_flags": "1b", "tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
}
HALVES = [
    ends | {"event_type": "netflow", "netflow": TIMES | counts, "tcp": {"tcp_flags": "1b"}}
    for ends, counts in ((FORWARD, {"pkts": 5, "bytes": 1070}), (BACK, {"pkts": 4, "bytes": 2056}))
]
EXPECTED = (1700000000.25, 1700000001.75, "192.0.2.1", 40000, "198.51.100.7", 443, "tcp", 5, 1000, 4, 2000)


def eve(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_counts_a_flow_once_in_ip_bytes_at_its_own_times():
    reading = Reading()
    frame = read(eve(FLOW | {"event_type": "alert"}, {"event_type": "stats"}, *HALVES, FLOW), reading)
    assert rows(frame, "start", "end", *ENDS, *COUNTS) == [EXPECTED]
    assert (reading.rows, reading.skipped.total()) == (5, 4)


def test_netflow_events_alone_are_joined():
    assert rows(read(eve(*reversed(HALVES))), "start", "end", *ENDS, *COUNTS) == [EXPECTED]


def test_vlan_tags_are_taken_off_too():
    assert rows(read(eve(FLOW | {"vlan": [10, 20]}, FLOW | {"vlan": [7]})), "src_bytes") == [(960,), (980,)]


def test_flags_are_absent_where_suricata_kept_no_session():
    lone = FLOW["flow"] | {"pkts_toserver": 1, "bytes_toserver": 60, "pkts_toclient": 0, "bytes_toclient": 0}
    assert rows(read(eve(FLOW | {"flow": lone, "tcp": {"tcp_flags_ts": "00"}})), "state") == [("bare",)]


def test_icmp_and_the_name_of_the_sensor():
    event = FLOW | {"proto": "ICMP", "icmp_type": 3, "icmp_code": 1, "host": "edge-1"}
    assert rows(read(eve(event)), "src_port", "dst_port", "protocol", "sensor") == [(3, 1, "icmp", "edge-1")]


def test_flows_are_found_after_many_other_events():
    assert len(read(eve(*[FORWARD | {"event_type": "dns"}] * 1000, FLOW))) == 1


def test_icmp_errors_are_no_answer():
    events = [
        FLOW | {"proto": "UDP", "flow": FLOW["flow"] | {"state": state}} for state in ("new", "established")
    ]
    assert rows(read(eve(*events)), "dst_packets", "state") == [(0, "unanswered"), (4, "established")]


def test_a_packet_too_short_for_a_frame_shows_that_link_bytes_are_not_counted():
    syn = FLOW | {"flow": TIMES | {"pkts_toserver": 1, "bytes_toserver": 40}}
    assert read(eve(FLOW, syn))["src_bytes"].to_list() == [1070, 40]
