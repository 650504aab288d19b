import struct

import pytest
from scapy.contrib.geneve import GENEVE
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    fragment6,
)
from scapy.layers.l2 import ARP, GRE, LLC, STP, Dot1AD, Dot1Q, Dot3
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN

from firstseen.flows.schema import SAME_SIZE
from firstseen.flows.state import State
from tests.captured import (
    CLIENT,
    CONVERSATION,
    SERVER,
    conversation,
    counts,
    ether,
    pcap,
    read,
    segment,
    timed,
)


def outer(**fields):
    return ether() / IP(src="203.0.113.1", dst="203.0.113.2", **fields)


def erspan(header):
    return lambda packet: outer(proto=47) / (bytes.fromhex(header) + bytes(ether() / packet))


def tzsp(header, packet):
    return outer() / UDP(dport=37008) / (bytes.fromhex(header) + bytes(ether() / packet))


WRAPPINGS = {
    "cooked": (113, lambda packet: bytes(14) + b"\x08\x00" + bytes(packet)),
    "cooked 2": (276, lambda packet: b"\x08\x00" + bytes(18) + bytes(packet)),
    **{f"raw {link}": (link, bytes) for link in (12, 14, 101, 228)},
    "loopback": (0, lambda packet: struct.pack("<I", 2) + bytes(packet)),
    "ppp": (9, lambda packet: b"\xff\x03\x00\x21" + bytes(packet)),
    "padding": (1, lambda packet: bytes(ether() / packet) + bytes(20)),
    "stacked tags": (1, lambda packet: ether() / Dot1AD() / Dot1Q() / packet),
    "a tag for each direction": (1, lambda packet: ether() / Dot1Q(vlan=packet.sport % 4096) / packet),
    "mpls": (1, lambda packet: ether() / MPLS(s=0) / MPLS(s=1) / packet),
    "pppoe": (1, lambda packet: ether() / PPPoE() / PPP() / packet),
    "gre": (1, lambda packet: outer() / GRE(key_present=1, seqnum_present=1) / packet),
    "gre in gre": (1, lambda packet: outer() / GRE() / outer()[IP] / GRE() / packet),
    "erspan 1": (1, erspan("000088be")),
    "erspan 2": (1, erspan("100088be" + "00" * 12)),
    "erspan 3": (1, erspan("100022eb" + "00" * 16)),
    "vxlan": (1, lambda packet: outer() / UDP(dport=4789) / VXLAN(flags=8) / ether() / packet),
    "geneve": (1, lambda packet: outer() / UDP(dport=6081) / GENEVE() / ether() / packet),
    "tzsp": (1, lambda packet: tzsp("0100000101", packet)),
    "tzsp with tags": (1, lambda packet: tzsp("01010001" + "00" + "0a01c8" + "29020101" + "01", packet)),
    "ip in ip": (1, lambda packet: outer() / packet),
    "ip in ipv6": (1, lambda packet: ether() / IPv6(src="2001:db8::1", dst="2001:db8::2") / packet),
}


def flows_of(folder, packets, link=101):
    return read(folder, pcap(timed(packets), link))[0]


@pytest.mark.parametrize("name", WRAPPINGS)
def test_every_wrapping_gives_the_same_flow(tmp_path, name):
    link, wrap = WRAPPINGS[name]
    assert counts(flows_of(tmp_path, [wrap(packet) for packet in conversation()], link)) == CONVERSATION


def test_tunnels_are_peeled_four_deep(tmp_path):
    packet, protocols = segment("S"), []
    for _ in range(6):
        packet = outer()[IP] / packet
        protocols += flows_of(tmp_path, [packet])["protocol"].tolist()
    assert protocols == [6, 6, 6, 6, 4, 4]


def test_frames_that_are_not_ip_are_counted_and_make_no_flows(tmp_path):
    frames = [
        ether() / ARP(),
        ether(type=0x88CC) / bytes(40),
        Dot3(src="02:00:00:00:00:01") / LLC() / STP(),
        ether() / segment("S"),
    ]
    flows, reading = read(tmp_path, pcap(timed(frames)))
    assert len(flows) == 1
    assert reading.skipped == {"frames that are not IP": 3}


def test_ipv6_extension_headers_and_icmp(tmp_path):
    there, back = IPv6(src="2001:db8::1", dst="2001:db8::2"), IPv6(src="2001:db8::2", dst="2001:db8::1")
    packets = [
        there / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / TCP(sport=1, dport=2),
        there / ICMPv6EchoRequest(),
        back / ICMPv6EchoReply(),
        IP(src=CLIENT, dst=SERVER) / ICMP(type=3, code=3),
        IP(src=SERVER, dst=CLIENT) / ICMP(type=3, code=3),
        IP(src=CLIENT, dst=SERVER, proto=89) / b"no ports",
    ]
    expected = [
        (1, 2, 1, 76, 0, 0),
        (128, 129, 1, 48, 1, 48),
        *2 * [(3, 3, 1, 28, 0, 0)],
        (0, 0, 1, 28, 0, 0),
    ]
    assert counts(flows_of(tmp_path, packets, 229)) == expected


@pytest.mark.parametrize("length", [0, 9000])
def test_segmentation_offload(tmp_path, length):
    packet = IP(src=CLIENT, dst=SERVER, len=length, chksum=1) / TCP(sport=1, dport=2, flags="A") / bytes(8960)
    assert counts(read(tmp_path, pcap(timed([ether() / packet]), snap=96))[0]) == [(1, 2, 1, 9000, 0, 0)]


def pieces(version):
    datagram = UDP(sport=53, dport=4000) / (b"\x07" * 3000)
    if version == 4:
        return fragment(IP(src=CLIENT, dst=SERVER) / datagram, 1480)
    return fragment6(IPv6(src="2001:db8::1", dst="2001:db8::2") / IPv6ExtHdrFragment(id=5) / datagram, 1500)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_fragments_join_their_flow_in_any_order(tmp_path, version, order):
    packets = [pieces(version)[index] for index in order]
    flows = flows_of(tmp_path, packets)
    assert counts(flows) == [(53, 4000, 3, sum(map(len, packets)), 0, 0)]
    assert flows["state"][0] == State.UNANSWERED


def test_fragments_with_no_first_piece_are_counted_and_have_no_ports(tmp_path):
    flows = flows_of(tmp_path, pieces(4)[1:])
    assert counts(flows) == [(0, 0, 2, 1568, 0, 0)]
    assert flows["state"][0] == State.FRAGMENT


def test_a_duplicated_fragment_is_no_overlap(tmp_path):
    assert flows_of(tmp_path, [piece for piece in pieces(4) for _ in range(2)])["state"].tolist() == [
        State.UNANSWERED
    ]


def test_a_mirrored_frame_that_its_tunnel_fragments_counts_once(tmp_path):
    packet = IP(src=CLIENT, dst=SERVER) / UDP(sport=53, dport=4000) / bytes(1472)
    assert counts(flows_of(tmp_path, fragment(tzsp("0100000101", packet)[IP], 1480))) == [
        (53, 4000, 1, 1500, 0, 0)
    ]


@pytest.mark.parametrize(("size", "offsets"), [(16, range(16, 4816, 16)), (1480, [1480, 2960] * 150)])
def test_a_flood_of_fragments_does_not_join_a_first_piece_with_its_identification(tmp_path, size, offsets):
    piece = IP(src=CLIENT, dst=SERVER, proto=6, id=7, flags="MF") / bytes(TCP(flags="S") / bytes(size))[:size]
    packets = []
    for offset in [0, *offsets]:
        piece.frag = offset // 8
        packets.append(bytes(piece))
    flows = flows_of(tmp_path, packets)
    assert flows["src_packets"][flows["state"] == State.FRAGMENT].sum() >= 294


def test_a_probe_whose_header_is_cut_in_three_keeps_its_ports(tmp_path):
    assert counts(flows_of(tmp_path, fragment(segment("S"), 8))) == [(40000, 80, 3, 80, 0, 0)]


def test_a_flow_says_whether_its_packets_had_one_size(tmp_path):
    datagrams = [
        IP(src=CLIENT, dst=SERVER) / UDP(sport=port, dport=9) / bytes(size)
        for port, sizes in ((1, (50, 50, 50)), (2, (40, 60, 50)))
        for size in sizes
    ]
    assert (flows_of(tmp_path, datagrams)["marks"] & SAME_SIZE != 0).tolist() == [True, False]
