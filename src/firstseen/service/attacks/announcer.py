"""Tells of what happens to attacks. The alerts and the state behind them reach the disk in one step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal, TypeVar

from firstseen.incidents.incident import SEVERITIES, Incident
from firstseen.service.alerts.channels import Channels
from firstseen.service.attacks.attack import Attack, State, Told
from firstseen.service.attacks.register import MAX_CLOSED, Closed, Register
from firstseen.service.events import Event, IncidentEvent, Reason, SensorEvent
from firstseen.service.spool import CLOSED_ATTACKS, MAX_ITEMS, OPEN_ATTACKS, TO_RECORD, Entry, Spool
from firstseen.workspace.evidence import pack_incident, unpack_incident
from firstseen.workspace.packing import wall_time

MATERIAL_GROWTH = 2
"""A peak rate this many times the last one told is news."""
SAVE_SECONDS = RULES_SECONDS = 5

Loaded = TypeVar("Loaded")


def _resume(body: bytes) -> Attack:
    state, _, packed = body.partition(b"\n")
    return Attack(unpack_incident(packed), State.model_validate_json(state))


def _load(
    spool: Spool, queue: str, read: Callable[[bytes], Loaded], note: Callable[[str], None]
) -> Iterator[Loaded]:
    for item in spool.peek(queue, MAX_ITEMS):
        try:
            yield read(item.body)
        except ValueError:
            note(f"what the watch remembered of incident {item.subject} is damaged, and is forgotten")
            spool.remove(queue, [item])


def load_register(spool: Spool, note: Callable[[str], None]) -> Register:
    """As the last watch of this name left it, whether it stopped or was killed."""
    spool.remove(CLOSED_ATTACKS, spool.peek(CLOSED_ATTACKS, MAX_ITEMS)[:-MAX_CLOSED])
    return Register(
        _load(spool, OPEN_ATTACKS, _resume, note),
        _load(spool, CLOSED_ATTACKS, Closed.model_validate_json, note),
    )


def _told(incident: Incident, stale: bool) -> Told:
    character = (incident.attack, incident.target, incident.network, incident.severity, len(incident.vectors))
    return Told(character=str(character), peak_pps=incident.peak_pps, filter=incident.filter, stale=stale)


def _news(before: Told | None, now: Told) -> Iterator[Literal["opened", "changed", "stale"]]:
    if before is None:
        yield "opened"
    elif (
        now.character != before.character
        or now.peak_pps > MATERIAL_GROWTH * before.peak_pps
        or (before.stale and not now.stale)
    ):
        yield "changed"
    if now.stale and not (before and before.stale):
        yield "stale"


class Announcer:
    def __init__(self, spool: Spool, channels: Channels, show: Callable[[Event], None]) -> None:
        self._spool, self._channels, self._show = spool, channels, show
        self._entries: list[Entry] = []
        self._events: list[Event] = []

    def of_sensors(self, events: Iterable[SensorEvent]) -> None:
        for event in events:
            self._entries += self._channels.of_sensor(event)
            self._events.append(event)

    def of_open(self, attack: Attack, stale: bool, arrival: float, refresh: bool = False) -> None:
        """With `refresh`, the hook and any channel that is new to it hear of it even without news."""
        state, now = attack.state, _told(attack.incident, stale)
        state.stale_since = (state.stale_since or wall_time()) if stale else None
        kinds = list(_news(state.told, now))
        for kind in kinds:
            self._tell(attack, IncidentEvent(kind, attack.incident))
        if kinds:
            state.told, attack.told_at = now, arrival
        elif state.told and (
            refresh or (now.filter != state.told.filter and arrival >= attack.told_at + RULES_SECONDS)
        ):
            event = IncidentEvent("stale" if stale else "changed", attack.incident)
            self._entries += self._channels.of_incident(event, state.channels, is_news=False)
            state.told.filter, attack.told_at = now.filter, arrival
        elif not attack.has_grown or arrival < attack.saved_at + SAVE_SECONDS:
            return
        self.save(attack)
        attack.saved_at = arrival

    def of_closed(self, attack: Attack, reason: Reason, remember: Closed | None) -> None:
        if attack.state.told is None:
            self._tell(attack, IncidentEvent("opened", replace(attack.incident, open=True)))
        incident = replace(attack.incident, open=False)
        self._tell(attack, IncidentEvent("closed", incident, reason))
        self._record(incident, pack_incident(incident))
        self._entries.append(Entry(OPEN_ATTACKS, attack.id, None, replace=True))
        if remember:
            self._entries.append(Entry(CLOSED_ATTACKS, attack.id, remember.model_dump_json().encode()))

    def save(self, attack: Attack) -> None:
        packed, attack.has_grown = pack_incident(attack.incident), False
        self._record(attack.incident, packed)
        state = attack.state.model_dump_json().encode()
        self._entries.append(Entry(OPEN_ATTACKS, attack.id, state + b"\n" + packed, replace=True))

    def commit(self) -> None:
        entries, events, self._entries, self._events = self._entries, self._events, [], []
        if entries:
            self._spool.write(entries)
            self._channels.wake()
        for event in events:
            self._show(event)

    def _tell(self, attack: Attack, event: IncidentEvent) -> None:
        self._entries += self._channels.of_incident(event, attack.state.channels, is_news=True)
        self._events.append(event)

    def _record(self, incident: Incident, packed: bytes) -> None:
        self._entries.append(Entry(TO_RECORD, incident.id, packed, SEVERITIES.index(incident.severity), True))
