"""The one policy. Of each window it asks: is this new here, is it an attack, and what kind?

The model, history and the ceilings can each raise an alert. `_Round.reason` puts them in order.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.networks import NO_NETWORK, NetworkMap
from firstseen.cohorts.schema import ANY_PORT, MEASURES, OPEN_FLOWS, PACKETS, WINDOW_SECONDS
from firstseen.cohorts.scopes import Scope, prefix_keys
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds
from firstseen.detection.examination import Examination, Timeline
from firstseen.detection.findings import Findings, Reason, Standing
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.detection.screening import CalmVerdicts, compare, screen
from firstseen.detection.tracks import Answer, Track
from firstseen.detection.verdicts import judge, name_attacks, names_of
from firstseen.flows.state import MALFORMED, State
from firstseen.history.history import History
from firstseen.history.sensor import SensorHistory, to_entries
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN

MAX_TRACKS = 1 << 17
_SECOND_OPINION, _NO_OPINION = 0.1, 1e-4
"""Votes on an incident's name. The model's own alerts count 1."""


class Assessment(NamedTuple):
    """All that can be worked out from a step's windows alone."""

    verdicts: np.ndarray
    entries: np.ndarray


def assess(windows: Windows, detector: Detector | None) -> Assessment:
    return Assessment(judge(windows, detector), to_entries(windows))


_last_compiled: list[tuple[LocalKnowledge, Limits, NetworkMap]] = []


def _compiled(local: LocalKnowledge) -> tuple[Limits, NetworkMap]:
    """A watch gives the same knowledge to a pipeline for each sensor, and it may name thousands of
    networks."""
    known = next((it for it in _last_compiled if it[0] is local), None)
    _last_compiled[:] = [known := known or (local, Limits(local), NetworkMap(local.networks))]
    return known[1:]


class Policy:
    def __init__(
        self, detector: Detector, sensors: Sequence[str], local: LocalKnowledge, history: History | None
    ) -> None:
        """`sensors` are the names, by number. With no `history`, only an explicit baseline is a past."""
        self.detector, self.history, self._sensors = detector, history, sensors
        self.learning = True
        """If not, history is asked but never taught, because another pipeline does that."""
        self.ask_model = True
        """If not, the model only names what the rest raises. The scorecard shows what that is worth."""
        self._tracks: defaultdict[int, dict[int, Track]] = defaultdict(dict)
        self._calm = CalmVerdicts()
        self.learn_local(local)

    def learn_local(self, local: LocalKnowledge) -> None:
        self.local, self.limits, self.networks = local, *_compiled(local)

    def forget_attacks(self) -> None:
        self._tracks.clear()

    def decide(self, windows: Windows, assessment: Assessment | None = None) -> Findings:
        """A worker may have made the `assessment` already."""
        verdicts, entries = assessment or assess(windows, self.detector if self.ask_model else None)
        count, names = len(windows), names_of(self.detector)
        signs = screen(windows, verdicts, self.limits, self._calm)
        findings = Findings(
            windows,
            reasons=np.zeros(count, np.uint8),
            standings=np.zeros(count, np.uint8),
            causes=np.zeros(count, np.uint8),
            judged=verdicts["judged"] | verdicts["malformed"],
            in_carpet=np.zeros(count, bool),
            names=names[verdicts["name"]],
            votes=np.ones(count, np.float32),
            nearest=names[verdicts["nearest"]],
            novelty=verdicts["novelty"],
            usual=np.full((count, len(MEASURES)), np.nan),
            signatures=np.full(count, None),
        )
        counts = windows.windows
        order = np.lexsort((counts["whole_prefix"], counts["second"], counts["sensor"]))
        for rows in np.split(order, np.flatnonzero(np.diff(counts["sensor"][order])) + 1) if count else ():
            self._follow_sensor(findings, rows, signs.take(rows), entries.take(rows))
        if count and counts["sensor"].min() != counts["sensor"].max():
            _join_other_sensors(findings)
        self._name(findings, verdicts)
        return findings

    def _follow_sensor(
        self, findings: Findings, rows: np.ndarray, signs: np.ndarray, entries: np.ndarray
    ) -> None:
        windows = findings.windows[rows]
        sensor, keys = int(windows.windows["sensor"][0]), windows.windows["key"].copy()
        tracks = self._tracks[sensor]
        followed = np.isin(keys, np.concatenate([keys[signs["may_alert"]], np.fromiter(tracks, np.int64)]))
        blocks = prefix_keys(entries["high"], entries["low"], Scope.BLOCK)
        if self.history is None:
            history = SensorHistory()
        else:
            history = self.history.of(self._sensors[sensor], windows.watched_since[sensor], self.learning)
        if self.history is not None and self.learning:
            past, stretches = history.follow(entries, followed)
        else:
            past, stretches = history.look_up(entries), iter([slice(0, len(entries))])
        round_ = _Round(
            self, Timeline(windows, entries, past.usual, history), past.series, tracks, findings, rows
        )
        for stretch in stretches:
            at = stretch.start + np.flatnonzero(followed[stretch])
            if not len(at):
                continue
            signs[at] = compare(signs[at], windows.loads[at], past.usual[at], past.unseen_pps[at])
            alerts = at[signs["alerts"][at]]
            if len(alerts) or tracks:
                # A prefix may alert for what its addresses receive, so it is looked at whenever one of them
                # is.
                around = (entries["scope"][at] != Scope.ADDRESS) & np.isin(blocks[at], blocks[alerts])
                active = np.concatenate([keys[alerts], keys[at[around]], np.fromiter(tracks, np.int64)])
                round_.run(at[np.isin(keys[at], active)], signs)
                _forget(tracks, int(entries["second"][stretch.stop - 1]))
        has_past = np.isfinite(past.usual[:, PACKETS])
        findings.judged[rows] |= has_past & signs["over_floors"].any(axis=1)
        from_baseline = np.isfinite(signs["baseline_pps"]) & ~has_past
        past.usual[from_baseline, PACKETS] = signs["baseline_pps"][from_baseline]
        findings.usual[rows] = past.usual
        plain = findings.reasons[rows] == Reason.SMALL
        quiet = np.where(signs["is_usual"], Reason.USUAL, Reason.HEALTHY) * findings.judged[rows]
        findings.reasons[rows[plain]] = np.where(signs["excuse"] > 0, signs["excuse"], quiet)[plain]

    def _name(self, findings: Findings, verdicts: np.ndarray) -> None:
        alerting, counts = findings.alerting, findings.windows.windows
        findings.names[~alerting] = BENIGN
        malformed = np.flatnonzero(findings.reasons == Reason.PACKET)
        findings.names[malformed] = findings.nearest[malformed] = [
            MALFORMED[it] for it in counts["state"][malformed]
        ]
        unnamed = np.flatnonzero(alerting & (findings.names == BENIGN))
        if len(unnamed):
            names, findings.nearest[unnamed] = name_attacks(findings.windows, unnamed, self.detector)
            findings.names[unnamed] = names
            findings.votes[unnamed] = np.where(names == UNKNOWN, _NO_OPINION, _SECOND_OPINION)


def _join_other_sensors(findings: Findings) -> None:
    """An attack that enters through several routers may be over a floor at only one of them."""
    counts = findings.windows.windows
    confirmed = findings.alerting & (findings.standings >= Standing.PROBABLE) & ~findings.in_carpet
    confirmed = np.flatnonzero(confirmed & (counts["state"] != State.ESTABLISHED))
    unexplained = (findings.reasons <= Reason.HEALTHY) & np.isin(
        counts["target_low"], counts["target_low"][confirmed]
    )
    identity = ["second", "target_high", "target_low", "whole_prefix", "protocol", "state"]
    leaders = dict(zip(counts[confirmed][identity].tolist(), confirmed.tolist(), strict=True))
    rows = np.flatnonzero(
        unexplained & ~np.all(findings.windows.loads <= thresholds.HEADROOM * findings.usual, axis=1)
    )
    for row, cohort in zip(rows.tolist(), counts[rows][identity].tolist(), strict=True):
        leader = leaders.get(cohort)
        if leader is None or counts["sensor"][row] == counts["sensor"][leader]:
            continue
        if counts["port"][row] in (ANY_PORT, counts["port"][leader]):
            findings.reasons[row] = Reason.AT_ANOTHER_SENSOR
            for column in (findings.standings, findings.causes, findings.names, findings.nearest):
                column[row] = column[leader]


def _forget(tracks: dict[int, Track], second: int) -> None:
    over = [
        key
        for key, track in tracks.items()
        if (track.is_over(second) and track.last_second < second) or track.is_blank
    ]
    if len(tracks) - len(over) > MAX_TRACKS:
        over = sorted(tracks, key=lambda key: (tracks[key].standing, tracks[key].last_second))[
            : -MAX_TRACKS // 2
        ]
    for key in over:
        del tracks[key]


@dataclass(slots=True)
class _Window:
    """The plain numbers of one window, which Python reads faster than NumPy's records."""

    row: int
    key: int
    second: int
    scope: int
    kind: tuple[int, int, int]
    """Protocol, state and port."""
    prefixes: tuple[int, int]
    """Keys of the subnet and the block."""
    load: list[float]
    usual: list[float]
    signs: np.void


class _Round:
    """Takes one sensor's windows of one step through their tracks, in order of time and from narrow to
    wide."""

    def __init__(
        self, policy: Policy, timeline: Timeline, series: np.ndarray, tracks: dict[int, Track],
        findings: Findings, rows: np.ndarray,
    ) -> None:  # fmt: skip
        self._policy, self._timeline, self._series, self._tracks = policy, timeline, series, tracks
        self._findings, self._rows = findings, rows
        self._second: int | None = None
        self._alerting: list[_Window] = []
        self._inside: defaultdict[tuple, list[_Window]] = defaultdict(list)
        """This second's alerting windows, by the scope, prefix and kind of each cohort that holds them."""

    def run(self, rows: np.ndarray, signs: np.ndarray) -> None:
        windows = self._timeline.windows
        counts = windows.windows.take(rows)
        prefixes = (
            prefix_keys(counts["target_high"], counts["target_low"], it).tolist()
            for it in (Scope.SUBNET, Scope.BLOCK)
        )
        columns = (
            rows.tolist(), counts["key"].tolist(), counts["second"].tolist(), counts["whole_prefix"].tolist(),
            counts[["protocol", "state", "port"]].tolist(), zip(*prefixes, strict=True),
            windows.loads[rows].tolist(), self._timeline.usual[rows].tolist(), signs.take(rows),
        )  # fmt: skip
        for values in zip(*columns, strict=True):
            self._take(_Window(*values))

    def _take(self, window: _Window) -> None:
        if window.second != self._second:
            self._second, self._alerting = window.second, []
            self._inside.clear()
        track = self._tracks.get(window.key)
        if track is None or track.is_over(window.second):
            track = self._tracks[window.key] = Track(window.kind[1], window.second)
        reason = self.reason(window, track)
        if reason != Reason.SMALL:
            track.last_second = window.second
        if reason >= Reason.PACKET:
            self._alert(window, track, reason)
        else:
            track.note_quiet(window.second, judged_benign=window.signs["calm"])
        if (track.standing >= Standing.PROBABLE and reason >= Reason.PACKET) or reason == Reason.OUTAGE:
            self._timeline.history.keep_out(self._series[window.row], window.second)
        row, findings = self._rows[window.row], self._findings
        findings.reasons[row], findings.standings[row], findings.causes[row] = (
            reason,
            track.standing,
            track.cause,
        )
        if reason >= Reason.PACKET:
            findings.signatures[row] = track.signature
            self._accept_if_normal(window, track, reason)

    def reason(self, window: _Window, track: Track) -> Reason:
        signs, examination = window.signs, Examination(self._timeline, window.row)
        if signs["excuse"]:
            return Reason(signs["excuse"])
        if signs["malformed"]:
            return Reason.PACKET
        if window.scope == Scope.NETWORK:
            return self._network_reason(window)
        raised = signs["surge"] or signs["model_alerts"]
        quiet = Reason.OUTAGE if raised and self._is_outage(window, track, examination) else Reason.SMALL
        by_history = (
            self._explain_surge(window, track, examination) if signs["surge"] and not quiet else quiet
        )
        if signs["model_alerts"] and not quiet and self._model_may_raise(window, examination):
            return Reason.MODEL
        if by_history >= Reason.PACKET:
            return by_history
        if signs["over_baseline"]:
            return Reason.OVER_BASELINE
        by_ceiling = self._ceiling_reason(window, track, examination) if signs["over_ceiling"] else quiet
        if by_ceiling == Reason.CEILING:
            return by_ceiling
        if self._has_many_targets(window):
            return Reason.MANY_TARGETS
        if track.standing == Standing.CONFIRMED and _is_sustained(window, track):
            return Reason.CONTINUING
        return by_history or by_ceiling

    def _is_outage(self, window: _Window, track: Track, examination: Examination) -> bool:
        if track.standing == Standing.CONFIRMED or np.isnan(window.usual[PACKETS]):
            return False
        if self._timeline.windows.windows["flows"][window.row] <= thresholds.SURGE * track.outage_flows:
            return True
        usual_flows = examination.usual_flows_if_outage()
        if usual_flows:  # It takes some seconds to see whether the service's other traffic stops.
            window.signs["decisive"] = False
        track.outage_flows = usual_flows if usual_flows and examination.service_has_failed() else 0
        if track.outage_flows:
            track.standing = min(track.standing, Standing.SUSPECTED)
        return track.outage_flows > 0

    def _explain_surge(self, window: _Window, track: Track, examination: Examination) -> Reason:
        if track.surge_answer is None or track.is_due(
            track.surge_answer, window.second, window.load[PACKETS]
        ):
            reason, signature = examination.explain_surge()
            began = track.surge_began = track.surge_began or window.second
            early = (
                window.second - began < thresholds.RECONNECTING_SECONDS
                and track.standing < Standing.CONFIRMED
            )
            track.may_be_reconnecting = (
                early and reason == Reason.SIGNATURE and examination.each_sender_connects_once()
            )
            track.surge_answer = Answer(window.second, window.load[PACKETS], reason, signature)
            track.signature = signature or track.signature
        return track.surge_answer.reason

    def _ceiling_reason(self, window: _Window, track: Track, examination: Examination) -> Reason:
        if track.ceiling_answer is None or track.is_due(
            track.ceiling_answer, window.second, window.load[PACKETS]
        ):
            if window.scope != Scope.ADDRESS and not examination.is_spread():
                reason = Reason.FEW_TARGETS
            else:
                reason = Reason.TRANSFER if examination.is_asked_for() else Reason.CEILING
            track.ceiling_answer = Answer(window.second, window.load[PACKETS], reason, {})
        return track.ceiling_answer.reason

    @staticmethod
    def _model_may_raise(window: _Window, examination: Examination) -> bool:
        """The wider a prefix is, the more its background can look like a flood."""
        if window.scope == Scope.ADDRESS:
            return True
        if (
            examination.is_midstream()
        ):  # The acknowledgements to many servers add up to what looks like a flood.
            return False
        if window.scope == Scope.SUBNET:
            return True
        large = window.load[PACKETS] >= thresholds.SURGE_FLOORS[PACKETS]
        return large and examination.stands_out() and examination.is_spread()

    def _narrower_alerts(self, window: _Window) -> tuple[list[_Window], int]:
        """The alerting windows inside a prefix's, and in how many addresses or subnets they are."""
        if window.scope not in (Scope.SUBNET, Scope.BLOCK):
            return [], 0
        inside = self._inside.get((window.scope, window.prefixes[window.scope - 1], window.kind), [])
        return inside, len(inside) if window.scope == Scope.SUBNET else len({it.prefixes[0] for it in inside})

    def _has_many_targets(self, window: _Window) -> bool:
        inside, places = self._narrower_alerts(window)
        return places > thresholds.FEW_TARGETS or sum(it.scope == Scope.SUBNET for it in inside) > 1

    def _network_reason(self, window: _Window) -> Reason:
        """Attacks that have incidents of their own do not raise a second one for their network."""
        networks, windows = self._policy.networks, self._timeline.windows

        def owner(it: _Window) -> int:
            return int(networks.numbers(windows.latest_flows(it.row, 1, by_packets=False)[0][:1])[0])

        def newest(it: _Window) -> np.ndarray:
            cell = windows.cells.cells[windows.ends[it.row] - 1]
            return np.array([cell["packets"], 8 * cell["bytes"]])

        number, by_scope = owner(window), np.zeros((len(Scope), 2))
        for attack in self._alerting:
            if attack.scope != Scope.NETWORK and owner(attack) == number:
                by_scope[attack.scope] += newest(attack)
        over = number != NO_NETWORK and np.any(
            newest(window) - by_scope.max(axis=0) > networks.ceilings[number]
        )
        return Reason.NETWORK_CEILING if over else Reason.FEW_TARGETS

    def _alert(self, window: _Window, track: Track, reason: Reason) -> None:
        signs = window.signs
        if track.standing == Standing.QUIET:
            track.calm = int(signs["calm_before"])
        recent = track.alerts and window.second - track.last_alert < WINDOW_SECONDS
        track.observed = max(track.observed + signs["newest_observed"] if recent else 0, signs["evidence"])
        track.peak = [max(track.peak[0], window.load[PACKETS]), max(track.peak[1], window.load[OPEN_FLOWS])]
        inside, places = self._narrower_alerts(window)
        decisive = bool(signs["decisive"])
        if reason == Reason.MANY_TARGETS or places > thresholds.FEW_TARGETS:
            leader = max((self._tracks[it.key] for it in inside), key=lambda it: it.standing)
            track.cause = (
                leader.cause
                if reason == Reason.MANY_TARGETS and track.standing != Standing.CONFIRMED
                else track.cause
            )
            decisive |= leader.standing == Standing.CONFIRMED
        answer = track.surge_answer
        is_surge = bool(signs["surge"]) and answer is not None and answer.reason >= Reason.PACKET
        track.note_alert(window.second, reason, decisive, is_surge)
        if places > thresholds.FEW_TARGETS:
            self._findings.in_carpet[self._rows[[it.row for it in inside]]] = True
        self._alerting.append(window)
        for scope in range(window.scope + 1, Scope.BLOCK + 1):
            self._inside[scope, window.prefixes[scope - 1], window.kind].append(window)

    def _accept_if_normal(self, window: _Window, track: Track, reason: Reason) -> None:
        harmless = track.cause == Reason.SIGNATURE and reason in (Reason.SIGNATURE, Reason.CONTINUING)
        if not harmless or window.signs["over_ceiling"] or 4 * window.load[PACKETS] < track.peak[0]:
            track.steady_since = window.second
        elif (
            track.standing == Standing.CONFIRMED
            and window.second - track.steady_since >= thresholds.NEW_NORMAL_SECONDS
        ):
            self._timeline.history.accept(self._series[window.row], window.second, np.array(window.load))
            self._tracks[window.key] = Track(track.state, window.second)


def _is_sustained(window: _Window, track: Track) -> bool:
    has_past = not np.isnan(window.usual[PACKETS])
    share = thresholds.SUSTAINED_SHARE if has_past else thresholds.SUSTAINED_SHARE_WITHOUT_PAST
    return any(
        window.load[measure] >= share * peak > 0
        and not window.load[measure] <= thresholds.HEADROOM * window.usual[measure]
        for measure, peak in zip((PACKETS, OPEN_FLOWS), track.peak, strict=True)
        if measure == PACKETS or window.load[OPEN_FLOWS] > window.load[PACKETS]
    )
