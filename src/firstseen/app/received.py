"""All that a target received, for what an explanation by vector leaves out."""

from collections.abc import Iterable, Iterator

import numpy as np

from firstseen.cohorts.networks import NO_NETWORK, PrefixTable
from firstseen.flows.addresses import Network, network_text
from firstseen.flows.schema import CARRIER, FlowBatch
from firstseen.incidents.incident import to_datetime
from firstseen.outputs.wording import clock


class Received:
    """Counts all packets to the target, since vectors hold neither a trickle nor the replies to it."""

    def __init__(self, target: Network, since: int | None) -> None:
        self.sent_to_it = self.replies = 0.0
        self.first, self.last = np.inf, -np.inf
        """Of the whole input."""
        self._prefix, self._since = PrefixTable([(0, target, 0)]), since

    def counting(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        for batch in batches:
            if len(flows := batch.flows):
                self.first, self.last = (
                    min(self.first, flows["start"].min()),
                    max(self.last, flows["end"].max()),
                )
                self.sent_to_it += self._count(flows, "dst", "src_packets")
                self.replies += self._count(flows, "src", "dst_packets")
            yield batch

    def _count(self, flows: np.ndarray, side: str, column: str) -> float:
        rows = np.flatnonzero(self._prefix.find(flows[f"{side}_high"], flows[f"{side}_low"]) != NO_NETWORK)
        wanted = flows["marks"][rows] & CARRIER == 0
        if self._since is not None:
            wanted &= flows["end"][rows] >= self._since
        return float(flows[column][rows[wanted]].astype(float) @ flows["sampling"][rows[wanted]])

    def describe(self, target: Network) -> str:
        """Why there is nothing to explain."""
        name, parts = network_text(target), []
        if self.sent_to_it:
            parts.append(f"{self.sent_to_it:,.0f} packets that are too few or too scattered to judge")
        if self.replies:
            parts.append(f"{self.replies:,.0f} packets in reply to its own requests")
        if parts:
            return f"in that time {name} received only {', and '.join(parts)}"
        if self.first > self.last:
            return "the input has no traffic in that time"
        span = " to ".join(clock(to_datetime(int(time))) for time in (self.first, self.last))
        return f"the input has no traffic to {name} in that time: what was read runs from {span} UTC"
