"""Every simulated kind, and one scenario of a kind from a seed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import join_records
from firstseen.flows.state import State
from firstseen.simulation import floods, healthy_datagrams, healthy_tcp, reflections
from firstseen.simulation.dice import Dice
from firstseen.simulation.scene import Scene
from firstseen.simulation.views import View, draw_view, observe

Script = Callable[[Scene], None]

HEALTHY: dict[str, Script] = {
    script.__name__.replace("_", "-"): script
    for script in (
        healthy_tcp.web, healthy_tcp.crawled, healthy_tcp.gateway, healthy_tcp.idle_connections,
        healthy_tcp.keep_alives, healthy_tcp.chat, healthy_tcp.pool, healthy_tcp.transfers,
        healthy_tcp.health_checks, healthy_tcp.agents, healthy_tcp.outage,
        healthy_datagrams.dns_server, healthy_datagrams.resolver, healthy_datagrams.ntp_server,
        healthy_datagrams.quic, healthy_datagrams.media, healthy_datagrams.bulk_datagrams,
        healthy_datagrams.collector, healthy_datagrams.peers, healthy_datagrams.poller,
        healthy_datagrams.pinged, healthy_datagrams.icmp_errors, healthy_datagrams.tunnels,
    )
}  # fmt: skip


class Attack(NamedTuple):
    script: Script
    states: tuple[State, ...]
    """The cohorts that bear the attack's name. A sensor's other glimpses of it teach nothing."""
    sampled_states: tuple[State, ...] | None = None
    """Those that bear it instead where sampling leaves single packets of its connections."""

    def states_in(self, view: View) -> tuple[State, ...]:
        if view.sampling == 1 or self.sampled_states is None:
            return self.states
        return self.sampled_states if view.declared and view.flags else ()


ATTACKS = {
    "syn-flood": Attack(floods.syn_flood, (State.HALF_OPEN, State.BARE)),
    "synack-reflection": Attack(reflections.synack_reflection, (State.STRAY_REPLY, State.BARE)),
    "ack-flood": Attack(floods.ack_flood, (State.STRAY_ACK,)),
    "udp-flood": Attack(floods.udp_flood, (State.UNANSWERED, State.TUNNEL)),
    "icmp-flood": Attack(floods.icmp_flood, (State.ICMP,)),
    "fragment-flood": Attack(floods.fragment_flood, (State.FRAGMENT,)),
    "connection-flood": Attack(
        floods.connection_flood, (State.EMPTY, State.BARE), (State.HALF_OPEN, State.STRAY_ACK)
    ),
    "http-flood": Attack(floods.http_flood, (State.CHATTY,), ()),
    "slow-http": Attack(floods.slow_http, (State.HELD,), ()),
    "smurf": Attack(reflections.smurf, (State.ICMP,)),
    "port-scan": Attack(
        floods.port_scan, (State.HALF_OPEN, State.STRAY_ACK, State.ODD_FLAGS, State.BARE, State.UNANSWERED)
    ),
    **{
        f"{name}-amplification": Attack(
            partial(reflections.amplification, service=service), (State.UNANSWERED,)
        )
        for name, service in reflections.SERVICES.items()
    },
}


class Scenario(NamedTuple):
    kind: str
    view: View
    flows: np.ndarray
    also: str
    """The healthy kind that shares the target, if any."""


def _add_background(scene: Scene) -> str:
    """Healthy traffic at the attacked target, from a trickle to many times the attack."""
    dice = scene.dice
    attack = sum(
        len(part) * crowd.flow_weight * crowd.packet_weight for crowd in scene.crowds for part in crowd.parts
    )
    rate = max(attack * scene.sampling / scene.seconds, 1) * dice.pick(
        dice.between(0.01, 1), dice.between(1, 15)
    )
    scene.warm, scene.budget = dice.chance(0.5), 500
    if dice.chance(0.75):
        healthy_tcp.web(scene, min(rate / dice.between(5, 25), 300_000))
        return "web"
    healthy_datagrams.dns_server(scene, rate / 2)
    return "dns-server"


def simulate(kind: str, view: View | str, seed: tuple[int, ...]) -> Scenario:
    """The view may be the name of a family, from which one is drawn."""
    dice = Dice(seed)
    view = draw_view(view, dice) if isinstance(view, str) else view
    # Cut short, an attack that lives on whole connections would look like its first packets.
    needs_time = kind == "slow-http" or (kind == "connection-flood" and view.log)
    short = dice.chance(0.2 if kind in HEALTHY else 0.3) and not needs_time
    scene = Scene(dice, dice.between(0.05, 2) if short else dice.random.uniform(4, 22), view.sampling)
    scene.reassembled = view.log and view.sampling == 1 and dice.chance(0.5)
    if dice.chance(0.4 if kind == "port-scan" else 0.15):
        scene.addresses = dice.pick(dice.whole(3, 254), 254)
    also = ""
    if kind in HEALTHY:
        scene.warm = dice.chance(0.5)
        HEALTHY[kind](scene)
        if dice.chance(0.25):  # Hosts often do two jobs.
            scene.budget = 1000
            HEALTHY[also := dice.pick(*HEALTHY)](scene)
    else:
        ATTACKS[kind].script(scene)
        if dice.chance(0.5):
            also = _add_background(scene)
    return Scenario(kind, view, join_records([observe(crowd, view, dice) for crowd in scene.crowds]), also)
