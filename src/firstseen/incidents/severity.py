"""How severe an incident is."""

from typing import NamedTuple

from firstseen.cohorts.networks import NamedNetwork
from firstseen.flows.state import State
from firstseen.incidents.episode import SCAN
from firstseen.incidents.grouping import Group
from firstseen.incidents.totals import Totals


class Load(NamedTuple):
    pps: float
    bps: float
    held_connections: float
    request_pps: float


HIGH, MEDIUM = Load(100_000, 1e9, 10_000, 20_000), Load(1000, 1e7, 100, 200)
"""Reaching any one figure gives the severity."""
HIGH_SHARE_OF_CAPACITY, HIGH_PPS_PER_MBPS, MEDIUM_SHARE_OF_HIGH = 0.5, 100, 0.2


def _floors(network: NamedNetwork | None) -> dict[str, Load]:
    if network is None or network.capacity_mbps is None:
        return {"high": HIGH, "medium": MEDIUM}
    pps, bps = HIGH_PPS_PER_MBPS * network.capacity_mbps, HIGH_SHARE_OF_CAPACITY * network.capacity_mbps * 1e6
    return {
        "high": HIGH._replace(pps=pps, bps=bps),
        "medium": MEDIUM._replace(pps=MEDIUM_SHARE_OF_HIGH * pps, bps=MEDIUM_SHARE_OF_HIGH * bps),
    }


def severity(found: Group, totals: Totals, network: NamedNetwork | None) -> str:
    main = found.main
    if main.name == SCAN:
        return "low"
    load = Load(
        pps=max(totals.peak_pps, *(episode.joint_peaks[0] for episode in found.carriers)),
        bps=max(totals.peak_bps, *(episode.joint_peaks[1] for episode in found.carriers)),
        held_connections=main.rates["flow_seconds"].max() if main.state in (State.EMPTY, State.HELD) else 0,
        request_pps=totals.peak_pps if main.state == State.CHATTY else 0,
    )
    for name, floors in _floors(network).items():
        if any(value >= floor for value, floor in zip(load, floors, strict=True)):
            return name
    return "low"
