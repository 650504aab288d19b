"""NetFlow v5, v9 and IPFIX messages: their sets, and what is remembered of each exporter between them."""

import struct
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import SECOND
from firstseen.sources.exports import elements
from firstseen.sources.exports.memory import Recent, Sequence
from firstseen.sources.exports.templates import VERSION_5, Malformed, Rows, Template, read_templates
from firstseen.sources.reading import Reading

MAX_TEMPLATES = 1 << 13
MAX_DOMAINS = 1 << 13
MAX_SAMPLERS = 64
MAX_HELD_BYTES = 1 << 24
NO_UPTIME = -1
NO_ADDRESSES = "records that name no IP addresses"
NO_TEMPLATE = "sets of records whose template never came"

_HEADERS = {5: struct.Struct(">HHIIIIHH"), 9: struct.Struct(">HHIIII"), 10: struct.Struct(">HHIII")}
_SET = struct.Struct(">HH")
_TEMPLATE_SETS, _OPTIONS_SETS = (0, 2), (1, 3)
_HELD_OVERHEAD = 400
_LEAST_RECORD_BYTES = 12
"""Two addresses and a counter. Smaller records would only multiply a datagram in memory."""


@dataclass(eq=False)
class Domain:
    """One line card or process of an exporter."""

    exporter: str
    rates: Recent[int, int] = field(default_factory=lambda: Recent(MAX_SAMPLERS))
    """By sampler. The key -1 has a rate that names no sampler."""
    boot_time: int = 0
    sequence: Sequence = field(default_factory=Sequence)


class Sent(NamedTuple):
    time: int
    uptime: int
    arrival: int


@dataclass
class Buffered:
    """The data sets of one template."""

    data: list[bytes] = field(default_factory=list)
    sets: list[tuple[int, int, int, int]] = field(default_factory=list)
    """The number of records in each, then the fields of `Sent`."""
    sections: list[bytes] = field(default_factory=list)


def _sets(datagram: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while at + _SET.size <= len(datagram):
        number, length = _SET.unpack_from(datagram, at)
        if not length and not datagram[at:].strip(b"\0"):
            return
        if length < _SET.size or at + length > len(datagram):
            raise Malformed
        yield number, datagram[at + _SET.size : at + length]
        at += length


class Netflow:
    """Buffers data sets by template, so that they can be decoded as columns."""

    def __init__(self, reading: Reading, before_new_rate: Callable[[], None]) -> None:
        self.buffered: dict[tuple[Domain, Template], Buffered] = {}
        self.waiting = 0
        self.last_rates: dict[str, int] = {}
        self._reading, self._before_new_rate = reading, before_new_rate
        self._domains: Recent[tuple[str, int, int], Domain] = Recent(MAX_DOMAINS)
        self._templates: Recent[tuple[Domain, int], Template] = Recent(MAX_TEMPLATES)
        self._held: OrderedDict[tuple[Domain, int], list[tuple[bytes, Sent]]] = OrderedDict()
        self._held_bytes = 0

    def decode(self, datagram: bytes, exporter: str, now: int) -> bool:
        """Returns whether the sequence number shows a gap. Raises Malformed or struct.error."""
        version = int.from_bytes(datagram[:2])
        if version not in _HEADERS:
            raise Malformed
        header = _HEADERS[version].unpack_from(datagram)
        if version == 5:
            return self._version_5(datagram, header, exporter, now)
        *_, seconds, sequence, number = header
        domain = self._domain(exporter, version, number)
        sent = Sent(seconds * SECOND, header[2] if version == 9 else NO_UPTIME, now)
        sets = _sets(datagram if version == 9 else datagram[: header[1]], _HEADERS[version].size)
        counts = [self._take_set(domain, number, body, sent) for number, body in sets]
        # Version 9 numbers its datagrams, and the others their records.
        return domain.sequence.jumps(sequence, 1 if version == 9 else None if -1 in counts else sum(counts))

    def drop_held(self) -> None:
        while self._held:
            self._drop_oldest_held()

    def _version_5(self, datagram: bytes, header: tuple[int, ...], exporter: str, now: int) -> bool:
        _, count, uptime, seconds, nanoseconds, sequence, engine, sampling = header
        domain, body = self._domain(exporter, 5, engine), datagram[_HEADERS[5].size :]
        if sampling & 0x3FFF:
            self._set_rate(domain, -1, sampling & 0x3FFF)
        sent = Sent(seconds * SECOND + nanoseconds // 1000 % SECOND, uptime, now)
        if self._take_data(domain, VERSION_5, body[: count * VERSION_5.row_bytes], sent) < count:
            raise Malformed
        return domain.sequence.jumps(sequence, count)

    def _domain(self, exporter: str, version: int, number: int) -> Domain:
        domain = self._domains.get((exporter, version, number)) or Domain(exporter)
        self._domains.renew((exporter, version, number), domain)
        return domain

    def _take_set(self, domain: Domain, number: int, body: bytes, sent: Sent) -> int:
        """Returns the number of data records, or -1 if that cannot be told yet."""
        if template := self._templates.get((domain, number)):
            self._templates.move_to_end((domain, number))
            return self._take_data(domain, template, body, sent)
        if number >= 256:
            self._hold((domain, number), body, sent)
            return -1
        if number in _TEMPLATE_SETS + _OPTIONS_SETS:
            for found, template in read_templates(body, sent.uptime == NO_UPTIME, number in _OPTIONS_SETS):
                self._templates.renew((domain, found), template)
                for earlier in self._release((domain, found)):
                    self._take_data(domain, template, *earlier)
        return 0

    def _take_data(self, domain: Domain, template: Template, body: bytes, sent: Sent) -> int:
        data, count, sections = template.split(body)
        if count and template.is_options:
            self._take_options(domain, Rows(template, data, count))
        elif count * _LEAST_RECORD_BYTES > len(body):
            self._reading.rows += count
            self._reading.skip(NO_ADDRESSES, count)
        elif count:
            if (buffered := self.buffered.get((domain, template))) is None:
                buffered = self.buffered[domain, template] = Buffered()
            buffered.data.append(data)
            buffered.sets.append((count, *sent))
            buffered.sections += sections
            self.waiting += count
        return count

    def _take_options(self, domain: Domain, rows: Rows) -> None:
        domain.boot_time = int(rows.get(elements.BOOT_TIME)[-1]) or domain.boot_time
        rates = elements.sampling_rates(rows)
        stated = np.flatnonzero(rates)[:MAX_SAMPLERS]
        if rows.has(*elements.SAMPLER):
            for sampler, rate in zip(rows.get(*elements.SAMPLER)[stated], rates[stated], strict=True):
                self._set_rate(domain, int(sampler), int(rate))
        elif len(stated):
            self._set_rate(domain, -1, int(rates[stated[-1]]))

    def _set_rate(self, domain: Domain, sampler: int, rate: int) -> None:
        # A first rate holds for buffered records too, and a changed one only from now on.
        if domain.rates.get(sampler, rate) != rate:
            self._before_new_rate()
        domain.rates.renew(sampler, rate)
        self.last_rates[domain.exporter] = rate

    def _hold(self, key: tuple[Domain, int], body: bytes, sent: Sent) -> None:
        self._held.setdefault(key, []).append((body, sent))
        self._held_bytes += len(body) + _HELD_OVERHEAD
        while self._held_bytes > MAX_HELD_BYTES:
            self._drop_oldest_held()

    def _release(self, key: tuple[Domain, int]) -> list[tuple[bytes, Sent]]:
        sets = self._held.pop(key, [])
        self._held_bytes -= sum(len(body) + _HELD_OVERHEAD for body, _ in sets)
        return sets

    def _drop_oldest_held(self) -> None:
        self._reading.skip(NO_TEMPLATE, len(self._release(next(iter(self._held)))))
