"""Port scans, which are no denial of service but must not be taken for one."""

import numpy as np

from firstseen.flows.schema import ACK, FIN, PSH, RST, SYN, TCP, UDP
from firstseen.simulation.floods import URG, Flood
from firstseen.simulation.scene import Crowd, Scene, Values


def _scanned_ports(crowd: Crowd) -> Values:
    dice, count = crowd.scene.dice, crowd.size
    if crowd.scene.addresses > 20 and dice.chance(0.6):
        return dice.random.choice([dice.service_port() for _ in range(dice.whole(1, 10))], count)
    popular = dice.each_between(dice.between(20, 1000), 65535, count).astype(int)
    counting = (dice.pick(1, dice.whole(1, 60_000)) + np.arange(count) // crowd.scene.addresses) % 65536
    # Nmap shuffles whatever range it is given, and the whole range is a common one.
    low, high = dice.pick((1, 1024), (1, 10_000), (1, 65536), (1, 65536), (1024, 65536))
    shuffled = dice.random.integers(low, high, count)
    return dice.pick(popular, popular, counting, shuffled, shuffled, shuffled)


def port_scan(scene: Scene) -> None:
    """Probes from a few hosts, to many ports or many addresses, by the methods of Nmap's manual."""
    dice = scene.dice
    flags = dice.pick(SYN, SYN, SYN, SYN, ACK, FIN, 0, FIN | PSH | URG, None, None)
    rate, tries = dice.between(12, 7000), dice.pick(1, 1, 2)
    if dice.chance(0.15):  # On a local network, a thousand ports take a moment.
        rate = dice.between(3000, 80_000)
        scene.seconds = dice.between(200, 2500) / rate
    crowd = scene.arrivals(UDP if flags is None else TCP, rate / tries, tries + 1)
    # A scanner that writes its own packets mostly keeps a port or two. One that uses sockets cannot.
    uses_sockets = flags in (SYN, None) and dice.chance(0.4)
    own_ports = dice.whole(1024, 65000) + dice.random.integers(dice.pick(1, 2, 6), size=crowd.size)
    if uses_sockets or dice.chance(0.15):
        own_ports = dice.client_ports(crowd.size)
    crowd.connect(
        dice.senders(crowd.size, dice.pick(1, 1, 1, dice.whole(2, 6)), True), own_ports, _scanned_ports(crowd)
    )
    if flags is None:
        sizes = np.where(dice.some(dice.pick(0, 0.05, 0.3, 1), crowd.size), dice.between(29, 90), 28)
        crowd.send(sizes, count=tries, every=dice.between(0.1, 1))
    else:
        size = dice.pick(*(52, 60, 60) if uses_sockets else (40, 44, 44, 60)) if flags == SYN else 40
        crowd.send(size, 0, flags, count=tries, every=dice.between(0.1, 1))
        Flood(crowd, 1, 1).answer_some(40, RST | ACK)
