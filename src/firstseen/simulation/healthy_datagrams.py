"""Healthy services over UDP, ICMP and tunnels."""

import numpy as np

from firstseen.cohorts.features import COLLECTOR_PORTS
from firstseen.flows.schema import CARRIER, ICMP, UDP
from firstseen.simulation import healthy_tcp
from firstseen.simulation.scene import Crowd, Scene, Values


def _answer(crowd: Crowd, size: Values, count: float = 1) -> None:
    dice = crowd.scene.dice
    answered = ~dice.some(dice.between(0.001, 0.1), crowd.size)
    crowd.send(size, dice.between(1e-4, 0.1), count=answered * count, reply=True)


def _dns(scene: Scene, rate: float, pool: float, outbound: bool) -> None:
    """Questions are a header and a name. Most answers are short, and a few are signed (RFC 1035, 6891)."""
    dice = scene.dice
    crowd = scene.arrivals(UDP, rate, 2)
    crowd.outbound = outbound
    ports = np.where(dice.some(dice.pick(0, 0, 0.02, 0.1), crowd.size), 53, dice.client_ports(crowd.size))
    crowd.connect(dice.senders(crowd.size, pool, networks=dice.pick(None, None, 4)), ports, 53)
    one_name = dice.chance(0.15)  # Many servers are asked for little else.
    spread = 1 if one_name else dice.between(1.03, 1.4)
    crowd.send(dice.between(60, 105) * dice.each_between(1 / spread, spread, crowd.size))
    short = dice.between(95, 330) * dice.each_between(0.7, dice.between(1, 2.2), crowd.size)
    short = short[:1] if one_name else short
    signed = dice.each_between(400, dice.pick(900, 1260, 1260, 2200), crowd.size)
    _answer(
        crowd, np.where(dice.some(0 if one_name else dice.between(0.005, 0.4), crowd.size), signed, short)
    )


def dns_server(scene: Scene, rate: float | None = None) -> None:
    _dns(scene, rate or scene.dice.between(15, 500_000), scene.dice.between(1, 1e6), outbound=False)


def resolver(scene: Scene) -> None:
    rate = scene.dice.between(15, 100_000)
    _dns(scene, rate, scene.dice.between(1, 50_000), outbound=True)
    if scene.dice.chance(0.5):
        dns_server(scene, rate * scene.dice.between(0.5, 10))


def ntp_server(scene: Scene) -> None:
    """48 bytes each way, and full implementations send from port 123 too (RFC 5905)."""
    dice = scene.dice
    crowd = scene.arrivals(UDP, dice.between(15, 200_000), 2)
    crowd.outbound = dice.chance(0.15)
    ports = np.where(
        dice.some(dice.pick(0, 1, dice.random.random()), crowd.size), 123, dice.client_ports(crowd.size)
    )
    crowd.connect(
        dice.senders(crowd.size, dice.between(100, 1e7), networks=dice.pick(None, None, 8)), ports, 123
    )
    size = dice.pick(76, 76, 96) + 20 * dice.some(dice.pick(0, 0.2), crowd.size)
    crowd.send(size)
    _answer(crowd, size)


def quic(scene: Scene, outbound: bool = False) -> None:
    """A padded first packet, then full packets one way and short ACKs the other (RFC 9000)."""
    dice = scene.dice
    rate, packets, lifetime = dice.between(2, 50_000), dice.between(3, 1000), dice.between(0.1, 20)
    crowd = scene.arrivals(UDP, rate, 3 + 1.3 * packets, lifetime)
    crowd.outbound, upload = outbound or dice.chance(0.45), dice.chance(0.15)
    pool = dice.between(1, 3000) if crowd.outbound else rate * dice.between(1, 300) + 1
    crowd.connect(dice.users(crowd.size, pool), dice.client_ports(crowd.size), 443)
    full, counts = dice.between(1228, 1480), np.ceil(packets * dice.each_between(0.1, 3, crowd.size))
    crowd.send(full, count=dice.pick(1, 2))
    _answer(crowd, full, 2)
    lasts = lifetime * dice.each_between(0.2, 3, crowd.size)
    crowd.send(full, 0.03, count=counts, every=lasts / counts, jitter=dice.pick(0, 0.4), reply=not upload)
    acks = np.ceil(counts / dice.between(1, 10))
    crowd.send(
        dice.between(56, 140),
        0.04,
        count=acks,
        every=lasts / acks,
        jitter=dice.between(0.05, 0.8),
        reply=upload,
    )


def media(scene: Scene) -> None:
    """Calls, conferences and games: steady streams both ways, to one port or to one for each user."""
    dice = scene.dice
    count, pace = dice.whole(2, 20_000), dice.between(10, 400)
    crowd = scene.streams(UDP, count, 2 * pace)
    port = dice.pick(
        dice.service_port(), 3478, dice.random.integers(10_000, dice.pick(20_000, 65_536), crowd.size)
    )
    own_port = dice.service_port() if dice.chance(0.15) else dice.client_ports(crowd.size)
    crowd.connect(dice.users(crowd.size, count * dice.between(0.05, 30) + 1), own_port, port)
    if dice.chance(0.25):  # One voice codec has one size (RFC 3551).
        sizes, paces, jitter = dice.mixture((200, 60, 110, dice.between(200, 1250)), crowd.size), 50.0, 0.0
    else:
        sizes = np.minimum(dice.between(70, 1000) * dice.each_between(0.6, 1.6, crowd.size), 1250)
        paces, jitter = pace * dice.each_between(0.3, 2, crowd.size), dice.between(0.15, 0.7)
    crowd.stream(sizes, paces, jitter=jitter)
    crowd.stream(sizes, paces, jitter=jitter, reply=True)


def bulk_datagrams(scene: Scene) -> None:
    """A few fast flows: a VPN, a speed test, a QUIC download, or television that nobody answers."""
    dice = scene.dice
    pace, port = dice.between(200, 90_000), dice.pick(443, dice.service_port(), dice.service_port())
    crowd = scene.streams(UDP, dice.whole(1, 16), 1.4 * pace)
    crowd.outbound, upload = dice.chance(0.5), dice.chance(0.5)
    crowd.connect(dice.senders(crowd.size, dice.whole(1, 8)), dice.client_ports(crowd.size), port)
    # A host's own capture shows QUIC's datagrams in bundles, before segmentation offload.
    bundled = port == 443 and dice.chance(0.3)
    scene.reassembled |= bundled
    if port != 443 and dice.chance(0.2):  # Seven packets of an MPEG stream, with RTP or without (RFC 2250).
        crowd.stream(dice.pick(1344, 1356), min(pace, dice.between(200, 10_000)), reply=crowd.outbound)
        return
    crowd.stream(
        dice.between(1200, 30_000 if bundled else 1500), pace, jitter=dice.pick(0, 0, 0.3), reply=not upload
    )
    if dice.chance(0.2):  # A speed test greets the server, and then only one side sends.
        crowd.send(32, 1e-5, reply=upload)
    elif dice.chance(0.85):
        acks = dice.between(55, 100) if port == 443 else dice.between(100, 170)
        crowd.stream(acks, min(pace / dice.between(2, 10), 15_000), jitter=0.15, reply=upload)


def vpn(scene: Scene) -> None:
    """One or a few fast flows between two sites, on any ports, that carry whatever the sites exchange."""
    dice = scene.dice
    pace = dice.between(max(400, 4 * scene.sampling), 100_000)
    crowd = scene.streams(UDP, dice.pick(1, 1, dice.whole(1, 10)), 1.5 * pace)
    crowd.outbound, port = dice.chance(0.4), dice.pick(443, *[dice.service_port()] * 3)
    own_ports = dice.pick(dice.client_ports(crowd.size), dice.random.integers(1024, 65536, crowd.size))
    crowd.connect(dice.senders(crowd.size, dice.whole(1, 8)), own_ports, port)
    # So fast a flow is nearly always a transfer. But a sensor that samples thinly watches a network so
    # large that it holds flows of every mean size.
    mixed = scene.sampling >= 100 and dice.chance(0.6)
    size, jitter = (dice.between(70, 1400), 0.5) if mixed else (dice.between(1200, 1500), 0.0)
    crowd.stream(size, pace * dice.each_between(0.5, 1.5, crowd.size), jitter=jitter, reply=crowd.outbound)
    crowd.stream(dice.between(80, 600), pace / dice.between(2, 1000), jitter=0.3, reply=not crowd.outbound)


def concentrator(scene: Scene) -> None:
    """Many users' tunnels or peers' transfers to one port, each with its own mix of packet sizes."""
    dice = scene.dice
    count, port = dice.whole(10, 5000), dice.service_port()
    slowest = max(3, 6 * scene.sampling / count)  # A sampling sensor judges nothing slower.
    pace = dice.between(slowest, max(1000, 3 * slowest))
    crowd = scene.streams(UDP, count, 2 * pace)
    crowd.connect(dice.users(crowd.size, 10 * count), dice.client_ports(crowd.size), port)
    sizes = dice.random.uniform(60, dice.pick(1450, dice.between(400, 1450)), crowd.size)
    paces = pace * dice.each_between(dice.pick(0.1, 0.7), 2, crowd.size)
    for reply in (False, True):
        crowd.stream(sizes, paces, jitter=dice.between(0.02, 0.9), reply=reply)


def voice_trunk(scene: Scene) -> None:
    """Many calls from a few carriers, each between its own pair of ports, mostly even ones (RFC 3550, 11)."""
    dice = scene.dice
    # G.711 in frames of 20, 10 and 30 ms, G.729 and GSM (RFC 3551). SRTP adds a tag (RFC 3711).
    size, pace = dice.pick((200, 50), (200, 50), (200, 50), (120, 100), (280, 100 / 3), (60, 50), (73, 50))
    crowd = scene.streams(UDP, dice.whole(10, 30_000), 2 * pace)
    low, high = dice.pick((10_000, 20_000), (16_384, 32_768), (1024, 65_536), (30_000, 65_536))
    ports = dice.random.integers(low, high, (2, crowd.size)) & ~int(dice.chance(0.75))
    if dice.chance(0.3):
        ports[0] = dice.client_ports(crowd.size) & dice.pick(~0, ~1)
    crowd.connect(dice.users(crowd.size, dice.whole(1, dice.pick(20, 1000))), *ports)
    sizes = np.where(dice.some(dice.pick(0, 0, dice.random.random()), crowd.size), 60, size) + dice.pick(
        0, 0, 10
    )
    for reply in (False, True):
        crowd.stream(sizes, pace, reply=reply)


def _report(scene: Scene, count: int, pace: float, port: int, size: float, alike: bool) -> None:
    """So many senders each send `pace` datagrams a second, of one size if `alike`, and nobody answers."""
    dice = scene.dice
    if dice.chance(0.7):
        crowd = scene.streams(UDP, count, pace)
        own_ports = port if dice.chance(0.2) else dice.client_ports(crowd.size)
        pool, repeats = count * dice.pick(10, 10, 0.3) + 1, np.inf
    else:  # A socket for each message.
        crowd = scene.arrivals(UDP, min(count * pace, 3000))
        own_ports, pool, repeats = dice.client_ports(crowd.size), count, 1
    networks = dice.pick(None, dice.whole(1, 40) + count / 200, dice.whole(1, 40) + count / 200)
    crowd.connect(dice.senders(crowd.size, pool, networks=networks), own_ports, port)
    variety, unevenness = 1 if alike else dice.pick(1, dice.between(1, 1.5)), dice.pick(1, 3)
    every = dice.each_between(1 / unevenness, unevenness, crowd.size) / pace
    crowd.send(
        np.minimum(size * dice.each_between(1 / variety, variety, crowd.size), 1500),
        dice.random.uniform(0, every) * crowd.lasting,
        count=repeats,
        every=every,
        jitter=0 if alike else dice.between(0.01, 0.6),
    )


def collector(scene: Scene) -> None:
    """Syslog, metrics and flow export: nobody answers, by design (RFC 5426)."""
    dice = scene.dice
    count, usual_port = dice.whole(1, 5000), dice.chance(0.65)
    pace = dice.between(0.3, min(10_000 if usual_port else 2000, 60_000 / count))
    port = dice.pick(*COLLECTOR_PORTS) if usual_port else dice.service_port()
    # A busy exporter fills every datagram.
    size = dice.pick(dice.between(70, 1200), dice.between(70, 400), dice.between(1200, 1500))
    _report(scene, count, pace, port, size, alike=dice.chance(0.35 if usual_port else 0.1))


def sensors(scene: Scene) -> None:
    """Meters, trackers and heartbeats: many devices that each send a short report now and then."""
    dice = scene.dice
    pace = dice.between(1 / 60, 10)
    count = int(dice.between(25, 20_000 if pace > 0.15 else 2000) / pace) + 20
    _report(scene, count, pace, dice.service_port(), dice.between(40, 400), alike=dice.chance(0.6))


def peers(scene: Scene) -> None:
    """A peer-to-peer node, a tracker or a STUN server: short messages of many sizes, from strangers."""
    dice = scene.dice
    rate = dice.between(10, 5000)
    crowd = scene.arrivals(UDP, rate, 3)
    usual = dice.some(dice.pick(0, dice.between(0.03, 0.4)), crowd.size)
    ports = np.where(usual, dice.service_port(), dice.client_ports(crowd.size))
    crowd.connect(dice.senders(crowd.size, rate * dice.between(3, 1000)), ports, dice.service_port())
    sizes = dice.between(75, 200) * dice.each_between(0.65, dice.between(1.2, 3), crowd.size)
    crowd.send(sizes, count=dice.mixture((1, 1, 2, 3), crowd.size), every=dice.between(0.1, 3))
    _answer(crowd, 2 * sizes)


def poller(scene: Scene) -> None:
    """A management station asks its own devices, by SNMP or by ping."""
    dice = scene.dice
    count, snmp = dice.whole(20, 3000), dice.chance(0.5)
    pace = dice.between(0.2, min(10 if snmp else 2, 1500 / count))
    crowd = scene.streams(UDP if snmp else ICMP, count, 2 * pace)
    crowd.outbound = True
    devices = dice.senders(crowd.size, count * 10, networks=count / dice.between(20, 100) + 1)
    own_ports = dice.client_ports(dice.pick(1, crowd.size))
    crowd.connect(devices, own_ports if snmp else 8, 161 if snmp else 0)
    size = dice.between(75, 220) if snmp else dice.pick(84, 60, 92)
    at = dice.random.uniform(0, 1 / pace, crowd.size)
    crowd.send(size, at, count=np.inf, every=1 / pace)
    crowd.send(size, at + 1e-3, count=np.inf, every=1 / pace, jitter=0.3 * snmp, reply=True)


def pinged(scene: Scene) -> None:
    """A well-known address that many hosts ping about once a second."""
    dice = scene.dice
    count, pace = dice.whole(80, 3000), dice.between(0.2, 1.2)
    crowd = scene.streams(ICMP, count, 2 * pace)
    crowd.connect(dice.users(crowd.size, count * 30), 8, 0)
    sizes = np.where(
        dice.some(dice.random.uniform(0.2, 0.8), crowd.size), 84, dice.mixture((60, 36, 92), crowd.size)
    )
    at = dice.random.uniform(0, 1 / pace, crowd.size)
    for reply in (False, True):
        crowd.send(sizes, at + reply * 1e-4, count=np.inf, every=1 / pace, reply=reply)
    if dice.chance(0.6):
        dns_server(scene, count * dice.between(1, 100))


def icmp_errors(scene: Scene) -> None:
    """A busy host hears that a little of what it sent could not be delivered."""
    dice = scene.dice
    rate = dice.between(2000, 500_000)
    dice.pick(dns_server, healthy_tcp.web)(scene, rate)
    crowd = scene.arrivals(ICMP, rate * dice.between(0.003, 0.08))
    crowd.connect(
        dice.senders(crowd.size, rate * 10), dice.pick(3, 3, 11), dice.mixture((3, 1, 4, 13), crowd.size)
    )
    crowd.send(dice.each_between(56, 576, crowd.size))


def tunnels(scene: Scene) -> None:
    """A concentrator: long-lived tunnels, which carry packets of every size."""
    dice = scene.dice
    protocol = dice.pick(UDP, dice.other_protocol(), dice.other_protocol())
    count, pace = dice.whole(1, 5000), dice.between(2, 3000)
    if dice.chance(0.3):  # A few links between sites.
        count, pace = dice.whole(1, 10), dice.between(500, 500_000)
    crowd = scene.streams(protocol, count, 2 * pace)
    port = 4789 if protocol == UDP else 0
    crowd.marks = CARRIER if protocol == UDP or dice.chance(0.5) else 0
    crowd.connect(dice.senders(crowd.size, count * 10, networks=dice.pick(None, 8)), port, port)
    sizes, paces = (
        dice.each_between(dice.between(130, 900), 1400, crowd.size),
        pace * dice.each_between(0.2, 3, crowd.size),
    )
    # A tunnel that carries one transfer has packets of one size.
    jitter = 0.6
    if count < 5 and dice.chance(0.3):
        sizes, jitter = np.full(crowd.size, dice.between(1300, 1500)), 0
    for reply in (False, True)[: dice.pick(1, 2, 2)]:
        crowd.stream(sizes, paces, jitter=jitter, reply=reply)
