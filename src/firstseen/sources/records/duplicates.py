"""Traffic that one router reports twice: on its way in and on its way out."""

import numpy as np

from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import ICMP, ICMP6, SECOND, FlowRecord
from firstseen.sources.records.details import EGRESS, INGRESS, OUT_COUNTERS, Detail
from firstseen.sources.records.evidence import Evidence

SEEN_TWICE = "second reports of the same packets"
REMEMBERED = 1 << 17
MEMORY = 600 * SECOND
"""An interface counts as monitored for this long after its last record, which outlasts an active timeout."""

_SIGHTING = np.dtype([("key", "i8"), ("time", "i8"), ("side", "i8")])


@step
def _has_interfaces(detail: Detail) -> bool:
    return detail["input"] != detail["output"]


@step
def _input_key(record: FlowRecord, detail: Detail, sensor: int) -> int:
    """An interface may be monitored for one version of IP only."""
    return mix(sensor << 1 | (record["dst_high"] != 0), wide(detail["input"]) << 16)


@step
def _path_key(record: FlowRecord, detail: Detail, sensor: int) -> int:
    # A probe without interfaces may call a flow inbound by the order of its addresses, so both must agree.
    key = address_hash(sensor << 48, record["dst_high"], record["dst_low"])
    return key if _has_interfaces(detail) else address_hash(key, record["src_high"], record["src_low"])


@step
def _is_fresh(sighting: np.void, key: int, time: int) -> bool:
    return sighting["key"] == key and abs(time - sighting["time"]) < MEMORY


@kernel
def _find_repeats(
    records: np.ndarray, details: np.ndarray, sensors: np.ndarray, times: np.ndarray, tables: np.ndarray
) -> np.ndarray:
    inputs, paths = tables[0], tables[1]
    repeats = np.zeros(len(records), np.bool_)
    for index in range(len(records)):
        if details[index]["side"] == INGRESS and details[index]["input"]:
            key = _input_key(records[index], details[index], wide(sensors[index]))
            inputs[key % REMEMBERED]["key"], inputs[key % REMEMBERED]["time"] = key, times[index]
    for index in range(len(records)):
        record, detail, sensor = records[index], details[index], wide(sensors[index])
        knows_input = detail["input"] != 0 and _has_interfaces(detail)
        if detail["side"] == EGRESS and knows_input:
            key = _input_key(record, detail, sensor)
            repeats[index] = _is_fresh(inputs[key % REMEMBERED], key, times[index])
        elif detail["side"]:
            key = _path_key(record, detail, sensor)
            path = paths[key % REMEMBERED]
            if _is_fresh(path, key, times[index]) and path["side"] != detail["side"] and not knows_input:
                repeats[index] = True
            else:
                path["key"], path["time"], path["side"] = key, times[index], detail["side"]
    return repeats


class Sides:
    """The two sides of a router may sample different packets, so equal records cannot be looked for.

    Instead, what leaves is a repeat if it came in by an interface that is monitored too. Where records
    do not name that interface, the side that first reported a destination goes on speaking for it.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._tables = np.zeros((2, REMEMBERED), _SIGHTING)

    def find_repeats(
        self, records: np.ndarray, details: np.ndarray, sensors: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Takes flows or packets, and accounts for those that it marks."""
        if not details["side"].any():
            return np.zeros(len(records), bool)
        sensors, times = np.ascontiguousarray(sensors), np.ascontiguousarray(times)
        repeats = _find_repeats(records, details, sensors, times, self._tables)
        self._evidence.reading.skip(SEEN_TWICE, int(np.count_nonzero(repeats)))
        self._evidence.notice(
            sensors[repeats],
            "reports traffic on the way in and on the way out",
            "each packet is counted once",
        )
        return repeats


def clear_repeated_counters(flows: np.ndarray, details: np.ndarray, evidence: Evidence) -> None:
    """A probe's "out" counters are the replies. A router's or a FortiGate's are the same packets leaving."""
    rows = np.flatnonzero(details["form"] & OUT_COUNTERS)
    if not len(rows := rows[flows["dst_bytes"][rows] > 0]):
        return
    some, tallies = flows.take(rows), evidence.tallies
    equal = some["src_bytes"] == some["dst_bytes"]
    telling = ~np.isin(some["protocol"], (ICMP, ICMP6))  # An echo is as large as its request.
    np.add.at(tallies["out_repeated"], some["sensor"][telling & equal], 1)
    np.add.at(tallies["out_different"], some["sensor"][telling & ~equal], 1)
    repeating = (tallies["out_repeated"] >= tallies["out_different"])[some["sensor"]]
    flows["dst_packets"][rows[repeating]] = flows["dst_bytes"][rows[repeating]] = 0
    evidence.notice(some["sensor"][repeating], "repeats its counters as those of replies")
