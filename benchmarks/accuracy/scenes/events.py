"""Healthy events. Each takes a `Site` and gives all of its target's streams, before and after it begins."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.scenes import services
from benchmarks.accuracy.scenes.services import DATA, OPEN, load, opening, users_at
from benchmarks.accuracy.scenes.streams import EPHEMERAL, Peers, Stream, from_target, to_target
from firstseen.flows.schema import ACK, RST, SYN, TCP, UDP

_OPEN_OUTWARD = tuple(step._replace(inbound=not step.inbound) for step in OPEN)
_BULK_IN = (*[to_target(1500, ACK)] * 3, to_target(1500, DATA), from_target(52, ACK))
_BULK_OUT = (from_target(1500, ACK), from_target(1500, DATA), to_target(52, ACK))


class Site(NamedTuple):
    service: str
    target: str
    spare: str
    """An address beside the target that has had no traffic."""
    pps: float
    begin: float
    end: float
    random: np.random.Generator

    def ordinary(self, start=0, end=None):
        return services.ordinary(self.service, self.target, self.pps, start, end or self.end, self.random)

    def surge(self, stream, multiple=15):
        return stream.at(self.target, (self.begin, self.end), max(multiple * self.pps, 2000))


def _crowd(site, multiple, rise_seconds):
    seconds, pps = (site.begin, site.begin + rise_seconds, site.end), site.pps * (multiple - 1)
    return site.ordinary() + load(site.service, site.target, seconds, (0, pps, pps), users_at(pps))


def crowd(site):
    return _crowd(site, 12, 35)


def sudden_crowd(site):
    return _crowd(site, 10, 2)


def backup(site):
    transfer = site.surge(Stream(TCP, _BULK_IN, Peers(3, 40, sockets=1), 873), 25)
    return [*site.ordinary(), opening(transfer), transfer]


def download(site):
    transfer = site.surge(Stream(TCP, _BULK_IN, Peers(1, 41, 443, sockets=2), EPHEMERAL), 25)
    return [*site.ordinary(), opening(transfer, _OPEN_OUTWARD), transfer]


def quic_download(site):
    script = (*[to_target(1378)] * 10, from_target((60, 75)))
    transfer = site.surge(Stream(UDP, script, Peers(1, 41, 443, sockets=1), EPHEMERAL), 25)
    return [*site.ordinary(), opening(transfer, (from_target(1278),)), transfer]


def speed_test(site):
    server, middle = Peers(2, 42, 8080, sockets=8), (site.begin + site.end) / 2
    down = Stream(TCP, _BULK_IN, server, EPHEMERAL).at(site.target, (site.begin, middle), 30 * site.pps)
    up = Stream(TCP, _BULK_OUT, server, EPHEMERAL).at(site.target, (middle, site.end), 8 * site.pps)
    return [*site.ordinary(), opening(down, _OPEN_OUTWARD), down, up]


def meeting(site):
    """People behind the target join a video call, each with 300 packets/s."""
    script = (from_target((150, 1200)), to_target((900, 1230)), to_target((900, 1230)), to_target((110, 240)))
    pps = max(10 * site.pps, 1500)
    relays = Peers(2, 43, 3478, sockets=round(pps / 600))
    return [
        *site.ordinary(),
        Stream(UDP, script, relays, EPHEMERAL).at(site.target, (site.begin, site.end), pps),
    ]


def voice(site):
    """A trunk from four carriers takes G.711 calls, each with 50 packets/s both ways."""
    pps, ports = max(15 * site.pps, 4000), range(10000, 20000, 2)
    calls = Stream(UDP, (to_target(200), from_target(200)), Peers(4, 44, ports, round(pps / 200)), ports)
    setup = Stream(UDP, (to_target((800, 1100)), from_target((400, 900))), Peers(4, 44, 5060), 5060)
    span = (site.begin, site.end)
    return [*site.ordinary(), calls.at(site.target, span, pps), setup.at(site.target, span, pps / 2000)]


def log_burst(site):
    """Hosts that have been sending syslog all along have eight times as much to say."""
    logs = Stream(UDP, (to_target((110, 480)),), Peers(150, 45, sockets=1, skew=2), 514)
    seconds = (0, site.begin, site.begin + 3, site.end)
    return [*site.ordinary(), logs.at(site.target, seconds, site.pps * np.array([1, 1, 8, 8]))]


def _retrying(site, end, refused):
    """The usual clients at the usual rate. TCP backs off from 1 s, and a refused program tries twice more."""
    streams = []
    for stream in site.ordinary(site.begin, end):
        first = stream.script[0]
        if not first.inbound:
            continue
        if stream.protocol == TCP and refused:
            script = (first._replace(wait=0.5), from_target(40, RST | ACK)) * 3
        elif stream.peers.sockets:
            script = (first,)
        else:
            script = tuple(first._replace(wait=wait) for wait in (0, 1, 2, 4, 8))
        streams.append(replace(stream, script=script))
    return streams


def outage(site):
    return site.ordinary(end=site.begin) + _retrying(site, site.end, refused=False)


def refusals(site):
    return site.ordinary(end=site.begin) + _retrying(site, site.end, refused=True)


def restart(site):
    """After ten seconds away, the server gets within two seconds all the clients that it had turned down."""
    back = site.begin + 10
    waiting = load(site.service, site.target, (back, back + 2), 5 * site.pps, users_at(site.pps))
    return site.ordinary(end=site.begin) + _retrying(site, back, refused=True) + waiting + site.ordinary(back)


def reconnection(site):
    """Every client of a message broker loses its connection, and all come back within three seconds."""
    clients = Peers(round(10 * site.pps), 46, sockets=1)
    pings = Stream(TCP, (to_target(85, DATA), from_target(85, DATA), to_target(52, ACK)), clients, 8883)
    anew = replace(pings, peers=replace(clients, ports=range(20000, 32768)))
    hello = (*OPEN, *services.TLS, to_target((140, 220), DATA), from_target(87, DATA), to_target(52, ACK))
    once = {"target": site.target, "seconds": (site.begin, site.begin + 3), "once_each": True}
    once["rates"] = (clients.count / 3,) * 2
    return [
        *site.ordinary(),
        pings.at(site.target, (0, site.begin), clients.count / 15),
        replace(anew, script=hello, **once),
        anew.at(site.target, (site.begin + 4, site.end), clients.count / 15),
    ]


def failover(site):
    """A busy server's whole load moves to the spare."""
    busy = site._replace(pps=max(site.pps, 1200))
    return busy.ordinary(end=site.begin) + busy._replace(target=site.spare).ordinary(site.begin)


def health_checks(site):
    """A monitoring service begins to check the target: it connects, and resets at once."""
    script = (to_target(60, SYN), from_target(60, SYN | ACK), to_target(52, RST | ACK))
    checks = Stream(TCP, script, Peers(12, 47), 443)
    return [*site.ordinary(), checks.at(site.target, (site.begin, site.end), 48)]


_SERVERS = ("web", "dns", "quic", "mixed", "game")
_ANY = ("web", "office", "mixed", "dns")
EVENTS = {
    event.__name__.replace("_", "-"): (event, at)
    for event, at in [
        (crowd, _SERVERS),
        (sudden_crowd, _SERVERS),
        (backup, _ANY),
        (download, _ANY),
        (quic_download, ("office", "mixed")),
        (speed_test, ("office", "mixed")),
        (meeting, ("office", "mixed")),
        (voice, ("office", "mixed")),
        (log_burst, _ANY),
        (outage, _SERVERS),
        (refusals, ("web", "mixed")),
        (restart, _SERVERS),
        (reconnection, ("web", "mixed")),
        (failover, _SERVERS),
        (health_checks, ("web",)),
    ]
}
"""Each event, and the services that it happens to."""
