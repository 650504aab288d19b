"""Learns each target's usual load from recorded traffic."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from ipaddress import ip_network

import numpy as np

from firstseen.cohorts.schema import WINDOW, WINDOW_SECONDS, split_port
from firstseen.cohorts.scopes import Scope, prefix_around, target_of
from firstseen.detection.local import UsualLoad
from firstseen.flows.addresses import network_text, to_address
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.flows.state import STATE_NAMES, State
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline, run
from firstseen.rows import UNKNOWN

MAX_LOADS = 50_000
MIN_PACKETS = 10
"""A target whose busiest ten seconds are smaller than this keeps the defaults."""
MAX_CLIENTS, MIN_REPLIES = 5000, 100
_MAX_PEAKS = 8 * MAX_LOADS


class _Peaks:
    """Each cohort's busiest window in each stretch of time, so that an attack's stretches can be left out."""

    def __init__(self) -> None:
        self.stretch_seconds = WINDOW_SECONDS
        self.first_second, self.last_second = np.inf, -np.inf
        self._parts = [np.zeros(0, WINDOW)]

    def add(self, windows: np.ndarray) -> None:
        self.first_second = windows["second"].astype(float).min(initial=self.first_second)
        self.last_second = windows["second"].astype(float).max(initial=self.last_second)
        large = windows["observed"] + windows["flows"] >= MIN_PACKETS
        self._parts.append(self._busiest(windows[large & (windows["scope"] != Scope.NETWORK)]))
        if sum(map(len, self._parts)) > _MAX_PEAKS:
            self.stretch_seconds *= 2
            peaks = self.windows()
            self._parts = [peaks[np.sort(np.argsort(-peaks["packets"])[: _MAX_PEAKS // 2])]]

    def windows(self) -> np.ndarray:
        return self._busiest(np.concatenate(self._parts))

    def _busiest(self, windows: np.ndarray) -> np.ndarray:
        stretches = windows["second"] // self.stretch_seconds
        order = np.lexsort((-windows["packets"], stretches, windows["key"]))
        changes = (np.diff(windows["key"][order], prepend=0) != 0) | (
            np.diff(stretches[order], prepend=-1) != 0
        )
        peaks = windows[order[changes]]
        if len(peaks):
            peaks["flows"] = np.maximum.reduceat(windows["flows"][order], np.flatnonzero(changes))
        return peaks


class _Clients:
    """Hosts that only ever ask. They have no cohort of their own, yet can be attacked like any other."""

    def __init__(self) -> None:
        self._replies: Counter[tuple[int, int, int]] = Counter()

    def noting(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        for batch in batches:
            flows = batch.flows[batch.flows["state"] == State.ESTABLISHED]
            hosts = np.column_stack([flows["src_high"], flows["src_low"], flows["protocol"]])
            _, firsts, which = np.unique(
                hosts @ np.array([31, 257, 1]), return_index=True, return_inverse=True
            )
            replies = np.bincount(which, flows["dst_packets"])
            busiest = np.argsort(-replies)[:MAX_CLIENTS]
            self._replies.update(
                dict(zip(map(tuple, hosts[firsts[busiest]].tolist()), replies[busiest], strict=True))
            )
            if len(self._replies) > 4 * MAX_CLIENTS:
                self._replies = Counter(dict(self._replies.most_common(2 * MAX_CLIENTS)))
            yield batch

    def loads(self, seconds: float) -> list[UsualLoad]:
        return [
            UsualLoad(
                str(to_address(high, low)), protocol, "established", None, False, float(replies / seconds), 0
            )
            for (high, low, protocol), replies in self._replies.most_common(MAX_CLIENTS)
            if replies >= MIN_REPLIES
        ]


def _outside(windows: np.ndarray, attacks: list[Incident], margin: int) -> np.ndarray:
    """The windows that no attack touches. An attack distorts all of its target's traffic."""
    kept = np.ones(len(windows), bool)
    places, which = np.unique(windows[["target_high", "target_low", "scope"]], return_inverse=True)
    networks = [prefix_around(*place) for place in places.tolist()]
    for target in {attack.target for attack in attacks}:
        attacked = ip_network(target)
        hit = np.array([network.overlaps(attacked) for network in networks], bool)[which]
        for attack in (attack for attack in attacks if attack.target == target):
            start, end = attack.start.timestamp() - margin, attack.end.timestamp() + margin
            kept &= ~(hit & (windows["last"] >= start * SECOND) & (windows["first"] <= end * SECOND))
    return windows[kept]


def learn_baseline(
    batches: Iterable[FlowBatch], pipeline: Pipeline
) -> tuple[list[UsualLoad], list[Incident]]:
    """The usual loads, and the incidents met. The traffic of named attacks is left out of the loads."""
    peaks, clients = _Peaks(), _Clients()
    pipeline.observe(lambda findings: peaks.add(findings.windows.windows))
    incidents = run(pipeline, clients.noting(batches))
    attacks = [incident for incident in incidents if incident.attack != UNKNOWN]
    windows = _outside(peaks.windows(), attacks, peaks.stretch_seconds)
    recorded_seconds = max(peaks.last_second + 1 - peaks.first_second, 1)
    seconds = min(recorded_seconds, WINDOW_SECONDS)
    keys, firsts, which = np.unique(windows["key"], return_index=True, return_inverse=True)
    packets, flows = np.zeros((2, len(keys)))
    np.maximum.at(packets, which, windows["packets"] / seconds)
    np.maximum.at(flows, which, windows["flows"] / seconds)
    loads = [
        UsualLoad(
            network_text(target_of(window)),
            int(window["protocol"]), STATE_NAMES[window["state"]], *split_port(window["port"]), pps, fps,
        )
        for window, pps, fps in zip(windows[firsts], packets.tolist(), flows.tolist(), strict=True)
    ]  # fmt: skip
    return merge_loads(clients.loads(recorded_seconds), loads), incidents


def merge_loads(old: list[UsualLoad], new: list[UsualLoad]) -> list[UsualLoad]:
    """Keeps each cohort's highest load, and the busiest cohorts if there are too many."""
    merged: dict[tuple, UsualLoad] = {}
    for load in (*old, *new):
        cohort = (load.target, load.protocol, load.state, load.port, load.port_is_source)
        other = merged.get(cohort, load)
        merged[cohort] = replace(
            load,
            packets_per_second=max(load.packets_per_second, other.packets_per_second),
            flows_per_second=max(load.flows_per_second, other.flows_per_second),
        )
    return sorted(merged.values(), key=lambda load: -load.packets_per_second)[:MAX_LOADS]
