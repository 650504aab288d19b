"""From alerts to an attack: one cohort's standing, second by second.

QUIET -> SUSPECTED <-> PROBABLE -> CONFIRMED, and back to QUIET after two minutes without an alert
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import MEASURES, WINDOW_SECONDS
from firstseen.detection import thresholds
from firstseen.detection.findings import DECIDERS, Reason, Standing
from firstseen.flows.state import State
from firstseen.history.signature import Signature

MAX_TRACKS = 1 << 17
CONNECTED = (State.EMPTY, State.HELD, State.CHATTY)
_AT_ONCE = (Reason.PACKET, Reason.CEILING, Reason.NETWORK_CEILING)


class Answer(NamedTuple):
    """What an examination said, when, and at which load."""

    second: int
    packets_per_second: float
    reason: Reason


@dataclass(slots=True)
class Track:
    state: int
    last_second: int
    standing: Standing = Standing.QUIET
    cause: Reason = Reason.MODEL
    had_past: bool = False
    """Whether there was a past to compare with when it first alerted."""
    last_alert: int = 0
    alerts: int = 0
    surges: int = 0
    """Alerts in which history found a signature, less the quiet seconds between them."""
    calm: int = 0
    """The model's benign verdicts just before, between or just after the alerts."""
    observed: float = 0
    """Packets that the sensor saw while the cohort alerted."""
    peak: list[float] = field(default_factory=lambda: [0.0] * len(MEASURES))
    steady_since: int = 0
    """Since then only history has raised it, at about one rate, and the target has kept answering."""
    outage_flows: float = 0
    """While the service has failed, how many flows it had before."""
    may_be_reconnecting: bool = False
    signature: Signature | None = None
    first_examined: int | None = None
    answers: dict[str, Answer] = field(default_factory=dict)

    def is_over(self, second: int) -> bool:
        last = self.last_second if self.standing == Standing.QUIET else self.last_alert
        return abs(second - last) > thresholds.QUIET_SECONDS

    def is_young(self, second: int) -> bool:
        if self.first_examined is None:
            self.first_examined = second
        return second - self.first_examined < thresholds.RECONNECTING_SECONDS

    def is_due(self, question: str, second: int, packets_per_second: float) -> bool:
        """Whether to examine the cohort again. Each step toward confirming an attack is checked anew."""
        answer = self.answers.get(question)
        if answer is None or packets_per_second > 2 * answer.packets_per_second:
            return True
        if self.standing == Standing.CONFIRMED:
            return abs(second - answer.second) >= thresholds.REEXAMINE_ATTACK_SECONDS
        if answer.reason >= Reason.PACKET or (question == "surge" and self.is_young(second)):
            return True
        return abs(second - answer.second) >= thresholds.REEXAMINE_SECONDS

    def note_quiet(self, second: int, judged_benign: bool) -> None:
        if self.standing not in (Standing.SUSPECTED, Standing.PROBABLE):
            return
        if second - self.last_alert > 1:
            self.surges = max(self.surges - 1, 0)
        if second - self.last_alert < WINDOW_SECONDS:
            self.calm += judged_benign
            if self.cause == Reason.MODEL and self.alerts <= 2 * self.calm:
                self.standing = Standing.SUSPECTED
            # A short attack ends with its traffic. If that goes on and looks healthy, it was no attack.
            if self.cause != Reason.MODEL and not self.surges and second - self.last_alert > 2:
                self.standing = Standing.SUSPECTED

    def note_load(self, second: int, load: list[float], evidence: float, newest_observed: float) -> None:
        unbroken = self.alerts > 0 and second - self.last_alert < WINDOW_SECONDS
        self.observed = max(self.observed + newest_observed if unbroken else 0, evidence)
        self.peak = list(map(max, self.peak, load))

    def note_alert(self, second: int, reason: Reason, decisive: bool, has_signature: bool) -> None:
        self.last_alert, self.alerts, self.surges = second, self.alerts + 1, self.surges + has_signature
        if self.standing != Standing.CONFIRMED:
            self.cause = reason if reason in DECIDERS else self.cause
            self.standing = self._standing_after(reason, decisive, has_signature)

    def _standing_after(self, reason: Reason, decisive: bool, has_signature: bool) -> Standing:
        if reason != Reason.PACKET and self.observed < thresholds.MIN_OBSERVED:
            return Standing.SUSPECTED
        if reason == Reason.SIGNATURE and self.may_be_reconnecting:
            return Standing.SUSPECTED
        if (
            self.state in CONNECTED
        ):  # Connections pile up slowly, so one verdict cannot outweigh earlier ones.
            decisive = decisive and self.calm == 0
        if self.state == State.STRAY_ACK:  # In a sensor's first second, every old connection looks like one.
            decisive = decisive and self.alerts > 1
        lasted = self.alerts >= max(thresholds.MIN_MODEL_ALERTS, 2 * min(self.calm, thresholds.MAX_CALM))
        if decisive or lasted or reason in _AT_ONCE or self.surges >= thresholds.MIN_HISTORY_ALERTS:
            return Standing.CONFIRMED
        # Healthy clients come in bursts, so answered traffic must last to count.
        could_be_short = self.state != State.ESTABLISHED if has_signature else self.alerts > 2 * self.calm
        return Standing.PROBABLE if could_be_short else Standing.SUSPECTED


class Tracks:
    """One sensor's tracks, by the key of their cohort."""

    def __init__(self) -> None:
        self._tracks: dict[int, Track] = {}
        self._surges: dict[tuple, set[int]] = {}

    def __len__(self) -> int:
        return len(self._tracks)

    def keys(self) -> np.ndarray:
        return np.fromiter(self._tracks, np.int64)

    def of(self, key: int, state: int, second: int) -> Track:
        track = self._tracks.get(key)
        if track is None or track.is_over(second):
            track = self._tracks[key] = Track(state, second)
        return track

    def surges_before(self, service: tuple, second: int) -> int:
        """Notes a signature at a service, in any state, and counts the last few seconds that had one."""
        recent = {
            it
            for it in self._surges.get(service, ())
            if 0 <= second - it <= thresholds.MIN_HISTORY_ALERTS + 1
        }
        self._surges[service] = recent | {second}
        return len(recent - {second})

    def end(self, key: int) -> None:
        del self._tracks[key]

    def forget_old(self, second: int) -> None:
        """Past the limit, it also forgets the half that is furthest from being an attack."""
        kept = [
            (key, track)
            for key, track in self._tracks.items()
            if (track.standing or track.answers or track.outage_flows)
            and (track.last_second >= second or not track.is_over(second))
        ]
        if len(kept) > MAX_TRACKS:
            kept = sorted(kept, key=lambda it: (it[1].standing, it[1].last_second))[-MAX_TRACKS // 2 :]
        self._tracks = dict(kept)
        self._surges = {
            service: its for service, its in self._surges.items() if abs(second - max(its)) < WINDOW_SECONDS
        }
