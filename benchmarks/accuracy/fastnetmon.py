"""FastNetMon's default thresholds, applied to flow records. FastNetMon itself is not run."""

import numpy as np
import polars as pl

from firstseen.flows.addresses import to_address
from firstseen.flows.schema import SECOND, join_records

PACKETS_PER_SECOND, BITS_PER_SECOND = 20_000, 1e9
STEP_SECONDS = 5
_KEPT_STEPS = 24
"""A record counts in at most this many steps before its end."""
_RECORDS_AT_ONCE = 1 << 18


def _loads(flows):
    """What each record brought to each of its two hosts in each step, scaled up by its sampling."""
    first, last = (flows[field] // (STEP_SECONDS * SECOND) for field in ("start", "end"))
    steps = last - first + 1
    kept = np.minimum(steps, _KEPT_STEPS)
    row = np.repeat(np.arange(len(flows)), kept)
    step = last[row] - (np.arange(len(row)) - (np.cumsum(kept) - kept)[row])
    weight = (flows["sampling"] / steps / STEP_SECONDS)[row]
    for sender, host in (("src", "dst"), ("dst", "src")):
        columns = {"high": flows[f"{host}_high"][row], "low": flows[f"{host}_low"][row], "step": step}
        columns["pps"] = flows[f"{sender}_packets"][row] * weight
        columns["bps"] = flows[f"{sender}_bytes"][row] * 8 * weight
        yield pl.DataFrame(columns).filter(pl.col("pps") > 0)


class Thresholds:
    def __init__(self):
        self._hosts, self._waiting, self._recent = set(), [], []

    def feed(self, flows):
        self._waiting.append(flows)
        if sum(map(len, self._waiting)) >= _RECORDS_AT_ONCE:
            self._count()

    def finish(self):
        """The addresses that went over a threshold."""
        self._count()
        return sorted(str(to_address(*host)) for host in self._hosts)

    def _count(self):
        flows, self._waiting = join_records(self._waiting), []
        if not len(flows):
            return
        loads = pl.concat([*self._recent, *_loads(flows)]).group_by("high", "low", "step").sum()
        over = loads.filter((pl.col("pps") > PACKETS_PER_SECOND) | (pl.col("bps") > BITS_PER_SECOND))
        self._hosts.update(over.select("high", "low").rows())
        self._recent = [loads.filter(pl.col("step") > pl.col("step").max() - _KEPT_STEPS)]


def hosts_over(batches):
    thresholds = Thresholds()
    for batch in batches:
        thresholds.feed(batch.flows)
    return thresholds.finish()
