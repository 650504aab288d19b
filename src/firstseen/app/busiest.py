"""Which targets received most: where to look when a scan raises nothing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from firstseen.compiled import kernel
from firstseen.flows.addresses import to_address
from firstseen.flows.hashing import address_hash
from firstseen.flows.schema import CARRIER, SECOND, FlowBatch

SLOTS = 1 << 14
_TRIES = 4
_LOAD = np.dtype(
    [
        ("high", "i8"),
        ("low", "i8"),
        ("standing", "f8"),  # Its packets, less those of the targets that found no room because of it.
        ("packets", "f8"),
        ("bytes", "f8"),
        ("first", "i8"),
        ("last", "i8"),
    ]
)


class TargetLoad(NamedTuple):
    target: str
    packets: int
    bytes: int
    mean_pps: float
    """Over the time in which it received them, and over at least a second."""
    mean_bps: float


@kernel
def _count(flows: np.ndarray, loads: np.ndarray) -> None:
    """Misra and Gries's count of frequent items, within the few slots that an address may take."""
    for flow in flows:
        packets = float(flow["src_packets"]) * flow["sampling"]
        if flow["marks"] & CARRIER or not packets:
            continue
        home = address_hash(0, flow["dst_high"], flow["dst_low"])
        chosen, is_own = home & (SLOTS - 1), False
        for step in range(_TRIES):
            slot = (home + step) & (SLOTS - 1)
            if loads[slot]["low"] == flow["dst_low"] and loads[slot]["high"] == flow["dst_high"]:
                chosen, is_own = slot, loads[slot]["packets"] > 0
                break
            if loads[slot]["standing"] < loads[chosen]["standing"]:
                chosen = slot
        load = loads[chosen]
        if not is_own:
            load["standing"] -= packets
            if load["standing"] >= 0:
                continue
            load["high"], load["low"] = flow["dst_high"], flow["dst_low"]
            load["standing"] = load["packets"] = load["bytes"] = 0.0
            load["first"], load["last"] = flow["start"], flow["end"]
        load["standing"] += packets
        load["packets"] += packets
        load["bytes"] += float(flow["src_bytes"]) * flow["sampling"]
        load["first"], load["last"] = min(load["first"], flow["start"]), max(load["last"], flow["end"])


class Busiest:
    """Counts what clients sent to each target, in fixed memory. Among very many targets, it may count low."""

    def __init__(self) -> None:
        self._loads = np.zeros(SLOTS, _LOAD)

    def counting(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        for batch in batches:
            _count(batch.flows, self._loads)
            yield batch

    def targets(self, count: int) -> list[TargetLoad]:
        """Those with the most packets, busiest first."""
        loads = self._loads[np.argsort(-self._loads["packets"], kind="stable")[:count]]
        found = []
        for high, low, _, packets, size, first, last in loads[loads["packets"] > 0].tolist():
            seconds, target = max((last - first) / SECOND, 1), str(to_address(high, low))
            found.append(
                TargetLoad(target, round(packets), round(size), packets / seconds, 8 * size / seconds)
            )
        return found
