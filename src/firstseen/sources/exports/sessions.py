"""What is remembered of each exporting process: its templates, and its sampling rates by their scope."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

from firstseen.sources.exports.memory import Recent, Sequence
from firstseen.sources.exports.messages import VERSION_5_SET
from firstseen.sources.exports.templates import MAX_FIELDS, VERSION_5, Template, shared_template

MAX_SESSIONS = 1 << 13
MAX_TEMPLATES = 1 << 13
MAX_RATES = 1 << 16

_MAX_ANNOUNCERS, _MAX_LENDERS = 64, 8
_NEARBY_SEQUENCE = 256


class Scope(IntEnum):
    """What a sampling rate applies to. Of several that fit a record, the last in this order holds."""

    LATEST = (
        0  # A rate for some sampler, interface or card, which is the best guess for those that have none.
    )
    DOMAIN = 1
    TEMPLATE = 2
    LINE_CARD = 3
    INTERFACE = 4
    SAMPLER = 5


class Identity(NamedTuple):
    """Template numbers are local to a transport session and an observation domain (RFC 7011, 8)."""

    exporter: str
    port: int
    version: int
    domain: int

    @property
    def device(self) -> tuple[str, int]:
        return self.exporter, self.version


@dataclass(eq=False)
class Session:
    identity: Identity
    serial: int
    sequence: Sequence
    boot_time: int = 0
    has_flows: bool = False
    has_templates: bool = False
    lenders: "deque[Session]" = field(default_factory=lambda: deque(maxlen=_MAX_LENDERS))
    """Sessions that go on with each other's numbering are one process on changing ports, and share this.

    It holds those that have sent templates, for the others to use.
    """


class Sessions:
    def __init__(self) -> None:
        self.changes = 0
        self.scopes: set[Scope] = set()
        """Those for which any exporter has announced a rate."""
        self._serials = count()
        self._sessions: Recent[Identity, Session] = Recent(MAX_SESSIONS)
        self._newest: Recent[Identity, Session] = Recent(MAX_SESSIONS)
        self._templates: Recent[tuple[Session, int], Template] = Recent(MAX_TEMPLATES)
        self._rates: Recent[tuple[Session, Scope, int], int] = Recent(MAX_RATES)
        self._announcers: Recent[tuple[str, int], Recent[Identity, Session]] = Recent(MAX_SESSIONS)

    def find(self, identity: Identity, sequence_number: int | None = None) -> Session:
        if (session := self._sessions.get(identity)) is None:
            session = Session(identity, next(self._serials), Sequence(identity.exporter))
            if sequence_number is not None:
                session.sequence.number = sequence_number
                self._find_lenders(session)
        self._sessions.renew(identity, session)
        self._newest.renew(identity._replace(port=0), session)
        return session

    def template(self, session: Session, number: int) -> Template | None:
        if number == VERSION_5_SET:
            return VERSION_5
        for owner in (session,) if session.has_templates else session.lenders:
            if template := self._templates.get((owner, number)):
                self._templates.move_to_end((owner, number))
                return template
        return None

    def set_template(self, session: Session, number: int, template: Template) -> None:
        known = self._templates.get((session, number))
        if known is None or (known.fields, known.is_options) != (template.fields, template.is_options):
            self.changes += 1
        if not session.has_templates:
            session.has_templates = True
            session.lenders.appendleft(session)
        self._templates.renew((session, number), template)

    def own_rate(self, session: Session, scope: Scope, value: int = 0) -> int:
        return self._rates.get((session, scope, value), 0)

    def rate(self, session: Session, scope: Scope, value: int = 0) -> int:
        """0 if none has been announced."""
        rates = (self.own_rate(other, scope, value) for other in self._speakers(session, scope))
        return next(filter(None, rates), 0)

    def usual_rate(self, session: Session) -> int:
        """For records that no narrower scope fits."""
        others = self._speakers(session, Scope.DOMAIN)
        rates = (self.own_rate(other, scope) for other in others for scope in (Scope.DOMAIN, Scope.LATEST))
        return next(filter(None, rates), 0)

    def set_rate(self, session: Session, scope: Scope, value: int, rate: int) -> None:
        self.changes += self.own_rate(session, scope, value) != rate
        self._rates.renew((session, scope, value), rate)
        self.scopes.add(scope)
        if scope > Scope.TEMPLATE:
            self._rates.renew((session, Scope.LATEST, 0), rate)
        announcers = self._announcers.get(session.identity.device) or Recent(_MAX_ANNOUNCERS)
        self._announcers.renew(session.identity.device, announcers)
        announcers.renew(session.identity, session)

    def snapshot(self) -> list[dict[str, Any]]:
        """Plain data for JSON."""
        saved: dict[Session, dict[str, Any]] = {
            session: {"identity": identity, "boot_time": session.boot_time, "has_flows": session.has_flows}
            for identity, session in self._sessions.items()
        }
        for (session, number), template in self._templates.items():
            entry = (number, template.is_options, template.fields)
            saved.get(session, {}).setdefault("templates", []).append(entry)
        for (session, scope, value), rate in self._rates.items():
            saved.get(session, {}).setdefault("rates", []).append((scope.name, value, rate))
        return [entry for entry in saved.values() if "templates" in entry or "rates" in entry]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        """Raises ValueError, TypeError or LookupError if the data is damaged."""
        for entry in saved:
            exporter, *numbers = entry["identity"]
            session = self.find(Identity(str(exporter), *map(int, numbers)))
            session.boot_time, session.has_flows = _within(entry["boot_time"], 62), bool(entry["has_flows"])
            for number, is_options, fields in entry.get("templates", ()):
                layout = tuple((int(element), _within(length, 16)) for element, length in fields[:MAX_FIELDS])
                self.set_template(session, int(number), shared_template(layout, bool(is_options)))
            for scope, value, rate in entry.get("rates", ()):
                self.set_rate(session, Scope[scope], int(value), _within(rate, 32))

    def _find_lenders(self, session: Session) -> None:
        if other := self._newest.get(session.identity._replace(port=0)):
            step = (session.sequence.number - other.sequence.number) & 0xFFFFFFFF
            if step <= _NEARBY_SEQUENCE:
                session.lenders = other.lenders

    def _speakers(self, session: Session, scope: Scope) -> Iterator[Session]:
        """The sessions whose rates may apply, nearest first.

        Some routers announce a sampler in one domain and use it in all. But a process that sends flows
        of its own from another port has its own rate, unless a record names its sampler.
        """
        yield session
        if not session.has_templates:
            yield from session.lenders
        if scope is not Scope.TEMPLATE:
            for other in reversed(self._announcers.get(session.identity.device, {}).values()):
                if (
                    scope is Scope.SAMPLER
                    or other.identity.port == session.identity.port
                    or not other.has_flows
                ):
                    yield other


def _within(value: Any, bits: int) -> int:
    if not 0 <= int(value) < 1 << bits:
        raise ValueError(f"{value} is out of range")
    return int(value)
