"""Floods and scans, as their tools are documented to behave. They exist only as arrays and files."""

import numpy as np

from firstseen.cohorts.services import WEB_PORTS
from firstseen.flows.schema import ACK, CARRIER, FIN, FRAGMENTED, ICMP, ORPHAN, PSH, RST, SYN, TCP, UDP
from firstseen.simulation.connections import Connections
from firstseen.simulation.scene import Crowd, Scene, Values

_URG = 32
_FASTEST_SCAN = 7000
_SLOWEST_SPRAY = 10_000
"""Packets/s. One sender that tries every port is a scanner when slow, and a flood when fast."""


def attackers(crowd: Crowd, pool: float) -> np.ndarray:
    dice = crowd.scene.dice
    return dice.senders(
        crowd.size,
        pool,
        True,
        dice.pick(None, None, None, pool / dice.between(20, 250) + 1, dice.whole(1, 300)),
    )


def _pool(scene: Scene) -> float:
    """One machine, a botnet, or forged addresses."""
    return scene.dice.pick(1, scene.dice.between(2, 30), scene.dice.between(10, 10_000), 1e8, 1e8)


def _flood(scene: Scene, protocol: int, slowest: float, small: bool) -> tuple[Crowd, float]:
    """A crowd of flood flows, and the packets in each."""
    dice = scene.dice
    pool, sprayed = _pool(scene), dice.chance(0.35 if protocol == UDP else 0.25)
    scan_like = small and pool < 12 and (sprayed or scene.addresses > 1)
    repeats = dice.pick(1, 1, 1, 1, dice.between(1.2, 4), dice.between(2, 30))
    crowd = scene.arrivals(
        protocol, scene.attack_rate(max(slowest, _SLOWEST_SPRAY * scan_like)) / repeats, repeats
    )
    ports = (
        dice.forged_ports(crowd.size)
        if sprayed
        else dice.pick(
            80, 443, dice.pick(53, 0), dice.pick(*WEB_PORTS), dice.service_port(), dice.service_port()
        )
    )
    fixed = dice.chance(0.1) and ((protocol == TCP and pool > 1e4) or (sprayed and pool < 6))
    crowd.connect(
        attackers(crowd, pool), dice.service_port() if fixed else dice.forged_ports(crowd.size), ports
    )
    return crowd, repeats


def _repeat(crowd: Crowd, size: Values, flags: int, repeats: float, jitter: float = 0) -> None:
    dice = crowd.scene.dice
    counts = 1 + dice.random.poisson(repeats - 1, crowd.size)
    crowd.send(size, 0, flags, count=counts, every=dice.between(1e-5, 2 / repeats), jitter=jitter)


def _answer_some(crowd: Crowd, size: int, flags: int) -> np.ndarray:
    dice = crowd.scene.dice
    answered = dice.some(dice.pick(0, 1, 1, dice.random.random()), crowd.size)
    crowd.send(size, 1e-4, flags, count=answered, reply=True)
    return answered


def syn_flood(scene: Scene) -> None:
    dice = scene.dice
    size = dice.pick(40, 40, 44, 52, 60, 60, dice.between(61, 1400))
    if dice.chance(0.05):  # A tool that keeps its source port.
        pace = dice.between(300, 300_000)
        crowd = scene.streams(TCP, dice.whole(1, 30), pace)
        crowd.connect(
            attackers(crowd, 100), dice.forged_ports(crowd.size), dice.pick(80, 443, dice.service_port())
        )
        crowd.stream(size, pace, SYN)
        return
    crowd, repeats = _flood(scene, TCP, 45, small=size <= 60)
    _repeat(crowd, dice.mixture((40, 48, 52, 60), crowd.size) if dice.chance(0.15) else size, SYN, repeats)
    if dice.chance(0.3):
        _answer_some(crowd, 40, RST | ACK)
        return
    answered = _answer_some(crowd, 44, SYN | ACK)
    # A host that never sent the SYN resets, and otherwise the server tries again.
    reset = dice.some(dice.pick(0, 0, 1, dice.random.random()), crowd.size)
    crowd.send(40, dice.between(1e-4, 0.2), RST, count=answered & reset)
    crowd.send(44, 1, SYN | ACK, count=(answered & ~reset) * dice.pick(0, 0, 3), every=2, reply=True)


def ack_flood(scene: Scene) -> None:
    dice = scene.dice
    size = dice.pick(
        40, 40, 40, 52, dice.between(61, 1500), dice.between(500, 1500), dice.between(1200, 1500)
    )
    # A few thousand ACKs a second with timestamps are what idle connections send.
    crowd, repeats = _flood(scene, TCP, 30_000 if size == 52 else 100, small=size <= 60)
    _repeat(crowd, size, dice.pick(ACK, ACK, PSH | ACK, FIN | ACK), min(repeats, 2))
    _answer_some(crowd, 40, RST)


def udp_flood(scene: Scene) -> None:
    dice = scene.dice
    size = dice.pick(
        28, dice.between(29, 100), dice.between(100, 1500), dice.between(400, dice.pick(1500, 8000))
    )
    if dice.chance(0.08):
        _tunnel_flood(scene)
        return
    if dice.chance(0.28):  # Each sender keeps one socket.
        count = dice.pick(1, dice.whole(1, 2000), dice.whole(1, 2000))
        size = dice.between(1600, 9000) if dice.chance(0.25) else size
        # A few fast streams of full packets are what a download or a VPN is, seen one way.
        size = 1100 if count < 10 and 1100 < size <= 1500 else size
        pace = dice.between(200 if size > 1500 else 3000 if count < 10 else 700, 200_000)
        crowd = scene.streams(UDP, count, pace)
        crowd.connect(
            attackers(crowd, count * 10),
            dice.forged_ports(crowd.size),
            dice.pick(80, 53, dice.service_port()),
        )
        crowd.stream(size, pace)
        return
    crowd, repeats = _flood(scene, UDP, 80, small=size <= 100)
    varied = dice.random.uniform(28, dice.between(700, 1500), crowd.size)
    _repeat(crowd, varied if dice.chance(0.3) else size, 0, repeats)


def _tunnel_flood(scene: Scene) -> None:
    """Datagrams that pose as VXLAN, from senders that have no tunnel to the target."""
    dice = scene.dice
    crowd = scene.arrivals(UDP, dice.between(200, 2e6))
    crowd.marks = CARRIER
    crowd.connect(attackers(crowd, dice.pick(1e8, dice.between(100, 10_000))), 4789, 4789)
    crowd.send(dice.between(70, 1500))


def icmp_flood(scene: Scene) -> None:
    dice = scene.dice
    kind, code = dice.pick((8, 0), (8, 0), (8, 0), (3, 3), (3, 1), (11, 0), (13, 14))
    size = dice.pick(28, 56, 60, 84, dice.between(28, 1500), dice.between(500, 6000))
    rate, pool = scene.attack_rate(120), _pool(scene)
    pool = pool if pool > 1e4 else min(pool, rate / 10)
    crowd = scene.arrivals(ICMP, rate) if pool > 1e4 else scene.streams(ICMP, int(pool), rate / pool)
    crowd.connect(attackers(crowd, 10 * pool), kind, code)
    count = 1 if pool > 1e4 else np.inf
    crowd.send(size, count=count, every=pool / rate)
    if kind == 8 and dice.chance(0.5):
        crowd.send(size, 1e-4, count=count, every=pool / rate * dice.pick(1, 1, 5), reply=True)


def fragment_flood(scene: Scene) -> None:
    """Later fragments with no first piece."""
    dice = scene.dice
    rate, pool, protocol = dice.between(60, 1e6), _pool(scene), dice.pick(UDP, UDP, ICMP, TCP)
    crowd = scene.arrivals(protocol, rate) if pool > 1e4 else scene.streams(protocol, int(pool), rate / pool)
    crowd.marks = FRAGMENTED | ORPHAN
    crowd.connect(attackers(crowd, 10 * pool), 0, 0)
    size = dice.pick(1500, dice.between(28, 1500), dice.between(300, 1500))
    crowd.send(size, count=1 if pool > 1e4 else np.inf, every=pool / rate, jitter=dice.pick(0, 0, 0.5))


def _connect(crowd: Crowd, pool: float, port: int) -> Connections:
    ports = crowd.scene.dice.pick(crowd.scene.dice.client_ports, crowd.scene.dice.forged_ports)(crowd.size)
    return Connections(crowd.connect(attackers(crowd, pool), ports, port)).open()


def connection_flood(scene: Scene) -> None:
    """Handshakes that complete, then hold the server's sockets or churn through them."""
    dice = scene.dice
    churn = dice.chance(0.3)
    crowd = scene.arrivals(TCP, dice.strength(max(600 if churn else 15, 3 * scene.sampling), 100_000), 5)
    idle = _connect(crowd, dice.pick(1, dice.between(1, 20_000)), dice.pick(80, 443, dice.service_port()))
    if churn or dice.chance(0.6):
        idle.close(0 if churn else dice.between(1, 30) * dice.each_between(0.5, 2, crowd.size))


def http_flood(scene: Scene) -> None:
    """Keep-alive connections that each send request after request."""
    dice = scene.dice
    count, pace = int(dice.strength(10, 20_000)), dice.between(9, 1500)
    lasting = dice.chance(0.5)
    requests = 1e7 if lasting else dice.between(25, 1000)
    if lasting:
        crowd = scene.streams(TCP, count, 3 * pace)
    else:
        # A tool with a few threads gets through many connections in a window.
        count = dice.pick(count, dice.between(1, 30))
        crowd = scene.arrivals(TCP, count * pace / requests, 3 * min(requests, pace * scene.seconds))
    bots = _connect(crowd, dice.pick(1, dice.between(1, count)), dice.pick(80, 80, 443, 8080))
    answer = dice.pick(0, dice.between(50, 1400), dice.between(50, 1400), dice.between(1400, 6000))
    every = dice.each_between(0.7, 1.4, crowd.size) / pace
    bots.ask(dice.between(130, 900), times=requests, every=every, answer=answer).close()


def slow_http(scene: Scene) -> None:
    """Requests that are never finished: a header line or a few bytes of body, now and then."""
    dice = scene.dice
    count, beat = int(dice.strength(60, 30_000)), dice.between(0.4, 20)
    if dice.chance(0.6):
        crowd = scene.streams(TCP, count, 2 / beat + 6 / scene.seconds)
    else:
        crowd = scene.arrivals(TCP, count / scene.seconds, 6 + scene.seconds / beat)
    pool = dice.pick(1, dice.between(1, count / 4), count * dice.between(0.3, 30))
    port = dice.pick(80, 80, 443, 8080, dice.service_port())
    senders = dice.senders(
        crowd.size, pool, True, dice.pick(None, dice.whole(1, 8), dice.whole(2, 8), dice.whole(2, 8))
    )
    # Hosts that run one image, started together, count their ports from the same number.
    alike = dice.whole(1024, 60_000) + np.arange(crowd.size) // min(int(pool), 2000)
    holders = Connections(
        crowd.connect(senders, dice.pick(dice.forged_ports(crowd.size), alike), port)
    ).open()
    lines = dice.pick(1, dice.whole(2, 40))  # The first headers come in one segment, or a line at a time.
    holders.ask(dice.between(62, 450 if lines == 1 else 150), times=lines, every=dice.between(0.001, 0.3))
    holders.clock = holders.clock + beat
    holders.ask(dice.between(61, 110), times=dice.pick(1e4, 1e4, 1e4, 0), every=beat)


def _scanned_ports(crowd: Crowd) -> Values:
    dice, count = crowd.scene.dice, crowd.size
    if crowd.scene.addresses > 20 and dice.chance(0.6):
        return dice.random.choice([dice.service_port() for _ in range(dice.whole(1, 10))], count)
    popular = dice.each_between(dice.between(20, 1000), 65535, count).astype(int)
    counting = (dice.pick(1, dice.whole(1, 60_000)) + np.arange(count) // crowd.scene.addresses) % 65536
    return dice.pick(
        popular, popular, counting, dice.random.integers(1, dice.pick(1024, 10_000, 65536), count)
    )


def port_scan(scene: Scene) -> None:
    """Probes from a few hosts, to many ports or many addresses, by the methods of Nmap's manual."""
    dice = scene.dice
    flags = dice.pick(SYN, SYN, SYN, SYN, ACK, FIN, 0, FIN | PSH | _URG, None, None)
    rate, tries = dice.between(12, _FASTEST_SCAN), dice.pick(1, 1, 2)
    if dice.chance(0.15):  # On a local network, a thousand ports take a moment.
        rate = dice.between(3000, 80_000)
        scene.seconds = dice.between(200, 2500) / rate
    crowd = scene.arrivals(UDP if flags is None else TCP, rate / tries, tries + 1)
    own_ports = dice.pick(
        dice.client_ports(crowd.size),
        dice.whole(1024, 65000) + dice.random.integers(dice.pick(1, 2, 6), size=crowd.size),
    )
    crowd.connect(
        dice.senders(crowd.size, dice.pick(1, 1, 1, dice.whole(2, 6)), True), own_ports, _scanned_ports(crowd)
    )
    if flags is None:
        sizes = np.where(dice.some(dice.pick(0, 0.05, 0.3, 1), crowd.size), dice.between(29, 90), 28)
        crowd.send(sizes, count=tries, every=dice.between(0.1, 1))
    else:
        size = dice.pick(40, 44, 44, 52, 60) if flags == SYN else 40
        crowd.send(size, 0, flags, count=tries, every=dice.between(0.1, 1))
        _answer_some(crowd, 40, RST | ACK)
