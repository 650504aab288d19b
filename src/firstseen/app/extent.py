"""The stretch of time that a scan covered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from firstseen.cohorts.networks import NO_NETWORK, PrefixTable
from firstseen.flows.addresses import Network
from firstseen.flows.schema import FlowBatch


@dataclass
class Extent:
    """When the traffic of a scan, or of one target in it, began and ended."""

    target: Network | None = None
    first: int | None = None
    last: int | None = None

    def measuring(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        table = PrefixTable([(0, self.target, 0)]) if self.target else None
        for batch in batches:
            flows = batch.flows
            if table:
                senders, targets = (
                    table.find(flows[f"{it}_high"], flows[f"{it}_low"]) for it in ("src", "dst")
                )
                flows = flows.compress((senders != NO_NETWORK) | (targets != NO_NETWORK))
            if len(flows):
                first, last = int(flows["start"].min()), int(flows["end"].max())
                self.first, self.last = min(first, self.first or first), max(last, self.last or last)
            yield batch
