"""Which episodes are one incident. No model and no policy take part."""

import numpy as np
import pytest

from firstseen.cohorts.scopes import Scope
from firstseen.detection.findings import Reason
from firstseen.flows.schema import ICMP, UDP
from firstseen.flows.state import State
from firstseen.incidents import grouping
from tests.incidents.findings import TARGET, Run, Verdict, flows

VERDICTS = {
    State.HALF_OPEN: Verdict(),
    State.UNANSWERED: Verdict("dns-amplification"),
    State.FRAGMENT: Verdict("fragment-flood"),
    State.ICMP: Verdict("icmp-flood"),
    State.EMPTY: Verdict("connection-flood"),
    State.STRAY_REPLY: Verdict("synack-reflection"),
    State.ESTABLISHED: Verdict("unknown", reason=Reason.SIGNATURE, scopes=(Scope.SUBNET,), usual_pps=10),
}


def incidents(*parts):
    return Run().step(*parts, verdicts=VERDICTS).close()


def found(*parts):
    return sorted((it.attack, it.target, it.packets) for it in incidents(*parts))


def reflection(rate, size=1400, **options):
    return flows(rate, 3, State.UNANSWERED, protocol=UDP, src_port=53, src_bytes=size, **options)


def test_one_name_on_several_ports_is_one_incident():
    assert found(flows(100, 3), flows(100, 3, dst_port=443)) == [("syn-flood", TARGET, 600)]


def test_two_vectors_are_two_incidents_with_the_severity_of_their_sum():
    assert [it.severity for it in incidents(flows(600, 3), reflection(600))] == ["medium"] * 2
    assert [it.severity for it in incidents(flows(600, 3), reflection(600, start=30))] == ["low"] * 2


@pytest.mark.parametrize(("hosts", "targets"), [(8, 8), (9, 1)])
def test_up_to_eight_hosts_of_a_subnet_have_an_incident_each(hosts, targets):
    result = found(*(flows(50, 3, target=f"203.0.113.{1 + 29 * host}") for host in range(hosts)))
    assert len(result) == targets
    assert sum(packets for _, _, packets in result) == 150 * hosts


def test_a_few_hosts_that_fill_a_prefix_are_one_incident():
    assert found(flows(400, 3, target="203.0.113.8/30")) == [("syn-flood", "203.0.113.8/30", 1200)]


def answered(subnets):
    return [flows(256, 3, State.ESTABLISHED, target=f"198.18.{subnet}.0/24") for subnet in subnets]


@pytest.mark.parametrize(
    ("subnets", "target"), [(range(4, 8), "198.18.4.0/22"), (range(0, 63, 7), "198.18.0.0/18")]
)
def test_an_answered_flood_over_several_subnets_is_one_incident(subnets, target):
    [incident] = incidents(*answered(subnets))
    assert (incident.target, incident.packets) == (target, 768 * len(subnets))
    assert (incident.peak_pps, incident.usual_pps) == (256 * len(subnets), 10 * len(subnets))


def test_answered_floods_on_two_distant_subnets_leave_those_between_alone():
    assert [it.target for it in incidents(*answered([4, 90]))] == ["198.18.4.0/24", "198.18.90.0/24"]


@pytest.mark.parametrize(("size", "count"), [(1400, 1), (100, 2)])
def test_fragments_belong_to_a_reflection_of_large_datagrams(size, count):
    assert len(found(reflection(100, size), flows(200, 3, State.FRAGMENT, protocol=UDP, dst_port=0))) == count


def test_so_do_ipv6_fragments_that_a_sensor_files_under_their_header():
    pieces = flows(1000, 3, State.UNANSWERED, protocol=44, src_port=0, dst_port=0, src_bytes=1400)
    [incident] = incidents(reflection(100), pieces)
    assert (incident.protocol, incident.packets) == ("udp", 3300)


def test_errors_from_shut_reflectors_belong_to_the_reflection():
    errors = flows(50, 3, State.ICMP, protocol=ICMP, src_port=3, dst_port=3)
    assert found(reflection(100), errors) == [("dns-amplification", TARGET, 450)]


@pytest.mark.parametrize(("sender", "count"), [("11.0.0.0/22", 1), ("12.0.0.0/22", 2)])
def test_late_resets_belong_to_a_connection_flood_from_the_same_senders(sender, count):
    flood = flows(400, 3, State.EMPTY, sender="11.0.0.0/22")
    assert len(found(flood, flows(100, 3, State.STRAY_REPLY, start=100, sender=sender))) == count


@pytest.mark.parametrize(("sender", "count"), [(TARGET, 1), ("203.0.113.11", 2)])
def test_a_victims_answers_are_an_echo_and_no_incident(sender, count):
    answers = flows(100, 3, State.STRAY_REPLY, target="198.51.100.7", sender=sender)
    assert len(found(flows(100, 3), answers)) == count


def test_five_thousand_attacked_prefixes_keep_exact_totals():
    flood = flows(5000 * 12, 2, target="0.0.0.0/24")
    prefixes = (20 << 24) + (np.arange(len(flood)) // 12 % 5000 << 16)
    flood["dst_low"] += prefixes
    groups = Run().step(flood).tracker.close(None)
    assert [sum(episode.packets for episode in found.fullest) for found in groups] == [24] * 5000


@pytest.mark.parametrize("answered_rate", [50, 400])
@pytest.mark.parametrize(("sampling", "count"), [(1, 2), (100, 1)])
def test_sampled_connections_are_one_incident_whether_or_not_answers_show(sampling, count, answered_rate):
    verdicts = {
        State.STRAY_ACK: Verdict("ack-flood", reason=Reason.SIGNATURE, usual_pps=1),
        State.ESTABLISHED: Verdict("unknown", reason=Reason.SIGNATURE, usual_pps=1),
    }
    unanswered = flows(200, 3, State.STRAY_ACK, sampling=sampling)
    answered = flows(answered_rate, 3, State.ESTABLISHED, sampling=sampling)
    result = Run().step(unanswered, answered, verdicts=verdicts).close()
    assert len(result) == count
    assert sum(it.packets for it in result) == 3 * sampling * (200 + answered_rate)


def test_attacks_that_are_far_apart_in_time_are_not_compared(monkeypatch):
    compared = []
    monkeypatch.setattr(grouping, "_is_side_effect", lambda *episodes: compared.append(episodes))
    assert len(incidents(*(flows(100, 3, start=300 * number) for number in range(20)))) == 20
    assert compared == []
