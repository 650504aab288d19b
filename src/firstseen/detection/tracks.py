"""From alerts to an attack: one cohort's standing, second by second."""

from dataclasses import dataclass, field

from firstseen.cohorts.schema import WINDOW_SECONDS
from firstseen.detection import thresholds
from firstseen.detection.findings import DECIDERS, Reason, Standing
from firstseen.flows.state import State
from firstseen.history.signature import Signature

CONNECTED = (State.EMPTY, State.HELD, State.CHATTY)
_AT_ONCE = (Reason.PACKET, Reason.CEILING, Reason.NETWORK_CEILING)


@dataclass
class Answer:
    """What an examination said, and of which load."""

    second: int
    packets_per_second: float
    reason: Reason
    signature: Signature


@dataclass
class Track:
    state: int
    last_second: int
    standing: Standing = Standing.QUIET
    cause: Reason = Reason.MODEL
    surge_began: int = 0
    may_be_reconnecting: bool = False
    last_alert: int = 0
    alerts: int = 0
    surges: int = 0
    """Alerts in a row that history raised."""
    calm: int = 0
    """The model's benign verdicts just before, between or just after the alerts."""
    observed: float = 0
    """Packets that the sensor saw while the cohort alerted."""
    peak: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Packets/s and open flows."""
    steady_since: int = 0
    """Since then only history has raised it, at about one rate, and the target has kept answering."""
    outage_flows: float = 0
    """While the service has failed, how many flows it had before."""
    signature: Signature | None = None
    surge_answer: Answer | None = None
    ceiling_answer: Answer | None = None

    @property
    def is_blank(self) -> bool:
        """It holds nothing that a new track would lack."""
        return not (self.standing or self.surge_answer or self.ceiling_answer or self.outage_flows)

    def is_over(self, second: int) -> bool:
        last = self.last_second if self.standing == Standing.QUIET else self.last_alert
        return abs(second - last) > thresholds.QUIET_SECONDS

    def is_due(self, answer: Answer | None, second: int, packets_per_second: float) -> bool:
        """Whether to examine the cohort again. Each step toward confirming an attack is checked anew."""
        if answer is None or packets_per_second > 2 * answer.packets_per_second:
            return True
        if self.standing == Standing.CONFIRMED:
            return abs(second - answer.second) >= thresholds.REEXAMINE_ATTACK_SECONDS
        young = second - self.surge_began <= thresholds.RECONNECTING_SECONDS
        return (
            young
            or answer.reason >= Reason.PACKET
            or abs(second - answer.second) >= thresholds.REEXAMINE_SECONDS
        )

    def note_quiet(self, second: int, judged_benign: bool) -> None:
        if second - self.last_alert > 1 and self.standing != Standing.CONFIRMED:
            self.surges = max(self.surges - 1, 0)
        if Standing.QUIET < self.standing < Standing.CONFIRMED and second - self.last_alert < WINDOW_SECONDS:
            self.calm += judged_benign
            if self.alerts <= 2 * self.calm or (
                not judged_benign and self.cause != Reason.MODEL and not self.surges
            ):
                self.standing = Standing.SUSPECTED

    def note_alert(self, second: int, reason: Reason, decisive: bool, is_surge: bool) -> None:
        """`is_surge` says that history finds a signature, whatever else raised the alert."""
        self.last_alert, self.alerts, self.surges = second, self.alerts + 1, self.surges + is_surge
        if self.standing == Standing.CONFIRMED:
            return
        self.cause = reason if reason in DECIDERS else self.cause
        if (
            self.state in CONNECTED
        ):  # Connections pile up slowly, so one verdict cannot outweigh earlier ones.
            decisive = decisive and self.calm == 0
        if self.state == State.STRAY_ACK:  # In a sensor's first second, every old connection looks like one.
            decisive = decisive and self.alerts > 1
        proven = self.observed >= thresholds.MIN_OBSERVED or reason == Reason.PACKET
        lasted = self.alerts >= max(thresholds.MIN_MODEL_ALERTS, 2 * min(self.calm, thresholds.MAX_CALM))
        if is_surge and self.may_be_reconnecting and reason == Reason.SIGNATURE:
            self.standing = Standing.SUSPECTED
            return
        if proven and (
            decisive or lasted or reason in _AT_ONCE or self.surges >= thresholds.MIN_HISTORY_ALERTS
        ):
            self.standing, self.steady_since = Standing.CONFIRMED, second
            return
        # Healthy clients reconnect in bursts, so answered traffic must last to count.
        brief_attack = self.state != State.ESTABLISHED if is_surge else self.alerts > 2 * self.calm
        self.standing = Standing.PROBABLE if proven and brief_attack else Standing.SUSPECTED
