"""What one customer may be shown: their own incidents, with nothing about anyone else."""

import re
from collections.abc import Iterable
from ipaddress import ip_network
from typing import Any

from firstseen.flows.addresses import Network

View = dict[str, Any]

_ADDRESS = re.compile(r"(?:\d+\.){3}\d+|:[0-9a-f]*:")
_FROM_THE_OWN_NETWORK = ("internal", "outbound")
_OF_A_SHARED_ATTACK = ("id", "attack", "start", "end", "open", "benign")


class Customer:
    """`name` is an address, a prefix or a network's name.

    `others` are the operator's own prefixes and those of other customers. An address belongs to whoever has
    the longest prefix that holds it.
    """

    def __init__(self, name: str, prefixes: Iterable[Network], others: Iterable[Network] = ()) -> None:
        self.name = name
        self._is_theirs = dict.fromkeys(others, False) | dict.fromkeys(prefixes, True)
        self._lengths = sorted({prefix.prefixlen for prefix in self._is_theirs}, reverse=True)

    def _holder(self, network: Network) -> bool | None:
        """True for the customer, False for one of the others, and None for the rest of the Internet."""
        around = (network.supernet(new_prefix=it) for it in self._lengths if it <= network.prefixlen)
        return next((self._is_theirs[prefix] for prefix in around if prefix in self._is_theirs), None)

    def _holders(self, target: str) -> set[bool | None]:
        """Of all the addresses in an address or a prefix."""
        network = ip_network(target)
        holders = {self._holder(network)}
        if network.num_addresses > 1:
            narrower = (it for it in self._is_theirs if it.prefixlen > network.prefixlen)
            holders.update(self._is_theirs[it] for it in narrower if it.network_address in network)
        return holders

    def owns(self, target: str) -> bool:
        return self._holders(target) == {True}

    def is_concerned(self, target: str) -> bool:
        return True in self._holders(target)

    def _may_name(self, sender: str, incident: View) -> bool:
        holder = self._holder(ip_network(sender))
        return incident["direction"] not in _FROM_THE_OWN_NETWORK if holder is None else holder

    def summary(self, incident: View) -> View:
        """The totals of an attack that also hit neighbours would tell of their traffic, so it has none."""
        if self.owns(incident["target"]):
            return incident | {"network": None}
        kept = {name: incident.get(name) for name in _OF_A_SHARED_ATTACK}
        return kept | {"target": self.name, "shared": True}

    def page(self, incident: View) -> View:
        """Takes what `incident_view` gives."""
        target = incident["target"]
        flows = [
            it for it in incident["sample"] if self.owns(it["dst"]) and self._may_name(it["src"], incident)
        ]
        if not self.owns(target):
            return self.summary(incident) | {"sample": flows}
        return self.summary(incident) | {
            "sample": flows,
            "top_sources": [it for it in incident["top_sources"] if self._may_name(it, incident)],
            "reasons": [it for it in incident["reasons"] if not _ADDRESS.search(it.replace(target, ""))],
        }
