"""A scene: crowds of conversations around one target, as arrays of packets in memory.

A crowd too large to write out is simulated in part, and carries the weight that makes up the rest.
"""

from dataclasses import dataclass, field

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.decode import PACKET
from firstseen.flows.schema import FRAGMENTED, ORPHAN, SECOND, SRC_DATA, TCP, join_records
from firstseen.simulation.dice import Dice

EPOCH = 1_767_225_600 * SECOND
TARGET = MAPPED_IPV4 | 0x0A00000A
MTU = 1500
_MAX_CONVERSATIONS = 20_000
_FEWEST_SAMPLES = 10
_FASTEST_LINK = 1.5e8

Values = np.ndarray | float


@dataclass
class Scene:
    dice: Dice
    seconds: float
    sampling: int = 1
    warm: bool = False
    """Whether healthy conversations were under way before the recording began."""
    elapsed: float = 0
    """For how many seconds before the scene the sensor had already been watching its streams."""
    addresses: int = 1
    """How many addresses of the target's /24 receive the traffic."""
    reassembled: bool = False
    """Whether the sensor counts a fragmented datagram as one large packet."""
    budget: float = 3000
    """About the most packets to write out for a crowd of short conversations."""
    crowds: list["Crowd"] = field(default_factory=list)

    def attack_rate(self, slowest: float) -> float:
        """Packets/s, from the least that the sensor can tell to a full link of 100 Gbit/s."""
        return self.dice.strength(max(slowest, _FEWEST_SAMPLES * self.sampling), _FASTEST_LINK)

    def packet_rate(self) -> float:
        """Packets/s in the scene so far, both ways, before any sampling."""
        packets = sum(
            len(part) * crowd.flow_weight * crowd.packet_weight
            for crowd in self.crowds
            for part in crowd.parts
        )
        return max(packets * self.sampling / self.seconds, 1)

    def arrivals(self, protocol: int, rate: float, packets: float = 1, lifetime: float = 0) -> "Crowd":
        """Conversations that begin at a rate, each with about so many packets in the scene."""
        earliest = -lifetime if self.warm else 0
        total = rate * (self.seconds - earliest)
        seen = rate * self.seconds * packets / self.sampling
        weight = int(max(1, seen / (self.budget * np.clip(packets / self.sampling / 4, 1, 8))))
        simulated = min(total / weight, _MAX_CONVERSATIONS * self.budget / 3000)
        # Heavy sampling leaves single packets, so fewer conversations sampled less heavily look the same.
        keep = min(1, total / weight / simulated / self.sampling)
        starts = np.sort(
            self.dice.random.uniform(earliest, self.seconds, self.dice.random.poisson(simulated))
        )
        return self._add(Crowd(self, protocol, starts, keep, flow_weight=weight))

    def streams(self, protocol: int, count: int, packets_per_second: float) -> "Crowd":
        """So many conversations that last through the scene. `Crowd.stream` sends their packets."""
        flow_weight = max(1, count // int(self.budget / 6)) if self.sampling == 1 else 1
        simulated = min(count // flow_weight, _MAX_CONVERSATIONS)
        seen = count * packets_per_second * self.seconds / self.sampling
        weight = int(max(1, seen / flow_weight / (8 * self.budget)))
        keep = min(1, count / flow_weight / simulated / self.sampling / weight)
        starts = self.dice.random.uniform(0, min(self.seconds / 2, self.dice.between(0.01, 3)), simulated)
        crowd = Crowd(self, protocol, starts, keep, flow_weight=flow_weight)
        crowd.lasting = True
        # Packets that are left out would have fallen in the flows already seen, unless those are sparse.
        if seen / weight > 3 * count / flow_weight:
            crowd.packet_weight = weight
        else:
            crowd.flow_weight *= weight
        return self._add(crowd)

    def _add(self, crowd: "Crowd") -> "Crowd":
        self.crowds.append(crowd)
        return crowd


class Crowd:
    """Conversations between remote hosts and the target. Times are seconds, and sizes are IP bytes."""

    def __init__(
        self, scene: Scene, protocol: int, starts: np.ndarray, keep: float, flow_weight: int
    ) -> None:
        self.scene, self.protocol, self.starts, self.keep = scene, protocol, starts, keep
        self.flow_weight, self.packet_weight = flow_weight, 1
        self.size = len(starts)
        self.marks = 0
        self.lasting = False
        """Whether the conversations are streams that last through the scene."""
        self.outbound = False
        """Whether the target is the client."""
        self.parts: list[np.ndarray] = []

    def connect(self, remotes: np.ndarray, client_ports: Values, server_ports: Values) -> "Crowd":
        hosts = self.scene.dice.random.integers(self.scene.addresses, size=self.size)
        locals_ = TARGET & ~0xFF | (TARGET + hosts) & 0xFF
        clients, servers = (locals_, remotes) if self.outbound else (remotes, locals_)
        self.ends = [(clients, self._each(client_ports)), (servers, self._each(server_ports))]
        return self

    def send(
        self, size: Values, at: Values = 0, flags: int = 0, *,
        count: Values = 1, every: Values = 1e-4, jitter: float = 0, reply: bool = False,
    ) -> None:  # fmt: skip
        """In each conversation, `count` packets from `at` on. `jitter` varies each packet's size."""
        random = self.scene.dice.random
        begin, every = self.starts + at, self._each(every)
        first = np.clip(np.ceil(-begin / every), 0, None)
        last = np.minimum(self._each(count), np.floor((self.scene.seconds - begin) / every) + 1)
        due = np.maximum(last - first, 0).astype(np.int64)
        kept = due if self.keep >= 1 else random.binomial(due, self.keep)
        which = np.repeat(np.arange(self.size), kept)
        if self.keep >= 1:
            steps = np.arange(len(which)) - np.repeat(np.cumsum(kept) - kept, kept)
        else:
            steps = random.integers(due[which])
        packets = np.zeros(len(which), PACKET)
        packets["time"] = EPOCH + ((begin[which] + (first[which] + steps) * every[which]) * SECOND).astype(
            np.int64
        )
        for side, (addresses, ports) in zip(("src", "dst"), self.ends[:: -1 if reply else 1], strict=True):
            packets[f"{side}_low"], packets[f"{side}_port"] = addresses[which], ports[which]
        sizes = self._each(size)[which]
        if jitter:
            varied = sizes * np.exp(jitter * random.standard_normal(len(which)))
            sizes = np.clip(
                varied, np.minimum(sizes, 61 if self.protocol == TCP else 30), np.maximum(sizes, MTU)
            )
        packets["length"], packets["protocol"], packets["src_flags"] = sizes, self.protocol, flags
        packets["marks"] = self.marks | np.where(sizes > (60 if self.protocol == TCP else 28), SRC_DATA, 0)
        whole = self.scene.reassembled or not np.any(sizes > MTU)
        self.parts.append(packets if whole else self._fragmented(packets))

    def stream(
        self, size: Values, rate: Values, flags: int = 0, jitter: float = 0, reply: bool = False
    ) -> None:
        self.send(size, 0, flags, count=np.inf, every=1 / rate, jitter=jitter, reply=reply)

    def _each(self, values: Values) -> np.ndarray:
        return np.full(self.size, values)

    def _fragmented(self, packets: np.ndarray) -> np.ndarray:
        random, room = self.scene.dice.random, MTU - 20
        payloads = packets["length"].astype(np.int64) - 20
        pieces = -(-payloads // room)
        which = np.repeat(np.arange(len(packets)), pieces)
        offsets = (np.arange(len(which)) - np.repeat(np.cumsum(pieces) - pieces, pieces)) * room
        out = packets.take(which)
        out["size"] = np.minimum(payloads[which] - offsets, room)
        out["length"], out["fragment_offset"] = out["size"] + 20, offsets
        out["marks"] |= np.where(offsets > 0, FRAGMENTED | ORPHAN, FRAGMENTED * (pieces[which] > 1)).astype(
            np.uint16
        )
        out["src_port"] *= offsets == 0
        out["dst_port"] *= offsets == 0
        # Sampling seldom keeps two pieces of one datagram.
        datagrams = random.integers(1 << 16, size=len(out))
        out["datagram"] = datagrams[which] if self.scene.sampling == 1 else datagrams
        return out


def in_time_order(parts: list[np.ndarray]) -> np.ndarray:
    packets = join_records(parts, PACKET)
    return packets.take(np.argsort(packets["time"], kind="stable"))
