"""The local exceptions and baseline, as limits that many windows can be held against at once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from ipaddress import ip_network

import numpy as np

from firstseen.cohorts.networks import NO_NETWORK, PrefixTable
from firstseen.cohorts.schema import WINDOW_SECONDS, join_port, packet_rate
from firstseen.cohorts.scopes import Scope, prefix_around
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds
from firstseen.detection.floors import floor_multiple
from firstseen.detection.local import Exemption, LocalKnowledge, UsualLoad
from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import SECOND
from firstseen.flows.state import STATE_NAMES, State

Cohort = tuple[int, int, int, int, int, int]
"""The target's two halves, its scope, protocol, state and port."""
_FIELDS = ["target_high", "target_low", "scope", "protocol", "state", "port"]
_OF_CONNECTIONS = (State.STRAY_ACK, State.EMPTY, State.HELD, State.CHATTY)
_ANY = np.zeros(2)


def cohorts_of(windows: np.ndarray) -> tuple[list[Cohort], np.ndarray]:
    """The distinct cohorts, and which of them each window is of."""
    _, firsts, inverse = np.unique(windows["key"], return_index=True, return_inverse=True)
    return windows[_FIELDS][firsts].tolist(), inverse


def _cohort(load: UsualLoad) -> Cohort:
    target = ip_network(load.target)
    halves = to_halves(target.network_address)
    scope = next((scope for scope in Scope if prefix_around(*halves, scope) == target), Scope.NETWORK)
    return (
        *halves,
        scope,
        load.protocol,
        STATE_NAMES.index(load.state),
        join_port(load.port, load.port_is_source),
    )


def _largest(pairs: Iterable[tuple[tuple, object]]) -> dict[tuple, np.ndarray]:
    largest: defaultdict[tuple, np.ndarray] = defaultdict(lambda: _ANY)
    for key, value in pairs:
        largest[key] = np.maximum(largest[key], np.asarray(value))
    return dict(largest)


class _Exceptions:
    """The exceptions that differ only in their prefix."""

    def __init__(self, alike: list[Exemption]) -> None:
        self._example = alike[0]
        self._prefixes = PrefixTable((0, ip_network(it.target), 0) for it in alike)

    def fit(self, windows: np.ndarray) -> np.ndarray:
        it, fitting = self._example, np.ones(len(windows), bool)
        if it.protocol is not None:
            fitting &= windows["protocol"] == it.protocol
        if it.state is not None:
            fitting &= windows["state"] == STATE_NAMES.index(it.state)
        if it.state is not None or it.port is not None:
            fitting &= windows["port"] == join_port(it.port, it.port_is_source)
        if it.max_pps is not None:
            fitting &= packet_rate(windows) <= it.max_pps
        return fitting if it.expires is None else fitting & (windows["second"] * SECOND < it.expires)

    def hold(self, highs: np.ndarray, lows: np.ndarray) -> np.ndarray:
        return self._prefixes.find(highs, lows) != NO_NETWORK


class Limits:
    def __init__(self, local: LocalKnowledge) -> None:
        alike = defaultdict(list)
        for exception in local.exemptions:
            alike[replace(exception, target="")].append(exception)
        self._exceptions = [_Exceptions(group) for group in alike.values()]
        loads = [(_cohort(load), (load.packets_per_second, load.flows_per_second)) for load in local.baseline]
        self._usual = _largest(loads)
        self._usual_by_state = _largest((cohort[:5], load) for cohort, load in loads)
        self.has_excuses = bool(self._exceptions or self._usual)
        self._targets = {cohort[:3] for cohort in self._usual}

    def excused(self, windows: np.ndarray) -> np.ndarray:
        """Which stored windows an exception or the baseline vouches for."""
        excused = self.in_baseline(windows)
        for exceptions in self._exceptions:
            excused |= exceptions.fit(windows) & exceptions.hold(
                windows["target_high"], windows["target_low"]
            )
        return excused

    def excepted(self, windows: Windows) -> np.ndarray:
        """An exception covers the window of a prefix if it covers the targets of most of its packets."""
        counts, excepted = windows.windows, np.zeros(len(windows), bool)
        narrow = counts["scope"] == Scope.ADDRESS
        wide = np.flatnonzero(~narrow)
        flows = windows[wide].samples()
        covered = np.zeros(flows.shape, bool)
        for exceptions in self._exceptions:
            fitting = exceptions.fit(counts)
            rows = np.flatnonzero(fitting & narrow)
            excepted[rows] |= exceptions.hold(counts["target_high"][rows], counts["target_low"][rows])
            some = flows[fitting[wide]]
            covered[fitting[wide]] |= exceptions.hold(
                some["dst_high"].ravel(), some["dst_low"].ravel()
            ).reshape(some.shape)
        packets = np.maximum(flows["src_packets"], flows["sampling"] > 0)
        excepted[wide] = 2 * (packets * covered).sum(axis=1) > packets.sum(axis=1)
        return excepted

    def in_baseline(self, windows: np.ndarray) -> np.ndarray:
        if not self._usual or not len(windows):
            return np.zeros(len(windows), bool)
        cohorts, which = cohorts_of(windows)
        usual = np.array([self._usual.get(cohort, (-1, -1)) for cohort in cohorts])[which]
        return np.all(_load(windows) <= thresholds.HEADROOM * usual, axis=1)

    def surges(self, windows: np.ndarray) -> np.ndarray:
        """For each window that is a substantial surge at a known target, the usual packets/s. Else NaN."""
        usual_pps = np.full(len(windows), np.nan)
        if not self._usual:
            return usual_pps
        ordinary = windows["state"] == State.ESTABLISHED
        many = (windows["flows"] >= thresholds.BASELINE_SURGE_FLOWS) & (
            windows["observed"] >= thresholds.MIN_OBSERVED
        )
        # Datagrams that nobody asked for are suspect well below the floor, where there were none before.
        unasked = (windows["state"] == State.UNANSWERED) & (
            windows["flows"] >= thresholds.BASELINE_UNASKED_FLOWS
        )
        over_floor = (floor_multiple(windows) >= 1) | unasked & (
            windows["observed"] >= thresholds.BASELINE_UNASKED_PACKETS
        )
        rows = np.flatnonzero(np.where(ordinary, many, over_floor))
        if len(rows):
            cohorts, which = cohorts_of(windows[rows])
            usual = np.array([self._usual_kind(cohort) for cohort in cohorts])[which]
            over = _load(windows[rows]) >= thresholds.BASELINE_SURGE * usual
            usual_pps[rows] = np.where(over[:, 1] | (over[:, 0] & ~ordinary[rows]), usual[:, 0], np.nan)
        return usual_pps

    def _usual_kind(self, cohort: Cohort) -> np.ndarray:
        if cohort[:3] not in self._targets or cohort[2]:
            return np.full(2, np.inf)
        # Connections move between these states by chance, so they share one usual load.
        states = (cohort[4], State.ESTABLISHED) if cohort[4] in _OF_CONNECTIONS else (cohort[4],)
        return np.max([self._usual_by_state.get((*cohort[:4], state), _ANY) for state in states], axis=0)


def _load(windows: np.ndarray) -> np.ndarray:
    return np.column_stack([windows["packets"], windows["flows"]]) / WINDOW_SECONDS
