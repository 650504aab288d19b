"""What an analyst has said about one network, as opposed to what the model knows of attacks."""

from dataclasses import dataclass, field

from firstseen.flows.addresses import Network


@dataclass(frozen=True)
class Exemption:
    """One vector at one target that is benign, up to a rate."""

    target: str
    protocol: int
    state: str
    port: int | None
    port_is_source: bool
    max_pps: float


@dataclass(frozen=True)
class UsualLoad:
    """A row of the baseline: the busiest ten seconds of one cohort, or of a whole target."""

    target: str
    protocol: int
    state: str
    port: int | None
    port_is_source: bool
    packets_per_second: float
    flows_per_second: float


@dataclass(frozen=True)
class LocalKnowledge:
    own: list[Network] = field(default_factory=list)
    exemptions: list[Exemption] = field(default_factory=list)
    baseline: list[UsualLoad] = field(default_factory=list)
