"""NetFlow v5, v9 and IPFIX: takes in templates and options, and gathers the records of each template."""

import struct
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from firstseen.flows.schema import join_records
from firstseen.sources.exports import elements
from firstseen.sources.exports.datagrams import MALFORMED, Admission, Datagrams, distinct, groups
from firstseen.sources.exports.memory import count_gaps
from firstseen.sources.exports.messages import FIRST_DATA_SET, SET, split_messages
from firstseen.sources.exports.sessions import Identity, Scope, Session, Sessions
from firstseen.sources.exports.templates import Malformed, Records, Rows, Template, read_templates
from firstseen.sources.reading import Reading

MAX_HELD_BYTES = 1 << 24
NO_ADDRESSES = "records that name no IP addresses"
NO_TEMPLATE = "sets of records whose template never came"

_TEMPLATE_SETS, _OPTIONS_SETS = (0, 2), (1, 3)
_HELD_OVERHEAD = 400
_LEAST_RECORD_BYTES = 12
"""Two addresses and a counter. Smaller records would only multiply a datagram in memory."""
_SCOPES = {
    Scope.SAMPLER: elements.SAMPLER,
    Scope.INTERFACE: (elements.INPUT, elements.OUTPUT),
    Scope.LINE_CARD: (elements.LINE_CARD,),
    Scope.TEMPLATE: (elements.TEMPLATE,),
}
_UNKNOWN_COUNT = -(1 << 20)


@dataclass
class Buffered:
    """The data sets of one template, from any session that has it."""

    records: list[Records] = field(default_factory=list)
    sets: list[np.ndarray] = field(default_factory=list)
    sessions: dict[int, Session] = field(default_factory=dict)
    """By their serial numbers, as the sets name them."""


@dataclass
class _Block:
    data: np.ndarray
    sessions: dict[int, Session]
    counts: np.ndarray
    """The data records of each message. It is negative if a template is missing."""


class Netflow:
    def __init__(self, reading: Reading, admission: Admission, before_new_rate: Callable[[], None]) -> None:
        self.sessions = Sessions()
        self.buffered: dict[Template, Buffered] = {}
        self.waiting = 0
        self._reading, self._admission, self._before_new_rate = reading, admission, before_new_rate
        self._held: OrderedDict[tuple[Session, int], list[tuple[bytes, tuple[int, ...]]]] = OrderedDict()
        self._held_bytes = 0

    def decode(self, datagrams: Datagrams) -> Counter[str]:
        """Returns the gaps in the sequence numbers, by exporter."""
        messages, sets, malformed = split_messages(datagrams)
        self._reading.skip(MALFORMED, malformed)
        firsts, streams = distinct(*(messages[name] for name in ("exporter", "port", "version", "domain")))
        sessions, admitted = self._find_sessions(messages, firsts, streams, datagrams.exporters)
        sets["session"] = np.array([session.serial for session in sessions], int)[streams[sets["message"]]]
        sets = sets.compress(admitted[streams[sets["message"]]])
        block = _Block(
            datagrams.data, {one.serial: one for one in sessions}, np.zeros(len(messages), np.int64)
        )
        done = 0
        for index in np.flatnonzero(sets["number"] < FIRST_DATA_SET).tolist():
            session = block.sessions[sets["session"][index]]
            for number, template in self._read_templates(block, sets[index], session):
                known = self.sessions.template(session, number)
                if known and known.fields != template.fields:  # Earlier sets still have the old layout.
                    self._take_sets(block, sets[done:index])
                    done = index
                self.sessions.set_template(session, number, template)
                self._take_held(session, number)
        self._take_sets(block, sets[done:])
        # Version 9 numbers its datagrams, and the others their records.
        counts = np.where(messages["version"] == 9, 1, block.counts)
        return count_gaps([session.sequence for session in sessions], streams, messages["sequence"], counts)

    def drop_held(self) -> None:
        while self._held:
            self._drop_oldest_held()

    def _find_sessions(
        self, messages: np.ndarray, firsts: np.ndarray, streams: np.ndarray, exporters: list[str]
    ) -> tuple[list[Session], np.ndarray]:
        sessions, admitted = [], []
        for (exporter, port, version, domain, sequence), count in zip(
            messages.take(firsts).tolist(), np.bincount(streams).tolist(), strict=True
        ):
            admitted.append(self._admission.number(exporters[exporter], count) >= 0)
            sessions.append(
                self.sessions.find(Identity(exporters[exporter], port, version, domain), sequence)
            )
        return sessions, np.array(admitted, bool)

    def _read_templates(
        self, block: _Block, found: np.void, session: Session
    ) -> tuple[tuple[int, Template], ...]:
        if found["number"] not in _TEMPLATE_SETS + _OPTIONS_SETS:
            return ()
        try:
            return read_templates(
                _body(block, found), session.identity.version == 10, found["number"] in _OPTIONS_SETS
            )
        except (Malformed, struct.error):
            self._reading.skip(MALFORMED, 1)
            return ()

    def _take_sets(self, block: _Block, sets: np.ndarray) -> None:
        """Takes data sets among which no template changes."""
        sets = sets.compress(sets["number"] >= FIRST_DATA_SET)
        firsts, kinds = distinct(sets["session"], sets["number"])
        pairs = sets[["session", "number"]][firsts].tolist()
        templates = [self.sessions.template(block.sessions[serial], number) for serial, number in pairs]
        is_data = np.array([template is not None and not template.is_options for template in templates], bool)
        done = 0
        for index in np.flatnonzero(~is_data[kinds]).tolist():
            found, template = sets[index], templates[kinds[index]]
            session = block.sessions[found["session"]]
            if template is None:
                block.counts[found["message"]] += _UNKNOWN_COUNT
                self._hold((session, int(found["number"])), _body(block, found), found.tolist())
                continue
            rates = self._read_options(block, sets[index : index + 1], template)
            # A first rate holds for buffered records too, and a changed one only from now on.
            if any(self.sessions.own_rate(*key) not in (0, rate) for key, rate in rates.items()):
                self._buffer(block, sets[done:index], kinds[done:index], templates)
                self._before_new_rate()
                done = index
            for key, rate in rates.items():
                self.sessions.set_rate(*key, rate)
        self._buffer(block, sets[done:], kinds[done:], templates)

    def _buffer(
        self, block: _Block, sets: np.ndarray, kinds: np.ndarray, templates: list[Template | None]
    ) -> None:
        layouts = {template: number for number, template in enumerate(dict.fromkeys(templates))}
        numbers = np.array([layouts[template] for template in templates], np.int64)[kinds]
        for template, rows in zip(layouts, groups(numbers), strict=False):
            if template is None or template.is_options or not len(rows):
                continue
            own = sets.take(rows)
            records = self._split(block, own, template)
            if template.least_bytes < _LEAST_RECORD_BYTES and not template.section:
                self._reading.rows += len(records.table)
                self._reading.skip(NO_ADDRESSES, len(records.table))
            elif len(records.table):
                buffered = self.buffered.setdefault(template, Buffered())
                buffered.records.append(records)
                buffered.sets.append(own)
                for serial in np.unique(own["session"]).tolist():
                    buffered.sessions[serial] = block.sessions[serial]
                    block.sessions[serial].has_flows = True
                self.waiting += len(records.table)

    def _split(self, block: _Block, sets: np.ndarray, template: Template) -> Records:
        records = template.split(block.data, sets["offset"], sets["length"])
        self._reading.skip(MALFORMED, int(np.count_nonzero(records.counts < 0)))
        np.add.at(block.counts, sets["message"], records.counts.clip(min=0, out=records.counts))
        return records

    def _read_options(
        self, block: _Block, one: np.ndarray, template: Template
    ) -> dict[tuple[Session, Scope, int], int]:
        """Notes the time of boot, and returns the rates that one set announces."""
        rows, session = (
            Rows(template, self._split(block, one, template).table),
            block.sessions[one["session"][0]],
        )
        if not rows.count or not rows.has(elements.BOOT_TIME, *elements.RATES):
            return {}
        session.boot_time = int(rows.count_of(elements.BOOT_TIME, limit=1 << 48)[-1]) or session.boot_time
        rates = elements.sampling_rates(rows)
        scopes, values = np.full(rows.count, Scope.DOMAIN), np.zeros(rows.count, np.int64)
        for scope, names in sorted(_SCOPES.items()):
            # Samplers may be numbered from 0, but any other scope of 0 stands for all.
            fits = (rows.get(*names) != 0) | (scope is Scope.SAMPLER and rows.has(*names))
            scopes[fits], values[fits] = scope, rows.get(*names)[fits]
        domains = rows.get(elements.DOMAIN)
        return {
            (self._in_domain(session, domain), Scope(scope), value): rate
            for domain, scope, value, rate in np.array([domains, scopes, values, rates]).T[rates > 0].tolist()
        }

    def _in_domain(self, session: Session, domain: int) -> Session:
        return self.sessions.find(session.identity._replace(domain=domain)) if domain else session

    def _hold(self, key: tuple[Session, int], body: bytes, found: tuple[int, ...]) -> None:
        self._held.setdefault(key, []).append((body, found))
        self._held_bytes += len(body) + _HELD_OVERHEAD
        while self._held_bytes > MAX_HELD_BYTES:
            self._drop_oldest_held()

    def _release(self, key: tuple[Session, int]) -> list[tuple[bytes, tuple[int, ...]]]:
        held = self._held.pop(key, [])
        self._held_bytes -= sum(len(body) + _HELD_OVERHEAD for body, _ in held)
        return held

    def _take_held(self, session: Session, number: int) -> None:
        if held := self._release((session, number)):
            sets = np.array([found for _, found in held], SET)
            sets["offset"], sets["message"] = np.cumsum(sets["length"]) - sets["length"], 0
            data = np.frombuffer(bytearray().join(body for body, _ in held), np.uint8)
            self._take_sets(_Block(data, {session.serial: session}, np.zeros(1, np.int64)), sets)

    def _drop_oldest_held(self) -> None:
        self._reading.skip(NO_TEMPLATE, len(self._release(next(iter(self._held)))))


def _body(block: _Block, found: np.void) -> bytes:
    return block.data[found["offset"] : found["offset"] + found["length"]].tobytes()


def joined(buffered: Buffered) -> tuple[Records, np.ndarray]:
    """All the records of a buffer, and the SET records that their counts belong to."""
    records = Records(*map(np.concatenate, zip(*buffered.records, strict=True)))
    has_records = records.counts > 0
    return records._replace(counts=records.counts[has_records]), join_records(buffered.sets, SET)[has_records]
