"""Healthy TCP services, from tiny to very large, with the failures and idling that real ones have."""

import numpy as np

from firstseen.cohorts.services import WEB_PORTS
from firstseen.flows.schema import ACK, PSH, RST, SYN, TCP
from firstseen.simulation.connections import Connections, overload
from firstseen.simulation.scene import Crowd, Scene


def _clients(crowd: Crowd, port: int, pool: float, networks: float | None = None) -> Connections:
    dice = crowd.scene.dice
    remotes = dice.senders(crowd.size, pool, networks=networks) if networks else dice.users(crowd.size, pool)
    return Connections(crowd.connect(remotes, dice.client_ports(crowd.size), port))


def _private_port(scene: Scene) -> int:
    port = scene.dice.service_port()
    return 5432 if port in WEB_PORTS else port


def _visits(scene: Scene, rate: float, port: int, pool: float, outbound: bool = False) -> None:
    dice = scene.dice
    answer, requests, linger = dice.between(200, 60_000), dice.between(1, 8), dice.between(0.01, 60)
    if dice.chance(0.3):  # One short request, and goodbye.
        answer, requests, linger = dice.between(200, 3000), 0.2, 0.01
    crowd = scene.arrivals(TCP, rate, 9 + requests * (2 + answer / 900), linger + requests)
    crowd.outbound = outbound
    visits = _clients(crowd, port, pool).open()
    if dice.chance(0.7):  # A TLS handshake.
        visits.ask(dice.between(250, 1400), every=visits.round_trip, answer=dice.between(300, 5000))
    visits.ask(
        dice.between(120, 900) * dice.each_between(0.7, 1.5, crowd.size),
        times=np.ceil(dice.random.exponential(requests, crowd.size)),
        every=dice.each_between(0.05, 2, crowd.size) if requests > 2 else visits.round_trip,
        answer=answer * dice.each_between(0.1, 3, crowd.size),
    ).close(dice.random.exponential(linger, crowd.size))


def _mishaps(scene: Scene, rate: float, port: int, pool: float) -> None:
    """What a few percent of any large service's connections do."""
    dice = scene.dice

    def some(most: float, packets: float) -> Connections:
        return _clients(scene.arrivals(TCP, rate * dice.between(0.003, most), packets), port, pool)

    failed = some(0.1, 3)
    failed.retry(dice.mixture((1, 1, 2, 3, 5), failed.crowd.size))
    failed.crowd.send(failed.syn_size, 1e-4, SYN | ACK, count=dice.pick(0, 1, 1), reply=True)
    unused = some(0.6, 6).open()  # Browsers connect ahead of need.
    unused.close(dice.each_between(0.01, 3, unused.crowd.size) * dice.between(0.1, 100))
    slow = some(0.05, 8).open().ask(dice.between(100, 900))
    slow.close(dice.between(3, 60))
    for flags in (RST, ACK):  # Stragglers from connections that ended long ago.
        late = some(0.05, 2)
        late.crowd.send(40 if flags == RST else late.bare_size, 0, flags, count=dice.pick(1, 2, 3), every=0.4)
    busy = some(0.03, 80).open()
    pace = dice.each_between(0.05, 1, busy.crowd.size)
    busy.ask(dice.between(130, 900), times=40, every=pace, answer=dice.between(100, 2000)).close()


def web(scene: Scene, rate: float | None = None, port: int | None = None) -> None:
    dice = scene.dice
    rate, port = rate or dice.between(10, 100_000), port or dice.pick(80, 443, 443, 8080, dice.service_port())
    pool = rate * dice.between(1, 300) + 20
    _visits(scene, rate, port, pool)
    _mishaps(scene, rate, port, pool)
    if dice.chance(0.3):  # Clients that keep a spare connection.
        spare = scene.streams(TCP, int(rate * dice.between(0.3, 8)) + 1, 3 / scene.seconds)
        _clients(spare, port, 10 * pool).open()


def crawled(scene: Scene) -> None:
    """A crawler, a proxy or a load test: complete, answered connections from a few hosts."""
    dice = scene.dice
    rate, port, pool = dice.between(10, 5000), dice.pick(80, 443, 8080), dice.whole(1, 30)
    _visits(scene, rate, port, pool)
    if dice.chance(0.5):
        _mishaps(scene, rate / 3, port, pool)


def gateway(scene: Scene) -> None:
    """The target is the client: an address translator, a proxy or a crawler."""
    dice = scene.dice
    _visits(scene, dice.between(20, 50_000), dice.pick(80, 443), dice.between(5, 1e5), outbound=True)


def idle_connections(scene: Scene) -> None:
    """Push channels, brokers and mailboxes: many connections that only exchange keep-alives."""
    dice = scene.dice
    count, beat = dice.between(50, 1e6), dice.between(0.8, 90)
    port = dice.pick(443, 443, 80, 1883, 993, dice.service_port())
    pool, size = count * dice.between(0.7, 20), dice.pick(dice.between(62, 130), dice.between(62, 500))
    if scene.warm:
        crowd = scene.streams(TCP, int(count), 2 / beat)
        old = _clients(crowd, port, pool)
        old.clock = dice.random.uniform(0, beat, crowd.size)
        if dice.chance(0.4):  # Keep-alives of TCP itself carry nothing (RFC 1122, 4.2.3.6).
            for reply in (False, True):
                crowd.send(old.bare_size, old.clock + reply * 1e-4, ACK, count=100, every=beat, reply=reply)
        else:
            old.ask(size, times=100, every=beat, answer=dice.between(2, 300))
    joining = scene.arrivals(TCP, count / dice.between(2, 600), 8 + 30 / beat)
    new = _clients(joining, port, pool).open()
    new.ask(dice.between(100, 700), every=new.round_trip, answer=dice.between(4, 4000))
    new.clock = new.clock + dice.random.uniform(0, beat, joining.size)
    new.ask(size, times=100, every=beat, answer=dice.between(2, 300))


def keep_alives(scene: Scene) -> None:
    """Old connections with nothing to say, whose ACKs carry timestamps (RFC 7323)."""
    dice = scene.dice
    beat = dice.between(0.5, 60)
    crowd = scene.streams(TCP, int(beat * dice.between(20, 15_000)) + 1, 2 / beat)
    _clients(crowd, dice.pick(443, 80, dice.service_port()), crowd.size * dice.between(0.3, 100) + 1)
    at = dice.random.uniform(0, beat, crowd.size) - crowd.starts
    for reply in (False, True):
        crowd.send(52, at + reply * 1e-4, ACK, count=np.inf, every=beat, reply=reply)


def chat(scene: Scene) -> None:
    """Websockets and games: many users who each send a few small messages a second."""
    dice = scene.dice
    count, pace = dice.whole(10, 100_000), dice.between(0.5, 8)
    crowd = scene.streams(TCP, count, 3 * pace)
    users = _clients(crowd, dice.pick(443, 80, dice.service_port()), count * dice.between(1, 20))
    if not scene.warm:
        users.open()
    every = 1 / (pace * dice.each_between(0.5, 2, crowd.size))
    users.ask(dice.between(70, 700), times=1e4, every=every, answer=dice.between(10, 2000))


def pool(scene: Scene) -> None:
    """Pooled connections from a few application servers or proxies, each carrying many requests."""
    dice = scene.dice
    port = dice.pick(_private_port(scene), _private_port(scene), dice.pick(*WEB_PORTS))
    # On a web port, fresh connections that each fire requests without pause are what a flood is.
    pace = dice.between(0.5, 4 if port in WEB_PORTS and not scene.warm else 1000)
    crowd = scene.streams(TCP, dice.whole(10, 3000), 3 * pace)
    pooled = _clients(crowd, port, dice.whole(1, 200), dice.pick(1, 4, None))
    if not scene.warm:
        pooled.open()
    every = 1 / (pace * dice.each_between(0.5, 2, crowd.size))
    pooled.ask(dice.between(80, 1200), times=1e6, every=every, answer=dice.between(10, 4000))


def balanced(scene: Scene) -> None:
    """Servers behind a load balancer, which checks them and keeps connections open for its next requests."""
    dice = scene.dice
    scene.addresses, port = dice.pick(1, dice.whole(3, 30), dice.whole(3, 30)), dice.pick(*WEB_PORTS)
    balancers, pace, requests = dice.whole(1, 4), dice.between(0.5, 25), dice.between(2, 200)
    crowd = scene.arrivals(TCP, dice.between(3, 5000), 6 + 3 * min(requests, 10 * pace), 20)
    _clients(crowd, port, balancers, 1).open().ask(
        dice.between(120, 900) * dice.each_between(0.7, 1.5, crowd.size),
        times=np.ceil(dice.random.exponential(requests, crowd.size)),
        every=dice.each_between(0.1, 2, crowd.size) / pace,
        answer=dice.between(200, 6000) * dice.each_between(0.3, 3, crowd.size),
    ).close(dice.between(0.01, 60))
    if dice.chance(0.7):
        _check(scene, dice.between(0.5, 30) * scene.addresses, port, balancers)


def replication(scene: Scene) -> None:
    """A few long connections with packets of any size: databases, feeds, remote desktops and tunnels."""
    dice = scene.dice
    scene.warm, pace = True, dice.between(max(20, 4 * scene.sampling), 300_000)
    crowd = scene.streams(TCP, dice.pick(1, dice.whole(1, 30)), 1.5 * pace)
    crowd.outbound, upload = dice.chance(0.4), dice.chance(0.5)
    links = _clients(crowd, dice.pick(443, 80, dice.service_port()), dice.whole(1, 30))
    size = dice.pick(dice.between(70, 1500), dice.between(1200, 1500))
    paces = pace * dice.each_between(0.3, 3, crowd.size)
    crowd.stream(size, paces, PSH | ACK, jitter=dice.pick(0, 0.5), reply=not upload)
    crowd.stream(links.bare_size + dice.pick(0, 0, 12), paces / dice.between(1, 8), ACK, reply=upload)


def transfers(scene: Scene) -> None:
    """Downloads, video, uploads and backups: long flows of full packets one way and bare ACKs the other."""
    dice = scene.dice
    count = dice.whole(1, 50_000)
    # Up to 10 Gbit/s in one flow, and 100 Gbit/s in all.
    pace = dice.between(20, min(dice.pick(5000, 800_000), 8e6 / count))
    crowd = scene.streams(TCP, count, 1.5 * pace)
    crowd.outbound, upload = dice.chance(0.3), dice.chance(0.3)
    port, users = dice.pick(443, 80, dice.service_port()), count * dice.between(0.1, 10) + 1
    flows, paces = _clients(crowd, port, users), pace * dice.each_between(0.3, 3, crowd.size)
    if not scene.warm:
        flows.open()
    at = flows.clock + 1e-3
    crowd.send(dice.pick(1500, 1420, 1280), at, ACK, count=np.inf, every=1 / paces, reply=not upload)
    crowd.send(flows.bare_size, at + 1e-4, ACK, count=np.inf, every=2 / paces, reply=upload)
    if dice.chance(0.75):
        crowd.send(400, at, PSH | ACK, count=np.inf, every=dice.between(50, 2000) / paces, jitter=0.5)
    if dice.chance(0.8 if count > 10 else 0.3):
        _visits(scene, count * pace / dice.between(100, 20_000), port, users, crowd.outbound)


def _check(scene: Scene, rate: float, port: int, checkers: int) -> None:
    dice = scene.dice
    crowd = scene.arrivals(TCP, rate, 6)
    checks = _clients(crowd, port, checkers, dice.pick(1, 8, None))
    if dice.chance(0.45):  # Many hold back the handshake's last ACK, and reset in its place.
        syn_size, (reset_size, reset) = (
            dice.pick(60, 60, 52),
            dice.pick((52, RST | ACK), (40, RST | ACK), (40, RST)),
        )
        crowd.send(syn_size, 0, SYN)
        crowd.send(syn_size, 1e-4, SYN | ACK, reply=True)
        crowd.send(reset_size, checks.round_trip + 2e-4, reset)
    else:
        checks.open().close()


def health_checks(scene: Scene) -> None:
    """Load balancers and monitors connect, and hang up at once."""
    dice = scene.dice
    port = dice.pick(80, 443, dice.service_port())
    _check(scene, dice.between(5, 1000), port, dice.whole(1, 1000))
    if dice.chance(0.5):
        web(scene, dice.between(1, 1000), port)


def agents(scene: Scene) -> None:
    """Log shippers and metrics agents: one connection each, which the collector never answers."""
    dice = scene.dice
    count, beat = dice.whole(50, 20_000), dice.between(1, 30)
    crowd = scene.streams(TCP, count, 2 / beat + 3 / scene.seconds)
    shippers = _clients(crowd, _private_port(scene), count * 50, dice.pick(None, count / 20 + 8))
    if not scene.warm:
        shippers.open()
    shippers.ask(dice.between(120, 1400), times=1e4, every=beat * dice.each_between(0.5, 2, crowd.size))


def outage(scene: Scene) -> None:
    """A service is down. Its clients are refused and come back, or hear nothing and send their SYNs again.

    It begins with the scene. A sensor that has been watching knows the earlier SYNs, so their repeats are
    never new flows.
    """
    dice = scene.dice
    port, refused = dice.pick(80, 443, dice.service_port()), dice.chance(0.5)
    rate, scene.addresses = dice.between(5, 500), min(scene.addresses, dice.whole(3, 12))
    crowd = scene.arrivals(TCP, rate, 2 if refused else 4)
    crowd.outbound = dice.chance(0.2)
    # A refusal comes at once, so most of the attempts are those of a few clients that keep reconnecting.
    pool = dice.between(1, 400 if refused and dice.chance(0.85) else 1e5)
    clients = _clients(crowd, port, dice.whole(1, 8) if crowd.outbound else pool)
    clients.retry(1 if refused else dice.mixture((2, 3, 4, 5), crowd.size))
    crowd.send(40, 1e-4, RST | ACK, count=refused, reply=True)


def overloaded(scene: Scene) -> None:
    """More users than a server can answer, or a server that hangs."""
    dice = scene.dice
    port = dice.pick(80, 80, 443, 8080, dice.service_port())
    overload(scene, int(dice.strength(60, 30_000)), dice.between(40, 100_000), port)
