"""Decides the windows that need a closer look, one at a time: in order of time, and from narrow to wide."""

from collections import defaultdict
from dataclasses import dataclass
from math import isnan

import numpy as np

from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.schema import OPEN_FLOWS, PACKETS
from firstseen.cohorts.scopes import Scope, prefix_keys
from firstseen.detection import thresholds
from firstseen.detection.examination import Examination, Timeline
from firstseen.detection.findings import Findings, Reason, Standing
from firstseen.detection.tracks import Answer, Track, Tracks
from firstseen.flows.state import State

_SIGNS = (
    "excuse", "malformed", "model_alerts", "decisive", "calm", "calm_before", "surge", "over_baseline",
    "over_ceiling", "evidence", "newest_observed",
)  # fmt: skip


@dataclass(slots=True)
class _Window:
    """One window in plain numbers, which Python reads much faster than NumPy's records."""

    at: int
    """Its place in the timeline."""
    row: int
    key: int
    second: int
    scope: int
    kind: tuple[int, int, int]
    """Protocol, state and port."""
    subnet: int
    block: int
    load: list[float]
    usual: list[float]
    # The fields of _SIGNS.
    excuse: int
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


class Decider:
    def __init__(self, timeline: Timeline, tracks: Tracks, networks: NetworkMap, findings: Findings) -> None:
        self._timeline, self._tracks, self._networks, self._findings = timeline, tracks, networks, findings
        self._second: int | None = None
        self._alerting: list[_Window] = []
        self._inside: defaultdict[tuple, list[_Window]] = defaultdict(list)
        """This second's alerting windows, by the scope, prefix and kind of each cohort that holds them."""

    def decide(self, places: np.ndarray, signs: np.ndarray) -> None:
        timeline, rows = self._timeline, self._timeline.rows[places]
        counts = timeline.windows.windows.take(rows)
        columns = (
            places, rows, counts["key"], counts["second"], counts["scope"],
            counts[["protocol", "state", "port"]],
            prefix_keys(counts["target_high"], counts["target_low"], Scope.SUBNET),
            prefix_keys(counts["target_high"], counts["target_low"], Scope.BLOCK),
            timeline.windows.loads[rows], timeline.past.usual[places], *(signs[name] for name in _SIGNS),
        )  # fmt: skip
        for values in zip(*(column.tolist() for column in columns), strict=True):
            self._take(_Window(*values))

    def _reason(self, window: _Window, track: Track) -> Reason:
        """The order of precedence."""
        if window.excuse:
            return Reason(window.excuse)
        if window.malformed:
            return Reason.PACKET
        if window.scope == Scope.NETWORK:
            return self._by_network_ceiling(window)
        examination = Examination(self._timeline, window.at)
        by_ceiling = self._by_ceiling(window, track, examination) if window.over_ceiling else Reason.SMALL
        window.decisive |= by_ceiling == Reason.CEILING
        by_history = self._by_history(window, track, examination)
        if (
            window.model_alerts
            and not track.outage_flows
            and self._model_may_raise(window, track, examination)
        ):
            return Reason.MODEL
        if by_history >= Reason.PACKET:
            return by_history
        if window.over_baseline:
            return Reason.OVER_BASELINE
        if by_ceiling == Reason.CEILING:
            return by_ceiling
        if self._has_many_targets(window):
            return Reason.MANY_TARGETS
        if track.standing == Standing.CONFIRMED and _is_sustained(window, track):
            return Reason.CONTINUING
        return by_history or by_ceiling

    def _take(self, window: _Window) -> None:
        if window.second != self._second:
            self._second, self._alerting = window.second, []
            self._inside.clear()
        track, findings = self._tracks.of(window.key, window.kind[1], window.second), self._findings
        if track.standing == Standing.QUIET:
            track.calm = window.calm_before
        if track.standing < Standing.PROBABLE:
            track.had_past = not isnan(window.usual[PACKETS])
        reason = self._reason(window, track)
        alerts = reason >= Reason.PACKET
        if reason != Reason.SMALL:
            track.last_second = window.second
        if alerts:
            self._alert(window, track, reason)
        else:
            track.note_quiet(window.second, window.calm)
        findings.reasons[window.row], findings.causes[window.row] = reason, track.cause
        findings.standings[window.row] = track.standing
        series = self._timeline.past.series[window.at]
        if (alerts and track.standing >= Standing.PROBABLE) or reason == Reason.OUTAGE:
            self._timeline.history.keep_out(series, window.second)
        if alerts and _is_new_normal(window, track, reason):
            self._timeline.history.accept(series, window.second, np.array(window.load))
            self._tracks.end(window.key)

    def _by_history(self, window: _Window, track: Track, examination: Examination) -> Reason:
        # What was under way before the sensor had a past was never learned, and only seems to be new.
        if not track.had_past or not (window.surge or window.model_alerts):
            return Reason.SMALL
        if track.standing != Standing.CONFIRMED and self._is_outage(window, track, examination):
            return Reason.OUTAGE
        if not window.surge:
            return Reason.SMALL
        if track.is_due("surge", window.second, window.load[PACKETS]):
            reason, signature = examination.explain_surge()
            track.answers["surge"] = Answer(window.second, window.load[PACKETS], reason)
            track.signature = signature or track.signature
            early = track.is_young(window.second) and track.standing != Standing.CONFIRMED
            track.may_be_reconnecting = early and bool(signature) and examination.each_sender_connects_once()
        return track.answers["surge"].reason

    def _is_outage(self, window: _Window, track: Track, examination: Examination) -> bool:
        if self._timeline.windows.windows["flows"][window.row] > thresholds.SURGE * track.outage_flows:
            usual_flows = examination.usual_flows_if_outage()
            # It takes some seconds to see whether the service's other traffic stops.
            window.decisive &= not usual_flows
            track.outage_flows = usual_flows if usual_flows and examination.service_has_failed() else 0
        if track.outage_flows:
            track.standing = min(track.standing, Standing.SUSPECTED)
        return track.outage_flows > 0

    @staticmethod
    def _by_ceiling(window: _Window, track: Track, examination: Examination) -> Reason:
        if track.is_due("ceiling", window.second, window.load[PACKETS]):
            if examination.is_asked_for():
                reason = Reason.TRANSFER
            elif window.scope != Scope.ADDRESS and not examination.is_spread():
                reason = Reason.FEW_TARGETS
            else:
                reason = Reason.CEILING
            track.answers["ceiling"] = Answer(window.second, window.load[PACKETS], reason)
        return track.answers["ceiling"].reason

    @staticmethod
    def _model_may_raise(window: _Window, track: Track, examination: Examination) -> bool:
        """The model sees one cohort, and cannot know whether it is only the fringe of healthy traffic."""
        if examination.is_group_stream() or examination.is_sampled_transfer():
            return False
        if window.scope == Scope.ADDRESS:
            may_be_visitors = track.had_past and window.kind[1] == State.EMPTY
            return not (may_be_visitors and examination.are_slow_visitors())
        if track.is_due("model", window.second, window.load[PACKETS]):
            # The acknowledgements to many servers add up to what looks like a flood.
            may = not examination.is_midstream()
            if may and window.scope == Scope.BLOCK:
                large = window.load[PACKETS] >= thresholds.SURGE_FLOORS[PACKETS]
                may = large and examination.stands_out() and examination.is_spread()
            reason = Reason.MODEL if may else Reason.HEALTHY
            track.answers["model"] = Answer(window.second, window.load[PACKETS], reason)
        return track.answers["model"].reason == Reason.MODEL

    def _by_network_ceiling(self, window: _Window) -> Reason:
        """Attacks that have incidents of their own do not raise a second one for their network."""
        windows = self._timeline.windows

        def network_of(it: _Window) -> int:
            return int(self._networks.numbers(windows.latest_flows(it.row, 1, by_packets=False)[0][:1])[0])

        def newest_load(it: _Window) -> np.ndarray:
            cell = windows.cells.cells[windows.ends[it.row] - 1]
            return np.array([cell["packets"], 8 * cell["bytes"]])

        number, attacks_by_scope = network_of(window), np.zeros((len(Scope), 2))
        for attack in self._alerting:
            if attack.scope != Scope.NETWORK and network_of(attack) == number:
                attacks_by_scope[attack.scope] += newest_load(attack)
        rest = newest_load(window) - attacks_by_scope.max(axis=0)
        over = number != NO_NETWORK and np.any(rest > self._networks.ceilings[number])
        return Reason.NETWORK_CEILING if over else Reason.FEW_TARGETS

    def _narrower_alerts(self, window: _Window) -> tuple[list[_Window], int]:
        """The alerting windows inside a prefix's, and in how many addresses or subnets they are."""
        if window.scope == Scope.SUBNET:
            inside = self._inside.get((Scope.SUBNET, window.subnet, window.kind), [])
            return inside, len(inside)
        if window.scope == Scope.BLOCK:
            inside = self._inside.get((Scope.BLOCK, window.block, window.kind), [])
            return inside, len({it.subnet for it in inside})
        return [], 0

    def _has_many_targets(self, window: _Window) -> bool:
        inside, places = self._narrower_alerts(window)
        return places > thresholds.FEW_TARGETS or sum(it.scope == Scope.SUBNET for it in inside) > 1

    def _alert(self, window: _Window, track: Track, reason: Reason) -> None:
        inside, places = self._narrower_alerts(window)
        if reason == Reason.MANY_TARGETS or places > thresholds.FEW_TARGETS:
            narrower = (self._tracks.of(it.key, it.kind[1], it.second) for it in inside)
            leader = max(narrower, key=lambda it: it.standing)
            window.decisive |= leader.standing == Standing.CONFIRMED
            if track.standing != Standing.CONFIRMED:
                track.cause = leader.cause
        if places > thresholds.FEW_TARGETS:
            self._findings.in_carpet[[it.row for it in inside]] = True
        answer = track.answers.get("surge")
        has_signature = window.surge and answer is not None and answer.reason >= Reason.PACKET
        track.note_load(window.second, window.load, window.evidence, window.newest_observed)
        # A flood of connections moves from state to state, and its alerts move with it.
        if has_signature and track.standing != Standing.CONFIRMED:
            service = self._timeline.entries[window.at][["high", "low", "scope", "protocol", "port"]].tolist()
            track.surges = max(track.surges, self._tracks.surges_before(service, window.second))
        track.note_alert(window.second, reason, window.decisive, has_signature)
        self._findings.signatures[window.row] = track.signature
        self._alerting.append(window)
        if window.scope == Scope.ADDRESS:
            self._inside[Scope.SUBNET, window.subnet, window.kind].append(window)
        if window.scope <= Scope.SUBNET:
            self._inside[Scope.BLOCK, window.block, window.kind].append(window)


def _is_sustained(window: _Window, track: Track) -> bool:
    share = thresholds.SUSTAINED_SHARE if track.had_past else thresholds.SUSTAINED_SHARE_WITHOUT_PAST
    # Connections that are held open send next to nothing.
    measure = OPEN_FLOWS if window.load[OPEN_FLOWS] > window.load[PACKETS] else PACKETS
    is_usual = window.load[measure] <= thresholds.HEADROOM * window.usual[measure]
    return window.load[measure] >= share * track.peak[measure] and not is_usual


def _is_new_normal(window: _Window, track: Track, reason: Reason) -> bool:
    by_history_alone = track.cause == Reason.SIGNATURE and reason in (Reason.SIGNATURE, Reason.CONTINUING)
    steady = window.load[PACKETS] >= thresholds.STEADY_SHARE * track.peak[PACKETS]
    if track.standing != Standing.CONFIRMED or window.over_ceiling or not (by_history_alone and steady):
        track.steady_since = window.second
    return window.second - track.steady_since >= thresholds.NEW_NORMAL_SECONDS
