"""An sFlow agent that runs out of resources drops samples, so each one that it sends stands for more."""

import numpy as np

from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import mix
from firstseen.flows.schema import SECOND
from firstseen.sources.exports.datagrams import distinct
from firstseen.sources.exports.memory import Recent
from firstseen.sources.records.limits import MAX_SAMPLING

MAX_SOURCES = 1 << 16
MAX_FACTOR = 10_000
"""A counter that leaps by more than this for one sample has started again."""

_SOURCE = np.dtype([(name, "i8") for name in ("key", "sequence", "pool", "drops")])
_SAMPLES, _DROPS, _POOLED, _POOL = range(4)
_REMEMBERED_SECONDS = 1 << 16
_LONGEST_GAP = 1 << 16
_ENOUGH_SAMPLES, _CLEAR_FACTORS = 20, (2, 100)


@step
def _advance(now: int, before: int) -> int:
    return (wide(now) - before) & 0xFFFFFFFF


@kernel
def _add_up(
    samples: np.ndarray, agents: np.ndarray, moments: np.ndarray, sources: np.ndarray, sums: np.ndarray
) -> None:
    """Compares each sample's counters with those of its source's sample before it."""
    for index in range(len(samples)):
        sample, row = samples[index], moments[index]
        key = mix(mix(0, agents[index]), wide(sample["source"]))
        source = sources[key & (MAX_SOURCES - 1)]
        # Samples that were lost on the way are no part of this. They show in the sequence numbers.
        sent = max(_advance(sample["sequence"], source["sequence"]), 1)
        drops = _advance(sample["drops"], source["drops"]) / sent
        pool = _advance(sample["pool"], source["pool"]) / (sent * max(wide(sample["rate"]), 1))
        if source["key"] == key and sent < _LONGEST_GAP and drops < MAX_FACTOR:
            sums[row, _SAMPLES] += 1
            sums[row, _DROPS] += drops
            if 0 < pool < MAX_FACTOR:
                sums[row, _POOLED] += 1
                sums[row, _POOL] += pool
        source["key"], source["sequence"] = key, sample["sequence"]
        source["pool"], source["drops"] = sample["pool"], sample["drops"]


def _factor(samples: float, drops: float, pooled: float, pool: float) -> float:
    """The pool of packets is the better witness, since `drops` may count for the whole agent.

    But some agents leave the pool at 0, update it now and then, or just add the rate for each sample.
    """
    if not samples:
        return 1
    by_pool, has_pool = pool / samples, pooled == samples and pool != samples
    if drops:
        return max(by_pool, 1) if has_pool else 1 + drops / samples
    is_clear = has_pool and samples >= _ENOUGH_SAMPLES and _CLEAR_FACTORS[0] <= by_pool <= _CLEAR_FACTORS[1]
    return by_pool if is_clear else 1


class Drops:
    """Keeps sums for each recent second of each sensor and rate, to scale that second's flows by."""

    def __init__(self) -> None:
        self._sources = np.zeros(MAX_SOURCES, _SOURCE)
        self._sums: Recent[tuple[int, int, int], np.ndarray] = Recent(_REMEMBERED_SECONDS)

    def count(
        self,
        samples: np.ndarray,
        agents: np.ndarray,
        sensors: np.ndarray,
        rates: np.ndarray,
        times: np.ndarray,
    ) -> None:
        """`agents` has a number for each sample's sub-agent, which stays the same from call to call."""
        seconds = times // SECOND
        firsts, moments = distinct(sensors, rates, seconds)
        sums = np.zeros((len(firsts), 4))
        _add_up(samples, agents, moments, self._sources, sums)
        keys = zip(sensors[firsts].tolist(), rates[firsts].tolist(), seconds[firsts].tolist(), strict=True)
        for key, more in zip(keys, sums, strict=True):
            self._sums.renew(key, self._sums.get(key, 0) + more)

    def scale(self, flows: np.ndarray, sensor: int, rate: int) -> bool:
        """Raises the sampling rate of one meter's flows, and says whether that was needed."""
        seconds = flows["start"] // SECOND
        firsts, moments = distinct(seconds)
        sums = (self._sums.get((sensor, rate, second), np.zeros(4)) for second in seconds[firsts].tolist())
        factors = np.array([_factor(*row.tolist()) for row in sums])
        if is_needed := bool((factors > 1).any()):
            flows["sampling"] = np.minimum(np.rint(rate * factors), MAX_SAMPLING)[moments]
        return is_needed
