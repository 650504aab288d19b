"""Floods of packets, drawn at random over senders, ports, flags, sizes, and fixed or changing flows.

They exist only as arrays and files. None is kept away from healthy traffic: where the two look alike,
the model learns that it cannot be sure, and history decides.
"""

from typing import NamedTuple

import numpy as np

from firstseen.cohorts.features import COLLECTOR_PORTS, MIN_REFLECTORS
from firstseen.cohorts.services import WEB_PORTS
from firstseen.flows.schema import ACK, CARRIER, FRAGMENTED, ICMP, ORPHAN, PSH, RST, SYN, TCP, UDP
from firstseen.simulation.scene import Crowd, Scene, Values

URG = 32
_FORGED = 1e8
"""A pool of senders so large that none is heard twice."""
_FASTEST_SOCKET = 1.5e6


class Flood(NamedTuple):
    """Flows that each send so many `packets`, `every` seconds apart."""

    crowd: Crowd
    packets: Values
    every: Values

    def send(self, size: Values, flags: int = 0, jitter: float = 0, among: Values = 1) -> None:
        count = np.where(among, self.packets, 0)
        self.crowd.send(size, 0, flags, count=count, every=self.every, jitter=jitter)

    def answer_some(self, size: Values, flags: int = 0) -> np.ndarray:
        """The target answers none of the flows, some or all. Returns which."""
        dice = self.crowd.scene.dice
        answered = dice.some(dice.pick(0, 1, 1, dice.random.random()), self.crowd.size)
        count = np.where(answered, self.packets, 0)
        self.crowd.send(size, 1e-4, flags, count=count, every=self.every, reply=True)
        return answered


def attackers(crowd: Crowd, pool: float) -> np.ndarray:
    dice = crowd.scene.dice
    networks = dice.pick(None, None, None, pool / dice.between(20, 250) + 1, dice.whole(1, 300))
    return dice.senders(crowd.size, pool, True, networks)


def _pool(scene: Scene) -> float:
    """One machine, a botnet, or forged addresses."""
    return scene.dice.pick(1, scene.dice.between(2, 30), scene.dice.between(10, 10_000), _FORGED, _FORGED)


def fixed_flows(scene: Scene, protocol: int, count: int, rate: float) -> Flood:
    """So many flows that last through the scene, and share a rate in packets/s."""
    dice = scene.dice
    pace = min(rate / count, _FASTEST_SOCKET)
    crowd = scene.streams(protocol, count, pace)
    unevenness = dice.pick(1, dice.between(1, 4))
    return Flood(crowd, np.inf, dice.each_between(1 / unevenness, unevenness, crowd.size) / pace)


def _changing_flows(scene: Scene, protocol: int, rate: float) -> Flood:
    """A new flow for every packet, or for every few."""
    dice = scene.dice
    packets = dice.pick(1, 1, 1, 1, dice.between(1.2, 4), dice.between(2, 30))
    crowd = scene.arrivals(protocol, rate / packets, packets)
    return Flood(crowd, 1 + dice.random.poisson(packets - 1, crowd.size), dice.between(1e-5, 2 / packets))


def _target_ports(crowd: Crowd, sprayed: bool) -> Values:
    dice = crowd.scene.dice
    if sprayed:
        return dice.forged_ports(crowd.size)
    known = dice.pick(
        53, 53, 0, 123, dice.pick(*WEB_PORTS), dice.pick(*WEB_PORTS), dice.pick(*COLLECTOR_PORTS)
    )
    return dice.pick(80, 443, known, known, dice.service_port(), dice.service_port(), dice.service_port())


def random_flood(scene: Scene, protocol: int, slowest: float, source_port: int | None = None) -> Flood:
    """A flood between ports. With a `source_port`, many senders share it, as reflectors do."""
    dice = scene.dice
    sprayed = dice.chance(0.3)
    if dice.chance(0.45 if protocol == UDP else 0.15):
        count = dice.pick(dice.whole(1, 10), dice.whole(1, 2000), dice.whole(10, 50_000))
        count = dice.whole(30, 50_000) if source_port else count
        flood = fixed_flows(scene, protocol, count, scene.attack_rate(max(600, 3 * count)))
        pool = 10 * count if source_port or dice.chance(0.65) else count / dice.between(2, 1000) + 1
        may_share_port = False
    else:
        flood = _changing_flows(scene, protocol, scene.attack_rate(slowest))
        pool = dice.pick(dice.between(30, 100_000), _FORGED) if source_port else _pool(scene)
        # Flows must differ in something, and many senders of datagrams with one port are another kind.
        may_share_port = (protocol == TCP and pool == _FORGED) or (sprayed and pool < MIN_REFLECTORS)
        sprayed |= source_port is not None and pool < _FORGED
    if may_share_port and source_port is None and dice.chance(0.15):
        source_port = dice.service_port()
    crowd = flood.crowd
    own_ports = source_port or dice.forged_ports(crowd.size)
    ports = (
        source_port if source_port and not sprayed and dice.chance(0.15) else _target_ports(crowd, sprayed)
    )
    crowd.connect(attackers(crowd, pool), own_ports, ports)
    return flood


def portless_flood(scene: Scene, protocol: int, slowest: float, kind: Values = 0, code: Values = 0) -> Flood:
    """With no ports, each sender is one flow. `kind` and `code` are those of ICMP."""
    rate, pool = scene.attack_rate(slowest), _pool(scene)
    if pool == _FORGED:
        flood = Flood(scene.arrivals(protocol, rate), 1, 1)
    else:
        flood = fixed_flows(scene, protocol, int(min(pool, rate / 10)), rate)
    flood.crowd.connect(attackers(flood.crowd, 10 * pool), kind, code)
    return flood


def send_any_size(flood: Flood) -> None:
    """Empty, short, full or fragmented packets, of one size or of many."""
    dice = flood.crowd.scene.dice
    if dice.chance(0.25):
        flood.send(dice.random.uniform(28, dice.between(300, 1500), flood.crowd.size))
        return
    short, middling, full = dice.between(29, 100), dice.between(100, 1500), dice.between(1000, 1500)
    size = dice.pick(28, short, middling, middling, full, full, dice.between(1500, 9000))
    flood.send(size, jitter=dice.pick(0, 0, 0, 0, dice.between(0.1, 0.7)))


def segment_size(scene: Scene) -> float:
    dice = scene.dice
    return dice.pick(
        40, 40, 40, 52, dice.between(41, 1500), dice.between(500, 1500), dice.between(1200, 1500)
    )


def plain_flood(scene: Scene, protocol: int, size: float, flags: int = 0) -> None:
    """What most tools send by default: a new forged sender in each packet, at one service that stays
    silent."""
    dice = scene.dice
    crowd = scene.arrivals(protocol, scene.attack_rate(80))
    ports = dice.pick(dice.forged_ports(crowd.size), dice.random.integers(1024, 65536, crowd.size))
    crowd.connect(attackers(crowd, _FORGED), ports, dice.pick(80, 443, dice.service_port()))
    crowd.send(size, 0, flags)


def syn_flood(scene: Scene) -> None:
    dice = scene.dice
    if dice.chance(0.2):
        plain_flood(scene, TCP, dice.pick(40, 40, 44, 52, 60), SYN)
        return
    if dice.chance(0.2):  # Forged senders that copy the size and the ports of an operating system's SYNs.
        flood = Flood(crowd := scene.arrivals(TCP, scene.attack_rate(40)), 1, 1)
        crowd.connect(attackers(crowd, _FORGED), dice.client_ports(crowd.size), _target_ports(crowd, False))
        size = dice.pick(52, 60, 60)
    else:
        flood = random_flood(scene, TCP, 12)
        crowd, size = flood.crowd, dice.pick(40, 40, 40, 44, 52, 60, dice.between(61, 1400))
    if dice.chance(0.2):
        size = dice.pick(
            dice.mixture((40, 48, 52, 60), crowd.size), size * dice.each_between(1, 1.1, crowd.size)
        )
    flood.send(size, SYN)
    sprayed = len(np.unique(crowd.ends[1][1])) > 1
    if dice.chance(0.8 if sprayed else 0.1):  # The ports are closed.
        flood.answer_some(40, RST | ACK)
        return
    answered = flood.answer_some(44, SYN | ACK)
    # A host that never sent the SYN resets, and otherwise the server tries again.
    reset = dice.some(dice.pick(0, 0, 1, dice.random.random()), crowd.size)
    crowd.send(40, dice.between(2e-4, 0.2), RST, count=answered & reset)
    crowd.send(44, 1, SYN | ACK, count=(answered & ~reset) * dice.pick(0, 0, 3), every=2, reply=True)


def ack_flood(scene: Scene) -> None:
    if scene.dice.chance(0.1):
        plain_flood(scene, TCP, 40, ACK)
        return
    flood = random_flood(scene, TCP, 100)
    flood.send(segment_size(scene), scene.dice.pick(ACK, ACK, PSH | ACK))
    flood.answer_some(40, RST)


def udp_flood(scene: Scene) -> None:
    dice = scene.dice
    if dice.chance(0.05):  # Datagrams that pose as VXLAN, from senders that have no tunnel to the target.
        flood = portless_flood(scene, UDP, 200, 4789, 4789)
        flood.crowd.marks = CARRIER
        flood.send(dice.between(70, 1500))
    elif dice.chance(0.1):
        plain_flood(scene, UDP, dice.between(450, 1500))
    else:
        send_any_size(random_flood(scene, UDP, 80))


def icmp_flood(scene: Scene) -> None:
    dice = scene.dice
    any_type = dice.whole(1, 255), dice.whole(1, 16) - 1
    kind, code = dice.pick((8, 0), (8, 0), (8, 0), (3, 3), (3, 1), (11, 0), (13, 14), any_type)
    size = dice.pick(28, 56, 60, 84, dice.between(28, 1500), dice.between(500, 6000))
    if dice.chance(0.08):  # Echo replies from too few hosts to be a smurf attack.
        flood = fixed_flows(scene, ICMP, dice.whole(1, 6), scene.attack_rate(120))
        flood.crowd.connect(attackers(flood.crowd, 100), 0, 8)
    elif dice.chance(0.08):  # Every type at once.
        flood = Flood(crowd := scene.arrivals(ICMP, scene.attack_rate(120)), 1, 1)
        crowd.connect(attackers(crowd, _FORGED), *dice.random.integers(256, size=(2, crowd.size)))
    else:
        flood = portless_flood(scene, ICMP, 120, kind, code)
    flood.send(size, jitter=dice.pick(0, 0, 0, 0.5))
    if kind == 8 and dice.chance(0.6):
        flood.answer_some(size)


def fragment_flood(scene: Scene) -> None:
    """Later fragments with no first piece."""
    dice = scene.dice
    flood = portless_flood(scene, dice.pick(UDP, UDP, ICMP, TCP, TCP), 60)
    flood.crowd.marks = FRAGMENTED | ORPHAN
    size = dice.pick(1500, dice.between(28, 1500), dice.between(28, 1500), dice.between(300, 1500))
    flood.send(size, jitter=dice.pick(0, 0, 0.5))
