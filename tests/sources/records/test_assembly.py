from ipaddress import ip_address

import numpy as np
import pytest

from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import ACK, FIN, FIRST, FLOW, ICMP, PSH, RST, SECOND, SYN, TCP, UDP
from firstseen.flows.state import STATE_NAMES
from firstseen.sources.reading import Reading
from firstseen.sources.records.assembly import HELD_RECORDS, Assembly, Shape
from firstseen.sources.records.sensor_statistics import IMPOSSIBLE

CLIENT, SERVER = ("192.0.2.1", 40000), ("198.51.100.7", 80)
NOW = 1_700_000_000


def half(src, dst, flags=0, packets=1, size=60, start=0.0, seconds=0.0, protocol=TCP, sensor=0):
    flow = np.zeros(1, FLOW)
    for side, (address, port) in (("src", src), ("dst", dst)):
        flow[f"{side}_high"], flow[f"{side}_low"] = to_halves(ip_address(address))
        flow[f"{side}_port"] = port
    flow["start"], flow["end"] = (NOW + start) * SECOND, (NOW + start + seconds) * SECOND
    flow["src_flags"], flow["src_packets"], flow["src_bytes"] = flags, packets, size
    flow["protocol"], flow["sensor"] = protocol, sensor
    return flow


def assemble(*halves, reading=None):
    assembly = Assembly(reading or Reading(sensors=["a", "b"]), delay=0)
    assembly.add(np.concatenate(halves), Shape.PIECES)
    flows = assembly.release(keep=0).flows
    assembly.report("log")
    return flows


def outline(flows):
    return [(flow["src_port"], flow["dst_packets"], STATE_NAMES[flow["state"]]) for flow in flows]


@pytest.mark.parametrize(
    ("record", "state"),
    [
        (half(CLIENT, SERVER, SYN, 3, 180), "half-open"),
        (half(CLIENT, SERVER, SYN | RST | ACK, 2, 100), "half-open"),
        (half(CLIENT, SERVER, SYN | ACK, 2, 112), "empty"),
        (half(SERVER, CLIENT, SYN | ACK, 4, 176), "stray-reply"),
        (half(CLIENT, SERVER, SYN | ACK), "stray-reply"),
        (half(SERVER, CLIENT, RST | ACK), "stray-reply"),
        (half(SERVER, CLIENT, SYN | ACK | PSH | FIN, 9, 9000, seconds=30), "established"),
        (half(CLIENT, SERVER, ACK), "stray-ack"),
        (half(CLIENT, SERVER, 0), "bare"),
        (half(CLIENT, SERVER, 0, 10, 431), "established"),
        (half(("192.0.2.1", 0), ("198.51.100.7", 0), size=1500, protocol=UDP), "fragment"),
        (half(("192.0.2.1", 0), ("198.51.100.7", 0), SYN | ACK, size=36), "fragment"),
        (half(("192.0.2.1", 0), ("198.51.100.7", 0), size=46, protocol=UDP), "unanswered"),
    ],
)
def test_one_direction_seen_alone(record, state):
    assert outline(assemble(record))[0][2] == state


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("first", "answer", "expected"),
    [
        (half(CLIENT, SERVER, SYN), half(SERVER, CLIENT, SYN | ACK, start=-0.1), (40000, 1, "half-open")),
        (half(CLIENT, SERVER, SYN | ACK, 2, 112), half(SERVER, CLIENT, SYN | ACK), (40000, 1, "empty")),
        (half(SERVER, CLIENT, SYN | ACK), half(CLIENT, SERVER, RST), (80, 1, "stray-reply")),
        (half(CLIENT, SERVER, ACK), half(SERVER, CLIENT, RST), (40000, 1, "stray-ack")),
        (half(CLIENT, SERVER, protocol=UDP), half(SERVER, CLIENT, protocol=UDP), (40000, 1, "established")),
        (
            half((CLIENT[0], 8), (SERVER[0], 0), protocol=ICMP),
            half((SERVER[0], 0), (CLIENT[0], 0), protocol=ICMP),
            (8, 1, "icmp"),
        ),
    ],
)
def test_halves_join_with_the_same_source_in_either_order(first, answer, expected, step):
    assert outline(assemble(*[first, answer][::step])) == [expected]


@pytest.mark.parametrize(("sampling", "target_port"), [(1, 40000), (100, 53)])
def test_in_a_sample_the_ports_and_not_the_times_show_the_client(sampling, target_port):
    client, server = (CLIENT[0], 40000), (SERVER[0], 53)
    halves = half(server, client, protocol=UDP), half(client, server, start=1, protocol=UDP)
    for record in halves:
        record["sampling"] = sampling
    assert assemble(*halves)["dst_port"].tolist() == [target_port]


def test_without_flags_the_host_that_is_left_unanswered_is_the_client():
    probes = [half((CLIENT[0], 2000), (SERVER[0], port)) for port in range(1980, 2040)]
    answers = [half((SERVER[0], port), (CLIENT[0], 2000)) for port in range(1990, 2010)]
    assert assemble(*answers, *probes)["src_port"].tolist() == [2000] * 60


def test_icmp_that_is_reported_packet_by_packet_is_one_flow_a_second():
    ping, pong = ((CLIENT[0], 8), (SERVER[0], 0)), ((SERVER[0], 0), (CLIENT[0], 0))
    flows = assemble(*(half(*ends, start=n / 4, protocol=ICMP) for n in range(6) for ends in (ping, pong)))
    assert flows[["src_port", "src_packets", "dst_packets"]].tolist() == [(8, 4, 4), (8, 2, 2)]


def test_halves_of_other_sensors_stay_apart():
    assert len(assemble(half(CLIENT, SERVER, SYN), half(SERVER, CLIENT, SYN | ACK, sensor=1))) == 2


def test_neighbouring_addresses_and_ports_are_different_connections():
    flows = assemble(*(half((f"192.0.2.{n}", 40000 + n), SERVER, ACK, start=n) for n in range(8)))
    assert all(flows["marks"] & FIRST)


def test_halves_join_across_batches_within_the_bound():
    assembly = Assembly(Reading(sensors=["a"]), delay=0)
    filler = np.repeat(half(("203.0.113.1", 1), SERVER, SYN), HELD_RECORDS)
    assembly.add(np.concatenate([filler, half(CLIENT, SERVER, SYN)]), Shape.PIECES)
    assert len(assembly.release().flows) == 1
    assembly.add(half(SERVER, CLIENT, RST | ACK), Shape.PIECES)
    assert outline(assembly.release(keep=0).flows[-1:]) == [(40000, 1, "half-open")]


def test_later_records_of_a_connection_are_not_strays():
    flows = assemble(
        half(CLIENT, SERVER, SYN | ACK | PSH, 5, 900),
        half(SERVER, CLIENT, SYN | ACK | PSH, 5, 5000),
        half(CLIENT, SERVER, ACK, start=60),
        half(SERVER, CLIENT, RST, start=120),
        half(CLIENT, SERVER, SYN, start=150),
    )
    assert [state for _, _, state in outline(flows)] == ["established"] * 3 + ["half-open"]
    assert flows["src_port"].tolist() == [40000] * 4
    assert (flows["marks"] & FIRST).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize(
    "wrong",
    [{"seconds": -5}, {"start": -NOW, "seconds": NOW}, {"seconds": 1e9}],
)
def test_impossible_times_are_clamped_and_counted(wrong, place):
    reading = Reading(sensors=["a"])
    halves = [half(CLIENT, SERVER, SYN) for _ in range(7)]
    halves[place] = half(CLIENT, SERVER, SYN, **wrong)
    flows = assemble(*halves, reading=reading)
    assert {*flows["start"], *flows["end"]} == {NOW * SECOND}
    assert reading.notes == ["log: clamped the impossible times of 1 records"]


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize(
    "wrong",
    [
        {"start": 1e9},
        {"start": -NOW},
        {"packets": 4 * 10**9, "size": 4 * 10**11},
        {"packets": 10**9, "size": 10**12, "seconds": 2},
        {"packets": 10**6, "size": 100, "seconds": 60},
        {"packets": 2, "size": 10**9, "seconds": 60},
    ],
)
def test_a_record_that_cannot_be_true_is_left_out_and_its_sensor_named(wrong, place):
    reading = Reading(sensors=["a", "b"])
    halves = [half(CLIENT, SERVER, SYN, sensor=1) for _ in range(7)]
    halves[place] = half(CLIENT, SERVER, SYN, sensor=1, **wrong)
    assert assemble(*halves, reading=reading)["src_packets"].tolist() == [1] * 6
    assert (reading.skipped, reading.profiles["b"].impossible_records) == ({IMPOSSIBLE: 1}, 1)
    assert reading.notes[0].startswith("b sent records that cannot be true")


def test_logs_of_different_years_keep_their_times():
    flows = assemble(*(half(CLIENT, SERVER, SYN, start=start) for start in [0] * 3 + [1e8] * 3))
    assert len(set(flows["start"])) == 2
