"""The one policy. Of each window it asks: is this new here, is it an attack, and what kind?

This file takes whole steps through the questions. `deciding.py` puts the answers for one window in order.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.networks import NetworkMap
from firstseen.cohorts.schema import ANY_PORT, PACKETS
from firstseen.cohorts.scopes import Scope, prefix_keys
from firstseen.cohorts.windows import Windows
from firstseen.detection.deciding import Decider
from firstseen.detection.examination import Timeline
from firstseen.detection.findings import Findings, Reason, Standing, no_findings
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.detection.screening import CalmVerdicts, is_surge, is_usual, screen
from firstseen.detection.thresholds import CEILING_BPS, CEILING_PPS
from firstseen.detection.tracks import Tracks
from firstseen.detection.verdicts import VERDICT, is_for_model, judge, name_attacks, names_of
from firstseen.flows.state import MALFORMED, State
from firstseen.history.history import History
from firstseen.history.sensor import Comparison, SensorHistory, to_entries
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN

_SECOND_OPINION, _NO_OPINION = 0.1, 1e-4
"""Votes on an incident's name. The model's own alerts count 1."""


class Assessment(NamedTuple):
    """All that can be worked out from a step's windows alone, and so by any worker."""

    entries: np.ndarray
    verdicts: np.ndarray


def assess(windows: Windows, detector: Detector) -> Assessment:
    verdicts, rows = np.zeros(len(windows), VERDICT), np.flatnonzero(is_for_model(windows.windows, detector))
    verdicts[rows] = judge(windows, rows, detector)
    return Assessment(to_entries(windows), verdicts)


_last_compiled: list[tuple[LocalKnowledge, Limits, NetworkMap]] = []


def network_map(local: LocalKnowledge) -> NetworkMap:
    return NetworkMap(local.networks, (CEILING_PPS, CEILING_BPS))


def _compiled(local: LocalKnowledge) -> tuple[Limits, NetworkMap]:
    """A watch gives each sensor's pipeline the same knowledge, which may name thousands of networks."""
    if not _last_compiled or (compiled := _last_compiled[0])[0] is not local:
        compiled = (local, Limits(local), network_map(local))
        _last_compiled[:] = [compiled]
    return compiled[1:]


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
        self._tracks: defaultdict[int, Tracks] = defaultdict(Tracks)
        self._calm: defaultdict[int, CalmVerdicts] = defaultdict(CalmVerdicts)
        self.learn_local(local)

    def learn_local(self, local: LocalKnowledge) -> None:
        self.local = local
        self.limits, self.networks = _compiled(local)

    def forget_attacks(self) -> None:
        self._tracks.clear()

    def decide(self, windows: Windows, assessment: Assessment | None = None) -> Findings:
        """Without an `assessment`, the model is spared the windows that history finds usual."""
        entries, verdicts = assessment or (to_entries(windows), np.zeros(len(windows), VERDICT))
        findings, signs = no_findings(windows), screen(windows, self.detector, self.limits)
        signs["for_model"] &= self.ask_model
        counts = windows.windows
        order = np.lexsort((counts["scope"], counts["second"], counts["sensor"]))
        by_sensor = np.split(order, np.flatnonzero(np.diff(counts["sensor"][order])) + 1)
        for rows in by_sensor if len(windows) else ():
            self._decide_for_sensor(findings, rows, signs.take(rows), entries.take(rows), verdicts.take(rows))
        if len(by_sensor) > 1:
            _join_other_sensors(findings)
        self._name(findings)
        return findings

    def _past(
        self, sensor: int, windows: Windows, entries: np.ndarray, followed: np.ndarray
    ) -> tuple[SensorHistory, Comparison, Iterator[slice]]:
        if self.history is None:
            history = SensorHistory()
        else:
            history = self.history.of(self._sensors[sensor], windows.watched_since[sensor], self.learning)
            if self.learning:
                return history, *history.follow(entries, followed)
        return history, history.look_up(entries), iter([slice(0, len(entries))])

    def _decide_for_sensor(
        self,
        findings: Findings,
        rows: np.ndarray,
        signs: np.ndarray,
        entries: np.ndarray,
        verdicts: np.ndarray,
    ) -> None:
        """`rows` are one sensor's, in order of time, and the other arrays are in their order."""
        windows, keys = findings.windows, findings.windows.windows["key"][rows]
        sensor = int(windows.windows["sensor"][rows[0]])
        tracks = self._tracks[sensor]
        followed = np.isin(keys, np.concatenate([keys[signs["may_alert"]], tracks.keys()]))
        history, past, stretches = self._past(sensor, windows, entries, followed)
        timeline = Timeline(windows, rows, entries, past, history)
        decider = Decider(timeline, tracks, self.networks, findings)
        for stretch in stretches:
            at = stretch.start + np.flatnonzero(followed[stretch])
            signs["is_usual"][at] = is_usual(windows.loads[rows[at]], past.usual[at])
            if len(unusual := at[~signs["is_usual"][at] & signs["may_alert"][at]]):
                self._ask(timeline, unusual, signs, verdicts, self._calm[sensor])
            if len(active := _active(at, keys, entries, signs, tracks)):
                decider.decide(active, signs.take(active))
                tracks.forget_old(int(entries["second"][stretch.stop - 1]))
        _fill_in(findings, rows, signs, past)
        names = names_of(self.detector)
        findings.names[rows], findings.novelty[rows] = (
            names[verdicts["name"] * signs["model_alerts"]],
            verdicts["novelty"],
        )
        findings.nearest[rows] = names[verdicts["nearest"]]

    def _ask(
        self, timeline: Timeline, at: np.ndarray, signs: np.ndarray, verdicts: np.ndarray, calm: CalmVerdicts
    ) -> None:
        """Adds what the model and history say to the signs of windows that are not usual."""
        windows, rows, past = timeline.windows, timeline.rows[at], timeline.past
        unjudged = at[signs["for_model"][at] & ~verdicts["judged"][at]]
        verdicts[unjudged] = judge(windows, timeline.rows[unjudged], self.detector)
        some, said = signs.take(at), verdicts.take(at)
        some["model_alerts"], some["decisive"] = said["alerts"] & some["for_model"], said["decisive"]
        some["calm"] = some["for_model"] & ~said["alerts"]
        some["calm_before"] = calm.count_before(
            windows.windows["key"][rows], timeline.entries["second"][at], some["calm"]
        )
        doubtful = said["doubtful"] & (timeline.entries["scope"][at] != Scope.BLOCK)
        some["surge"] = is_surge(windows.loads[rows], past.usual[at], past.unseen_pps[at], some, doubtful)
        signs[at] = some

    def _name(self, findings: Findings) -> None:
        alerting, states = findings.alerting, findings.windows.windows["state"]
        findings.names[~alerting] = BENIGN
        for row in np.flatnonzero(findings.reasons == Reason.PACKET):
            findings.names[row] = findings.nearest[row] = MALFORMED[states[row]]
        rows = np.flatnonzero(alerting)
        if len(unnamed := rows[findings.names[rows] == BENIGN]):
            names, nearest = name_attacks(findings.windows, unnamed, self.detector)
            findings.names[unnamed], findings.nearest[unnamed] = names, nearest
            findings.votes[unnamed] = np.where(names == UNKNOWN, _NO_OPINION, _SECOND_OPINION)


def _active(
    at: np.ndarray, keys: np.ndarray, entries: np.ndarray, signs: np.ndarray, tracks: Tracks
) -> np.ndarray:
    """Of these windows, those of the cohorts that need a closer look."""
    some, scopes = signs.take(at), entries["scope"][at]
    raised = some["surge"] | some["model_alerts"] | some["over_ceiling"] | some["over_baseline"]
    raised |= some["malformed"] | (scopes == Scope.NETWORK)
    if not raised.any() and not len(tracks):
        return at[:0]
    # A prefix may alert for what its addresses receive, so it is looked at whenever one of them is.
    blocks = prefix_keys(entries["high"][at], entries["low"][at], Scope.BLOCK)
    kinds = blocks * 0x10000 + entries["protocol"][at].astype(int) * 0x100 + entries["state"][at]
    raised |= (scopes != Scope.ADDRESS) & np.isin(kinds, kinds[raised])
    return at[np.isin(keys[at], np.concatenate([keys[at][raised], tracks.keys()]))]


def _fill_in(findings: Findings, rows: np.ndarray, signs: np.ndarray, past: Comparison) -> None:
    """Gives one sensor's windows their usual loads, and a reason to those that needed no closer look."""
    has_past = np.isfinite(past.usual[:, PACKETS])
    judged = signs["for_model"] | signs["malformed"] | (has_past & signs["over_floors"].any(axis=1))
    findings.judged[rows], findings.usual[rows] = judged, past.usual
    from_baseline = signs["over_baseline"] & ~has_past
    findings.usual[rows[from_baseline], PACKETS] = signs["baseline_pps"][from_baseline]
    reasons = np.where(signs["is_usual"], Reason.USUAL, Reason.HEALTHY)
    reasons = np.where(signs["excuse"] > 0, signs["excuse"], np.where(judged, reasons, Reason.SMALL))
    unexplained = findings.reasons[rows] == Reason.SMALL
    findings.reasons[rows[unexplained]] = reasons[unexplained]


def _join_other_sensors(findings: Findings) -> None:
    """An attack that enters through several routers may be over a floor at only one of them."""
    counts = findings.windows.windows
    attacks = findings.alerting & (findings.standings >= Standing.PROBABLE) & ~findings.in_carpet
    leading = np.flatnonzero(attacks & (counts["state"] != State.ESTABLISHED))
    rows = np.flatnonzero(np.isin(counts["target_low"], counts["target_low"][leading]))
    rows = rows[
        (findings.reasons[rows] <= Reason.HEALTHY)
        & ~is_usual(findings.windows.loads[rows], findings.usual[rows])
    ]
    identity = ["second", "target_high", "target_low", "scope", "protocol", "state"]
    leaders = dict(zip(counts[leading][identity].tolist(), leading.tolist(), strict=True))
    for row, cohort in zip(rows.tolist(), counts[rows][identity].tolist(), strict=True):
        leader = leaders.get(cohort)
        if leader is None or counts["sensor"][row] == counts["sensor"][leader]:
            continue
        if counts["port"][row] in (ANY_PORT, counts["port"][leader]):
            findings.reasons[row] = Reason.AT_ANOTHER_SENSOR
            for column in (findings.standings, findings.causes, findings.names, findings.nearest):
                column[row] = column[leader]
