"""What a target ordinarily serves. Each service is a list of streams with their shares of its load."""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy.scenes.streams import ANY_PORT, EPHEMERAL, Peers, Stream, from_target, to_target
from firstseen.flows.schema import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP

DATA = PSH | ACK
GAME_PORT = 27015
OPEN = (to_target((52, 64), SYN), from_target(60, SYN | ACK), to_target(52, ACK))
CLOSE = (to_target(52, FIN | ACK, wait=0.4), from_target(52, FIN | ACK), to_target(52, ACK))
TLS_REPLY = (from_target(1500, ACK), from_target(1500, ACK), from_target((300, 1400), DATA))
TLS = (to_target((280, 760), DATA), *TLS_REPLY, to_target(52, ACK), to_target((110, 150), DATA))


def fetch(chance, wait):
    """A request whose reply has one to five packets."""
    steps = [to_target((130, 900), DATA, wait, chance), from_target((200, 1500), DATA, 0.01, chance)]
    for share in (0.6, 0.3):
        steps += [from_target(1500, ACK, chance=chance * share)] * 2
        steps += [to_target(52, ACK, chance=chance * share)]
    return tuple(steps)


def _fetches():
    return (*fetch(1, 0), *fetch(0.55, 0.2), *fetch(0.25, 2.5))


def web(users):
    visitors = Peers(users, 1, skew=2)
    abandoned = (*OPEN, to_target(40, RST | ACK, wait=1.5))
    return [
        (0.78, Stream(TCP, (*OPEN, *TLS, *_fetches(), *CLOSE), visitors, 443)),
        (0.19, Stream(TCP, (*OPEN, *_fetches(), *CLOSE), visitors, 80)),
        (0.03, Stream(TCP, abandoned, visitors, 443)),
    ]


def dns(users):
    resolvers = Peers(max(users // 10, 50), 2, ANY_PORT, skew=3)
    query = (to_target((57, 118)), from_target((90, 520), chance=0.99))
    over_tcp = (*OPEN, to_target((85, 140), DATA), from_target((600, 1500), DATA), *CLOSE)
    return [(0.96, Stream(UDP, query, resolvers, 53)), (0.04, Stream(TCP, over_tcp, resolvers, 53))]


def game(users):
    players = Peers(max(users // 600, 2), 3, sockets=1)
    browsing = (to_target(53), from_target((120, 260)))
    return [
        (0.99, Stream(UDP, (to_target((64, 190)), from_target((90, 700), wait=0.008)), players, GAME_PORT)),
        (0.01, Stream(UDP, browsing, Peers(users, 4), GAME_PORT)),
    ]


def quic(users):
    script = [to_target((1228, 1385)), *[from_target(1280)] * 3, to_target((70, 200))]
    for chance, wait in ((1, 0), (0.6, 0.1), (0.4, 0.3), (0.2, 2)):
        script += [to_target((120, 700), 0, wait, chance), *[from_target((900, 1385), chance=chance)] * 3]
        script += [to_target((58, 75), chance=chance)]
    return [(0.8, Stream(UDP, tuple(script), Peers(users, 1, skew=2), 443)), *_part(0.2, web(users))]


def office(users):
    """A gateway, whose own users open the flows."""
    browsing = tuple(step._replace(inbound=not step.inbound) for step in (*OPEN, *TLS, *_fetches(), *CLOSE))
    lookup = (from_target((57, 100)), to_target((80, 400)))
    return [
        (0.95, Stream(TCP, browsing, Peers(users // 20, 5, 443, skew=3), EPHEMERAL)),
        (0.05, Stream(UDP, lookup, Peers(2, 6, 53), ANY_PORT)),
    ]


def mixed(users):
    dialogue = (from_target((70, 200), DATA), to_target((66, 120), DATA)) * 3
    mail = (*OPEN, *dialogue, *[to_target(1500, ACK, chance=0.7)] * 4, from_target(52, ACK), *CLOSE)
    return [
        *_part(0.45, web(users)),
        *_part(0.2, dns(users)),
        *_part(0.2, office(users)),
        (0.14, Stream(TCP, mail, Peers(users // 20, 7, skew=3), 25)),
        (0.01, Stream(ICMP, (to_target(84), from_target(84)), Peers(5, 8, 8), 0)),
    ]


def _part(share, streams):
    return [(share * part, stream) for part, stream in streams]


SERVICES = {service.__name__: service for service in (web, dns, game, quic, mixed, office)}
USERS_PER_PPS = 20
_STRAY_SYNS = Stream(
    TCP, (to_target((40, 44), SYN), from_target(40, RST | ACK)), Peers(900, 9), range(1, 9000)
)


def load(service, target, seconds, pps, users):
    """The service's streams, at a total of `pps` packets/s to the target at each of `seconds`."""
    return [stream.at(target, seconds, share * np.asarray(pps)) for share, stream in SERVICES[service](users)]


def ordinary(service, target, pps, start, end, random):
    """A load that wanders about `pps`, with the Internet's background scanning."""
    seconds = np.linspace(start, end, max(round((end - start) / 5), 1) + 1)
    drift = np.convolve(random.normal(size=len(seconds) + 3), np.ones(4) / 2, "valid")
    streams = load(service, target, seconds, pps * np.exp(0.18 * drift), users_at(pps))
    return [*streams, _STRAY_SYNS.at(target, (start, end), 0.3)]


def users_at(pps):
    return round(USERS_PER_PPS * pps)


def opening(stream, script=OPEN):
    """The handshakes of a placed stream's lasting connections, in the second before it begins."""
    start, sockets = stream.seconds[0], stream.peers.count * stream.peers.sockets
    return replace(
        stream, script=script, seconds=(start - 1, start - 0.5), rates=(2 * sockets,) * 2, once_each=True
    )
