"""What a watch tells people: an incident opened, changed, went stale or closed; a sensor fell silent."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from firstseen.incidents.incident import Incident
from firstseen.outputs.eve import eve_alert, eve_event, eve_time

MATERIAL_GROWTH = 2
"""A peak rate this many times the last one told is news."""


@dataclass(frozen=True)
class IncidentEvent:
    kind: Literal["opened", "changed", "stale", "closed"]
    incident: Incident
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def subject(self) -> str:
        return self.incident.id

    @property
    def severity(self) -> str:
        return self.incident.severity

    @property
    def message(self) -> str:
        incident = self.incident
        rate = f"{incident.peak_pps:,.0f} packets/s at peak from {incident.sources:,} sources"
        return f"Incident {incident.id} {self.kind}: {incident.attack} on {incident.target}, {rate}"

    def fields(self) -> dict[str, Any]:
        return {"event": self.kind} | self.incident.summary()

    def eve(self) -> dict[str, Any]:
        return eve_event(self.incident) | {"timestamp": eve_time(self.time), "firstseen": self.fields()}


@dataclass(frozen=True)
class SensorEvent:
    kind: Literal["sensor-silent", "sensor-back"]
    subject: str
    message: str
    severity: str = "medium"
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    def fields(self) -> dict[str, Any]:
        return {"event": self.kind, "sensor": self.subject, "severity": self.severity}

    def eve(self) -> dict[str, Any]:
        alert = eve_alert(self.kind, "Misc activity", self.severity)
        return {
            "timestamp": eve_time(self.time),
            "event_type": "alert",
            "alert": alert,
            "firstseen": self.fields(),
        }


Event = IncidentEvent | SensorEvent


def _character(incident: Incident) -> tuple[object, ...]:
    return incident.attack, incident.target, incident.severity, len(incident.vectors)


@dataclass(frozen=True)
class _Told:
    character: tuple[object, ...]
    peak_pps: float
    stale: bool


class News:
    """Remembers what was last said of each open incident, so that only material changes are said again."""

    def __init__(self) -> None:
        self._told: dict[str, _Told] = {}

    def of_open(self, incidents: list[Incident], silent: Collection[str]) -> Iterator[IncidentEvent]:
        for incident in incidents:
            now = _Told(_character(incident), incident.peak_pps, all(s in silent for s in incident.sensors))
            told = self._told.get(incident.id)
            if told is None:
                yield IncidentEvent("opened", incident)
            elif now.stale and not told.stale:
                yield IncidentEvent("stale", incident)
            elif (now.character, now.stale) != (told.character, told.stale) or (
                now.peak_pps > MATERIAL_GROWTH * told.peak_pps
            ):
                yield IncidentEvent("changed", incident)
            else:
                continue
            self._told[incident.id] = now

    def of_closed(self, incidents: list[Incident]) -> Iterator[IncidentEvent]:
        for incident in incidents:
            if self._told.pop(incident.id, None) is None:
                yield IncidentEvent("opened", incident)
            yield IncidentEvent("closed", incident)
