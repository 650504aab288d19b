"""Floods with a signature: something in their headers or sizes sets them apart from the target's users."""

from typing import NamedTuple

from benchmarks.accuracy.scenes.services import CLOSE, DATA, GAME_PORT, OPEN, TLS_REPLY
from benchmarks.accuracy.scenes.streams import ANY_PORT, Peers, Stream, from_target, to_target
from firstseen.flows.schema import ACK, FIN, GRE, ICMP, PSH, RST, SYN, TCP, UDP

ANY_SERVICE = ("web", "dns", "game", "quic", "mixed")
WEB = ("web", "quic", "mixed")
ESP, URG = 50, 32
SPOOFED = Peers(2**31, 20, ANY_PORT)
BOTS = Peers(1500, 21)
BOTS_WITH_SOCKETS = Peers(1500, 21, sockets=1)
FEW_HOSTS = Peers(3, 22, sockets=1)


class Flood(NamedTuple):
    stream: Stream
    names: tuple[str, ...] = ()
    """The names that are not wrong, beside `unknown`."""
    against: tuple[str, ...] = ANY_SERVICE
    connected: bool = False
    """Whether its flows are lasting TCP connections, which need a handshake first."""


def _udp(size, peers, ports, reply=None):
    return Stream(UDP, (to_target(size), *([from_target(reply)] if reply else [])), peers, ports)


def _tcp(flags, size=40, peers=SPOOFED, reply=None, ports=443):
    return Stream(TCP, (to_target(size, flags), *([from_target(*reply)] if reply else [])), peers, ports)


def _portless(protocol, size, count):
    return Stream(protocol, (to_target(size),), Peers(count, 23, 0), 0)


def _reflection(port, size, sockets=None):
    return _udp(size, Peers(2500, 24, port, sockets, skew=1.5), ANY_PORT)


def _pings(count, size):
    return Stream(ICMP, (to_target(size), from_target(size)), Peers(count, 25, 8), 0)


_GET = (to_target(212, DATA), from_target(905, DATA, wait=0.004), to_target(52, ACK))
_HELLO_AND_RESET = (*OPEN, to_target(569, DATA), *TLS_REPLY, to_target(40, RST))
_UDP, _HTTP = ("udp-flood",), ("http-flood",)

FLOODS = {
    "dns-queries": Flood(_udp(76, SPOOFED, 53, reply=151), _UDP, ("dns", "mixed")),
    "dns-queries-from-bots": Flood(_udp(68, BOTS, 53, reply=(1100, 1400)), _UDP, ("dns", "mixed")),
    "dns-queries-unanswered": Flood(_udp(81, SPOOFED, 53), _UDP, ("dns", "mixed")),
    "game-queries": Flood(_udp(53, SPOOFED, GAME_PORT, reply=190), _UDP, ("game",)),
    "game-bots": Flood(_udp(1052, BOTS_WITH_SOCKETS, GAME_PORT), _UDP, ("game",)),
    "quic-initials": Flood(_udp(1228, SPOOFED, 443, reply=130), _UDP, ("quic",)),
    "sip-invites": Flood(_udp((610, 640), BOTS, 5060, reply=420), _UDP),
    "tls-handshakes": Flood(Stream(TCP, _HELLO_AND_RESET, BOTS, 443), ("connection-flood", *_HTTP), WEB),
    "http-new-connections": Flood(Stream(TCP, (*OPEN, *_GET, *CLOSE), BOTS, 80), _HTTP, WEB),
    "http-kept-connections": Flood(Stream(TCP, _GET, Peers(100, 21, sockets=4), 80), _HTTP, WEB, True),
    "empty-connections": Flood(Stream(TCP, (*OPEN, *CLOSE), BOTS, 443), ("connection-flood",), WEB),
    "udp-few-hosts": Flood(_udp(1428, FEW_HOSTS, 80), _UDP),
    "udp-bots-fixed-flows": Flood(_udp(540, BOTS_WITH_SOCKETS, 7777), _UDP),
    "udp-random": Flood(_udp((60, 1400), SPOOFED, ANY_PORT), _UDP),
    "gre": Flood(_portless(GRE, 578, 1500)),
    "esp": Flood(_portless(ESP, (200, 1400), 2**31)),
    "unassigned-protocol": Flood(_portless(203, 1020, 40)),
    "syn": Flood(_tcp(SYN), ("syn-flood",)),
    "syn-answered": Flood(_tcp(SYN, 60, reply=(60, SYN | ACK)), ("syn-flood",), WEB),
    "christmas-flags": Flood(_tcp(FIN | PSH | URG)),
    "no-flags": Flood(_tcp(0, peers=BOTS)),
    "fins": Flood(_tcp(FIN | ACK), ("ack-flood",)),
    "resets": Flood(_tcp(RST)),
    "acks": Flood(_tcp(ACK, reply=(40, RST)), ("ack-flood",)),
    "acks-fixed-flows": Flood(_tcp(DATA, 1064, BOTS_WITH_SOCKETS), ("ack-flood",)),
    "syn-acks": Flood(_tcp(SYN | ACK, 44, Peers(9000, 24, 80), ports=ANY_PORT), ("synack-reflection",)),
    "pings": Flood(_pings(1500, 1028), ("icmp-flood",)),
    "fragments": Flood(
        Stream(UDP, (to_target(1500),), Peers(400, 24, 0), 0, later_fragments=True), ("fragment-flood",)
    ),
    "dns-reflection": Flood(_reflection(53, (1100, 1500)), ("dns-amplification",)),
    "ntp-reflection-fixed-flows": Flood(_reflection(123, 468, sockets=1), ("ntp-amplification",)),
    "ws-discovery-reflection": Flood(_reflection(3702, (700, 1250))),
}

FEW_ANSWERED_FLOWS = {
    "http-eight-connections": Flood(Stream(TCP, _GET, Peers(1, 22, sockets=8), 80), _HTTP, WEB, True),
    "dns-queries-three-sockets": Flood(_udp(76, FEW_HOSTS, 53, reply=151), _UDP, ("dns", "mixed")),
    "game-three-sockets": Flood(_udp(53, FEW_HOSTS, GAME_PORT, reply=190), _UDP, ("game",)),
    "pings-two-hosts": Flood(_pings(2, 1428), ("icmp-flood",)),
}


_SERVICE_PORTS = {"web": 443, "dns": 53, "game": GAME_PORT, "quic": 443, "mixed": 25}
_SENDERS_IF_ANSWERED = (150, 2000, 2**31)


def random_flood(service, random):
    """A flood that no list holds, so that nothing can be tuned to it. Its signature is its one size."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    protocol = pick(TCP, TCP, UDP, UDP, UDP, int(random.integers(60, 132)))
    answered = protocol in (TCP, UDP) and random.random() < 0.4
    senders = pick(*_SENDERS_IF_ANSWERED) if answered else pick(1, 12, *_SENDERS_IF_ANSWERED)
    source_ports = pick(ANY_PORT, ANY_PORT, int(random.integers(5000, 11_000)))
    ports = pick(_SERVICE_PORTS[service], _SERVICE_PORTS[service], int(random.integers(1, 65_536)), ANY_PORT)
    flags = int(random.integers(64)) if protocol == TCP else 0
    script = [to_target(round(70 * 20 ** random.random()), flags)]
    if answered:
        script += [from_target(40, RST) if protocol == TCP else from_target(int(random.integers(40, 900)))]
    if protocol not in (TCP, UDP):
        source_ports = ports = 0
    stream = Stream(protocol, tuple(script), Peers(senders, 27, source_ports, pick(None, 1, 4)), ports)
    return Flood(stream, _UDP if protocol == UDP else _tcp_names(flags))


def _tcp_names(flags):
    names = {SYN: ("syn-flood",), SYN | ACK: ("synack-reflection",), ACK: ("ack-flood",)}
    return names.get(flags & (SYN | ACK | RST), ())
