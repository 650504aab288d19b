"""The stretch of time that a scan covered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from firstseen.flows.addresses import Network, to_halves
from firstseen.flows.schema import FlowBatch


def _in_network(flows: np.ndarray, side: str, network: Network) -> np.ndarray:
    """A prefix's first and last address differ in just its host bits."""
    (high, low), (last_high, last_low) = to_halves(network[0]), to_halves(network[-1])
    return (flows[f"{side}_high"] & ~(high ^ last_high) == high) & (
        flows[f"{side}_low"] & ~(low ^ last_low) == low
    )


@dataclass
class Extent:
    """When the traffic of a scan, or of one target in it, began and ended."""

    target: Network | None = None
    first: int | None = None
    last: int | None = None

    def measuring(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        for batch in batches:
            flows = batch.flows
            if self.target:
                flows = flows[_in_network(flows, "dst", self.target) | _in_network(flows, "src", self.target)]
            if len(flows):
                first, last = int(flows["start"].min()), int(flows["end"].max())
                self.first, self.last = min(first, self.first or first), max(last, self.last or last)
            yield batch
