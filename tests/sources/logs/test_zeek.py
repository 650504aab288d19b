import json

import pytest

from firstseen.errors import InputError
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, frame_of, read, rows

ROW = {
    "ts": 1700000000.25, "uid": "C1", "id.orig_h": "192.0.2.1", "id.orig_p": 40000,
    "id.resp_h": "198.51.100.7", "id.resp_p": 443, "proto": "tcp", "duration": 1.5,
    "orig_bytes": 300, "resp_bytes": 1_600_000_000,
    "conn_state": "SF", "history": "ShADadFf", "orig_pkts": 6, "orig_ip_bytes": 620, "resp_pkts": 45,
    "resp_ip_bytes": 57_000, "tunnel_parents": "-",
}  # fmt: skip
FLOW = (1700000000.25, 1700000001.75, "192.0.2.1", 40000, "198.51.100.7", 443, "tcp", 6, 620, 45, 57_000)
SILENT = {"resp_pkts": 0, "resp_ip_bytes": 0}


def tsv(*records, path="conn"):
    lines = ["#fields\t" + "\t".join(records[0]), *("\t".join(map(str, row.values())) for row in records)]
    return f"#separator \\x09\n#path\t{path}\n" + "\n".join(lines) + "\n#close\t2023-11-14-22-13-20\n"


def flows(content, reading=None):
    return rows(read(content, reading), "start", "end", *ENDS, *COUNTS)


def nested(row):
    ends = {name[3:]: value for name, value in row.items() if name.startswith("id.")}
    return {"id": ends} | {name: value for name, value in row.items() if not name.startswith("id.")}


@pytest.mark.parametrize(
    "content",
    [
        tsv(ROW),
        tsv(ROW).replace("tunnel_parents", "tunnel_parents   label").replace("\t-\n", "\t-   Benign\n"),
        tsv({"_node_name": "worker-1"} | ROW | {"vlan": 7}),
        json.dumps(ROW),
        json.dumps({name.replace(".", "_"): value for name, value in ROW.items()}),
        json.dumps(nested(ROW)),
        json.dumps([ROW], indent=2),
        json.dumps(ROW | {"ts": 1700000000250}),
        json.dumps(ROW | {"ts": "2023-11-14T22:13:20.250000Z"}),
        json.dumps(ROW | {"ts": "2023-11-15T03:43:20.25+05:30"}),
        json.dumps(ROW | {"note": {"ts": 'a "quoted" } \\', "list": [1, {"proto": "udp"}]}}),
    ],
)
def test_every_spelling_gives_the_same_flow_in_ip_bytes(content):
    assert flows(content) == [FLOW]


def test_follows_the_fields_when_they_change_order():
    assert flows(tsv(ROW) + tsv(dict(reversed(ROW.items())))) == [FLOW, FLOW]


def test_other_logs_in_the_same_stream_are_counted_and_left_out():
    dns = {name: ROW[name] for name in list(ROW)[:7]} | {"query": "example.org"}
    for content in (
        tsv(ROW) + tsv(dns, dns, path="dns") + tsv(ROW),
        "\n".join(map(json.dumps, [ROW, dns, dns, ROW])),
    ):
        reading = Reading()
        assert flows(content, reading) == [FLOW, FLOW]
        assert (reading.rows, reading.skipped) == (4, {"rows of other logs": 2})


@pytest.mark.parametrize(
    ("history", "changes", "state"),
    [
        ("S", {"orig_pkts": 1, "duration": "-", "orig_bytes": "-", "resp_bytes": "-"} | SILENT, "half-open"),
        ("ShR", {}, "half-open"),
        ("Sr", {}, "half-open"),
        ("ShAFf", {}, "empty"),
        ("ShADa", {"duration": 60}, "held"),
        ("A", SILENT, "stray-ack"),
        ("F", SILENT, "odd-flags"),
        ("DdAa", {}, "established"),
        ("-", {"conn_state": "S0"} | SILENT, "half-open"),
    ],
)
def test_history_gives_the_state(history, changes, state):
    assert rows(read(tsv(ROW | {"history": history} | changes)), "src", "state") == [("192.0.2.1", state)]


@pytest.mark.parametrize(
    ("protocol", "history", "answers", "state"),
    [("tcp", "^h", 0, "stray-reply"), ("tcp", "^hR", 1, "stray-reply"), ("udp", "^d", 0, "unanswered")],
)
def test_a_reflector_is_the_source_though_zeek_calls_it_the_responder(protocol, history, answers, state):
    counts = {"orig_pkts": answers, "orig_ip_bytes": 40 * answers, "resp_pkts": 1, "resp_ip_bytes": 44}
    frame = read(tsv(ROW | counts | {"proto": protocol, "history": history}))
    assert rows(frame, "src", "src_port", *COUNTS, "state") == [
        ("198.51.100.7", 443, 1, 44, answers, 40 * answers, state)
    ]


def test_a_row_of_bad_checksums_is_one_packet_with_unknown_flags():
    row = ROW | SILENT | {"history": "C", "conn_state": "OTH", "orig_pkts": 0, "orig_ip_bytes": 0}
    assert rows(read(tsv(row)), *COUNTS, "state") == [(1, 40, 0, 0, "bare")]


def test_icmp_and_protocols_without_ports():
    ping = ROW | {
        "proto": "icmp",
        "id.orig_p": 128,
        "id.resp_p": 129,
        "id.orig_h": "2001:db8::1",
        "id.resp_h": "::2",
    }
    gre = ROW | {"proto": "unknown_transport", "ip_proto": 47}
    assert rows(read(f"{json.dumps(ping)}\n{json.dumps(gre)}"), *ENDS) == [
        ("2001:db8::1", 128, "::2", 0, "icmp6"),
        ("192.0.2.1", 0, "198.51.100.7", 0, "gre"),
    ]


def test_payload_sizes_stand_in_where_packets_are_not_counted():
    row = {name: value for name, value in ROW.items() if not name.endswith(("pkts", "ip_bytes"))}
    assert rows(read(tsv(row | {"resp_bytes": 2000})), *COUNTS) == [(1, 340, 2, 2080)]


def test_a_folder_gives_its_connection_logs_as_one_sensor(tmp_path):
    dns = {"ts": 1.0, "uid": "C1", "id.orig_h": "192.0.2.1", "query": "example.org"}
    for name, content in {
        "2023-11-14/conn.22:00:00-23:00:00.log": tsv(ROW),
        "2023-11-14/dns.22:00:00-23:00:00.log": tsv(dns, path="dns"),
        "current/conn.log": tsv(ROW | {"ts": 1_700_003_600}),
        "current/conn_long.log": tsv(ROW, path="conn_long"),
        "current/ssl.log": json.dumps(dns),
        "current/stderr.log": "listening on eth0\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    reading = Reading()
    assert (
        frame_of(read_inputs([tmp_path], reading), reading)["sensor"].to_list()
        == [f"{tmp_path}/conn.log"] * 2
    )
    with pytest.raises(InputError, match="hold no connections"):
        list(read_inputs([tmp_path / "current/ssl.log"], Reading()))


def test_a_flow_that_was_logged_long_after_the_range_is_found(tmp_path):
    short, long = ROW | {"ts": 3600 * 480_009}, ROW | {"ts": 3600 * 480_000, "duration": 34_000}
    (tmp_path / "conn.09:00:00-10:00:00.log").write_text(tsv(*[short] * 2000, long))
    reading = Reading(since=3600 * 480_001 * 10**6, until=3600 * 480_002 * 10**6)
    assert rows(frame_of(read_inputs([tmp_path], reading), reading), "start") == [(3600 * 480_000,)]


def test_rotated_files_from_before_the_range_are_not_read(tmp_path):
    for hour in range(8):
        row = ROW | {"ts": 3600 * (hour + 480_000) + 5}
        (tmp_path / f"conn.0{hour}:00:00-0{hour + 1}:00:00.log").write_text(tsv(row))
    reading = Reading(since=3600 * 480_004 * 10**6, until=3600 * 480_005 * 10**6)
    assert rows(frame_of(read_inputs([tmp_path], reading), reading), "start") == [(3600 * 480_004 + 5,)]
    assert (reading.skipped["files outside the time range"], reading.rows) == (2, 6)
