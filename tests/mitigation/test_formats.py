"""The rules go to the real nft, GoBGP, ExaBGP and tcpdump. The first three run in a new namespace."""

import gzip
import re
import struct
from ipaddress import ip_address, ip_network
from itertools import product
from random import Random

import numpy as np
import pytest

import firstseen
from benchmarks.accuracy.filters_scorecard import SENSORS, generated_case, plan_from, score
from benchmarks.accuracy.generated_floods import ip_packets, write_frames
from benchmarks.accuracy.rule_programs import announced_routes, comments, packets_taken, text_of
from benchmarks.speed import service_traffic as traffic
from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import ACK, ICMP, ICMP6, RST, SYN, TCP, UDP
from firstseen.incidents.match import Match
from firstseen.mitigation.formats import RULE_FORMATS, format_rules
from firstseen.mitigation.pcap import pcap_filter
from firstseen.mitigation.plan import plan_rules
from tests.captured import pcap
from tests.workspaces import make_incident

ALLOW = [ip_network("203.0.113.0/24"), ip_network("2001:db8:a::/48")]
HOSTILE = 'x"; flush ruleset\n$(touch pwned) } #'


def every_kind(id, target, icmp, senders):
    matches = [
        Match(UDP, src_ports=(53, 123), min_length=400, max_length=1500),
        Match(UDP, later_fragments=True),
        Match(TCP, dst_ports=(80, 443), flags_mask=SYN | ACK, flags_value=SYN, shared_with_users=True),
        Match(TCP, flags_mask=SYN | ACK | RST),
        Match(TCP, dst_ports=(8080,), sources=senders),
        Match(icmp, icmp_types=(3, 128)),
        Match(icmp, later_fragments=True, first_fragments=True),
        Match(253),
        Match(None),
    ]
    incident = make_incident(id, attack=HOSTILE, target=target, matches=matches)
    incident.vectors[0].sample[["dst_high", "dst_low"]] = to_halves(ip_network(target)[0])
    return plan_rules(incident, ALLOW, own=[ip_network(target)])


PLANS = [
    every_kind("0000000a", "192.0.2.0/24", ICMP, ("198.51.100.1", "198.51.100.2")),
    every_kind("0000000b", "2001:db8::1", ICMP6, ("2001:db8:b::1", "2001:db8:b::2")),
]
ROUTES = 2 * (8 * 2 + 2) + 2


def test_nft_loads_them_twice_and_an_undo_leaves_the_other_incident(tool, isolated, tmp_path):
    tool("nft")
    (tmp_path / "rules.nft").write_text(text_of(PLANS, "nftables"))
    undo = comments(text_of(PLANS[:1], "nftables"), "Undo")
    listed = isolated(f"nft -c -f rules.nft; nft -f rules.nft; nft -f rules.nft; {undo} nft list ruleset")
    assert "0000000a" not in listed
    assert listed.count(" drop") == 9
    assert re.search("sport { 53, 123 } .*length.* 360.*1460", listed), listed
    assert "limit rate over 100/second" in listed
    assert listed.index("2001:db8:a::/48 accept") < listed.index(" drop")


def test_gobgp_and_exabgp_announce_the_same_routes_and_withdraw_them(tool, isolated, tmp_path):
    tool("gobgpd"), tool("exabgp")
    routes, from_exabgp = announced_routes(PLANS, tmp_path, isolated)
    assert len(routes) == ROUTES
    assert routes == from_exabgp
    syn = "[protocol: ==tcp][destination-port: ==80 ==443][tcp-flags: =S&!A]"
    assert routes[f"[destination: 192.0.2.0/24]{syn}"][0][0]["rate"] == 100 * 500
    assert routes[f"[destination: 192.0.2.0/24][source: 203.0.113.0/24]{syn}"] == []
    assert routes["192.0.2.0/32"] == routes["2001:db8::1/128"] == [[65535 << 16 | 666]]
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("rule_format", RULE_FORMATS)
def test_a_name_stays_inside_its_comment(rule_format):
    assert not re.search(r'flush ruleset|\$\(|"', text_of(PLANS, rule_format))


def test_tcpdump_compiles_every_kind_and_spares_the_allow_list(tool, tmp_path):
    tool("tcpdump")
    (path := tmp_path / "flood.pcap").write_bytes(
        traffic.capture(traffic.reflection("192.0.2.7", 123, seconds=1))
    )
    assert [packets_taken(path, format_rules(plan, "bpf")) for plan in PLANS] == [1200, 0]
    incident = make_incident(target="192.0.2.7", port=123)
    assert packets_taken(path, format_rules(plan_rules(incident, [ip_network("0.0.0.0/1")]), "bpf")) == 0
    assert packets_taken(path, format_rules(plan_rules(make_incident(matches=[])), "bpf")) == 0


def test_a_reflection_filter_takes_the_vector_and_not_the_users(tool, tmp_path):
    tool("tcpdump")
    target = "192.0.2.7"
    attack, lookups = traffic.reflection(target, 1900), traffic.reflection(target, 53, rate=10)
    others = [traffic.visits(target, rate=200), lookups]
    for name, parts in {"attack": [attack], "others": others, "mixed": [attack, *others]}.items():
        (tmp_path / name).write_bytes(traffic.capture(*parts))
    (incident,) = firstseen.scan(tmp_path / "mixed")
    expression = format_rules(plan_rules(incident), "bpf")
    assert packets_taken(tmp_path / "attack", expression) >= 0.95 * len(attack)
    assert packets_taken(tmp_path / "others", expression) == 0
    assert "Matched 0.0% of the target's other traffic" in format_rules(plan_rules(incident), "nftables")


@pytest.mark.parametrize(
    ("name", "vector"),
    [
        ("dns-amplification-fragmented", "udp src port 53 or (ip proto 17 and ip[6:2] & 0x1fff != 0)"),
        ("snmp-amplification", "udp src port 161 or (ip proto 17 and ip[6:2] & 0x1fff != 0)"),
        ("isakmp-amplification", "udp src port 500 or udp src port 4500"),
    ],
)
def test_filters_of_real_reflections(tool, shared, tmp_path, name, vector):
    """The target's other packets are those of the recording, and a real DNS server's, readdressed."""
    from scapy.utils import RawPcapReader, RawPcapWriter

    tool("tcpdump")
    path, server = tmp_path / "attack.pcap", tmp_path / "server.pcap"
    path.write_bytes(gzip.decompress((shared / f"captures/attacks/{name}.pcap.gz").read_bytes()))
    with RawPcapWriter(str(server), linktype=1) as writer:
        for frame, _ in RawPcapReader(str(shared / "captures/benign/server/dns_auth_knot-live.pcap.gz")):
            if frame[12:14] == b"\x08\x00" and frame[36:38] == b"\x00\x35":
                writer.write(frame[:30] + bytes([10] * 4) + frame[34:])
    incident = max(firstseen.scan(path), key=lambda incident: incident.packets)
    ours, at_target = format_rules(plan_rules(incident), "bpf"), "dst host 10.10.10.10"
    taken, total = (packets_taken(path, f"({part}) and ({vector})") for part in (ours, at_target))
    assert taken >= 0.95 * total > 0
    wrongly, others = (
        np.sum([packets_taken(path, f"({part}) and not ({vector})"), packets_taken(server, part)])
        for part in (ours, at_target)
    )
    assert wrongly < 0.001 * others


@pytest.mark.parametrize("plan", PLANS, ids=["IPv4", "IPv6"])
def test_every_kind_of_match_takes_the_same_packets_behind_any_tags(tool, tmp_path, plan):
    tool("tcpdump")
    four, random = plan.target.version == 4, Random(0)
    senders = (
        ["198.51.100.1", "198.51.100.9", "203.0.113.7"]
        if four
        else ["2001:db8:b::1", "2001:db8:c::1", "2001:db8:a::1"]
    )
    targets = ["192.0.2.7", "192.0.3.7"] if four else ["2001:db8::1", "2001:db9::1"]
    headers = [(UDP, struct.pack(">HH", *ports)) for ports in ((53, 9), (9, 53))]
    headers += [(TCP, struct.pack(">HH9xB", 9, *pair)) for pair in product((80, 8080), (0, SYN, ACK))]
    headers += [(ICMP if four else ICMP6, b"\x03"), (253, b"")]
    packets = [
        packet
        for source, target, (protocol, header), size in product(senders, targets, headers, (100, 600, 2000))
        for packet in ip_packets(
            random, ip_address(source).packed, ip_address(target).packed, protocol, header.ljust(size, b"\0")
        )
    ]
    captures = [
        write_frames(tmp_path / f"{len(tags)}.pcap", list(enumerate(packets)), tags)
        for tags in ((), (0x8100,), (0x88A8, 0x8100))
    ]
    for rule in plan.rules:
        expression = pcap_filter(plan.target, [rule.match], plan.allow)
        untagged, *tagged = (packets_taken(capture, expression) for capture in captures)
        assert 0 < untagged < len(packets) / 2
        assert tagged == [untagged] * 2, rule.match


@pytest.mark.parametrize("link", [0, 101, 113, 276])
def test_a_filter_compiles_for_links_that_have_no_tags(tool, tmp_path, link):
    tool("tcpdump")
    (tmp_path / "empty.pcap").write_bytes(pcap([], link))
    assert [packets_taken(tmp_path / "empty.pcap", format_rules(plan, "bpf")) for plan in PLANS] == [0, 0]


@pytest.mark.parametrize(
    ("flood", "sensor"),
    [
        ("one socket, many sizes", "capture"),
        ("a heavy socket among light ones", "capture"),
        ("fragmented DNS over IPv6", "capture"),
        ("SYNs with their senders' resets", "capture"),
        ("ICMP of many types", "capture"),
        ("NTP, tagged", "softflowd v9"),
    ],
)
def test_a_filter_takes_its_flood_and_states_true_shares(tool, tmp_path, flood, sensor):
    tool("tcpdump"), tool("softflowd")
    case = generated_case(flood, tmp_path)
    result = score(plan_from(SENSORS[sensor](case.everything, tmp_path), case.target), case)
    assert result.taken >= 0.95
    assert result.stated is not None
    assert result.error <= 0.05, result
