"""Makes each record say what its flow did since the one before: its own counts, over its own stretch of time.

Exporters may instead repeat the flow's first start, send running totals, or give no duration at all.
"""

import numpy as np

from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import address_hash, mix
from firstseen.flows.schema import SECOND, FlowRecord
from firstseen.sources.records.details import (
    CREATED,
    DELETED,
    DENIED,
    NO_START,
    TOTAL_BYTES,
    TOTAL_PACKETS,
    UNDECLARED,
    Detail,
)
from firstseen.sources.records.evidence import Evidence, add_time, quantile

REMEMBERED = 1 << 18
USUAL_TIMEOUT = 60 * SECOND
LONGEST_TIMEOUT = 3600 * SECOND

_WAYS = 4
_JITTER = 2 * SECOND
"""Starts that are worked out from uptimes and whole seconds differ by this much from export to export."""
_SAME_EXPORT = 3 * SECOND
_BUSY_PACKETS, _BURST_PACKETS, _BURST_PPS = 20, 1000, 10_000_000
_SLOWEST_GUESS_PPS = 10
_ENOUGH_REPEATS, _MANY_REPEATS = 3, 20
_TOTALS = TOTAL_PACKETS | TOTAL_BYTES

REPORT = np.dtype(
    [
        *((name, "i8") for name in ("key", "born", "begin", "end", "sent")),
        ("counts", "i8", 4),  # Packets and bytes of src, then of dst, as they were reported.
        ("sums", "i8", 4),
    ]
)
"""The latest record of a flow, and the stretch of time that it stood for."""


@step
def _is_instant(flow: FlowRecord, detail: Detail) -> bool:
    """Whether a record holds more packets than its duration has room for."""
    packets = wide(flow["src_packets"])
    if packets < _BUSY_PACKETS:
        return False
    room = _BURST_PACKETS + (flow["end"] - flow["start"]) * (_BURST_PPS / SECOND)
    return detail["form"] & NO_START != 0 or float(packets) * flow["sampling"] >= room


@step
def _lengthen(flow: FlowRecord, detail: Detail, timeout: int) -> None:
    """The packets of an instant were collected since the last export, however long ago that was."""
    if _is_instant(flow, detail):
        longest = float(flow["src_packets"]) * flow["sampling"] * (SECOND / _SLOWEST_GUESS_PPS)
        flow["start"] = min(flow["start"], max(flow["end"] - int(min(longest, timeout)), 0))


@kernel
def lengthen_instants(flows: np.ndarray, details: np.ndarray) -> None:
    """For logs, whose rows need no other correction."""
    for index in range(len(flows)):
        _lengthen(flows[index], details[index], USUAL_TIMEOUT)


@kernel
def _may_go_on(flows: np.ndarray, details: np.ndarray) -> np.ndarray:
    """Leaves out the short records of a flood, which would crowd the long ones out of memory."""
    chosen = np.empty(len(flows), np.bool_)
    for index in range(len(flows)):
        flow, detail = flows[index], details[index]
        counted_on = detail["form"] & _TOTALS != 0 or (detail["event"] != 0 and detail["event"] != DENIED)
        chosen[index] = counted_on or flow["end"] - flow["start"] >= SECOND // 2 or _is_instant(flow, detail)
    return chosen


@step
def _place(table: np.ndarray, key: int) -> int:
    """The flow's own place, or else the one that is least likely to be missed."""
    first = key & (len(table) - _WAYS)
    place, least = first, 1 << 62
    for way in range(first, first + _WAYS):
        report = table[way]
        if report["key"] == key:
            return way
        worth = report["end"] + 5 * min(report["end"] - report["born"], USUAL_TIMEOUT)
        if worth < least:
            place, least = way, worth
    return place


@step
def _has_own_start(flow: FlowRecord, detail: Detail) -> bool:
    return not (detail["form"] & NO_START or (_is_instant(flow, detail) and not detail["form"] & _TOTALS))


@step
def _goes_on(flow: FlowRecord, detail: Detail, report: np.void) -> bool:
    if detail["event"] == CREATED:
        return False
    if not _has_own_start(flow, detail):
        return abs(flow["end"] - report["end"]) <= LONGEST_TIMEOUT
    return abs(flow["start"] - report["born"]) <= min(_JITTER, (report["end"] - report["born"]) // 2)


@step
def _sent_together(detail: Detail, report: np.void) -> bool:
    sent = detail["exported"] or detail["received"]
    return sent != 0 and abs(sent - report["sent"]) < _SAME_EXPORT


@step
def _is_later(flow: FlowRecord, detail: Detail, report: np.void) -> bool:
    """Two line cards may each report their share of one stretch, with times that differ a little."""
    if _sent_together(detail, report) and _has_own_start(flow, detail) and flow["start"] != report["born"]:
        return False
    stretch = flow["end"] - report["end"]
    return stretch >= _SAME_EXPORT or 4 * stretch > report["end"] - report["begin"]


@step
def _vote(flow: FlowRecord, report: np.void, tally: np.void) -> None:
    """Totals never fall, and they grow with the age of a flow. Deltas follow the length of each stretch."""
    packets, before = float(flow["src_packets"]), float(report["counts"][0])
    as_total = before * (flow["end"] - report["born"]) / max(report["end"] - report["born"], 1)
    as_delta = before * (flow["end"] - report["end"]) / max(report["end"] - report["begin"], 1)
    tally["repeats"] += 1
    tally["falls"] += packets <= before
    tally["like_totals"] += abs(packets - as_total) < abs(packets - as_delta)


@step
def _store(flow: FlowRecord, detail: Detail, report: np.void) -> None:
    report["sent"] = detail["exported"] or detail["received"]
    counts, sums = report["counts"], report["sums"]
    counts[0], counts[1] = flow["src_packets"], flow["src_bytes"]
    counts[2], counts[3] = flow["dst_packets"], flow["dst_bytes"]
    for unit in range(4):
        sums[unit] += counts[unit]


@kernel
def _recall(
    flows: np.ndarray, details: np.ndarray, order: np.ndarray, table: np.ndarray,
    earlier: np.ndarray, tallies: np.ndarray, intervals: np.ndarray,
) -> None:  # fmt: skip
    """Gives each record the report that it goes on from, if any, and leaves its own in the table."""
    for turn in range(len(order)):
        flow, detail = flows[order[turn]], details[order[turn]]
        ends = wide(flow["src_port"]) << 16 | flow["dst_port"]
        key = mix(0, (wide(flow["sensor"]) << 8 | flow["protocol"]) << 32 | ends)
        key = address_hash(
            address_hash(key, flow["src_high"], flow["src_low"]), flow["dst_high"], flow["dst_low"]
        )
        place = _place(table, key)
        report, tally = table[place], tallies[flow["sensor"]]
        known = report["key"] == key
        if known and _goes_on(flow, detail, report):
            earlier[turn] = report
            if _is_later(flow, detail, report):
                if detail["event"] != DELETED:
                    add_time(intervals, flow["sensor"], flow["end"] - report["end"])
                    _vote(flow, report, tally)
                report["begin"], report["end"] = report["end"], flow["end"]
        else:
            # A flow that was cut goes on after a far shorter pause than it had lasted.
            pause = flow["start"] - report["end"] + _JITTER
            was_cut = known and 0 <= pause < _JITTER + (report["end"] - report["begin"]) // 4
            if (
                was_cut
                and report["end"] - report["begin"] > _SAME_EXPORT
                and not _sent_together(detail, report)
            ):
                add_time(intervals, flow["sensor"], flow["start"] - report["begin"])
                tally["moved"] += 1
            report["key"], report["born"], report["begin"] = key, flow["start"], flow["start"]
            report["end"] = flow["end"]
            for unit in range(4):
                report["sums"][unit] = 0
        _store(flow, detail, report)


@step
def _subtract(flow: FlowRecord, less: np.ndarray, form: int) -> None:
    """Subtracts earlier counts, unless the counters have started again."""
    if form & TOTAL_PACKETS and flow["src_packets"] >= less[0] and flow["dst_packets"] >= less[2]:
        flow["src_packets"] -= less[0]
        flow["dst_packets"] -= less[2]
    if form & TOTAL_BYTES and flow["src_bytes"] >= less[1] and flow["dst_bytes"] >= less[3]:
        flow["src_bytes"] -= less[1]
        flow["dst_bytes"] -= less[3]


@step
def _count_event_once(flow: FlowRecord, detail: Detail, report: np.void) -> None:
    """A teardown may count its own stretch, that of the update that comes with it, or the whole flow."""
    size, last = flow["src_bytes"] + flow["dst_bytes"], report["counts"][1] + report["counts"][3]
    total, stretch = report["sums"][1] + report["sums"][3], flow["end"] - report["end"]
    same_packets = flow["src_packets"] == report["counts"][0]
    if size == last and same_packets and abs(stretch) < _JITTER and not _is_later(flow, detail, report):
        _subtract(flow, report["counts"], _TOTALS)
    elif detail["event"] == DELETED and size >= total > 0:
        expected = last * (max(stretch, 0) / max(report["end"] - report["begin"], SECOND))
        if abs(size - total - expected) < abs(size - expected):
            _subtract(flow, report["sums"], _TOTALS)


@kernel
def _narrow(
    flows: np.ndarray, details: np.ndarray, order: np.ndarray, earlier: np.ndarray,
    undeclared_totals: np.ndarray, timeouts: np.ndarray,
) -> None:  # fmt: skip
    for turn in range(len(order)):
        flow, detail, report = flows[order[turn]], details[order[turn]], earlier[turn]
        if not report["key"]:
            _lengthen(flow, detail, timeouts[flow["sensor"]])
            continue
        if detail["form"] & _TOTALS:
            _subtract(flow, report["counts"], detail["form"])
        elif detail["event"]:
            _count_event_once(flow, detail, report)
        elif detail["form"] & UNDECLARED and undeclared_totals[flow["sensor"]]:
            _subtract(flow, report["counts"], _TOTALS)
        flow["start"] = min(
            report["end"] if _is_later(flow, detail, report) else report["begin"], flow["end"]
        )


class Stretches:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._table = np.zeros(REMEMBERED, REPORT)
        self._sends_totals, self._restored = np.zeros((2, len(evidence.tallies)), bool)

    def narrow(self, flows: np.ndarray, details: np.ndarray) -> np.ndarray:
        """Changes the records in place. Marks those whose flow has had packets or bytes counted before."""
        counted_before, evidence = np.zeros(len(flows), bool), self._evidence
        rows = np.flatnonzero(_may_go_on(flows, details))
        if not len(rows):
            return counted_before
        order = rows[np.argsort(2 * flows["end"][rows] + (details["event"][rows] == DELETED), kind="stable")]
        earlier, sensors = np.zeros(len(order), REPORT), flows["sensor"][order]
        _recall(flows, details, order, self._table, earlier, evidence.tallies, evidence.intervals)
        undeclared_totals, timeouts = self._like_totals(), np.full(len(self._sends_totals), USUAL_TIMEOUT)
        for sensor in np.flatnonzero(np.bincount(sensors)).tolist():
            timeouts[sensor] = self._timeout(sensor, 0.5) or USUAL_TIMEOUT
        _narrow(flows, details, order, earlier, undeclared_totals, timeouts)

        forms, goes_on = details["form"][order], earlier["key"] != 0
        totals = (forms & _TOTALS != 0) | (forms & UNDECLARED != 0) & undeclared_totals[sensors]
        self._sends_totals[sensors] = totals
        evidence.notice(sensors[totals & goes_on], "sends running totals")
        evidence.notice(
            sensors[goes_on & self.keeping_starts()[sensors]], "does not move the starts of flows"
        )
        counted_before[order[goes_on]] = earlier["sums"][goes_on].any(axis=1)
        return counted_before

    def keeping_starts(self) -> np.ndarray:
        """For each sensor, whether the later records of a flow repeat its first start."""
        return self._evidence.tallies["repeats"] > self._evidence.tallies["moved"]

    def trim(self, flows: np.ndarray) -> None:
        """Cuts a flow that was met in mid-life to its last stretch. The others were reported before."""
        if not (keeping := self.keeping_starts()).any():
            return
        limits, timeouts = np.full(len(keeping), 1 << 62), np.zeros(len(keeping), np.int64)
        for sensor in np.flatnonzero(keeping).tolist():
            if timeout := self._timeout(sensor, 0.5):
                limits[sensor], timeouts[sensor] = 3 * self._timeout(sensor, 0.95) // 2, timeout
        durations = flows["end"] - flows["start"]
        rows = np.flatnonzero(durations > limits[flows["sensor"]])
        # If starts never move, most long flows come again. A few chance repeats must not squeeze them all.
        long_ones = np.bincount(flows["sensor"][rows], minlength=len(keeping))
        is_sure = self._restored | (4 * self._evidence.tallies["repeats"] >= long_ones)
        rows = rows[is_sure[flows["sensor"][rows]]]
        sensors = flows["sensor"][rows]
        shares = np.where(self._sends_totals[sensors], timeouts[sensors] / durations[rows], 1)
        flows["start"][rows] = flows["end"][rows] - timeouts[sensors]
        for name in ("src_packets", "src_bytes", "dst_packets", "dst_bytes"):
            flows[name][rows] = np.ceil(flows[name][rows] * shares)

    def snapshot(self) -> dict[int, int]:
        """The active timeouts that `trim` uses, in microseconds."""
        is_sure = self._restored | (self._evidence.tallies["repeats"] >= _MANY_REPEATS)
        sensors = np.flatnonzero(is_sure & self.keeping_starts()).tolist()
        return {sensor: self._timeout(sensor, 0.5) for sensor in sensors}

    def restore(self, sensor: int, timeout: int) -> None:
        self._restored[sensor] = True
        self._evidence.tallies["repeats"][sensor] += 1
        self._evidence.count_interval(sensor, timeout)

    def _like_totals(self) -> np.ndarray:
        tallies = self._evidence.tallies
        repeats = tallies["repeats"]
        return (
            (repeats >= _ENOUGH_REPEATS)
            & (50 * tallies["falls"] <= repeats)
            & (2 * tallies["like_totals"] > repeats)
        )

    def _timeout(self, sensor: int, level: float) -> int:
        """0 if no flow has been reported twice."""
        return round((quantile(self._evidence.intervals[sensor], level) or 0) * SECOND)
