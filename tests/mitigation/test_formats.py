"""The rules go to the real nft, GoBGP, ExaBGP and tcpdump. The first three run in a new namespace."""

import gzip
import json
import re
import subprocess
from ipaddress import ip_network

import numpy as np
import pytest

import firstseen
from benchmarks.speed import service_traffic as traffic
from firstseen.flows.schema import ACK, ICMP, ICMP6, RST, SYN, TCP, UDP
from firstseen.incidents.match import Match
from firstseen.mitigation.formats import RULE_FORMATS, format_rules
from firstseen.mitigation.plan import plan_rules
from tests.workspaces import make_incident

ALLOW = [ip_network("203.0.113.0/24"), ip_network("2001:db8:a::/48")]
HOSTILE = 'x"; flush ruleset\n$(touch pwned) } #'

GOBGP = """
[global.config]
as = 64512
router-id = "192.0.2.1"
port = 1790
local-address-list = ["127.0.0.1"]
[[neighbors]]
config = { neighbor-address = "127.0.0.2", peer-as = 64512 }
transport.config.passive-mode = true
afi-safis = [{ config.afi-safi-name = "ipv4-flowspec" }, { config.afi-safi-name = "ipv6-flowspec" }]
"""
EXABGP = """
process rules { run /usr/bin/tail -n +1 -f FOLDER/commands; encoder text; }
neighbor 127.0.0.1 {
  router-id 192.0.2.2; local-address 127.0.0.2; local-as 64512; peer-as 64512; connect 1790;
  family { ipv4 flow; ipv6 flow; }
  api { processes [ rules ]; }
}
"""
START_GOBGP = """
gobgpd -f gobgp.toml --api-hosts 127.0.0.1:50051 --pprof-disable > gobgp.log 2>&1 &
until gobgp neighbor 2> /dev/null | grep -q 127.0.0.2; do sleep 0.1; done
routes() { gobgp global rib -a ipv4-flowspec -j; gobgp global rib -a ipv6-flowspec -j; }
until_there_are() { until [ $(routes | grep -o '"best"' | wc -l) = $1 ]; do sleep 0.3; done; }
"""


def every_kind(id, target, icmp, senders):
    matches = [
        Match(UDP, src_ports=(53, 123), min_length=400, max_length=1500),
        Match(UDP, later_fragments=True),
        Match(TCP, dst_ports=(80, 443), flags_mask=SYN | ACK, flags_value=SYN, shared_with_users=True),
        Match(TCP, flags_mask=SYN | ACK | RST),
        Match(TCP, dst_ports=(8080,), sources=senders),
        Match(icmp, icmp_types=(3, 128)),
        Match(253),
    ]
    return plan_rules(make_incident(id, attack=HOSTILE, target=target, matches=matches), ALLOW)


PLANS = [
    every_kind("0000000a", "192.0.2.0/24", ICMP, ("198.51.100.1", "198.51.100.2")),
    every_kind("0000000b", "2001:db8::1", ICMP6, ("2001:db8:b::1", "2001:db8:b::2")),
]
ROUTES = 2 * (6 * 2 + 2)


def text_of(rule_format, plans=PLANS):
    return "".join(format_rules(plan, rule_format) + "\n" for plan in plans)


def undo_of(text):
    return "".join(re.findall(r"(?m)^# Undo: (.*\n)", text))


def test_nft_loads_them_twice_and_an_undo_leaves_the_other_incident(tool, isolated, tmp_path):
    tool("nft")
    (tmp_path / "rules.nft").write_text(text_of("nftables"))
    undo = undo_of(text_of("nftables", PLANS[:1]))
    listed = isolated(f"nft -c -f rules.nft; nft -f rules.nft; nft -f rules.nft; {undo} nft list ruleset")
    assert "0000000a" not in listed
    assert listed.count(" drop") == 7
    assert re.search("sport { 53, 123 } .*length.* 360.*1460", listed), listed
    assert "limit rate over 100/second" in listed
    assert listed.index("2001:db8:a::/48 accept") < listed.index(" drop")


def meaning(listing):
    """Each route's components and action, as GoBGP decoded them."""
    return {
        route: [attribute["value"] for attribute in paths[0]["attrs"] if attribute["type"] == 16]
        for line in listing.splitlines()
        for route, paths in json.loads(line).items()
    }


def test_gobgp_and_exabgp_announce_the_same_routes_and_withdraw_them(tool, isolated, tmp_path):
    tool("gobgpd"), tool("exabgp")
    files = {"gobgp.toml": GOBGP, "exabgp.conf": EXABGP.replace("FOLDER", str(tmp_path))}
    files |= {"add.sh": text_of("gobgp"), "del.sh": undo_of(text_of("gobgp"))}
    files |= {"commands": text_of("exabgp"), "withdrawals": undo_of(text_of("exabgp"))}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    isolated(f"""{START_GOBGP}
        . ./add.sh; routes > from-gobgp; . ./del.sh; until_there_are 0
        export exabgp_daemon_user=root exabgp_daemon_drop=false exabgp_api_ack=false exabgp_api_cli=false
        exabgp exabgp.conf > exabgp.log 2>&1 &
        until_there_are {ROUTES}; routes > from-exabgp
        cat withdrawals >> commands; until_there_are 0
    """)
    routes = meaning((tmp_path / "from-gobgp").read_text())
    assert len(routes) == ROUTES
    assert routes == meaning((tmp_path / "from-exabgp").read_text())
    syn = "[protocol: ==tcp][destination-port: ==80 ==443][tcp-flags: =S&!A]"
    assert routes[f"[destination: 192.0.2.0/24]{syn}"][0][0]["rate"] == 100 * 500
    assert routes[f"[destination: 192.0.2.0/24][source: 203.0.113.0/24]{syn}"] == []
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("rule_format", RULE_FORMATS)
def test_a_name_stays_inside_its_comment(rule_format):
    assert not re.search(r'flush ruleset|\$\(|"', text_of(rule_format))


def packets_taken(tool, path, expression):
    command = [tool("tcpdump"), "--count", "--no-optimize", "-r", path, expression]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[0])


def test_tcpdump_compiles_every_kind_and_spares_the_allow_list(tool, tmp_path):
    (path := tmp_path / "flood.pcap").write_bytes(
        traffic.capture(traffic.reflection("192.0.2.7", 123, seconds=1))
    )
    assert [packets_taken(tool, path, format_rules(plan, "bpf")) for plan in PLANS] == [1200, 0]
    incident = make_incident(target="192.0.2.7", port=123)
    assert (
        packets_taken(tool, path, format_rules(plan_rules(incident, [ip_network("0.0.0.0/1")]), "bpf")) == 0
    )
    assert packets_taken(tool, path, format_rules(plan_rules(make_incident(matches=[])), "bpf")) == 0


def test_a_reflection_filter_takes_the_vector_and_not_the_users(tool, tmp_path):
    target = "192.0.2.7"
    attack, lookups = traffic.reflection(target, 1900), traffic.reflection(target, 53, rate=10)
    others = [traffic.visits(target, rate=200), lookups]
    for name, parts in {"attack": [attack], "others": others, "mixed": [attack, *others]}.items():
        (tmp_path / name).write_bytes(traffic.capture(*parts))
    (incident,) = firstseen.scan(tmp_path / "mixed")
    expression = format_rules(plan_rules(incident), "bpf")
    assert packets_taken(tool, tmp_path / "attack", expression) >= 0.95 * len(attack)
    assert packets_taken(tool, tmp_path / "others", expression) == 0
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

    path, server = tmp_path / "attack.pcap", tmp_path / "server.pcap"
    path.write_bytes(gzip.decompress((shared / f"captures/attacks/{name}.pcap.gz").read_bytes()))
    with RawPcapWriter(str(server), linktype=1) as writer:
        for frame, _ in RawPcapReader(str(shared / "captures/benign/server/dns_auth_knot-live.pcap.gz")):
            if frame[12:14] == b"\x08\x00" and frame[36:38] == b"\x00\x35":
                writer.write(frame[:30] + bytes([10] * 4) + frame[34:])
    incident = max(firstseen.scan(path), key=lambda incident: incident.packets)
    ours, at_target = format_rules(plan_rules(incident), "bpf"), "dst host 10.10.10.10"
    taken, total = (packets_taken(tool, path, f"({part}) and ({vector})") for part in (ours, at_target))
    assert taken >= 0.95 * total > 0
    wrongly, others = (
        np.sum([packets_taken(tool, path, f"({part}) and not ({vector})"), packets_taken(tool, server, part)])
        for part in (ours, at_target)
    )
    assert wrongly < 0.001 * others
