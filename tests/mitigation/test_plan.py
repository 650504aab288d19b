from dataclasses import replace
from ipaddress import ip_address, ip_network

import numpy as np

from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import FLOW, TCP, UDP
from firstseen.incidents.match import Match
from firstseen.mitigation.formats import format_rules
from firstseen.mitigation.plan import plan_rules
from tests.workspaces import make_incident


def flows(count, src_port, sender="198.51.100.1"):
    made = np.zeros(count, FLOW)
    made["protocol"], made["src_port"], made["src_packets"], made["src_bytes"] = UDP, src_port, 1, 500
    made["src_high"], made["src_low"] = to_halves(ip_address(sender))
    return made


def incident_with(attack, others, **changes):
    incident = make_incident(bystanders=np.concatenate(others), pps=50_000.0, **changes)
    return replace(incident, vectors=[replace(incident.vectors[0], sample=np.concatenate(attack))])


def test_a_clean_match_is_dropped_and_says_what_it_took():
    (rule,) = plan_rules(incident_with([flows(45, 500), flows(5, 9)], [flows(40, 53)])).rules
    assert rule.notes == [
        "Drop.",
        "Matched 90.0% of the attack (50 flows sampled).",
        "Matched 0.0% of the target's other traffic (40 flows sampled).",
    ]


def test_a_match_that_takes_real_users_limits_the_rate():
    incident = incident_with([flows(50, 500)], [flows(38, 53), flows(2, 500)])
    (rule,) = plan_rules(incident).rules
    assert rule.limit_pps == 5000
    assert "5.0% of the target's other" in rule.coverage[1]
    assert plan_rules(incident, limit_pps=70).rules[0].limit_pps == 70


def test_allowed_senders_are_not_counted_as_taken():
    incident = incident_with([flows(50, 500)], [flows(38, 53), flows(2, 500, "203.0.113.9")])
    assert plan_rules(incident, [ip_network("203.0.113.0/24")]).rules[0].limit_pps is None


def test_nothing_is_dropped_on_the_destination_and_protocol_alone():
    assert plan_rules(make_incident(matches=[Match(TCP)])).rules[0].limit_pps


def test_small_samples_are_called_too_few():
    assert all(line.startswith("Too few") for line in plan_rules(make_incident()).rules[0].coverage)


def test_an_allowed_sender_is_never_named():
    incident = make_incident(matches=[Match(TCP, dst_ports=(80,), sources=("203.0.113.1", "198.51.100.1"))])
    (rule,) = plan_rules(incident, [ip_network("203.0.113.0/24"), ip_network("::/0")]).rules
    assert rule.match.sources == ("198.51.100.1",)
    text = format_rules(plan_rules(incident, [ip_network("0.0.0.0/0")]), "gobgp")
    assert text.endswith("# No rule: every sender is on the allow-list.")
