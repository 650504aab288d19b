"""Decides the windows that need a closer look, one at a time: in order of time, and from narrow to wide."""

from collections import defaultdict
from dataclasses import dataclass
from math import isnan
from operator import attrgetter

import numpy as np

from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.schema import OPEN_FLOWS, PACKETS
from firstseen.cohorts.scopes import Scope, prefix_keys
from firstseen.detection import outages, prefixes, thresholds, wanted
from firstseen.detection.examination import SensorWindows, Traffic
from firstseen.detection.findings import SAMPLED_CONNECTIONS, Findings, Reason, Standing
from firstseen.detection.surges import explain_surge
from firstseen.detection.tracks import Answer, Track, Tracks

_SIGNS = (
    "covered_by", "malformed", "model_alerts", "decisive", "calm", "calm_before", "surge", "over_baseline",
    "over_ceiling", "evidence", "newest_observed",
)  # fmt: skip
_ONLY_NOVEL = (Reason.SIGNATURE, *SAMPLED_CONNECTIONS)
"""The reasons for which nothing speaks against traffic but that it is new."""


@dataclass(slots=True)
class _Window:
    """One window in plain numbers, which Python reads much faster than NumPy's records."""

    place: int
    row: int
    key: int
    second: int
    scope: int
    protocol: int
    state: int
    port: int
    subnet: int
    block: int
    series: int
    load: list[float]
    usual: list[float]
    is_surely_hostile: bool
    """The model is sure of a kind that it knows, or the sensor can see whether the target answers."""
    # The rest are the fields of _SIGNS, which `screening.py` describes.
    covered_by: int
    malformed: bool
    model_alerts: bool
    decisive: bool
    calm: bool
    calm_before: int
    surge: bool
    over_baseline: bool
    over_ceiling: bool
    evidence: float
    newest_observed: float
    traffic: Traffic | None = None
    """Made when the window is first examined."""
    standing: Standing = Standing.QUIET
    cause: Reason = Reason.MODEL
    """Those of its track, once it has alerted."""


class Decider:
    """Decides one sensor's windows of one step, and writes the result into the findings."""

    def __init__(
        self, sensor: SensorWindows, tracks: Tracks, networks: NetworkMap, findings: Findings
    ) -> None:
        self._sensor, self._tracks, self._networks, self._findings = sensor, tracks, networks, findings
        self._second: int | None = None
        self._alerting: list[_Window] = []
        """The windows of the current second that have alerted so far."""
        self._inside_subnets: defaultdict[tuple, list[_Window]] = defaultdict(list)
        self._inside_blocks: defaultdict[tuple, list[_Window]] = defaultdict(list)
        """The same, by the prefix, protocol, state and port of the wider cohort that holds them."""

    def decide(self, places: np.ndarray, signs: np.ndarray, names_known_kind: np.ndarray) -> None:
        sensor, rows = self._sensor, self._sensor.rows[places]
        counts = sensor.windows.windows.take(rows)
        target = counts["target_high"], counts["target_low"]
        replies_visible = (counts["target_sent"] > 0) & (counts["observed"] >= counts["packets"])
        columns = (
            places,
            rows,
            *(counts[name] for name in ("key", "second", "scope", "protocol", "state", "port")),
            prefix_keys(*target, Scope.SUBNET),
            prefix_keys(*target, Scope.BLOCK),
            sensor.past.series[places],
            sensor.windows.loads[rows],
            sensor.past.usual[places],
            (signs["decisive"] & names_known_kind) | replies_visible,
            *(signs[name] for name in _SIGNS),
        )
        windows = map(_Window, *(column.tolist() for column in columns))
        findings = self._findings
        findings.reasons[rows], findings.causes[rows], findings.standings[rows] = zip(
            *map(self._decide_one, windows), strict=True
        )

    def _decide_one(self, window: _Window) -> tuple[Reason, Reason, Standing]:
        if window.second != self._second:
            self._second = window.second
            for of_last_second in (self._alerting, self._inside_subnets, self._inside_blocks):
                of_last_second.clear()
        track = self._tracks.of(window.key, window.state, window.second)
        if track.standing is Standing.QUIET:
            track.benign_verdicts = window.calm_before
        if track.standing < Standing.PROBABLE:
            track.had_past = not isnan(window.usual[PACKETS])
        reason = self._reason(window, track)
        if reason is not Reason.SMALL:
            track.last_second = window.second
        if reason.alerts:
            self._alert(window, track, reason)
            self._tell_history(window, track, reason)
        else:
            track.note_quiet(window.second, window.calm)
            if reason is Reason.OUTAGE:
                self._sensor.history.keep_out(window.series, window.second)
        window.traffic = None
        return reason, track.cause, track.standing

    def _traffic(self, window: _Window) -> Traffic:
        if window.traffic is None:
            window.traffic = Traffic(self._sensor, window.place)
        return window.traffic

    def _reason(self, window: _Window, track: Track) -> Reason:
        """The policy's order of precedence."""
        if window.covered_by:
            return Reason(window.covered_by)
        if window.malformed:
            return Reason.PACKET
        if window.scope == Scope.NETWORK:
            return self._by_network_ceiling(window)
        by_ceiling, by_history = self._by_ceiling(window, track), self._by_history(window, track)
        if window.model_alerts and not track.flows_before_outage and self._by_model(window, track).alerts:
            return Reason.MODEL
        if by_history.alerts:
            return by_history
        if window.over_baseline:
            return Reason.OVER_BASELINE
        if by_ceiling.alerts:
            return by_ceiling
        if self._has_many_targets(window):
            return Reason.MANY_TARGETS
        if track.standing is Standing.CONFIRMED and _is_sustained(window, track):
            return Reason.CONTINUING
        return by_ceiling if by_history is Reason.SMALL else by_history

    def _by_history(self, window: _Window, track: Track) -> Reason:
        # What was under way before the sensor had a past was never learned, and only seems to be new.
        if not track.had_past or not (window.surge or window.model_alerts):
            return Reason.SMALL
        is_confirmed = track.standing is Standing.CONFIRMED
        if not is_confirmed:
            if self._is_outage(window, track):
                return Reason.OUTAGE
            track.must_last = outages.are_opening_connections(self._traffic(window))
        if not window.surge:
            return Reason.SMALL
        if track.is_due("surge", window.second, window.load[PACKETS]):
            traffic = self._traffic(window)
            reason, signature = explain_surge(traffic)
            track.answers["surge"] = Answer(window.second, window.load[PACKETS], reason)
            track.signature = signature or track.signature
            if track.first_surge is None:
                track.first_surge = window.second
            is_early = not is_confirmed and track.surge_is_young(window.second)
            track.may_be_reconnecting = (
                is_early and bool(signature) and outages.each_sender_connects_once(traffic)
            )
        return track.answers["surge"].reason

    def _is_outage(self, window: _Window, track: Track) -> bool:
        """Retries pile up as an outage goes on, so one that was recognised may grow to twice the limit."""
        traffic = self._traffic(window)
        if traffic.window["flows"] > thresholds.HEADROOM * thresholds.SURGE * track.flows_before_outage:
            usual_flows = outages.usual_flows_if_retries(traffic)
            if usual_flows:  # It takes some seconds to see whether the service's other traffic stops.
                window.decisive = False
            has_failed = usual_flows and outages.service_has_failed(traffic)
            track.flows_before_outage = usual_flows if has_failed else 0
        if track.flows_before_outage:
            track.standing = min(track.standing, Standing.SUSPECTED)
        return track.flows_before_outage > 0

    def _by_ceiling(self, window: _Window, track: Track) -> Reason:
        if not window.over_ceiling:
            return Reason.SMALL
        if track.is_due("ceiling", window.second, window.load[PACKETS]):
            reason = _explain_over_ceiling(self._traffic(window))
            track.answers["ceiling"] = Answer(window.second, window.load[PACKETS], reason)
        reason = track.answers["ceiling"].reason
        if reason.alerts:
            window.decisive, track.must_last = True, False
        return reason

    def _by_model(self, window: _Window, track: Track) -> Reason:
        if track.is_due("model", window.second, window.load[PACKETS]):
            reason = Reason.MODEL if _model_may_raise(self._traffic(window)) else Reason.HEALTHY
            track.answers["model"] = Answer(window.second, window.load[PACKETS], reason)
        return track.answers["model"].reason

    def _by_network_ceiling(self, window: _Window) -> Reason:
        """Attacks that have incidents of their own do not raise a second one for their network."""
        network = self._network_of(window)
        if network == NO_NETWORK:
            return Reason.FEW_TARGETS
        attacks_by_scope = np.zeros((len(Scope), 2))
        for attack in self._alerting:
            if attack.scope != Scope.NETWORK and self._network_of(attack) == network:
                attacks_by_scope[attack.scope] += self._newest_packets_and_bits(attack)
        rest = self._newest_packets_and_bits(window) - attacks_by_scope.max(axis=0)
        is_over = np.any(rest > self._networks.ceilings[network])
        return Reason.NETWORK_CEILING if is_over else Reason.FEW_TARGETS

    def _network_of(self, window: _Window) -> int:
        flows, _ = self._sensor.windows.latest_flows(window.row, 1, by_packets=False)
        return int(self._networks.numbers(flows[:1])[0])

    def _newest_packets_and_bits(self, window: _Window) -> np.ndarray:
        windows = self._sensor.windows
        cell = windows.cells.cells[windows.ends[window.row] - 1]
        return np.array([cell["packets"], 8 * cell["bytes"]])

    def _narrower_alerts(self, window: _Window) -> tuple[list[_Window], int]:
        """The alerting windows inside a prefix's window, and in how many addresses or subnets they are."""
        vector = window.protocol, window.state, window.port
        if window.scope == Scope.SUBNET:
            inside = self._inside_subnets.get((window.subnet, vector), [])
            return inside, len(inside)
        if window.scope == Scope.BLOCK:
            inside = self._inside_blocks.get((window.block, vector), [])
            return inside, len({narrower.subnet for narrower in inside})
        return [], 0

    def _has_many_targets(self, window: _Window) -> bool:
        inside, target_count = self._narrower_alerts(window)
        whole_subnets = sum(narrower.scope == Scope.SUBNET for narrower in inside)
        return target_count > thresholds.FEW_TARGETS or whole_subnets > 1

    def _alert(self, window: _Window, track: Track, reason: Reason) -> None:
        if window.scope != Scope.ADDRESS:
            self._take_over_narrower_alerts(window, track, reason)
        by_history = window.surge and "surge" in track.answers and track.answers["surge"].reason.alerts
        if by_history and track.standing is not Standing.CONFIRMED:
            # A flood of connections moves from state to state, and its alerts move with it.
            target = self._sensor.entries[window.place][["high", "low"]].tolist()
            service = (*target, window.scope, window.protocol, window.port)
            alerts_before = self._tracks.note_history_alert(service, window.second)
            track.history_alerts = max(track.history_alerts, alerts_before)
        track.note_load(window.second, window.load, window.evidence, window.newest_observed)
        track.note_alert(window.second, reason, window.decisive, by_history)
        if track.signature:
            self._findings.signatures[window.row] = track.signature

        window.standing, window.cause = track.standing, track.cause
        self._alerting.append(window)
        vector = window.protocol, window.state, window.port
        if window.scope == Scope.ADDRESS:
            self._inside_subnets[window.subnet, vector].append(window)
        if window.scope <= Scope.SUBNET:
            self._inside_blocks[window.block, vector].append(window)

    def _take_over_narrower_alerts(self, window: _Window, track: Track, reason: Reason) -> None:
        """A prefix with many attacked targets is as certain as the most certain of them, and counts them."""
        inside, target_count = self._narrower_alerts(window)
        is_carpet = target_count > thresholds.FEW_TARGETS
        if is_carpet or reason is Reason.MANY_TARGETS:
            leader = max(inside, key=attrgetter("standing"))
            if leader.standing is Standing.CONFIRMED:
                window.decisive, track.must_last = True, False
            if track.standing is not Standing.CONFIRMED:
                track.cause = leader.cause
        if is_carpet:
            self._findings.carpet_rows[[narrower.row for narrower in inside]] = window.row

    def _tell_history(self, window: _Window, track: Track, reason: Reason) -> None:
        """History must not learn an attack, unless that has turned out to be the new normal."""
        if track.standing >= Standing.PROBABLE:
            self._sensor.history.keep_out(window.series, window.second)
        if not _may_become_normal(window, track, reason):
            track.steady_since = None
        elif track.steady_since is None:
            track.steady_since = window.second
        elif window.second - track.steady_since >= thresholds.NEW_NORMAL_SECONDS:
            self._sensor.history.accept(window.series, window.second, np.array(window.load))
            self._tracks.end(window.key)


def _explain_over_ceiling(traffic: Traffic) -> Reason:
    is_prefix = traffic.scope != Scope.ADDRESS
    if (is_prefix and not prefixes.stands_out(traffic)) or wanted.is_asked_for(traffic):
        return Reason.TRANSFER
    if is_prefix and not prefixes.is_spread(traffic):
        return Reason.FEW_TARGETS
    return Reason.CEILING


def _model_may_raise(traffic: Traffic) -> bool:
    """The model sees one cohort, and cannot know whether that is only the fringe of healthy traffic."""
    if traffic.scope == Scope.BLOCK:
        is_large = traffic.load[PACKETS] >= thresholds.SURGE_FLOORS[PACKETS]
        if not (is_large and prefixes.stands_out(traffic) and prefixes.is_spread(traffic)):
            return False
    return not wanted.is_wanted_despite_silence(traffic)


def _is_sustained(window: _Window, track: Track) -> bool:
    share = thresholds.SUSTAINED_SHARE if track.had_past else thresholds.SUSTAINED_SHARE_WITHOUT_PAST
    # Connections that are held open send next to nothing, so they are measured by their number.
    measure = OPEN_FLOWS if window.load[OPEN_FLOWS] > window.load[PACKETS] else PACKETS
    is_usual = window.load[measure] <= thresholds.HEADROOM * window.usual[measure]
    return window.load[measure] >= share * track.peak[measure] and not is_usual


def _may_become_normal(window: _Window, track: Track, reason: Reason) -> bool:
    """Whether a confirmed attack is steady, and might be a service that nothing had seen before.

    That is so if history alone raised it, or if the model did when there was no past to contradict it.
    """
    if track.standing is not Standing.CONFIRMED or window.over_ceiling:
        return False
    if window.load[PACKETS] < thresholds.STEADY_SHARE * track.peak[PACKETS]:
        return False
    if track.cause is Reason.MODEL:
        return not track.had_past and not window.is_surely_hostile
    return track.cause in _ONLY_NOVEL and (reason in _ONLY_NOVEL or reason is Reason.CONTINUING)
