"""History, the ceilings and named networks, through the whole pipeline."""

from ipaddress import ip_network

import numpy as np
import pytest

from benchmarks.accuracy.detectors import TUNING_SEED
from benchmarks.accuracy.scenes import views
from benchmarks.accuracy.scenes.scene import make_scene
from firstseen.detection import thresholds
from firstseen.detection.local import LocalKnowledge, NamedNetwork, TrafficException
from firstseen.flows.schema import ACK, CONFIRMED, NO_PACKETS, PSH, SECOND, SYN, TCP, UDP, FlowBatch
from firstseen.flows.state import State
from firstseen.pipeline import run
from firstseen.simulation.scene import EPOCH
from tests import traffic
from tests.incidents import findings
from tests.traffic import TARGET, found, low, packets, reflection, scan, syn_flood, then, together, visits

OTHER = "203.0.113.11"


def queries(rate, seconds, size=(57, 118), answer=200, **options):
    asked = packets(rate, seconds, UDP, size, port=53, **options)
    return together(asked, then(asked, 0.001, answer, reply=True))


def fixed_flows(count, rate, seconds, protocol, size, flags=0, start=0, **options):
    """So many flows that share a total rate."""
    sent = np.resize(packets(count, 1, protocol, size, flags, **options), int(rate * seconds))
    sent["time"] = EPOCH + ((start + np.arange(len(sent)) / rate) * SECOND).astype(np.int64)
    return sent


def without_model(*parts, sampling=1, local=None):
    pipeline = traffic.pipeline(local)
    pipeline.policy.ask_model = False
    return run(pipeline, traffic.batches(together(*parts), sampling))


def test_an_answered_flood_with_a_signature_is_found_only_beside_a_past():
    flood = queries(2000, 20, size=76, start=100)
    assert scan(flood) == []
    [incident] = scan(queries(100, 130), flood)
    assert (incident.attack, incident.target, incident.decided_by) == ("unknown", TARGET, "history")
    assert incident.usual_pps == pytest.approx(100, rel=0.1)
    assert incident.packets == pytest.approx(40_000, rel=0.07)
    assert incident.sources == pytest.approx(40_000, rel=0.1)
    assert incident.vectors[0].signature == {"packet_size": [76, 76]}
    assert "times the usual peak" in incident.reasons[2]
    assert "packets of 76 bytes" in incident.reasons[3]


def test_a_few_heavy_senders_are_found_among_many_light_ones():
    heavy = fixed_flows(3, 9000, 10, UDP, 90, start=100, port=53)
    [incident] = without_model(traffic.inbound(queries(400, 120)), heavy)
    assert len(incident.top_sources) == incident.sources == 3


@pytest.mark.parametrize(("size", "answer", "raised"), [(76, 200, True), (1400, 60, False)])
def test_a_few_answered_flows_are_a_flood_if_they_ask_and_a_transfer_if_they_send(size, answer, raised):
    sent = fixed_flows(3, 2000, 8, UDP, size, start=100, port=53)
    incidents = scan(queries(100, 110), sent, then(sent, 0.001, answer, reply=True))
    assert [it.decided_by for it in incidents] == ["history"] * raised


@pytest.mark.parametrize("serves_quic", [False, True])
def test_one_fast_flow_to_port_443_is_an_upload_only_at_a_server_of_quic(serves_quic):
    usual = [traffic.inbound(visits(20, 110, port=443))]
    if serves_quic:
        usual.append(packets(5, 110, UDP, (60, 1300), port=443))
    incidents = without_model(*usual, fixed_flows(1, 2000, 8, UDP, 1200, start=100, port=443))
    assert len(incidents) == (0 if serves_quic else 1)


def sampled_connections(rate, seconds, request_size, **options):
    """A sample shows each connection by one packet: a fifth are SYNs, a fifth requests, and the rest ACKs."""
    parts = ((1, 60, SYN), (1, request_size, PSH | ACK), (3, 52, ACK))
    return together(
        *(packets(rate * n // 5, seconds, TCP, size, flags, **options) for n, size, flags in parts)
    )


@pytest.mark.parametrize(("request_size", "raised"), [(569, True), ((130, 900), False)])
def test_sampled_connections_are_a_flood_if_they_repeat_one_request(request_size, raised):
    usual, surge = (
        sampled_connections(10, 120, (130, 900)),
        sampled_connections(150, 15, request_size, start=100),
    )
    incidents = without_model(usual, surge, sampling=100)
    assert [(it.attack, it.decided_by) for it in incidents] == [("unknown", "history")] * raised
    assert all(it.packets == pytest.approx(100 * len(surge), rel=0.15) for it in incidents)


@pytest.mark.parametrize(("usual_request_size", "raised"), [((130, 900), True), (52, False)])
def test_sampled_connections_are_a_flood_if_they_stop_sending_requests(usual_request_size, raised):
    usual, surge = (
        sampled_connections(10, 120, usual_request_size),
        sampled_connections(150, 15, 52, start=100),
    )
    incidents = without_model(usual, surge, sampling=100)
    assert len(incidents) == raised
    assert all("send no request" in " ".join(it.reasons) for it in incidents)


def test_connections_whose_end_a_sample_missed_do_not_make_a_crowd_look_new():
    # Of these visits the sample holds only the handshake, so the meter takes them for idle for two minutes.
    opened = packets(10, 215, TCP, 60, SYN)
    usual = together(opened, then(opened, 0.01, 52, ACK), sampled_connections(30, 215, (130, 900)))
    crowd = sampled_connections(300, 15, (130, 900), start=200)
    assert without_model(usual, crowd, sampling=10) == []


@pytest.mark.parametrize(
    "scene", ["empty-connections/sampled/1", "http-new-connections/sampled/0", "tls-handshakes/log/1"]
)
def test_a_flood_of_whole_connections_is_one_incident_with_all_its_packets(scene):
    made = make_scene(scene, TUNING_SEED)
    [incident] = run(traffic.pipeline(), views.batches(made.packets, made.view))
    assert incident.packets == pytest.approx(made.view.one_in * len(made.flood), rel=0.1)


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize(
    "scene",
    [
        "http-kept-connections/sampled/1",
        "http-eight-connections/sampled/0",
        "http-eight-connections/sampled/1",
        "dns-queries-three-sockets/sampled/2",
        "game-three-sockets/sampled/2",
    ],
)
def test_a_sampled_flood_on_lasting_flows_is_one_incident_with_all_its_packets(scene, logged):
    made = make_scene(scene, TUNING_SEED)
    [incident] = run(traffic.pipeline(), views.batches(made.packets, made.view._replace(logged=logged)))
    assert incident.packets == pytest.approx(made.view.one_in * len(made.flood), rel=0.15)


@pytest.mark.parametrize("seed", [2, 3, 4])
@pytest.mark.parametrize("event", ["meeting", "voice"])
def test_sampled_calls_raise_nothing(event, seed):
    for draw in range(4):
        made = make_scene(f"{event}/sampled/{draw}", seed)
        assert run(traffic.pipeline(), views.batches(made.packets, made.view)) == []


def test_a_sampled_flood_from_the_turn_port_is_no_meeting():
    flood = packets(300, 20, UDP, (900, 1200), src_port=3478, port=None, senders=5000)
    assert len(scan(flood, sampling=100)) == 1


@pytest.mark.parametrize("scene", ["reconnection/one-way/0", "reconnection/sampled/1", "refusals/two-way/2"])
def test_clients_that_all_retry_or_reconnect_raise_nothing(scene):
    made = make_scene(scene, TUNING_SEED)
    assert run(traffic.pipeline(), views.batches(made.packets, made.view)) == []


def test_a_flood_that_is_confirmed_as_it_enters_a_new_state_is_not_taken_for_normal():
    made = make_scene("http-kept-connections/one-way/1", TUNING_SEED)
    incidents = run(traffic.pipeline(), views.batches(made.packets, made.view))
    assert sum(it.packets for it in incidents) == pytest.approx(len(made.flood), rel=0.1)


def retries():
    syns = packets(100, 30, TCP, 60, SYN, start=90)
    return together(visits(100, 90), syns, *(then(syns, delay, 60, SYN) for delay in (1, 3, 7)))


def backup():
    data = fixed_flows(3, 9000, 15, TCP, 1500, PSH | ACK, start=90, port=873)
    return together(visits(20, 110), data, then(data[::5], 1e-4, 52, ACK, reply=True))


def release():
    syns = packets(300, 1, TCP, 60, SYN, start=90)
    acks = [then(syns, at, 52, ACK) for at in np.arange(0.05, 15, 0.04)]
    return together(
        visits(20, 110),
        traffic.handshakes(syns),
        then(syns, 0.04, 400, PSH | ACK),
        *acks,
        *(then(it, 0.01, 1500, ACK, reply=True) for it in acks),
    )


def calls():
    sent = fixed_flows(200, 10_000, 15, UDP, 200, start=90, senders=5, port=None)
    sent["src_port"] &= ~np.uint16(1)
    sent["dst_port"] &= ~np.uint16(1)
    return together(visits(20, 110), sent, then(sent, 0.001, 200, reply=True))


HEALTHY = {
    "crowd": lambda: together(queries(100, 130), queries(3000, 20, start=100)),
    "outage": retries,
    "backup": backup,
    "release": release,
    "calls": calls,
    "failover": lambda: together(queries(1000, 90), queries(1000, 20, start=90, target=OTHER)),
}


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_surge_is_examined_and_raises_nothing(name, one_way):
    seen, pipeline, reasons = HEALTHY[name](), traffic.pipeline(), set()
    seen = seen[seen["dst_low"] >> 8 == low(TARGET) >> 8] if one_way else seen
    pipeline.policy.ask_model = name == "outage"
    pipeline.observe(lambda findings: reasons.update(findings.reasons[findings.judged].tolist()))
    assert run(pipeline, traffic.batches(seen)) == []
    assert reasons


@pytest.mark.parametrize(("target", "raised"), [("239.1.1.1", False), ("ff3e::8000:1", False), (OTHER, True)])
def test_a_stream_to_a_multicast_group_is_no_flood(target, raised):
    stream = fixed_flows(1, 3000, 15, UDP, 1344, start=70, port=1234, target=target)
    assert bool(scan(visits(20, 90), stream)) == raised


@pytest.mark.parametrize(
    ("target", "start", "deciders"),
    [(OTHER, 0, ["model"]), ("255.255.255.255", 0, []), ("255.255.255.255", 70, ["history"])],
)
def test_a_broadcast_alerts_only_when_it_surges(target, start, deciders):
    sent = packets(500, 80 - start, UDP, 900, start=start, port=5561, senders=2, target=target)
    assert [it.decided_by for it in scan(visits(20, 90), sent)] == deciders


@pytest.mark.parametrize(("flows", "raised"), [(1, False), (10_000, True)])
def test_the_acknowledgements_of_a_sampled_transfer_are_no_flood(flows, raised):
    acknowledgements = fixed_flows(flows, 50, 30, TCP, 40, ACK, port=873, src_port=443)
    assert bool(scan(acknowledgements, sampling=3000)) == raised


@pytest.mark.parametrize(("connections", "raised"), [(8, False), (1000, True)])
def test_so_are_those_of_an_exporter_that_sends_a_record_for_each_sample(connections, raised):
    records = findings.flows(300, 6, State.STRAY_ACK, dst_port=443, src_flags=ACK, sampling=300)
    records["marks"] |= CONFIRMED | NO_PACKETS
    for name in ("src_low", "src_port"):
        records[name] = np.resize(records[name][:connections], len(records))
    assert bool(run(traffic.pipeline(), [FlowBatch(records)])) == raised


def test_a_crowd_that_halves_the_answers_is_an_attack():
    crowd = packets(3000, 20, UDP, (57, 118), port=53, start=100)
    incidents = without_model(queries(100, 130), crowd, then(crowd[::10], 0.001, 200, reply=True))
    assert [(it.target, it.decided_by) for it in incidents] == [(TARGET, "history")]


def test_a_thinly_sampled_flood_gathers_its_evidence_over_time():
    usual = packets(2, 200, TCP, 52, ACK, port=443)
    assert without_model(usual, packets(2, 20, UDP, 900, start=100, port=7777), sampling=1000) == []
    [incident] = without_model(usual, packets(2, 80, UDP, 900, start=100, port=7777), sampling=1000)
    assert incident.packets == pytest.approx(160_000, rel=0.1)


def test_an_incident_stays_open_while_its_traffic_goes_on():
    [incident] = scan(fixed_flows(2000, 3000, 100, UDP, 468, src_port=123, port=None))
    assert (incident.attack, incident.packets) == ("ntp-amplification", 300_000)


def test_what_only_history_raised_becomes_normal_if_it_stays_steady(monkeypatch):
    monkeypatch.setattr(thresholds, "NEW_NORMAL_SECONDS", 30)
    [incident] = scan(queries(50, 260), queries(1000, 160, size=76, start=100))
    assert 30 < (incident.end - incident.start).total_seconds() < 60


@pytest.mark.parametrize(
    ("port", "start", "becomes_normal"),
    [(5683, 0, True), (5683, 70, False), (123, 0, False)],
    ids=["always there", "began later", "a known attack"],
)
def test_so_does_what_the_model_raised_before_there_was_a_past(monkeypatch, port, start, becomes_normal):
    monkeypatch.setattr(thresholds, "NEW_NORMAL_SECONDS", 70)
    [incident] = scan(traffic.inbound(queries(5, 200)), reflection(300, 200 - start, port, 468, start=start))
    seconds = (incident.end - incident.start).total_seconds()
    assert seconds == pytest.approx(70 if becomes_normal else 200 - start, abs=5)


@pytest.mark.parametrize(
    ("protocol", "flags", "src_port", "port", "raised"),
    [
        (UDP, 0, None, 80, True),
        (TCP, ACK, 443, None, False),
        (UDP, 0, 443, None, False),
        (UDP, 0, None, 5201, False),
    ],
)
def test_the_ceiling_spares_what_the_target_asked_for(protocol, flags, src_port, port, raised):
    sent = fixed_flows(4, 200, 10, protocol, 1400, flags, src_port=src_port, port=port)
    incidents = without_model(sent, sampling=1000)
    assert [(it.decided_by, it.severity, it.usual_pps) for it in incidents] == [
        ("ceiling", "high", None)
    ] * raised


def spread(sent, first, count):
    sent["dst_low"] = low(first) + np.random.default_rng(0).integers(count, size=len(sent))
    return sent


@pytest.mark.parametrize("prefix", ["198.18.0.0/16", "198.18.32.0/20", "198.18.4.0/22", "198.18.9.64/26"])
def test_a_wide_flood_is_one_incident_on_the_narrowest_prefix(prefix):
    network = ip_network(prefix)
    flood = spread(reflection(2000, 8, 53, (1100, 1500)), str(network[0]), network.num_addresses)
    [incident] = scan(flood, sampling=100)
    assert (incident.target, incident.packets, incident.severity) == (prefix, 1_600_000, "high")


def test_an_answered_flood_over_many_servers_is_one_incident():
    usual = spread(packets(300, 120, UDP, (57, 118), port=53), "198.18.16.0", 64)
    flood = spread(packets(5000, 15, UDP, 76, start=100, port=53), "198.18.16.0", 64)
    incidents = scan(usual, flood, *(then(it, 0.001, 200, reply=True) for it in (usual, flood)))
    assert found(incidents) == [("unknown", "198.18.16.0/26")]


def test_a_few_attacked_hosts_do_not_bring_in_their_neighbours():
    floods = [syn_flood(1000, 8, target=f"203.0.113.{host}") for host in (10, 11, 12)]
    incidents = scan(*floods, *(visits(20, 10, target=f"203.0.113.{host}") for host in range(13, 30)))
    assert {it.target: it.packets for it in incidents} == {f"203.0.113.{host}": 8000 for host in (10, 11, 12)}


def test_a_small_attack_beside_a_large_one_is_not_lost():
    targets = {TARGET: 20_000, "203.0.113.99": 300, "203.0.113.200": 300}
    assert {
        it.target for it in scan(*(syn_flood(rate, 8, target=it) for it, rate in targets.items()))
    } == set(targets)


def test_vectors_at_one_target_take_the_severity_of_their_sum():
    first = syn_flood(600, 8)
    assert [it.severity for it in scan(first, reflection(600, 8, 123, 468), sampling=100)] == ["high"] * 2
    later = reflection(600, 8, 123, 468, start=30)
    assert [it.severity for it in scan(first, later, sampling=100)] == ["medium"] * 2


def named(*networks):
    return LocalKnowledge(
        networks=[NamedNetwork(name, (ip_network(prefix),), **more) for name, prefix, more in networks]
    )


def test_the_longest_prefix_names_the_network_and_its_capacity_gives_the_severity():
    local = named(
        ("isp", "203.0.0.0/16", {"capacity_mbps": 10_000}), ("shop", "203.0.113.8/29", {"capacity_mbps": 20})
    )
    incidents = scan(
        *(syn_flood(2000, 5, target=it) for it in (TARGET, "203.0.9.9", "198.51.100.7")), local=local
    )
    assert {it.network: it.severity for it in incidents} == {"shop": "high", "isp": "low", None: "medium"}


def test_a_networks_total_over_its_ceiling_is_one_incident_whatever_the_traffic():
    local = named(("shop", "203.0.113.8/29", {"ceiling_pps": 1000}))
    busy = [visits(100, 10, target=it) for it in (TARGET, OTHER)]
    assert scan(busy[0], local=local) == []
    [incident] = scan(*busy, local=local)
    assert (incident.network, incident.decided_by, incident.target) == ("shop", "ceiling", "203.0.113.10/31")
    assert found(scan(busy[0], syn_flood(5000, 5), local=local)) == [("syn-flood", TARGET)]


def test_trusted_senders_are_in_no_incident_but_count_toward_a_ceiling():
    trusted, flood = {"trusted_senders": (ip_network("0.0.0.0/1"),)}, syn_flood(2000, 5)
    assert scan(flood, local=named(("shop", TARGET, trusted))) == []
    assert len(scan(flood, local=named(("shop", TARGET, {}), ("other", OTHER, trusted)))) == 1
    [incident] = scan(flood, local=named(("shop", TARGET, trusted | {"ceiling_pps": 1000})))
    assert incident.decided_by == "ceiling"
    [incident] = scan(flood, sampling=100, local=named(("shop", TARGET, trusted)))
    assert "forged" in incident.reasons[1]


@pytest.mark.parametrize(
    ("exception", "quiet"),
    [
        (TrafficException("203.0.113.0/26"), True),
        (TrafficException("203.0.113.64/26"), False),
        (TrafficException("203.0.113.0/26", protocol=UDP), False),
        (TrafficException("203.0.113.0/26", protocol=TCP, port=80), True),
        (TrafficException("203.0.113.0/26", max_pps=50), False),
        (TrafficException("203.0.113.0/26", expires=EPOCH + 2 * SECOND), False),
    ],
)
def test_an_exception_covers_a_prefix(exception, quiet):
    flood = spread(syn_flood(3000, 8), "203.0.113.16", 16)
    assert (scan(flood, local=LocalKnowledge(exceptions=[exception])) == []) == quiet


def test_floods_on_thousands_of_neighbouring_prefixes_keep_exact_totals():
    flood = spread(syn_flood(500_000, 2), "20.0.0.0", 5000 * 256)
    totals = {incident.target: incident.packets for incident in scan(flood)}
    by_block = np.bincount(flood["dst_low"] >> 16 & 0xFF)
    assert totals == {f"20.{block}.0.0/16": packets for block, packets in enumerate(by_block)}
