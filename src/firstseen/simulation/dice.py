"""The random choices that scenarios are made of."""

from typing import Any

import numpy as np

from firstseen.flows.addresses import MAPPED_IPV4

_HOSTILE = 1 << 31
"""Attackers come from the upper half of the address space, so that their flows can be labelled."""


def is_hostile(addresses: np.ndarray) -> np.ndarray:
    return addresses & _HOSTILE != 0


class Dice:
    def __init__(self, seed: int | tuple[int, ...]) -> None:
        self.random = np.random.default_rng(seed)

    def between(self, low: float, high: float) -> float:
        """Evenly over the powers of ten."""
        return float(self.each_between(low, high, 1)[0])

    def each_between(self, low: float, high: float, count: int) -> np.ndarray:
        return np.exp(self.random.uniform(np.log(low), np.log(high), count))

    def strength(self, weakest: float, strongest: float) -> float:
        """An attack's rate or size. Half are of the weakest, where healthy traffic is nearest."""
        return self.between(weakest, self.pick(min(50 * weakest, strongest), strongest))

    def whole(self, low: float, high: float) -> int:
        return int(self.between(low, high + 1))

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def some(self, share: float, count: int) -> np.ndarray:
        return self.random.random(count) < share

    def pick(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def mixture(self, options: tuple, count: int) -> np.ndarray:
        """Draws from the options in proportions that are themselves random, and often lopsided."""
        return self.random.choice(options, count, p=self.random.dirichlet(np.full(len(options), 0.5)))

    def senders(
        self, count: int, pool: float, hostile: bool = False, networks: float | None = None
    ) -> np.ndarray:
        """Addresses from a pool of hosts, some busier than others, in at most so many /24s."""
        skew = self.pick(1, 1, 1.5, 3)
        hosts = (self.random.random(count) ** skew * int(pool)).astype(np.int64)
        network = hosts if networks is None else hosts % max(int(networks), 1)
        salt = self.random.integers(1 << 20)
        network = (11 << 16) + (network * 2654435761 + salt) % (85 << 16)
        host = 1 + (hosts // (max(int(networks), 1) if networks else 1) + salt) % 254
        return MAPPED_IPV4 | _HOSTILE * hostile | network << 8 | host

    def client_ports(self, count: int) -> np.ndarray:
        """The ranges of Linux, of Windows and Apple, and of address translators."""
        ranges = (32768, 49152, 1024)
        low = self.mixture(ranges, count) if self.chance(0.7) else np.full(count, self.pick(*ranges))
        return self.random.integers(low, np.where(low == 32768, 61000, 65536))

    def forged_ports(self, count: int) -> np.ndarray:
        style = self.pick("any", "high", "client", "client", "client", "counting")
        if style == "counting":
            return (self.whole(1024, 60000) + np.arange(count)) % 65536
        return (
            self.client_ports(count)
            if style == "client"
            else self.random.integers(1024 * (style == "high"), 65536, count)
        )

    def other_protocol(self) -> int:
        """Any number stands for GRE, ESP and the rest, so that none comes to mean healthy or hostile."""
        return int(self.random.integers(59, 256))

    def users(self, count: int, pool: float) -> np.ndarray:
        """Healthy senders, from anywhere or from the few networks of one organisation."""
        return self.senders(count, pool, networks=self.pick(None, None, None, self.whole(1, 64)))

    def service_port(self) -> int:
        """Never 500 or 4500: ISAKMP stays a real unknown."""
        port = self.pick(self.whole(20, 1023), self.whole(1024, 32767), self.whole(32768, 65535))
        return port + 1 if port in (500, 4500) else port
