"""What the built-in model makes of traffic that was written apart from its simulator, with no history."""

import numpy as np
import pytest

from firstseen.flows.schema import ACK, FIN, PSH, RST, SECOND, SYN, TCP, UDP
from tests.traffic import TARGET, found, handshakes, inbound, packets, sampled, scan, then, together

URG = 32


def repeated(flows, pace, seconds):
    """Each flow sends `pace` packets a second, at its own moments."""
    sent = np.tile(flows, int(pace * seconds))
    moments = np.arange(len(sent)) // len(flows) + np.resize(np.linspace(0, 1, len(flows)), len(sent))
    sent["time"] = flows["time"][0] + (moments * SECOND / pace).astype(np.int64)
    return sent


@pytest.mark.parametrize(
    "flags", [RST, RST | ACK, FIN, FIN | ACK, SYN | FIN, SYN | RST, SYN | ACK, FIN | PSH | URG, 0, 63]
)
@pytest.mark.parametrize("size", [40, 700])
def test_a_flood_of_other_flags_gets_no_wrong_name(flags, size):
    assert found(scan(packets(3000, 3, TCP, size, flags))) == [("unknown", TARGET)]


def test_a_flood_of_another_protocol_is_unknown():
    assert found(scan(packets(3000, 3, 50, 600, src_port=0, port=0))) == [("unknown", TARGET)]


@pytest.mark.parametrize(
    ("name", "flows"),
    [
        ("udp-flood", lambda: packets(800, 1, UDP, 1400, port=25565)),
        ("dns-amplification", lambda: packets(800, 1, UDP, 1350, src_port=53, port=None)),
        ("ntp-amplification", lambda: packets(800, 1, UDP, 468, src_port=123, port=None)),
    ],
)
def test_a_steady_flood_of_fixed_flows_is_named_for_as_long_as_it_lasts(name, flows):
    flood = repeated(flows(), 0.5, 120)  # Each flow sends 500 packets/s, of which one in 1,000 is seen.
    [incident] = scan(flood, sampling=1000)
    assert (incident.attack, incident.decided_by) == (name, "model")
    assert incident.packets > 0.9 * 1000 * len(flood)


@pytest.mark.parametrize("rate", [300, 1000, 5000])
@pytest.mark.parametrize(
    ("name", "flood"),
    [
        ("syn-flood", lambda rate: packets(rate, 3, TCP, 40, SYN)),
        ("udp-flood", lambda rate: packets(rate, 3, UDP, 540)),
        ("ntp-amplification", lambda rate: packets(rate, 3, UDP, 468, src_port=123, port=None)),
    ],
)
def test_a_short_flood_over_a_whole_prefix_is_named(name, flood, rate):
    carpet = flood(rate)
    carpet["dst_low"] = carpet["dst_low"] & ~255 | np.random.default_rng(0).integers(256, size=len(carpet))
    assert found(scan(carpet)) == [(name, "203.0.113.0/24")]


def overloaded_server(senders):
    """Sixty whole requests a second, each of which waits for eight. A third get an answer."""
    syns = packets(60, 30, TCP, 60, SYN, senders=senders)
    requests = then(syns, 0.031, 340, PSH | ACK)
    answers = then(syns[::3], 8, 1200, PSH | ACK, reply=True)
    ends = [then(syns, 8.1, 52, FIN | ACK), then(syns, 8.11, 52, FIN | ACK, reply=True)]
    return together(handshakes(syns), requests, then(requests, 0.001, 52, ACK, reply=True), answers, *ends)


def test_whole_requests_that_wait_are_a_flood_from_one_host_and_a_crowd_from_many():
    assert found(scan(overloaded_server(senders=1))) == [("http-flood", TARGET)]
    assert scan(overloaded_server(senders=5000)) == []


def voice_trunk():
    calls = packets(200, 1, UDP, 200, senders=3, port=None)
    for side in ("src_port", "dst_port"):
        calls[side] = 10_000 + calls[side] % 5000 * 2
    return repeated(calls, 50, 12)


def health_checks():
    syns = packets(80, 15, TCP, 60, SYN, senders=2)
    syns["src_port"] = 32768 + np.arange(len(syns))
    return together(syns, then(syns, 1e-4, 60, SYN | ACK, reply=True), then(syns, 3e-4, 52, RST | ACK))


STEADY = {
    "syslog": lambda: repeated(packets(400, 1, UDP, (120, 300), port=514), 8, 15),
    "flow export": lambda: repeated(packets(30, 1, UDP, 1492, port=2055), 150, 15),
    "sensors' reports": lambda: repeated(packets(3000, 1, UDP, 96, port=7001), 0.2, 30),
    "speed test": lambda: repeated(packets(1, 1, UDP, 1476, port=5201), 20_000, 8),
    "voice trunk": voice_trunk,
    "health checks": health_checks,
}


@pytest.mark.parametrize("name", STEADY)
def test_steady_healthy_traffic_is_quiet_from_a_cold_start(name):
    traffic = together(STEADY[name]())
    assert found(scan(traffic)) == found(scan(inbound(traffic))) == []
    assert found(scan(sampled(traffic, 50), sampling=50)) == []
