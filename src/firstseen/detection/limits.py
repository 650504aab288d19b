"""The local exceptions and baseline, as limits that many windows can be held against at once."""

from collections import defaultdict
from collections.abc import Iterable
from ipaddress import ip_network

import numpy as np

from firstseen.cohorts.floors import MIN_OBSERVED, floor_multiple
from firstseen.cohorts.schema import WINDOW_SECONDS, join_port, packet_rate
from firstseen.detection.local import HEADROOM, Exemption, LocalKnowledge, UsualLoad
from firstseen.flows.addresses import prefix_low, to_halves
from firstseen.flows.state import STATE_NAMES, State

SURGE = 5
"""Times the busiest ten seconds of the baseline, so that ten times a noisy usual load is caught."""
SURGE_FLOWS = 200
"""Ordinary flows in ten seconds. Fewer are a backup or a download, however fast."""

UNASKED_FLOWS, UNASKED_PACKETS = 8, 100

Cohort = tuple[int, int, bool, int, int, int]
"""The target's two halves, whether it is a prefix, protocol, state and port."""
_FIELDS = ["target_high", "target_low", "whole_prefix", "protocol", "state", "port"]
_OF_CONNECTIONS = (State.STRAY_ACK, State.EMPTY, State.HELD, State.CHATTY)
_ANY = np.zeros(2)


def cohorts_of(windows: np.ndarray) -> tuple[list[Cohort], np.ndarray]:
    """The distinct cohorts, and which of them each window is of."""
    _, firsts, inverse = np.unique(windows["key"], return_index=True, return_inverse=True)
    return windows[_FIELDS][firsts].tolist(), inverse


def _cohort(entry: Exemption | UsualLoad) -> Cohort:
    target = ip_network(entry.target)
    port = join_port(entry.port, entry.port_is_source)
    state = STATE_NAMES.index(entry.state)
    return (*to_halves(target.network_address), target.num_addresses > 1, entry.protocol or 0, state, port)


def _largest(pairs: Iterable[tuple[tuple, object]]) -> dict[tuple, np.ndarray]:
    largest: defaultdict[tuple, np.ndarray] = defaultdict(lambda: _ANY)
    for key, value in pairs:
        largest[key] = np.maximum(largest[key], np.asarray(value))
    return dict(largest)


class Limits:
    def __init__(self, local: LocalKnowledge) -> None:
        self._exempt = _largest((_cohort(entry), entry.max_pps) for entry in local.exemptions)
        loads = [(_cohort(load), (load.packets_per_second, load.flows_per_second)) for load in local.baseline]
        self._usual = _largest(loads)
        self._usual_by_state = _largest((cohort[:5], load) for cohort, load in loads)
        self._targets = {cohort[:3] for cohort in self._usual}

    def excused(self, windows: np.ndarray) -> np.ndarray:
        """Which windows an exception or the baseline vouches for."""
        if not (self._exempt or self._usual) or not len(windows):
            return np.zeros(len(windows), bool)
        cohorts, which = cohorts_of(windows)
        exempt = np.array([self._exempt_rate(cohort) for cohort in cohorts])[which]
        usual = np.array([self._usual.get(cohort, (-1, -1)) for cohort in cohorts])[which]
        return (packet_rate(windows) <= exempt) | np.all(_load(windows) <= HEADROOM * usual, axis=1)

    def surges(self, windows: np.ndarray) -> np.ndarray:
        """For each window that is a substantial surge at a known target, the usual packets/s. Else NaN."""
        usual_pps = np.full(len(windows), np.nan)
        if not self._usual:
            return usual_pps
        ordinary = windows["state"] == State.ESTABLISHED
        many = (windows["flows"] >= SURGE_FLOWS) & (windows["observed"] >= MIN_OBSERVED)
        # Datagrams that nobody asked for are suspect well below the floor, where there were none before.
        unasked = (windows["state"] == State.UNANSWERED) & (windows["flows"] >= UNASKED_FLOWS)
        over_floor = (floor_multiple(windows) >= 1) | unasked & (windows["observed"] >= UNASKED_PACKETS)
        rows = np.flatnonzero(np.where(ordinary, many, over_floor))
        if len(rows):
            cohorts, which = cohorts_of(windows[rows])
            usual = np.array([self._usual_kind(cohort) for cohort in cohorts])[which]
            over = _load(windows[rows]) >= SURGE * usual
            usual_pps[rows] = np.where(over[:, 1] | (over[:, 0] & ~ordinary[rows]), usual[:, 0], np.nan)
        return usual_pps

    def _exempt_rate(self, cohort: Cohort) -> float:
        high, low, _, *kind = cohort
        around = (high, prefix_low.py_func(high, low), True, *kind)  # type: ignore[attr-defined]
        return max(float(self._exempt[key][0]) if key in self._exempt else -1 for key in (cohort, around))

    def _usual_kind(self, cohort: Cohort) -> np.ndarray:
        if cohort[:3] not in self._targets or cohort[2]:
            return np.full(2, np.inf)
        # Connections move between these states by chance, so they share one usual load.
        states = (cohort[4], State.ESTABLISHED) if cohort[4] in _OF_CONNECTIONS else (cohort[4],)
        return np.max([self._usual_by_state.get((*cohort[:4], state), _ANY) for state in states], axis=0)


def _load(windows: np.ndarray) -> np.ndarray:
    return np.column_stack([windows["packets"], windows["flows"]]) / WINDOW_SECONDS
