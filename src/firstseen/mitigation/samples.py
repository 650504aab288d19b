"""What an incident's sample flows can be trusted to show, of the attack and of the other traffic."""

from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import SAMPLE_FLOWS, packet_rate
from firstseen.flows.schema import NO_PACKETS, NO_SIZES, SAME_SIZE, SECOND, join_records
from firstseen.flows.state import STATE_NAMES, State
from firstseen.incidents.incident import Incident, Vector

_STRAYS = 0.03
_RATE_TOLERANCE = 1.05
_MANY_RECORDS = 8


class VectorSample(NamedTuple):
    vector: Vector
    flows: np.ndarray
    """The attack's own flows."""
    signature: dict[str, list[float]]
    """The vector's, if `flows` were narrowed down to it. Otherwise empty."""
    is_even: bool
    """Whether the flows outside the sample are no heavier than those in it."""


def observed_packets(flows: np.ndarray) -> np.ndarray:
    """Those that the sensor saw each flow send, since it began."""
    return np.maximum(flows["src_packets"].astype(float) + flows["earlier_packets"], 1)


def packets_of(flows: np.ndarray) -> np.ndarray:
    return observed_packets(flows) * np.maximum(flows["sampling"], 1)


def share_of(chosen: np.ndarray, flows: np.ndarray) -> float:
    packets = packets_of(flows)
    return float(packets[chosen].sum() / max(packets.sum(), 1))


def mean_sizes(flows: np.ndarray) -> np.ndarray:
    return flows["src_bytes"] / np.maximum(flows["src_packets"], 1)


def has_one_size(flows: np.ndarray) -> np.ndarray:
    """The flows whose mean size is that of each of their packets, if only as their sensor counts bytes."""
    counted = (flows["marks"] & NO_SIZES == 0) & (flows["src_packets"] > 0)
    single = (flows["src_packets"] == 1) & (flows["earlier_packets"] == 0)
    # A mix of sizes could not give one mean in many records whose counts have no common factor.
    agree = (
        len(flows) >= _MANY_RECORDS
        and np.all(flows["marks"] & NO_PACKETS)
        and np.ptp(mean_sizes(flows)) == 0
        and np.gcd.reduce(flows["src_packets"]) == 1
    )
    return counted & (single | (flows["marks"] & SAME_SIZE != 0) | agree)


def total_packets(vector: Vector) -> float:
    """An estimate, to weigh vectors against each other."""
    windows = vector.windows
    if not len(windows):
        return max(vector.peak_pps, 1)
    seconds = max((windows["last"].max() - windows["first"].min()) / SECOND, 0.05)
    return max(float(packet_rate(windows).mean() * seconds), 1)


def _is_even(vector: Vector) -> bool:
    """The sample is drawn by flow, so it may miss one flow that carries much. The windows count them all."""
    flows, windows = vector.sample, vector.windows
    if len(flows) < SAMPLE_FLOWS or not windows["flow_seconds"].sum():
        return True
    rates = observed_packets(flows) / np.maximum(flows["age"] - 1, 1)
    true_rate = windows["packets"].sum() / windows["flow_seconds"].sum()
    return bool(true_rate <= _RATE_TOLERANCE * max(rates.mean(), 1))


def _fits(flows: np.ndarray, signature: dict[str, list[float]]) -> np.ndarray:
    values = {"src_port": flows["src_port"], "dst_port": flows["dst_port"], "packet_size": mean_sizes(flows)}
    fits = np.ones(len(flows), bool)
    for trait in values.keys() & signature.keys():
        least, greatest = signature[trait]
        fits &= (values[trait] >= least) & (values[trait] <= greatest)
    return fits


def _at_other_sensors(vector: Vector, flows: np.ndarray) -> np.ndarray:
    """A part of an attack may enter through another router, and be too small there to be judged."""
    state = STATE_NAMES.index(vector.state) if vector.state in STATE_NAMES else -1
    alike = (flows["protocol"] == vector.protocol) & (flows["state"] == state) & (state != State.ESTABLISHED)
    port = flows["src_port" if vector.port_is_source or state == State.ICMP else "dst_port"]
    same_port = True if vector.port is None else port == vector.port
    return alike & same_port & ~np.isin(flows["sensor"], vector.sample["sensor"])


def split_samples(incident: Incident) -> tuple[list[VectorSample], np.ndarray]:
    """Each vector's attack flows, and the target's other flows.

    A cohort may hold the target's own users too. They are the flows outside its signature, provided that
    the usual load can account for that many.
    """
    samples, others, users = [], incident.bystanders, []
    for vector in incident.vectors:
        elsewhere = _at_other_sensors(vector, others)
        flows, others = join_records([vector.sample, others[elsewhere]]), others[~elsewhere]
        fits, signature = _fits(flows, vector.signature), {}
        usual_share = (incident.usual_pps or 0) / max(vector.peak_pps, 1)
        if len(flows) and share_of(~fits, flows) <= min(_STRAYS + 2 * usual_share, 0.5):
            users.append(flows[~fits])
            flows, signature = flows[fits], vector.signature
        samples.append(VectorSample(vector, flows, signature, _is_even(vector)))
    return samples, join_records([others, *users])
