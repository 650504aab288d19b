"""What a whole prefix receives: many kinds of healthy traffic at once, and background noise."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from firstseen.flows.schema import ACK, RST, SYN, TCP, UDP
from firstseen.simulation import healthy_datagrams, healthy_tcp
from firstseen.simulation.scene import Scene


def _swarm(scene: Scene, rate: float) -> None:
    """Peers that share files: full packets or short acknowledgements, between any two ports."""
    dice = scene.dice
    pace = dice.between(1, 500)
    crowd = scene.streams(UDP, int(rate / pace) + 1, 2 * pace)
    peers = dice.senders(crowd.size, 10 * crowd.size)
    crowd.connect(peers, dice.client_ports(crowd.size), dice.client_ports(crowd.size))
    full = dice.some(dice.random.uniform(0.2, 0.8), crowd.size)
    sizes = dice.each_between(1000, 1500, crowd.size), dice.each_between(48, 300, crowd.size)
    paces = pace * dice.each_between(0.05, 4, crowd.size)
    for reply in (False, True):
        crowd.stream(np.where(full != reply, *sizes), paces, jitter=0.2, reply=reply)


def _noise(scene: Scene, rate: float) -> None:
    """The sum of countless scanners, and the replies to packets that were forged in the prefix's name."""
    dice = scene.dice
    for flags, share in ((SYN, 1), (SYN | ACK, 0.1), (RST | ACK, 0.1)):
        crowd = scene.arrivals(TCP, rate * share)
        services = dice.mixture((22, 23, 80, 443, 445, 3389, 8080), crowd.size)
        ports = np.where(dice.some(0.5, crowd.size), services, dice.random.integers(65536, size=crowd.size))
        ends = dice.client_ports(crowd.size), ports
        crowd.connect(dice.senders(crowd.size, dice.between(100, 1e5)), *ends[:: 1 if flags == SYN else -1])
        crowd.send(dice.random.choice((40, 40, 44, 52, 60), crowd.size), 0, flags)


def subscribers(scene: Scene) -> None:
    """Homes or phones, which mostly fetch video and pages from a few content networks."""
    dice = scene.dice
    scene.addresses, scene.budget = 254, 1500
    count, pace = dice.whole(50, 200_000), dice.between(2, 500)
    crowd = scene.streams(UDP, count, 1.2 * pace)
    crowd.outbound = True
    servers = dice.senders(crowd.size, dice.between(10, 3000), networks=dice.whole(1, 40))
    crowd.connect(servers, dice.client_ports(crowd.size), 443)
    # A connection that uploads or idles receives only acknowledgements.
    fetching = dice.some(dice.random.uniform(0.4, 1), crowd.size)
    sizes = dice.mixture((1228, 1278, 1280, 1378, 1480), crowd.size), dice.each_between(48, 300, crowd.size)
    paces = pace * dice.each_between(0.05, 4, crowd.size)
    crowd.stream(np.where(fetching, *sizes), paces, jitter=dice.pick(0, 0.2), reply=True)
    crowd.stream(70, paces / 5, jitter=0.2)
    dice.pick(healthy_tcp.gateway, partial(healthy_datagrams.quic, outbound=True))(scene)


def network(scene: Scene, services: Sequence[Callable[[Scene], None]]) -> None:
    dice = scene.dice
    scene.budget = 1000
    for _ in range(dice.whole(2, 5)):
        scene.addresses = dice.pick(dice.whole(3, 254), 254)
        dice.pick(*services)(scene)
    scene.addresses, rate = 254, scene.packet_rate()
    if dice.chance(0.5):
        _swarm(scene, rate * dice.between(0.01, 1))
    _noise(scene, rate * dice.between(0.0005, 0.03))
