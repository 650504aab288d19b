"""What an analyst has said about one network, as opposed to what the model knows of attacks."""

from dataclasses import dataclass, field

import numpy as np

from firstseen.cohorts.schema import packet_rate
from firstseen.flows.addresses import Network
from firstseen.incidents.incident import Vector

HEADROOM = 2
"""What an analyst has called benign, or a baseline has seen, stays quiet up to this multiple."""


@dataclass(frozen=True)
class Exemption:
    """Traffic to an address or a prefix that is benign, up to a rate."""

    target: str
    protocol: int | None = None
    """None is every protocol."""
    state: str | None = None
    """None is every state."""
    port: int | None = None
    """With a state, None is the cohort that shares no port. Without one, it is every port."""
    port_is_source: bool = False
    max_pps: float | None = None
    """None is any rate."""
    expires: int | None = None
    """Microseconds since 1970. It covers only traffic from before then."""


@dataclass(frozen=True)
class UsualLoad:
    """A row of the baseline: the busiest ten seconds of one cohort."""

    target: str
    protocol: int
    state: str
    port: int | None
    port_is_source: bool
    packets_per_second: float
    flows_per_second: float


@dataclass(frozen=True)
class NamedNetwork:
    """A customer or a site. An address belongs to the network with the longest prefix that holds it."""

    name: str
    prefixes: tuple[Network, ...]
    capacity_mbps: float | None = None
    ceiling_mbps: float | None = None
    ceiling_pps: float | None = None
    trusted_senders: tuple[Network, ...] = ()


@dataclass(frozen=True)
class LocalKnowledge:
    own: list[Network] = field(default_factory=list)
    exemptions: list[Exemption] = field(default_factory=list)
    baseline: list[UsualLoad] = field(default_factory=list)
    networks: list[NamedNetwork] = field(default_factory=list)


def exemptions_for(vectors: list[Vector], target: str) -> list[Exemption]:
    return [
        Exemption(
            target, one.protocol, one.state, one.port, one.port_is_source,
            HEADROOM * max(float(np.max(packet_rate(one.windows))), one.peak_pps),
        )
        for one in vectors
    ]  # fmt: skip
