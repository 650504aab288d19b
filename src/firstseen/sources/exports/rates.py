"""Chooses each record's sampling rate: the user's, else its own, else one that its exporter announced."""

import numpy as np

from firstseen.flows.numbering import number_rows
from firstseen.sources.exports import elements
from firstseen.sources.exports.sessions import RateScope, Session, Sessions
from firstseen.sources.exports.templates import Columns
from firstseen.sources.reading import Reading
from firstseen.sources.records.details import EGRESS
from firstseen.sources.records.limits import MAX_PACKETS

HIGHEST_FLOW_RATE = 1 << 16
"""Routers that export flows sample no more thinly than this. Switches that send sFlow may."""

SCOPE_ELEMENTS = {
    RateScope.TEMPLATE: (elements.TEMPLATE,),
    RateScope.LINE_CARD: (elements.LINE_CARD,),
    RateScope.INTERFACE: (elements.INPUT, elements.OUTPUT),
    RateScope.SAMPLER: elements.SAMPLER,
}
"""The elements that name each scope, from the widest scope to the narrowest."""


def rates_in_records(columns: Columns) -> np.ndarray:
    """One packet in how many was sampled, or 0 where a record does not say. See RFC 5477, section 8.2."""
    if not columns.has(*elements.RATES):
        return np.zeros(columns.count, np.int64)
    probability = columns.get(elements.SAMPLING_PROBABILITY).view(np.float64)
    with np.errstate(all="ignore"):
        rates = np.where((probability > 1e-9) & (probability <= 1), 1 / probability, 0)
    taken, skipped = (
        columns.get(elements.SAMPLING_PACKET_INTERVAL),
        columns.get(elements.SAMPLING_PACKET_SPACE),
    )
    rates = np.where(taken > 0, (taken + skipped) / np.maximum(taken, 1), rates)
    size, population = columns.get(elements.SAMPLING_SIZE), columns.get(elements.SAMPLING_POPULATION)
    rates = np.where((size > 0) & (population > 0), population / np.maximum(size, 1), rates)
    interval = columns.get(*elements.SAMPLING_INTERVAL)
    rates = np.where(interval > 0, interval, rates)
    return np.rint(rates.clip(0, MAX_PACKETS)).astype(np.int64)


def rates_of_sets(known: Sessions, sessions: dict[int, Session], sets: np.ndarray) -> np.ndarray:
    """The rate in each set's header, or announced for its template or its domain. 0 if there is none."""
    kinds, firsts = number_rows(sets["session"], sets["number"])
    announced = [
        known.rate(sessions[serial], RateScope.TEMPLATE, number) or known.default_rate(sessions[serial])
        for serial, number in sets[["session", "number"]][firsts].tolist()
    ]
    return np.where(sets["rate"] > 0, sets["rate"], np.array(announced)[kinds])


def _narrow_scopes(known: Sessions, columns: Columns) -> list[RateScope]:
    scopes = (RateScope.LINE_CARD, RateScope.INTERFACE, RateScope.SAMPLER)
    return [scope for scope in scopes if scope in known.scopes and columns.has(*SCOPE_ELEMENTS[scope])]


def may_differ_within_sets(known: Sessions, columns: Columns) -> bool:
    return columns.has(*elements.RATES) or bool(_narrow_scopes(known, columns))


def rates_of_records(
    known: Sessions, sessions: dict[int, Session], sets: np.ndarray, columns: Columns, details: np.ndarray
) -> np.ndarray:
    """Each record's own rate, or that of its narrowest scope, or that of its set. 0 if there is none."""
    rates = np.repeat(rates_of_sets(known, sessions, sets), sets["records"])
    serials = np.repeat(sets["session"], sets["records"])
    for scope in _narrow_scopes(known, columns):
        values = columns.get(*SCOPE_ELEMENTS[scope])
        if scope is RateScope.INTERFACE:
            values = np.where(details["side"] == EGRESS, details["output"], values)
        kinds, firsts = number_rows(serials, values)
        pairs = zip(serials[firsts].tolist(), values[firsts].tolist(), strict=True)
        scoped = np.array([known.rate(sessions[serial], scope, value) for serial, value in pairs])[kinds]
        rates = np.where(scoped > 0, scoped, rates)
    own = rates_in_records(columns)
    return np.where(own > 0, own, rates)


def _effective_rate(reading: Reading, exporter: str, stated: int, highest_plausible: int) -> int:
    """A rate given for one exporter overrules its own. One given for all is for those that state none."""
    given = reading.sampling.get(exporter) if stated > 1 else reading.given_sampling(exporter)
    if given:
        return given
    # Some releases of RouterOS send the rate with its lowest byte first.
    swapped = int.from_bytes(stated.to_bytes(4), "little")
    if stated > highest_plausible and swapped <= HIGHEST_FLOW_RATE:
        reading.note(
            f"{exporter} sends its sampling rate in the wrong byte order, so {stated:,} was read as 1 in "
            f"{swapped:,}; --sampling {exporter}=N overrules that"
        )
        return swapped
    if not stated:
        reading.note(
            f"{exporter} stated no sampling rate, so 1 in 1 was assumed; --sampling {exporter}=N sets it"
        )
    return stated or 1


def effective_rates(
    reading: Reading, sensors: np.ndarray, stated: np.ndarray, highest_plausible: int
) -> np.ndarray:
    """The rates to use, given those that the sensors stated, which are 0 where they stated none."""
    kinds, firsts = number_rows(sensors, stated)
    rates = [
        _effective_rate(reading, reading.sensors[sensor], rate, highest_plausible)
        for sensor, rate in zip(sensors[firsts].tolist(), stated[firsts].tolist(), strict=True)
    ]
    return np.array(rates, np.int64)[kinds]
