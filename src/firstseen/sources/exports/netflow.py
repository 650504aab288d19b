"""NetFlow v5, v9 and IPFIX: takes in templates and options, and gathers the records of each template."""

import struct
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from firstseen.flows.numbering import number_rows, rows_by_number
from firstseen.sources.exports import elements
from firstseen.sources.exports.datagrams import MALFORMED, Datagrams, SensorNumbers, address_text
from firstseen.sources.exports.messages import FIRST_DATA_SET, SESSION_FIELDS, SET, split_messages
from firstseen.sources.exports.rates import SCOPE_ELEMENTS, rates_in_records
from firstseen.sources.exports.sequences import count_gaps
from firstseen.sources.exports.sessions import Identity, RateScope, Session, Sessions
from firstseen.sources.exports.templates import Columns, Malformed, Records, Template, read_templates
from firstseen.sources.reading import Reading
from firstseen.sources.records.details import select

MAX_HELD_BYTES = 1 << 24
NO_ADDRESSES = "records that name no IP addresses"
NO_TEMPLATE = "sets of records whose template never came"

_TEMPLATE_SETS, _OPTIONS_SETS = (0, 2), (1, 3)
_HELD_OVERHEAD = 400
"""The bytes that Python needs to hold a set, beyond its body."""
_LEAST_RECORD_BYTES = 12
"""Two addresses and a counter. Smaller records cannot be flows, and would take much memory as such."""
_UNKNOWN_COUNT = -(1 << 20)


@dataclass
class BufferedSets:
    """The data sets of one template, from any session that has it."""

    records: list[Records] = field(default_factory=list)
    sets: list[np.ndarray] = field(default_factory=list)
    sessions: dict[int, Session] = field(default_factory=dict)
    """By their serial numbers, which the sets hold."""


@dataclass
class _Block:
    data: np.ndarray
    sessions: dict[int, Session]
    counts: np.ndarray
    """The number of records in each message. It is negative if a missing template leaves it unknown."""


class NetflowDecoder:
    """A data set that comes before its template is held until the template comes."""

    def __init__(self, reading: Reading, sensors: SensorNumbers, before_new_rate: Callable[[], None]) -> None:
        """`before_new_rate` is called before a sampling rate changes, and must take the buffered records."""
        self.sessions = Sessions()
        self.waiting = 0
        """The number of buffered records."""
        self._buffered: dict[Template, BufferedSets] = {}
        self._reading, self._sensors, self._before_new_rate = reading, sensors, before_new_rate
        self._held: OrderedDict[tuple[Session, int], list[tuple[bytes, tuple[int, ...]]]] = OrderedDict()
        """The body and the SET record of each held set, by its session and its template's number."""
        self._held_bytes = 0

    def decode(self, datagrams: Datagrams) -> Counter[str]:
        """Returns the gaps in the sequence numbers, by exporter."""
        messages, sets, malformed = split_messages(datagrams)
        self._reading.skip(MALFORMED, malformed)
        streams, firsts = number_rows(*(messages[name] for name in SESSION_FIELDS))
        sessions, admitted = self._find_sessions(messages, firsts, streams)
        sets["session"] = np.array([session.serial for session in sessions], int)[streams[sets["message"]]]
        sets = select(sets, admitted[streams[sets["message"]]])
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

    def take_buffered(self) -> dict[Template, BufferedSets]:
        buffered, self._buffered, self.waiting = self._buffered, {}, 0
        return buffered

    def drop_held(self) -> None:
        while self._held:
            self._drop_oldest_held()

    def _find_sessions(
        self, messages: np.ndarray, firsts: np.ndarray, streams: np.ndarray
    ) -> tuple[list[Session], np.ndarray]:
        """The session of each stream of messages, and whether its exporter has a sensor number."""
        sessions, admitted = [], []
        for (high, low, port, version, domain, sequence), count in zip(
            messages.take(firsts).tolist(), np.bincount(streams).tolist(), strict=True
        ):
            exporter = address_text(high, low)
            admitted.append(self._sensors.number(exporter, count) >= 0)
            sessions.append(self.sessions.find(Identity(exporter, port, version, domain), sequence))
        return sessions, np.array(admitted, bool)

    def _read_templates(
        self, block: _Block, one_set: np.void, session: Session
    ) -> tuple[tuple[int, Template], ...]:
        if one_set["number"] not in _TEMPLATE_SETS + _OPTIONS_SETS:
            return ()
        try:
            return read_templates(
                _body(block, one_set), session.identity.version == 10, one_set["number"] in _OPTIONS_SETS
            )
        except (Malformed, struct.error):
            self._reading.skip(MALFORMED, 1)
            return ()

    def _take_sets(self, block: _Block, sets: np.ndarray) -> None:
        """Takes data sets among which no template changes."""
        sets = select(sets, sets["number"] >= FIRST_DATA_SET)
        kinds, firsts = number_rows(sets["session"], sets["number"])
        pairs = sets[["session", "number"]][firsts].tolist()
        templates = [self.sessions.template(block.sessions[serial], number) for serial, number in pairs]
        is_data = np.array([template is not None and not template.is_options for template in templates], bool)
        done = 0
        for index in np.flatnonzero(~is_data[kinds]).tolist():
            one_set, template = sets[index], templates[kinds[index]]
            session = block.sessions[one_set["session"]]
            if template is None:
                block.counts[one_set["message"]] += _UNKNOWN_COUNT
                self._hold((session, int(one_set["number"])), _body(block, one_set), one_set.tolist())
                continue
            rates = self._read_options(block, sets[index : index + 1], template)
            # The first rate of a scope applies to buffered records too, but a changed one only from now on.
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
        """`kinds` gives each set's index in `templates`, where one template may stand several times."""
        distinct_templates = {template: number for number, template in enumerate(dict.fromkeys(templates))}
        numbers = np.array([distinct_templates[template] for template in templates], np.int64)[kinds]
        for template, rows in zip(distinct_templates, rows_by_number(numbers), strict=False):
            if template is None or template.is_options or not len(rows):
                continue
            own = sets.take(rows)
            records = self._split(block, own, template)
            if template.least_bytes < _LEAST_RECORD_BYTES and not template.section:
                self._reading.rows += records.total
                self._reading.skip(NO_ADDRESSES, records.total)
            elif records.total:
                buffered = self._buffered.setdefault(template, BufferedSets())
                buffered.records.append(records)
                own["records"] = records.counts
                buffered.sets.append(select(own, records.counts > 0))
                for serial in np.unique(own["session"]).tolist():
                    buffered.sessions[serial] = block.sessions[serial]
                    block.sessions[serial].has_flows = True
                self.waiting += records.total

    def _split(self, block: _Block, sets: np.ndarray, template: Template) -> Records:
        records = template.split(block.data, sets["offset"], sets["length"])
        self._reading.skip(MALFORMED, int(np.count_nonzero(records.counts < 0)))
        records.counts.clip(min=0, out=records.counts)
        np.add.at(block.counts, sets["message"], records.counts)
        return records

    def _read_options(
        self, block: _Block, sets: np.ndarray, template: Template
    ) -> dict[tuple[Session, RateScope, int], int]:
        """Takes a single set of options. Notes the exporter's boot time, and returns the rates by scope."""
        records, session = self._split(block, sets, template), block.sessions[sets["session"][0]]
        columns = Columns(template, records.rows, records.total)
        if not columns.count or not columns.has(elements.BOOT_MILLISECONDS, *elements.RATES):
            return {}
        if boot_time := int(columns.capped(elements.BOOT_MILLISECONDS, limit=1 << 48)[-1]):
            session.boot_time = boot_time
        scopes, values = np.full(columns.count, RateScope.DOMAIN), np.zeros(columns.count, np.int64)
        for scope, names in SCOPE_ELEMENTS.items():
            # Samplers may be numbered from 0, but any other scope of 0 stands for all.
            fits = (columns.get(*names) != 0) | (scope is RateScope.SAMPLER and columns.has(*names))
            scopes[fits], values[fits] = scope, columns.get(*names)[fits]
        rows = np.column_stack([columns.get(elements.DOMAIN), scopes, values, rates_in_records(columns)])
        return {
            (self._in_domain(session, domain), RateScope(scope), value): rate
            for domain, scope, value, rate in rows.tolist()
            if rate
        }

    def _in_domain(self, session: Session, domain: int) -> Session:
        return self.sessions.find(session.identity._replace(domain=domain)) if domain else session

    def _hold(self, key: tuple[Session, int], body: bytes, one_set: tuple[int, ...]) -> None:
        self._held.setdefault(key, []).append((body, one_set))
        self._held_bytes += len(body) + _HELD_OVERHEAD
        while self._held_bytes > MAX_HELD_BYTES:
            self._drop_oldest_held()

    def _pop_held(self, key: tuple[Session, int]) -> list[tuple[bytes, tuple[int, ...]]]:
        held = self._held.pop(key, [])
        self._held_bytes -= sum(len(body) + _HELD_OVERHEAD for body, _ in held)
        return held

    def _take_held(self, session: Session, number: int) -> None:
        if held := self._pop_held((session, number)):
            sets = np.array([one_set for _, one_set in held], SET)
            sets["offset"], sets["message"] = np.cumsum(sets["length"]) - sets["length"], 0
            data = np.frombuffer(bytearray().join(body for body, _ in held), np.uint8)
            self._take_sets(_Block(data, {session.serial: session}, np.zeros(1, np.int64)), sets)

    def _drop_oldest_held(self) -> None:
        self._reading.skip(NO_TEMPLATE, len(self._pop_held(next(iter(self._held)))))


def _body(block: _Block, one_set: np.void) -> bytes:
    return block.data[one_set["offset"] : one_set["offset"] + one_set["length"]].tobytes()
