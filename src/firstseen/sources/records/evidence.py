"""What each sensor's records have shown of it so far, and the profile that follows from that."""

from collections import defaultdict

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows import schema
from firstseen.flows.schema import FIN, PSH, SECOND, SYN, TCP, UDP
from firstseen.sources.profile import SensorProfile
from firstseen.sources.reading import MAX_SENSORS, Reading
from firstseen.sources.records.marks import outlasts_first_flags

IMPOSSIBLE = "records that cannot be true"

_COUNTERS = (
    "records", "impossible", "sampling", "longest",
    "transport", "ported", "portless_tcp", "answered",  # Of TCP and UDP records.
    "tcp", "flagged", "whole_flags", "first_flags",
    "out_repeated", "out_different",
    "moved", "repeats", "falls", "like_totals",  # Of later records of a flow.
)  # fmt: skip
TALLY = np.dtype([(name, "i8") for name in _COUNTERS])

_BINS, _BINS_PER_OCTAVE = 48, 3
_MEMORY = 1 << 16
"""A histogram is halved when it holds this many times, so that it follows a change."""
_LONGEST_USUAL_TIMEOUT, _EXPORT_SECONDS = 1800, 15
_ENOUGH_RECORDS = 100
_ENOUGH_FIRST_FLAGS = 3


@step
def add_time(histograms: np.ndarray, sensor: int, time: int) -> None:
    """A histogram has a count and a sum for each bin. Bins grow geometrically from one second."""
    seconds = max(time, 0) / SECOND
    place = min(int(_BINS_PER_OCTAVE * np.log2(1 + seconds)), _BINS - 1)
    histograms[sensor, place, 0] += 1
    histograms[sensor, place, 1] += seconds


def quantile(histogram: np.ndarray, level: float) -> float | None:
    """In seconds: the mean of the bin in which the level lies."""
    counts = np.cumsum(histogram[:, 0])
    if not counts[-1]:
        return None
    count, total = histogram[np.searchsorted(counts, level * counts[-1])]
    return round(float(total / count), 1)


@kernel
def _add_times(histograms: np.ndarray, sensors: np.ndarray, times: np.ndarray) -> None:
    for index in range(len(times)):
        add_time(histograms, sensors[index], times[index])


@kernel
def _count_records(flows: np.ndarray, tallies: np.ndarray) -> None:
    for flow in flows:
        tally, flags = tallies[flow["sensor"]], flow["src_flags"]
        tally["records"] += 1
        tally["sampling"] = max(tally["sampling"], np.int64(flow["sampling"]))
        tally["longest"] = max(tally["longest"], flow["end"] - flow["start"])
        if flow["protocol"] == TCP or flow["protocol"] == UDP:
            ported = flow["src_port"] != 0 or flow["dst_port"] != 0
            tally["transport"] += 1
            tally["ported"] += ported
            tally["portless_tcp"] += not ported and (
                flow["protocol"] == TCP or flow["marks"] & schema.NO_PORTS != 0
            )
        if flow["protocol"] == TCP:
            tally["tcp"] += 1
            tally["flagged"] += flags != 0
            tally["whole_flags"] += flags & SYN != 0 and flags & (PSH | FIN) != 0
            tally["first_flags"] += outlasts_first_flags(flow)


@kernel
def _count_answers(flows: np.ndarray, tallies: np.ndarray) -> None:
    for flow in flows:
        tallies[flow["sensor"]]["answered"] += flow["marks"] & schema.ANSWERED != 0


class Evidence:
    """Each array has a row for every sensor. It serves one stream, so a cluster's parts learn alike."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.tallies = np.zeros(MAX_SENSORS, TALLY)
        self.intervals = np.zeros((MAX_SENSORS, _BINS, 2))
        """Histograms of the time from one record of a flow to its next."""
        self.clock_offsets: dict[int, int] = {}
        self._lateness = np.zeros((MAX_SENSORS, _BINS, 2))
        self._habits: defaultdict[int, list[str]] = defaultdict(list)
        self._earlier: dict[int, SensorProfile] = {}
        self._published = np.zeros(MAX_SENSORS, np.int64)

    def count_records(self, flows: np.ndarray) -> None:
        _count_records(flows, self.tallies)

    def count_answers(self, flows: np.ndarray) -> None:
        _count_answers(flows, self.tallies)

    def count_lateness(self, sensors: np.ndarray, times: np.ndarray) -> None:
        _add_times(self._lateness, np.ascontiguousarray(sensors), times)

    def count_interval(self, sensor: int, time: int) -> None:
        _add_times(self.intervals, np.array([sensor], np.uint16), np.array([time]))

    def count_impossible(self, sensors: np.ndarray, cause: str) -> None:
        self.reading.skip(IMPOSSIBLE, len(sensors))
        for sensor, count in zip(*np.unique(sensors, return_counts=True), strict=True):
            self.tallies["impossible"][sensor] += count
            self.reading.note(
                f"{self.reading.sensors[sensor]} sent {IMPOSSIBLE} ({cause}); they are left out"
            )

    def notice(self, sensors: np.ndarray, habit: str, remedy: str = "") -> None:
        """Adds a habit to the profiles of these sensors. One with a remedy is worth a note as well."""
        for sensor in np.flatnonzero(np.bincount(sensors)).tolist():
            if habit not in self._habits[sensor]:
                self._habits[sensor].append(habit)
                if remedy:
                    self.reading.note(f"{self.reading.sensors[sensor]} {habit}; {remedy}")

    def lacking_ports(self) -> np.ndarray:
        """Only fragments lack ports by nature, and those of TCP hardly ever come alone."""
        return (self.tallies["ported"] == 0) & (self.tallies["portless_tcp"] > 0)

    def giving_first_flags(self) -> np.ndarray:
        """The sensors whose records have the TCP flags of their first packet only, as MikroTik's do."""
        first, whole = self.tallies["first_flags"], self.tallies["whole_flags"]
        return (first >= _ENOUGH_FIRST_FLAGS) & (first > 10 * whole)

    def publish(self, usual_delay: int, cuts_flows: bool) -> None:
        """Brings the reading's profiles and delays up to date."""
        seen = self.tallies["records"] + self.tallies["impossible"] + self.tallies["answered"]
        changed, self._published = np.flatnonzero(seen != self._published), seen
        lacking_ports, first_flags = self.lacking_ports(), self.giving_first_flags()
        for sensor in changed.tolist():
            name = self.reading.sensors[sensor]
            earlier = self._earlier.setdefault(sensor, self.reading.profiles.get(name, SensorProfile()))
            profile = self._profile(sensor, lacking_ports[sensor], first_flags[sensor])
            self.reading.profiles[name] = earlier.followed_by(profile)
            # Until a flow has been reported twice, the longest record hints at the active timeout.
            longest = (
                min(self.tallies["longest"][sensor] / SECOND, _LONGEST_USUAL_TIMEOUT) if cuts_flows else 0
            )
            waits = (
                (profile.active_timeout_seconds or longest) + _EXPORT_SECONDS,
                profile.lateness_seconds or 0,
            )
            self.reading.delays[name] = float(max(usual_delay / SECOND, *waits))
            for histogram in (self.intervals[sensor], self._lateness[sensor]):
                histogram /= 1 + histogram[:, 0].sum() // _MEMORY

    def _profile(self, sensor: int, lacks_ports: bool, has_first_flags: bool) -> SensorProfile:
        tally = dict(zip(_COUNTERS, self.tallies[sensor].tolist(), strict=True))
        lacks_flags = has_first_flags or (tally["tcp"] > 0 and not tally["flagged"])
        has_replies = tally["answered"] * _ENOUGH_RECORDS > tally["transport"]
        offset = self.clock_offsets.get(sensor)
        return SensorProfile(
            records=tally["records"],
            impossible_records=tally["impossible"],
            sampling=tally["sampling"] or None,
            active_timeout_seconds=quantile(self.intervals[sensor], 0.5),
            lateness_seconds=quantile(self._lateness[sensor], 0.95),
            clock_offset_seconds=None if offset is None else offset / SECOND,
            has_ports=_verdict(tally["ported"] > 0, lacks_ports),
            has_flow_flags=_verdict(tally["whole_flags"] > 0 and not lacks_flags, lacks_flags),
            has_replies=_verdict(has_replies, tally["transport"] >= _ENOUGH_RECORDS),
            habits=list(self._habits[sensor]),
        )


def _verdict(shown: bool, disproved: bool) -> bool | None:
    if shown:
        return True
    return False if disproved else None
