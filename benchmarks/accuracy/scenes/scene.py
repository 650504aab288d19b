"""A scene: three minutes of a small network's ordinary traffic, and then a flood or a healthy event.

A scene's id, such as `dns-queries/one-way/2`, and the seed decide everything in it.
"""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.scenes import services
from benchmarks.accuracy.scenes.events import EVENTS, Site
from benchmarks.accuracy.scenes.floods import (
    ANY_SERVICE,
    FEW_ANSWERED_FLOWS,
    FLOODS,
    SPOOFED,
    Flood,
    random_flood,
)
from benchmarks.accuracy.scenes.streams import (
    MIDNIGHT,
    Peers,
    Stream,
    in_time_order,
    render_all,
    take,
    to_target,
)
from benchmarks.accuracy.scenes.views import View, inbound
from firstseen.flows.schema import SECOND, UDP

BEGIN, END = 180, 225
LEAST_MULTIPLE, LEAST_PPS = 10, 1000
_USUAL_PPS = (40, 400)


class Addresses(NamedTuple):
    network: str
    target: str
    spare: str
    neighbour: str


IPV4 = Addresses("198.51.100.0/24", "198.51.100.20", "198.51.100.21", "198.51.100.130")
IPV6 = Addresses("2001:db8:5::/48", "2001:db8:5:1::20", "2001:db8:5:1::21", "2001:db8:5:2::130")


class Scene(NamedTuple):
    description: str
    addresses: Addresses
    view: View
    packets: np.ndarray
    flood: np.ndarray
    """The times of the flood's packets that the sensor saw going to the target. Empty for a healthy event."""
    names: tuple[str, ...] = ()


def _view(name, draw):
    """Sampled scenes go through 1 in 100 and 1 in 1,000, with and without replies."""
    if name == "sampled":
        return View(replies=draw % 2 == 1, one_in=(100, 1000)[draw // 2 % 2])
    return {"two-way": View(), "one-way": View(replies=False), "log": View(logged=True)}[name]


def _seen(streams, addresses, view, random):
    packets = render_all(streams, random, view.one_in)
    packets = packets if view.replies else inbound(packets, addresses.network)
    return take(packets, packets["time"] < (MIDNIGHT + END) * SECOND)


def _neighbour(addresses, pps, random):
    return services.ordinary("mixed", addresses.neighbour, pps / 3, 0, END, random)


def _describe(service, addresses, view, usual_pps):
    replies = "with" if view.replies else "without"
    return (
        f"{service} at {addresses.target}, {usual_pps:,.0f} packets/s, 1 in {view.one_in}, {replies} replies"
    )


def flood_scene(flood, service, usual_pps, flood_pps, view, random, addresses=IPV4):
    ordinary = services.ordinary(service, addresses.target, usual_pps, 0, END, random)
    ordinary += _neighbour(addresses, usual_pps, random)
    streams = [flood.stream.at(addresses.target, (BEGIN, END), flood_pps)]
    if flood.connected:
        streams = [replace(streams[0], seconds=(BEGIN + 1, END))]
        streams.append(services.opening(streams[0]))
    attack = _seen(streams, addresses, view, random)
    return Scene(
        f"{_describe(service, addresses, view, usual_pps)}; {flood_pps:,.0f} packets/s of {flood.stream}",
        addresses,
        view,
        in_time_order([_seen(ordinary, addresses, view, random), attack]),
        inbound(attack, addresses.network)["time"],
        flood.names,
    )


def sweep_id(bits_per_second, size, senders, one_in):
    return f"sweep/{bits_per_second:.0e}/{size}/{senders}/{one_in}".replace("+", "")


def _sweep_scene(bits_per_second, size, senders, one_in, random):
    """UDP at a web server, seen one way. With `senders` at 0 they are spoofed."""
    pps = bits_per_second / 8 / size
    peers = Peers(senders, 26, sockets=1) if senders else SPOOFED
    flood = Flood(Stream(UDP, (to_target(size),), peers, 443), ("udp-flood",))
    usual_pps = min(pps / LEAST_MULTIPLE, _USUAL_PPS[0] * one_in)
    return flood_scene(flood, "web", usual_pps, pps, View(replies=False, one_in=one_in), random)


def make_scene(scene_id, seed):
    kind, *details = scene_id.split("/")
    random = np.random.default_rng([seed, zlib.crc32(scene_id.encode())])
    if kind == "sweep":
        return _sweep_scene(float(details[0]), *map(int, details[1:]), random)
    view_name, draw = details
    # The kind shifts the draw, so that one draw of every kind still covers the services and sampled views.
    turn = int(draw) + zlib.crc32(kind.encode()) + seed
    view = _view(view_name, turn)
    # Sampling is for busier links, so their loads are 3 or 30 times as high.
    usual_pps = np.exp(random.uniform(*np.log(_USUAL_PPS))) * max(view.one_in * 0.03, 1)
    addresses = IPV6 if random.random() < 0.25 else IPV4

    if kind in EVENTS:
        event, choices = EVENTS[kind]
        service = choices[turn % len(choices)]
        streams = event(Site(service, addresses.target, addresses.spare, usual_pps, BEGIN, END, random))
        packets = _seen(streams + _neighbour(addresses, usual_pps, random), addresses, view, random)
        return Scene(
            _describe(service, addresses, view, usual_pps), addresses, view, packets, np.zeros(0, int)
        )

    flood_pps = max(LEAST_MULTIPLE * usual_pps, LEAST_PPS) * random.uniform(1, 1.5)
    if kind == "random":
        service = ANY_SERVICE[turn % len(ANY_SERVICE)]
        flood = random_flood(service, random)
    else:
        flood = (FLOODS | FEW_ANSWERED_FLOWS)[kind]
        service = flood.against[turn % len(flood.against)]
    return flood_scene(flood, service, usual_pps, flood_pps, view, random, addresses)
