"""One vector at a target over time: its rates, when it was at its height, and what it was before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.cohorts.schema import ANY_PORT, WINDOW_SECONDS, split_port, window_seconds
from firstseen.cohorts.scopes import Scope
from firstseen.detection.thresholds import MIN_OBSERVED
from firstseen.flows.state import STATE_NAMES, State
from firstseen.workspace.observations import Observations, activity
from firstseen.workspace.vector_words import VectorPattern

CHANGE = 3
"""A vector has changed at this multiple of its earlier level. It is less than a surge, which may alert."""

_LEAST_LEVEL = 5
"""Packets and flows a second. A thinner vector comes and goes by chance."""
_CHANGE_AFTER_A_MOMENT = (10, 200)
"""The multiple and the least level after under ten seconds, in which a sensor is still meeting its flows."""
_LEAST_EARLIER_SECONDS = 3
_SMOOTHING_SECONDS = 5
_NEARLY_AS_MUCH = 0.9


@dataclass(frozen=True)
class Focus:
    """The time that was asked about, and the buckets before it for comparison."""

    observations: Observations
    first_second: int | None

    @cached_property
    def times(self) -> np.ndarray:
        """The first second of each bucket."""
        bucket_seconds = self.observations.bucket_seconds
        return np.union1d(
            self.observations.watched, self.observations.loads["second"] // bucket_seconds * bucket_seconds
        )

    @cached_property
    def first(self) -> int:
        """The index of the first bucket that was asked about."""
        if self.first_second is None:
            return 0
        return int(np.searchsorted(self.times, self.first_second - self.observations.bucket_seconds, "right"))

    def buckets(self, records: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times, records["second"], "right") - 1

    def rates(self, loads: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Per second, in each bucket. Sensors may see the same packets, so the one that saw most stands."""
        sensors, which = np.unique(loads["sensor"], return_inverse=True)
        count = len(self.times)
        sums = np.bincount(which * count + self.buckets(loads), values, len(sensors) * count)
        return sums.reshape(len(sensors), count).max(axis=0, initial=0) / self.observations.bucket_seconds

    def usual_pps(self, loads: np.ndarray) -> np.ndarray:
        """The sum over these loads in each bucket. NaN where none of them has a past."""
        known = loads.compress(np.isfinite(loads["usual_pps"]))
        usual = self.rates(known, known["usual_pps"]) * self.observations.bucket_seconds
        return np.where(np.isin(np.arange(len(usual)), self.buckets(known)), usual, np.nan)


def at_one_scope(observations: Observations) -> Observations:
    """Addresses and the prefixes around them count the same packets, and may not agree on their port.

    For each protocol and state this keeps the narrowest scope that shows nearly as much as any.
    """

    def kinds(records: np.ndarray) -> np.ndarray:
        return records["protocol"].astype(int) * len(State) + records["state"]

    loads, sampled = observations.loads, observations.sampled
    # Traffic that is too thin at one scope to show its port counts half there.
    shown = activity(loads) * np.where(loads["port"] == ANY_PORT, 0.5, 1)
    sums = np.zeros((256 * len(State), len(Scope)))
    np.add.at(sums, (kinds(loads), loads["scope"]), shown)
    scopes = np.argmax(sums >= _NEARLY_AS_MUCH * sums.max(axis=1, keepdims=True), axis=1)
    return observations._replace(
        loads=loads.compress(loads["scope"] == scopes[kinds(loads)]),
        sampled=sampled.compress(sampled["window"]["scope"] == scopes[kinds(sampled["window"])]),
    )


def vector_numbers(records: np.ndarray) -> np.ndarray:
    return (records["protocol"].astype(int) << 8 | records["state"]) << 20 | records["port"] + 1


class Timeline:
    def __init__(self, focus: Focus, loads: np.ndarray) -> None:
        """`loads` are all of one vector's, and some must lie in the time that was asked about."""
        self.focus, self.loads, self.buckets = focus, loads, focus.buckets(loads)
        first = loads[0]
        self.vector = VectorPattern(
            int(first["protocol"]), STATE_NAMES[first["state"]], *split_port(first["port"])
        )
        self.pps, self.bps = focus.rates(loads, loads["packets"]), focus.rates(loads, 8 * loads["bytes"])
        self.activity = focus.rates(loads, activity(loads))

        # Smoothing keeps one spike from setting the height of a long flood.
        width = max(_SMOOTHING_SECONDS // focus.observations.bucket_seconds, 1)
        height = np.convolve(self.activity[focus.first :], np.ones(width) / width).max()
        is_high = self.activity >= height / CHANGE
        asked = focus.first + np.flatnonzero(is_high[focus.first :])
        self.high = slice(int(asked[0]), int(asked[-1]) + 1)
        """From the first bucket in which it was near its height to the last."""
        self.earlier = self._earlier(int(is_high.argmax()))
        """The buckets to compare it with. None if the input begins too late."""

    def _earlier(self, first_high: int) -> slice | None:
        """The time before it first rose. If it was always high, the time before the one asked about."""
        least = _LEAST_EARLIER_SECONDS / self.focus.observations.bucket_seconds
        return next((slice(0, end) for end in (first_high, self.focus.first) if end >= least), None)

    def loads_in(self, buckets: slice) -> np.ndarray:
        return self.loads.compress((self.buckets >= buckets.start) & (self.buckets < buckets.stop))

    @cached_property
    def _usual(self) -> np.ndarray:
        return self.focus.usual_pps(self.loads)

    @cached_property
    def deciding(self) -> int:
        """The bucket in which it stood highest over its usual load. Later, history learns a missed rise."""
        multiples = self.pps[self.high] / np.maximum(self._usual[self.high], 1)
        rose_without_past = np.isnan(multiples[0]) and self.earlier and self.has_changed
        return self.high.start + (0 if rose_without_past else int(np.nan_to_num(multiples, nan=-1).argmax()))

    @cached_property
    def usual_pps(self) -> float | None:
        usual = float(self._usual[self.deciding])
        return None if np.isnan(usual) else usual

    @cached_property
    def earlier_pps(self) -> float | None:
        return float(self.pps[self.earlier].mean()) if self.earlier else self.usual_pps

    @cached_property
    def has_changed(self) -> bool:
        level = self.activity[self.high].mean()
        if self.earlier:
            is_brief = self.earlier.stop * self.focus.observations.bucket_seconds < WINDOW_SECONDS
            factor, least = _CHANGE_AFTER_A_MOMENT if is_brief else (CHANGE, _LEAST_LEVEL)
            has_risen = level >= max(factor * self.activity[self.earlier].mean(), least)
        else:
            has_risen = self.usual_pps is not None and self.pps[self.high].mean() >= CHANGE * self.usual_pps
            has_risen = has_risen and level >= _LEAST_LEVEL
        loads = self.loads_in(self.high)
        reports = loads["flow_seconds"][loads["packets"] == loads["observed"]].sum()
        return bool(has_risen and max(loads["observed"].sum(), reports) >= MIN_OBSERVED)

    @cached_property
    def excess(self) -> float:
        """How much more there was at its height than before, in all."""
        level = self.activity[self.earlier].mean() if self.earlier else 0
        return float(np.sum(self.activity[self.high] - level))

    @cached_property
    def _sampled(self) -> np.ndarray:
        sampled = self.focus.observations.sampled
        return sampled.compress(vector_numbers(sampled["window"]) == vector_numbers(self.loads[:1]))

    def sampled_in(self, span: slice) -> np.ndarray:
        buckets = self.focus.buckets(self._sampled["window"])
        return self._sampled.compress((buckets >= span.start) & (buckets < span.stop))

    @cached_property
    def sampled_at_height(self) -> np.ndarray:
        """Windows that it nearly fills, busiest first. At its edges, a window is mostly the time before."""
        sampled = self.sampled_in(self.high)
        sizes = activity(sampled["window"])
        order = np.argsort(-sizes, kind="stable")
        return sampled.take(order[sizes[order] >= sizes.max(initial=0) / CHANGE])

    @cached_property
    def sampled_earlier(self) -> np.ndarray:
        """Windows of the same vector from before it changed: the target's ordinary traffic."""
        if not (self.earlier and self.has_changed):
            return self._sampled[:0]
        windows = self._sampled["window"]
        # The last of these buckets may hold the first second of the rise.
        is_calm = (
            activity(windows) / np.maximum(window_seconds(windows), 1)
            <= 2 * self.activity[self.earlier].mean()
        )
        return self._sampled.compress(is_calm & (self.focus.buckets(windows) < self.earlier.stop - 1))


def timelines(focus: Focus, limit: int) -> tuple[list[Timeline], int]:
    """Those of the busiest vectors in the time that was asked about, and how many others there were."""
    loads = focus.observations.loads
    numbers, which = np.unique(vector_numbers(loads), return_inverse=True)
    sizes = np.bincount(which, activity(loads) * (focus.buckets(loads) >= focus.first), len(numbers))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return [Timeline(focus, loads.compress(which == number)) for number in order[:limit]], len(order[limit:])
