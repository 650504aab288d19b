"""Attacks on a server's sockets and workers, over real connections. They exist only as arrays and files."""

import numpy as np

from firstseen.flows.schema import TCP
from firstseen.simulation.connections import Connections, overload
from firstseen.simulation.floods import attackers
from firstseen.simulation.scene import Crowd, Scene


def _connect(crowd: Crowd, pool: float, port: int) -> Connections:
    ports = crowd.scene.dice.pick(crowd.scene.dice.client_ports, crowd.scene.dice.forged_ports)(crowd.size)
    return Connections(crowd.connect(attackers(crowd, pool), ports, port)).open()


def connection_flood(scene: Scene) -> None:
    """Handshakes that complete, then hold the server's sockets or churn through them."""
    dice = scene.dice
    churn = dice.chance(0.3)
    rate = dice.strength(max(300 if churn else 15, 3 * scene.sampling), 100_000)
    crowd = scene.arrivals(TCP, rate, 5)
    # A handshake takes a real host, and each one opens at least a connection a second.
    idle = _connect(crowd, dice.pick(1, dice.between(1, rate)), dice.pick(80, 443, dice.service_port()))
    if churn or dice.chance(0.6):
        idle.close(0 if churn else dice.between(1, 30) * dice.each_between(0.5, 2, crowd.size))


def http_flood(scene: Scene) -> None:
    scene.dice.pick(_keep_alive_flood, _overloading_flood, _overloading_flood)(scene)


def _overloading_flood(scene: Scene) -> None:
    """Workers that each send a whole request, and another when the overloaded server is done with it."""
    dice = scene.dice
    workers = int(dice.strength(60, 30_000))
    pool = dice.pick(1, 1, dice.between(1, 30), dice.between(1, workers / 10))
    overload(scene, workers, pool, dice.pick(80, 80, 80, 443, 8080, dice.service_port()), hostile=True)


def _keep_alive_flood(scene: Scene) -> None:
    """Keep-alive connections that each send request after request."""
    dice = scene.dice
    scene.seconds = min(scene.seconds, 22)
    count, pace = int(dice.strength(10, 20_000)), dice.between(5, 1500)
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
    scene.elapsed = 0
    count, beat = int(dice.strength(60, 30_000)), dice.between(0.4, dice.pick(20, 20, 110))
    crowds = []
    if dice.chance(0.6):
        crowds.append(scene.streams(TCP, count, 2 / beat + 6 / scene.seconds))
    # A server with a time limit on requests ends them, and the tool connects again.
    time_limit = dice.between(10, 60) if dice.chance(0.25) else None
    if time_limit or not crowds:
        crowds.append(scene.arrivals(TCP, count / (time_limit or scene.seconds), 6 + scene.seconds / beat))
        if len(crowds) > 1:
            crowds[-1].starts += time_limit
    # Hosts that run one image, started together, count their ports from the same number.
    clones = dice.chance(0.2)
    pool = dice.pick(1, 1, 1, dice.between(1, 30), dice.between(1, count / 4))
    pool = count * dice.between(0.3, 30) if clones else pool
    port = dice.pick(80, 80, 443, 8080, dice.service_port())
    networks = dice.pick(None, dice.whole(1, 8), dice.whole(2, 8), dice.whole(2, 8))
    lines = dice.pick(1, 1, dice.whole(2, 40))  # The first headers come in one segment, or a line at a time.
    headers, line = dice.between(*(120, 600) if lines == 1 else (62, 150)), dice.between(41, 110)
    # A tool that sleeps for long sends one line first. Until it does, its request looks like a whole one.
    first_beat = beat if beat <= 12 and dice.chance(0.5) else dice.between(0.01, 1)
    beats = max((time_limit or 1e4) // beat, 1)
    for crowd in crowds:
        alike = dice.whole(1024, 60_000) + np.arange(crowd.size) // min(int(pool), 2000)
        own_ports = alike if clones else dice.forged_ports(crowd.size)
        holders = Connections(crowd.connect(dice.senders(crowd.size, pool, True, networks), own_ports, port))
        holders.open().ask(headers, times=lines, every=dice.between(0.001, 0.3))
        holders.clock = holders.clock + first_beat
        holders.ask(line, times=beats, every=beat)
        if time_limit:
            holders.clock = np.full(crowd.size, time_limit)
            holders.receive(dice.pick(0, 400)).close()
