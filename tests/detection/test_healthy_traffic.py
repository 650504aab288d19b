import numpy as np
import pytest

from firstseen.flows.schema import ACK, PSH, SYN, TCP, UDP
from tests.traffic import TARGET, found, handshakes, inbound, packets, sampled, scan, then, together, visits


def streams(count, rate, seconds, protocol, up, down, flags=0, **options):
    """A few flows with steady packets each way."""
    flows = packets(count, 1, protocol, up, flags, **options)
    sent = np.tile(flows, int(rate * seconds))
    sent["time"] += np.arange(len(sent)) // count * 1_000_000 // rate
    if protocol == UDP:
        sent["length"] = sent["length"] * np.random.default_rng(0).uniform(0.7, 1.1, len(sent))
    return together(sent, then(sent, 1e-4, down, flags, reply=True))


def large_server():
    failed = packets(90, 15, TCP, 60, SYN, port=443)
    return together(
        visits(3000, 15, port=443),
        failed,
        then(failed, 0.001, 60, SYN | ACK, reply=True),
        visits(1500, 2, close=False, start=0.5, port=443),
        handshakes(packets(1000, 2, TCP, 60, SYN, start=0.2, port=443)),
    )


def retrying_clients():
    syns = packets(8, 20, TCP, 60, SYN, senders=3)
    return together(syns, *(then(syns, delay, 60, SYN) for delay in (1, 3, 7)))


def resolver():
    queries = packets(2000, 12, UDP, (60, 100), senders=900, port=53)
    queries["src_low"], queries["dst_low"] = queries["dst_low"].copy(), queries["src_low"].copy()
    answers = then(queries, 0.02, 100, reply=True)
    answers["length"] = np.random.default_rng(0).lognormal(5.2, 0.5, len(answers)).clip(70, 1260)
    return together(queries, answers)


def dns_server():
    queries = packets(5000, 12, UDP, (58, 95), senders=4000, port=53)
    return together(queries, then(queries, 0.001, 200, reply=True))


HEALTHY = {
    "backup": lambda: streams(4, 8000, 6, TCP, 1500, 52, ACK, port=22),
    "crawler": lambda: visits(400, 15, senders=2),
    "flash crowd": lambda: together(visits(5, 10), visits(2000, 10, start=10)),
    "large server": large_server,
    "retrying clients": retrying_clients,
    "keep-alives": lambda: streams(2000, 1, 15, TCP, 52, 52, ACK, port=443),
    "picked up mid-stream": lambda: streams(800, 3, 12, TCP, (80, 400), 700, PSH | ACK, port=443),
    "resolver": resolver,
    "dns server": dns_server,
    "video call": lambda: streams(12, 200, 12, UDP, (400, 1100), 1000, port=3478),
    "quic": lambda: streams(300, 40, 12, UDP, (60, 110), 1350, port=443),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_traffic_raises_nothing_however_it_is_seen(name):
    traffic = HEALTHY[name]()
    views = {
        "two-way": (traffic, 1),
        "outbound": (traffic[traffic["src_low"] == inbound(traffic)["dst_low"][0]], 1),
    }
    views |= {"inbound": (inbound(traffic), 1)}
    for one_in in (10, 100, 4096):
        views[f"1 in {one_in}"] = (sampled(traffic, one_in), one_in)
    views["inbound, 1 in 10"] = (sampled(inbound(traffic), 10), 10)
    alarms = {view: found(scan(seen, sampling=one_in)) for view, (seen, one_in) in views.items()}
    assert {view: alarm for view, alarm in alarms.items() if alarm} == {}


def test_a_handful_of_samples_scaled_up_raises_nothing():
    assert scan(packets(4, 10, TCP, 40, SYN), sampling=4096) == []
    assert found(scan(packets(40, 10, TCP, 40, SYN), sampling=4096)) == [("syn-flood", TARGET)]
