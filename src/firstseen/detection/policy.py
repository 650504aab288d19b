"""The one policy. Of each window it asks: is this new here, is it an attack, and what kind?

This file works on all the windows of a step at once, and picks the few that need a closer look.
`deciding.py` decides those one at a time.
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
from firstseen.detection.examination import SensorWindows
from firstseen.detection.findings import SAMPLED_CONNECTIONS, Findings, Reason, Standing, no_findings
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.detection.screening import CalmVerdicts, is_surge, is_usual, screen
from firstseen.detection.thresholds import CEILING_BPS, CEILING_PPS
from firstseen.detection.tracks import Tracks
from firstseen.detection.verdicts import VERDICT, VerdictCache, is_for_model, judge, name_attacks, names_of
from firstseen.flows.numbering import stable_order
from firstseen.flows.state import MALFORMED, State
from firstseen.history.history import History
from firstseen.history.sensor import EntryPasts, SensorHistory, to_entries
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN

_VOTE_FOR_LIKELIEST_KIND, _VOTE_FOR_UNKNOWN = 0.1, 1e-4
"""What a window that the model did not raise counts toward its incident's name. Its own alerts count 1."""


class Assessment(NamedTuple):
    """All that can be worked out from a step's windows alone, and so by any worker."""

    entries: np.ndarray
    verdicts: np.ndarray


def assess(windows: Windows, detector: Detector) -> Assessment:
    verdicts = np.zeros(len(windows), VERDICT)
    rows = np.flatnonzero(is_for_model(windows.windows, detector))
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


class _Step(NamedTuple):
    """What is known of a step's windows before any history is asked. The arrays have a row for each."""

    findings: Findings
    entries: np.ndarray
    signs: np.ndarray
    verdicts: np.ndarray
    model: VerdictCache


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
        findings = no_findings(windows)
        if not len(windows):
            return findings
        entries, verdicts = assessment or (to_entries(windows), np.zeros(len(windows), VERDICT))
        signs = screen(windows, self.detector, self.limits)
        if not self.ask_model:
            signs["for_model"] = False
        order = _by_sensor_and_time(windows.windows)
        model = VerdictCache(windows, self.detector, order[signs["for_model"][order]])
        by_sensor = np.split(order, np.flatnonzero(np.diff(windows.windows["sensor"][order])) + 1)
        for rows in by_sensor:
            self._decide_for_sensor(_Step(findings, entries, signs, verdicts, model), rows)
        if len(by_sensor) > 1:
            _join_other_sensors(findings)
        self._name_the_rest(findings)
        return findings

    def _follow_history(
        self, sensor: int, windows: Windows, entries: np.ndarray, followed: np.ndarray
    ) -> tuple[SensorHistory, EntryPasts, Iterator[slice]]:
        """The sensor's history, the entries' past, and the stretches of entries in which that fills."""
        if self.history is None:
            history = SensorHistory()
        else:
            history = self.history.of(self._sensors[sensor], windows.watched_since[sensor], self.learning)
            if self.learning:
                return history, *history.follow(entries, followed)
        return history, history.look_up(entries), iter([slice(0, len(entries))])

    def _decide_for_sensor(self, step: _Step, rows: np.ndarray) -> None:
        """`rows` are one sensor's windows, in order of time."""
        windows, entries = step.findings.windows, step.entries.take(rows)
        number = int(windows.windows["sensor"][rows[0]])
        tracks, keys = self._tracks[number], windows.windows["key"][rows]
        # Most cohorts never come near an alert. They only teach history, and are touched no further.
        followed = np.isin(keys, np.concatenate([keys[step.signs["may_alert"][rows]], tracks.keys()]))
        places = np.flatnonzero(followed)
        signs, verdicts = step.signs.take(rows[places]), step.verdicts.take(rows[places])

        history, past, stretches = self._follow_history(number, windows, entries, followed)
        sensor = SensorWindows(windows, rows, entries, past, history)
        decider = Decider(sensor, tracks, self.networks, step.findings)
        for stretch in stretches:
            part = slice(*places.searchsorted([stretch.start, stretch.stop]))
            if part.start == part.stop:
                continue
            _add_signs(sensor, places[part], signs[part], verdicts[part], step.model, self._calm[number])
            chosen = part.start + _need_a_closer_look(sensor, places[part], signs[part], tracks)
            if len(chosen):
                names_known_kind = names_of(self.detector)[verdicts["name"][chosen]] != UNKNOWN
                decider.decide(places[chosen], signs.take(chosen), names_known_kind)
                tracks.forget_old(int(entries["second"][stretch.stop - 1]))

        step.findings.usual[rows] = past.usual
        if len(places):
            _explain_the_rest(step.findings, rows[places], signs)
            self._name_by_verdicts(step.findings, rows[places], signs, verdicts)

    def _name_by_verdicts(
        self, findings: Findings, rows: np.ndarray, signs: np.ndarray, verdicts: np.ndarray
    ) -> None:
        names = names_of(self.detector)
        findings.nearest[rows], findings.novelty[rows] = names[verdicts["nearest"]], verdicts["novelty"]
        named = signs["model_alerts"] & (findings.reasons[rows] >= Reason.PACKET)
        findings.names[rows[named]] = names[verdicts["name"][named]]

    def _name_the_rest(self, findings: Findings) -> None:
        """Names the alerting windows that the model did not raise."""
        for row in np.flatnonzero(findings.reasons == Reason.PACKET):
            findings.names[row] = findings.nearest[row] = MALFORMED[findings.windows.windows["state"][row]]
        alerting = np.flatnonzero(findings.alerting)
        rows = alerting[findings.names[alerting] == BENIGN]
        if len(rows):
            names, findings.nearest[rows] = name_attacks(findings.windows, rows, self.detector)
            # A sample breaks whole connections into SYNs and ACKs, which the model would name as floods.
            names[np.isin(findings.causes[rows], SAMPLED_CONNECTIONS)] = UNKNOWN
            findings.names[rows] = names
            findings.votes[rows] = np.where(names == UNKNOWN, _VOTE_FOR_UNKNOWN, _VOTE_FOR_LIKELIEST_KIND)


def _by_sensor_and_time(counts: np.ndarray) -> np.ndarray:
    """The rows by sensor, then by second, and then from the narrowest scope to the widest."""
    seconds = counts["second"] - counts["second"].min()
    return stable_order(counts["sensor"].astype(np.int64) << 46 | seconds << 2 | counts["scope"])


def _add_signs(
    sensor: SensorWindows,
    places: np.ndarray,
    signs: np.ndarray,
    verdicts: np.ndarray,
    model: VerdictCache,
    calm: CalmVerdicts,
) -> None:
    """Adds what history and the model say of some places to their `signs` and `verdicts`."""
    windows, past = sensor.windows, sensor.past
    signs["is_usual"] = is_usual(windows.loads[sensor.rows[places]], past.usual[places])
    chosen = np.flatnonzero(signs["may_alert"] & ~signs["is_usual"])
    if not len(chosen):
        return
    unjudged = chosen[signs["for_model"][chosen] & ~verdicts["judged"][chosen]]
    verdicts[unjudged] = model.get(sensor.rows[places[unjudged]])

    unusual, said, places = signs.take(chosen), verdicts.take(chosen), places[chosen]
    rows = sensor.rows[places]
    unusual["model_alerts"], unusual["decisive"] = unusual["for_model"] & said["alerts"], said["decisive"]
    unusual["calm"] = unusual["for_model"] & ~said["alerts"]
    keys, seconds = windows.windows["key"][rows], sensor.entries["second"][places]
    unusual["calm_before"] = calm.count_before(keys, seconds, unusual["calm"])
    doubtful = said["doubtful"] & (sensor.entries["scope"][places] != Scope.BLOCK)
    unusual["surge"] = is_surge(
        windows.loads[rows], past.usual[places], past.unseen_pps[places], unusual, doubtful
    )
    signs[chosen] = unusual


def _need_a_closer_look(
    sensor: SensorWindows, places: np.ndarray, signs: np.ndarray, tracks: Tracks
) -> np.ndarray:
    """Indexes into `places`: the windows of each cohort that has a track, or that something has raised."""
    entries = sensor.entries
    scopes = entries["scope"][places]
    raised = scopes == Scope.NETWORK
    for sign in ("surge", "model_alerts", "over_ceiling", "over_baseline", "malformed"):
        raised |= signs[sign]
    if not raised.any() and not len(tracks):
        return places[:0]
    # A prefix may alert for what its addresses receive, so it is looked at whenever one of them is.
    blocks = prefix_keys(entries["high"][places], entries["low"][places], Scope.BLOCK)
    kinds = blocks << 16 | entries["protocol"][places].astype(int) << 8 | entries["state"][places]
    raised |= (scopes != Scope.ADDRESS) & np.isin(kinds, kinds[raised])
    keys = sensor.windows.windows["key"][sensor.rows[places]]
    return np.flatnonzero(np.isin(keys, np.concatenate([keys[raised], tracks.keys()])))


def _explain_the_rest(findings: Findings, rows: np.ndarray, signs: np.ndarray) -> None:
    """Marks the rows that were judged, and gives a reason to those that got none from a closer look."""
    has_past = np.isfinite(findings.usual[rows, PACKETS])
    judged = signs["for_model"] | signs["malformed"] | (has_past & signs["over_floors"].any(axis=1))
    findings.judged[rows] = judged
    only_baseline = signs["over_baseline"] & ~has_past
    findings.usual[rows[only_baseline], PACKETS] = signs["baseline_pps"][only_baseline]
    reasons = np.select(
        [signs["covered_by"] > 0, ~judged, signs["is_usual"]],
        [signs["covered_by"], np.uint8(Reason.SMALL), np.uint8(Reason.USUAL)],
        np.uint8(Reason.HEALTHY),
    )
    unexplained = findings.reasons[rows] == Reason.SMALL
    findings.reasons[rows[unexplained]] = reasons[unexplained]


def _join_other_sensors(findings: Findings) -> None:
    """An attack that enters through several routers may be over a floor at only one of them."""
    counts = findings.windows.windows
    attacks = np.flatnonzero(findings.alerting & (findings.standings >= Standing.PROBABLE))
    attacks = attacks[~findings.in_carpet[attacks] & (counts["state"][attacks] != State.ESTABLISHED)]
    if not len(attacks):
        return
    rows = np.flatnonzero(np.isin(counts["target_low"], counts["target_low"][attacks]))
    is_unusual = ~is_usual(findings.windows.loads[rows], findings.usual[rows])
    rows = rows[is_unusual & (findings.reasons[rows] <= Reason.HEALTHY)]
    identity = ["second", "target_high", "target_low", "scope", "protocol", "state"]
    attack_at = dict(zip(counts[attacks][identity].tolist(), attacks.tolist(), strict=True))
    for row, cohort in zip(rows.tolist(), counts[rows][identity].tolist(), strict=True):
        attack = attack_at.get(cohort)
        if attack is None or counts["sensor"][row] == counts["sensor"][attack]:
            continue
        if counts["port"][row] in (ANY_PORT, counts["port"][attack]):
            findings.reasons[row] = Reason.AT_ANOTHER_SENSOR
            for column in (findings.standings, findings.causes, findings.names, findings.nearest):
                column[row] = column[attack]
