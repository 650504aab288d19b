"""How TCP connections go (RFC 9293), for healthy clients and hostile ones alike."""

import numpy as np

from firstseen.flows.schema import ACK, FIN, PSH, RST, SYN
from firstseen.simulation.scene import Crowd, Values


class Connections:
    """`clock` is where each connection has got to, in seconds from its start."""

    def __init__(self, crowd: Crowd) -> None:
        dice = crowd.scene.dice
        self.crowd = crowd
        self.round_trip = dice.between(0.0003, 0.12) * dice.each_between(0.3, 3, crowd.size)
        # Linux and Apple put timestamps on every segment, and Windows does not.
        stamped = dice.some(dice.pick(0, 1, dice.random.random(), dice.random.random()), crowd.size)
        self.bare_size, self.syn_size = (
            np.where(stamped, 52, 40),
            np.where(stamped, 60, dice.pick(52, 52, 48, 40)),
        )
        self.clock = np.zeros(crowd.size)

    def open(self) -> "Connections":
        self.crowd.send(self.syn_size, 0, SYN)
        self.crowd.send(self.syn_size, 1e-4, SYN | ACK, reply=True)
        self.clock = self.round_trip + 2e-4
        self.crowd.send(self.bare_size, self.clock, ACK)
        return self

    def retry(self, tries: Values) -> None:
        """SYNs that get nowhere, at doubling intervals (RFC 6298)."""
        for attempt, at in enumerate((0, 1, 3, 7, 15)):
            self.crowd.send(self.syn_size, at, SYN, count=np.greater(tries, attempt))

    def ask(
        self, request: Values, *, times: Values = 1, every: Values = 0.1, answer: Values = 0
    ) -> "Connections":
        """Requests of one packet. An answer of so many bytes is acknowledged at every second packet."""
        crowd, at = self.crowd, self.clock + 1e-4
        crowd.send(request, at, PSH | ACK, count=times, every=every, jitter=0.15)
        if np.any(answer):
            packets = np.ceil(answer / 1448)
            acks = np.floor(packets / 2) + crowd.scene.dice.pick(0, 1) * (packets % 2)
            size = np.minimum(answer + 61, 1500)
            crowd.send(size, at + 1e-4, PSH | ACK, count=times * packets, every=every / packets, reply=True)
            pace = every / np.maximum(acks, 1)
            crowd.send(self.bare_size, at + self.round_trip, ACK, count=times * acks, every=pace)
        else:
            crowd.send(self.bare_size, at + 1e-4, ACK, count=times, every=every, reply=True)
        self.clock = at + times * every + self.round_trip
        return self

    def close(self, after: Values = 0) -> None:
        crowd, at = self.crowd, self.clock + after + 1e-3
        reset = crowd.scene.dice.some(crowd.scene.dice.pick(0, 0.05, 0.3, 1), crowd.size)
        crowd.send(40, at, RST | ACK, count=reset)
        crowd.send(self.bare_size, at, FIN | ACK, count=~reset)
        crowd.send(self.bare_size, at + 1e-4, FIN | ACK, count=~reset, reply=True)
        crowd.send(self.bare_size, at + self.round_trip, ACK, count=~reset)
