"""Replies that other hosts send to a target whose address was forged."""

from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import ACK, ICMP, RST, SYN, TCP, UDP
from firstseen.simulation.floods import Flood, attackers, fixed_flows
from firstseen.simulation.scene import Scene


class Service(NamedTuple):
    port: int
    sizes: tuple[float, float]
    """The range of a reply's IP bytes, before fragmentation."""
    most_packets: float
    """In one reply."""
    short: tuple[float, float]
    """Refusals and errors, from reflectors that have been patched."""


SERVICES = {
    "dns": Service(53, (900, 4100), 1, (56, 300)),  # EDNS allows 4,096 bytes (RFC 6891).
    "ntp": Service(123, (200, 520), 100, (36, 76)),  # Monitor lists and control variables (RFC 9327).
    "ssdp": Service(1900, (250, 480), 15, (130, 300)),  # One answer for each service of a device.
    "snmp": Service(161, (250, 3000), 2, (50, 150)),  # GetBulk (RFC 3416).
    "memcached": Service(11211, (1000, 1500), 700, (43, 200)),  # A value in datagrams of 1,400 bytes.
    "cldap": Service(389, (1100, 3700), 1, (50, 200)),  # The root entry of a directory (RFC 1798).
    "chargen": Service(19, (200, 6000), 1, (29, 110)),  # RFC 864 says 512 bytes, and Windows sends more.
}


def amplification(scene: Scene, service: Service) -> None:
    dice = scene.dice
    packets = dice.pick(1, dice.between(1, service.most_packets + 0.01))
    rate, count = scene.attack_rate(35), dice.between(15, 100_000)
    if dice.chance(0.35):  # Each reflector is always sent the same forged port.
        flood = fixed_flows(scene, UDP, int(max(min(count, rate / dice.between(1, 20)), 25)), rate)
        count *= 10
    else:
        crowd = scene.arrivals(UDP, rate / packets, 2 * packets)
        flood = Flood(crowd, np.ceil(packets), dice.between(1e-4, 0.03))
    crowd = flood.crowd
    few = dice.random.choice(dice.forged_ports(dice.whole(2, 30)), crowd.size)
    ports = dice.pick(
        dice.forged_ports(crowd.size), dice.forged_ports(crowd.size), few, dice.pick(80, dice.service_port())
    )
    reflectors = attackers(crowd, count)
    crowd.connect(reflectors, service.port, ports)
    # A reflector always gives the same answer, and some attacks find only one kind of reflector.
    # Where no healthy host hears much from the port, a reflection of any size is still that attack.
    if service.port not in (53, 123) and dice.chance(0.4):
        service = service._replace(sizes=dice.pick((50, 2500), (dice.between(100, 700), 1500)))
    usual = dice.between(*service.sizes)
    sizes = dice.pick(
        usual,
        usual * dice.each_between(0.85, 1.15, 256),
        dice.each_between(*service.sizes, 256),
        dice.random.uniform(*service.sizes, 256),
    )
    # A resolver's own answers are short too, so a DNS attack must be mostly of long ones.
    patched = dice.some(dice.pick(0, dice.random.uniform(0, 0.4 if service.port == 53 else 0.9)), 256)
    sizes = np.where(patched, dice.each_between(*service.short, 256), sizes)
    kinds = (reflectors >> 8 ^ reflectors) & 0xFF
    # A refusal is one packet, however many an answer would have had.
    brevity = np.where(patched[kinds], np.ceil(packets), 1)
    crowd.send(sizes[kinds], count=flood.packets / brevity, every=flood.every * brevity)


def synack_reflection(scene: Scene) -> None:
    """Servers answer forged SYNs, and again if the target does not reset. Closed ports reset."""
    dice = scene.dice
    tries = dice.pick(1, 1, dice.whole(2, 6))
    crowd = scene.arrivals(TCP, scene.attack_rate(40) / tries, tries)
    services = dice.pick(80, 443, dice.service_port(), dice.mixture((80, 443, 22, 179, 8080), crowd.size))
    ports = dice.pick(dice.forged_ports(crowd.size), dice.forged_ports(crowd.size), dice.service_port())
    crowd.connect(attackers(crowd, dice.between(10, 1e6)), services, ports)
    closed = dice.some(dice.pick(0, dice.between(0.01, 0.6)), crowd.size)
    crowd.send(40, 0, RST | ACK, count=closed)
    sizes = dice.pick(40, 44, dice.mixture((40, 44, 48, 52, 60), crowd.size))
    crowd.send(sizes, 0, SYN | ACK, count=~closed * tries, every=dice.between(0.5, 3))
    crowd.send(40, 1e-4, RST, count=~closed * (tries == 1 and dice.chance(0.4)), reply=True)


def smurf(scene: Scene) -> None:
    """Every host of a few networks answers a ping to their broadcast address (RFC 2644)."""
    dice = scene.dice
    count = dice.whole(15, 20_000)
    if dice.chance(0.15):  # So many networks that no host is heard twice.
        crowd = scene.arrivals(ICMP, dice.between(1500, 1e6))
        crowd.connect(attackers(crowd, 1e7), 0, 8).send(dice.between(28, 1500))
        return
    pace = dice.between(max(3, 150 / count), 2000) if count < 3000 else dice.between(0.7, 200)
    crowd = scene.streams(ICMP, count, pace)
    networks = dice.pick(None, count / dice.between(5, 200) + 1, count / dice.between(5, 200) + 1)
    crowd.connect(dice.senders(crowd.size, count * 10, True, networks), 0, 8)
    at = dice.random.uniform(0, 1 / pace, crowd.size)
    crowd.send(
        dice.pick(28, 84, dice.between(28, 1500), dice.between(500, 1500)), at, count=np.inf, every=1 / pace
    )
