"""Floods that have none of the built-in names, so that the model need not give them a wrong one."""

import numpy as np

from firstseen.cohorts.services import REFLECTOR_NAMES
from firstseen.flows.schema import ACK, CARRIER, FIN, PSH, RST, SYN, TCP, UDP
from firstseen.simulation.floods import URG, portless_flood, random_flood, segment_size, send_any_size
from firstseen.simulation.reflections import Service, amplification
from firstseen.simulation.scene import Scene

_POPULAR_FLAGS = (
    RST, RST, RST, RST | ACK, RST | ACK, FIN, FIN | ACK, SYN | ACK, SYN | FIN, 0, FIN | PSH | URG,
)  # fmt: skip
_UNNAMED_FLAGS = tuple(flags for flags in range(64) if flags & ~PSH not in (SYN, ACK))


def _flags_flood(scene: Scene) -> None:
    """Any TCP flags but those of a SYN flood and an ACK flood: one set, or several at once."""
    dice = scene.dice
    flood, size = random_flood(scene, TCP, 40), dice.pick(40, segment_size(scene))
    if dice.chance(0.12):
        sets = dice.random.integers(64, size=12)
    else:
        sets = np.array([dice.pick(*dice.pick(_POPULAR_FLAGS, _POPULAR_FLAGS, _UNNAMED_FLAGS))])
    chosen = dice.random.choice(sets, flood.crowd.size)
    for flags in np.unique(sets):
        flood.send(size, flags, among=chosen == flags)
    if not np.any(sets & RST):  # Nothing answers a reset (RFC 9293, 3.5.2).
        flood.answer_some(40, RST)


def _protocol_flood(scene: Scene) -> None:
    dice = scene.dice
    flood = portless_flood(scene, dice.other_protocol(), 100)
    flood.crowd.marks = CARRIER * dice.chance(0.4)
    send_any_size(flood)


def _unlisted_port(scene: Scene) -> int:
    """No well-known reflector has it, so those that are not simulated stay real unknowns."""
    port = scene.dice.service_port()
    while port in REFLECTOR_NAMES:
        port += 1
    return port


def _shared_port_flood(scene: Scene) -> None:
    send_any_size(random_flood(scene, UDP, 60, _unlisted_port(scene)))


def _unlisted_reflection(scene: Scene) -> None:
    dice = scene.dice
    least = dice.between(60, 1200)
    sizes = least, least * dice.between(1.05, 2.5)
    amplification(scene, Service(_unlisted_port(scene), sizes, dice.whole(1, 10), sizes))


def other_flood(scene: Scene) -> None:
    scripts = [_flags_flood] * 4 + [_protocol_flood, _shared_port_flood] + [_unlisted_reflection] * 2
    scene.dice.pick(*scripts)(scene)
