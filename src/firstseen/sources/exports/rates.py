"""The sampling rate of each record: its own, or one announced for its scope, unless the user knows better."""

import numpy as np

from firstseen.sources.exports import elements
from firstseen.sources.exports.datagrams import distinct
from firstseen.sources.exports.sessions import Scope, Session, Sessions
from firstseen.sources.exports.templates import Rows
from firstseen.sources.reading import Reading
from firstseen.sources.records.details import EGRESS

USUAL_FLOW_RATE = 1 << 16
"""Routers that export flows go no thinner than this. Switches that send sFlow do."""


def _settle(reading: Reading, exporter: str, stated: int, plausible: int) -> int:
    """A rate given for one exporter overrules it. One given for all is for those that state none."""
    given = reading.sampling.get(exporter) if stated > 1 else reading.given_sampling(exporter)
    if given:
        return given
    # Some releases of RouterOS send it with its lowest byte first.
    if stated > plausible and (turned := int.from_bytes(stated.to_bytes(4), "little")) <= USUAL_FLOW_RATE:
        reading.note(
            f"{exporter} sends its sampling rate in the wrong byte order, so {stated:,} was read as 1 in "
            f"{turned:,}; --sampling {exporter}=N overrules that"
        )
        return turned
    if not stated:
        reading.note(
            f"{exporter} stated no sampling rate, so 1 in 1 was assumed; --sampling {exporter}=N sets it"
        )
    return stated or 1


def stated_rates(
    known: Sessions, sessions: dict[int, Session],
    rows: Rows, details: np.ndarray, sets: np.ndarray, counts: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """0 where the exporter has said nothing. `counts` gives the number of rows in each of the sets."""
    firsts, kinds = distinct(sets["session"], sets["number"])
    by_template = [
        known.rate(sessions[serial], Scope.TEMPLATE, number) or known.usual_rate(sessions[serial])
        for serial, number in sets[["session", "number"]][firsts].tolist()
    ]
    rates = np.repeat(np.where(sets["rate"] > 0, sets["rate"], np.array(by_template)[kinds]), counts)
    serials = np.repeat(sets["session"], counts)
    for scope, names in (
        (Scope.LINE_CARD, (elements.LINE_CARD,)),
        (Scope.INTERFACE, (elements.INPUT, elements.OUTPUT)),
        (Scope.SAMPLER, elements.SAMPLER),
    ):
        if rows.has(*names) and scope in known.scopes:
            values = rows.get(*names)
            if scope is Scope.INTERFACE:
                values = np.where(details["side"] == EGRESS, details["output"], values)
            firsts, kinds = distinct(serials, values)
            pairs = zip(serials[firsts].tolist(), values[firsts].tolist(), strict=True)
            scoped = np.array([known.rate(sessions[serial], scope, value) for serial, value in pairs])[kinds]
            rates = np.where(scoped > 0, scoped, rates)
    own = elements.sampling_rates(rows)
    return np.where(own > 0, own, rates)


def settle_rates(reading: Reading, sensors: np.ndarray, stated: np.ndarray, plausible: int) -> np.ndarray:
    firsts, kinds = distinct(sensors, stated)
    pairs = zip(sensors[firsts].tolist(), stated[firsts].tolist(), strict=True)
    return np.array(
        [_settle(reading, reading.sensors[sensor], rate, plausible) for sensor, rate in pairs], int
    )[kinds]
