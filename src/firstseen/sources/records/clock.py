"""Times that sensors get wrong."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firstseen.compiled import kernel
from firstseen.flows.schema import SECOND
from firstseen.sources.reading import MAX_SENSORS
from firstseen.sources.records.evidence import Evidence

WILD = 30 * 86_400 * SECOND
"""A record this far from most of its neighbours has a wrong time."""
LONGEST_FLOW = 365 * 86_400 * SECOND
MAX_SKEW = 60 * SECOND

_LATEST_RECORD, _EARLIEST_RECORD = 600 * SECOND, 3600 * SECOND
_TRUST_LASTS = 86_400 * SECOND
_CLOCK_PATIENCE = 30 * SECOND
_JITTER = 2 * SECOND
_ZONE_STEP = 900 * SECOND
"""A clock that is set to the wrong time zone is off by a multiple of this."""
_STRIDE = 7
"""One record in this many is enough to measure lateness."""
_NEIGHBOURS = 2


def _stand_alone(flows: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marks the starts, and the ends, that lie far from the times of their sensor's neighbouring records."""
    wild = np.zeros((2, len(flows)), bool)
    for sensor in np.unique(flows["sensor"]) if len(times) and np.ptp(times) > WILD else ():
        if len(rows := np.flatnonzero(flows["sensor"] == sensor)) > _NEIGHBOURS:
            # Both ends of the batch borrow the nearest whole window.
            window = 2 * min(_NEIGHBOURS, (len(rows) - 1) // 2) + 1
            medians = np.sort(sliding_window_view(times[rows], window))[:, window // 2]
            around = np.pad(medians, window // 2, mode="edge")
            wild[:, rows] = np.abs([flows["start"][rows] - around, flows["end"][rows] - around]) > WILD
    return wild[0], wild[1]


def clamp_times(flows: np.ndarray) -> tuple[int, np.ndarray]:
    """Mends records that end before they start or last for years, and counts them.

    Also marks those that cannot be mended, since neither of their times fits in with their neighbours'.
    """
    start, end = flows["start"].copy(), flows["end"].copy()
    wrong = (end < start) | (end - start > LONGEST_FLOW)
    wild_start, wild_end = _stand_alone(flows, np.where(wrong, start, end) if wrong.any() else end)
    wrong = (wrong | wild_end) & ~(wild_start & wild_end)
    if wrong.any():
        flows["start"][wrong] = flows["end"][wrong] = np.where(wild_start, end, start)[wrong]
    return int(np.count_nonzero(wrong)), wild_start & wild_end


@kernel
def _survey(flows: np.ndarray, details: np.ndarray, agreed_at: np.ndarray, agrees: np.ndarray) -> bool:
    """Marks the records whose clock agrees with the collector's. Says whether all do, and are recent too."""
    all_is_well = True
    for index in range(len(flows)):
        exported, received, end = details[index]["exported"], details[index]["received"], flows[index]["end"]
        ahead = (exported or end) - received
        agrees[index] = -(MAX_SKEW if exported else _LATEST_RECORD) <= ahead <= MAX_SKEW
        if agrees[index]:
            agreed_at[flows[index]["sensor"]] = received
        all_is_well &= agrees[index] and -_EARLIEST_RECORD < received - end < WILD
    return all_is_well


class Clocks:
    """Compares the exporters' clocks with the collector's, so that all sensors put one event at one time.

    A recording that is replayed disagrees with the collector throughout. So times are moved only once
    some exporter has agreed with it, within a day.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._trusted = (1 << 62, 0)
        """The first and the last time at which the collector's clock was borne out."""
        self._evidence = evidence
        self._agreed_at = np.zeros(MAX_SENSORS, np.int64)
        self._is_current = np.zeros(MAX_SENSORS, bool)

    def trust(self, time: int) -> None:
        self._trusted = min(self._trusted[0], time), max(self._trusted[1], time)

    def correct(self, flows: np.ndarray, details: np.ndarray) -> np.ndarray:
        """Moves times in place. Marks the records that lie years from the rest of their exporter's."""
        received, sensors = details["received"], flows["sensor"]
        if not received.all():
            return np.zeros(len(flows), bool)
        agrees, has_header = np.empty(len(flows), bool), bool(details["exported"][0])
        all_is_well = _survey(flows, details, self._agreed_at, agrees)
        # A router that comes back from a restart with a wrong clock must soon be believed again.
        patience = _CLOCK_PATIENCE if has_header else _LATEST_RECORD
        agreeing = (self._agreed_at > 0) & (self._agreed_at >= received[0] - patience)
        if agrees.any():
            self.trust(int(received[np.argmax(agrees)]))
        self._evidence.clock_offsets |= dict.fromkeys(np.flatnonzero(agreeing).tolist(), 0)
        if all_is_well:
            self._is_current |= agreeing
            self._evidence.count_lateness(sensors[::_STRIDE], received[::_STRIDE] - flows["end"][::_STRIDE])
            return np.zeros(len(flows), bool)
        return self._move(flows, details, agrees, agreeing)

    def _move(
        self, flows: np.ndarray, details: np.ndarray, agrees: np.ndarray, agreeing: np.ndarray
    ) -> np.ndarray:
        received, sensors, has_header = details["received"], flows["sensor"], bool(details["exported"].any())
        ahead = (details["exported"] if has_header else flows["end"]) - received
        # An exporter that also sends true times has sent a late or a wild record, and has no wrong clock.
        skewed = ~agrees & (~agreeing[sensors] | has_header & (np.abs(ahead) < WILD))
        trusted = (received > self._trusted[0] - _TRUST_LASTS) & (received < self._trusted[1] + _TRUST_LASTS)
        offsets = np.zeros(len(flows), np.int64)
        for sensor in np.unique(sensors[skewed]).tolist():
            rows = np.flatnonzero(skewed & (sensors == sensor))
            offsets[rows] = self._offsets(sensor, ahead[rows], has_header, bool(trusted[rows].any()))
        lateness = received + offsets - flows["end"]
        for name in ("start", "end"):
            flows[name] = np.maximum(flows[name] - np.where(trusted, offsets, 0), 0)
        current = (lateness < WILD) & (lateness > -_EARLIEST_RECORD)
        self._is_current[sensors[current]] = True
        timed = np.flatnonzero(current & (trusted | has_header))[::_STRIDE]
        self._evidence.count_lateness(sensors[timed], lateness[timed])
        # With one sound time a record can still be mended.
        return (
            ~current
            & self._is_current[sensors]
            & (np.abs(lateness + flows["end"] - flows["start"]) > _EARLIEST_RECORD)
        )

    def _offsets(self, sensor: int, ahead: np.ndarray, has_header: bool, is_trusted: bool) -> np.ndarray:
        # Without the time of export, the promptest records must stand in for it.
        offset = round(np.quantile(ahead, 0.5 if has_header else 0.9) / SECOND) * SECOND
        known = self._evidence.clock_offsets.get(sensor, 0)
        zone = round(offset / _ZONE_STEP) * _ZONE_STEP
        if abs(offset - known) <= (_JITTER if has_header else MAX_SKEW):
            offset = known  # A steady offset keeps the records of a long flow end to end.
        elif zone and abs(offset - zone) <= (_JITTER if has_header else MAX_SKEW):
            offset = zone
        self._evidence.clock_offsets[sensor] = offset
        if is_trusted or abs(offset) < WILD:
            name, remedy = self._evidence.reading.sensors[sensor], "its times are kept"
            if is_trusted:
                remedy = "its times were moved to the collector's"
            self._evidence.reading.note(
                f"the clock of {name} is {'fast' if offset > 0 else 'slow'}; {remedy}"
            )
        return np.where(has_header & (np.abs(ahead - offset) > MAX_SKEW), ahead, offset)
