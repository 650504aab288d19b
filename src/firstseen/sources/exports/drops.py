"""An sFlow agent that runs out of resources drops samples, so each one that it sends stands for more."""

import numpy as np

from firstseen.compiled import inlined, int64, kernel
from firstseen.flows.hashing import mix
from firstseen.flows.numbering import number_rows
from firstseen.flows.schema import SECOND
from firstseen.sources.exports.lru import LruDict
from firstseen.sources.records.limits import MAX_SAMPLING

MAX_SOURCES = 1 << 16
MAX_FACTOR = 10_000
"""A counter that rises by more than this for one sample has been reset."""

_SOURCE = np.dtype([(name, "i8") for name in ("key", "sequence", "pool", "drops")])
"""The counters in the latest sample of one data source, which is usually an interface."""
_SAMPLES, _DROPS, _SAMPLES_WITH_POOL, _POOL = range(4)
"""The sums that are kept for each second. The pool is measured in multiples of the sampling rate."""
_REMEMBERED_SECONDS = 1 << 16
_LONGEST_GAP = 1 << 16
_ENOUGH_SAMPLES, _LEAST_POOL_FACTOR, _MOST_POOL_FACTOR = 20, 2, 100


@inlined
def _increase(now: int, before: int) -> int:
    """Of a counter that wraps at 32 bits."""
    return (int64(now) - before) & 0xFFFFFFFF


@kernel
def _add_up(
    samples: np.ndarray, groups: np.ndarray, agents: np.ndarray, sources: np.ndarray,
    sum_rows: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Compares each sample's counters with those of its source's previous sample."""
    for index in range(len(samples)):
        sample, row = samples[index], sum_rows[index]
        key = mix(mix(0, agents[groups[index]]), int64(sample["source"]))
        source = sources[key & (MAX_SOURCES - 1)]
        # Samples that were lost in the network are not drops, so increases are taken per sample sent.
        sent = max(_increase(sample["sequence"], source["sequence"]), 1)
        drops = _increase(sample["drops"], source["drops"]) / sent
        pool = _increase(sample["pool"], source["pool"]) / (sent * max(int64(sample["rate"]), 1))
        if source["key"] == key and sent < _LONGEST_GAP and drops < MAX_FACTOR:
            sums[row, _SAMPLES] += 1
            sums[row, _DROPS] += drops
            if 0 < pool < MAX_FACTOR:
                sums[row, _SAMPLES_WITH_POOL] += 1
                sums[row, _POOL] += pool
        source["key"], source["sequence"] = key, sample["sequence"]
        source["pool"], source["drops"] = sample["pool"], sample["drops"]


def _factor(samples: float, drops: float, samples_with_pool: float, pool: float) -> float:
    """How many samples each one that arrived stands for.

    The pool, which counts all packets that could have been sampled, is preferred, because `drops` may count
    for the whole agent. But some agents leave the pool at 0, update it now and then, or just add the rate
    for each sample. So without drops, the pool is believed only if it shows a clear and plausible loss.
    """
    if not samples:
        return 1
    by_pool, has_pool = pool / samples, samples_with_pool == samples and pool != samples
    if drops:
        return max(by_pool, 1) if has_pool else 1 + drops / samples
    is_clear = has_pool and samples >= _ENOUGH_SAMPLES and _LEAST_POOL_FACTOR <= by_pool <= _MOST_POOL_FACTOR
    return by_pool if is_clear else 1


class AgentDrops:
    """Keeps sums for each recent second of each sensor and rate, to scale that second's flows by."""

    def __init__(self) -> None:
        self._sources = np.zeros(MAX_SOURCES, _SOURCE)
        self._sums: LruDict[tuple[int, int, int], np.ndarray] = LruDict(_REMEMBERED_SECONDS)
        self._dropping_sensors: set[int] = set()

    def count(
        self, samples: np.ndarray, times: np.ndarray, groups: np.ndarray,
        sensors: np.ndarray, sub_agents: np.ndarray, rates: np.ndarray,
    ) -> None:  # fmt: skip
        """The first three arrays have an entry for each sample, and the others for each group."""
        seconds = times // SECOND
        sum_rows, firsts = number_rows(seconds * len(sensors) + groups)
        sums = np.zeros((len(firsts), 4))
        _add_up(samples, groups, sensors << 32 | sub_agents, self._sources, sum_rows, sums)
        keys = np.column_stack([sensors[groups[firsts]], rates[groups[firsts]], seconds[firsts]])
        for (sensor, rate, second), more in zip(keys.tolist(), sums, strict=True):
            total = self._sums.get((sensor, rate, second), 0) + more
            self._sums.put((sensor, rate, second), total)
            if _factor(*total.tolist()) > 1:
                self._dropping_sensors.add(sensor)

    def scale(self, flows: np.ndarray, sensor: int, rate: int) -> bool:
        """Raises the sampling rate of one meter's flows, and says whether that was needed."""
        if sensor not in self._dropping_sensors:
            return False
        seconds = flows["start"] // SECOND
        second_of_flow, firsts = number_rows(seconds)
        sums = (self._sums.get((sensor, rate, second), np.zeros(4)) for second in seconds[firsts].tolist())
        factors = np.array([_factor(*row.tolist()) for row in sums])
        if is_needed := bool((factors > 1).any()):
            flows["sampling"] = np.minimum(np.rint(rate * factors), MAX_SAMPLING)[second_of_flow]
        return is_needed
