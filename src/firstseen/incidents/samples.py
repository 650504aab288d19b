"""What is commonest in a sample of flows."""

from collections.abc import Collection
from ipaddress import ip_network

import numpy as np

from firstseen.flows.addresses import Network, to_address

STRAY_SHARE = 0.08
"""A half of a prefix that has no more of the sample holds only background."""


def by_packets(values: np.ndarray, flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct value first stands, heaviest first, and its share of the flows' packets."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    weights = np.bincount(
        inverse, np.maximum(flows["src_packets"].astype(float) + flows["earlier_packets"], 1)
    )
    order = np.argsort(-weights, kind="stable")
    return firsts[order], weights[order] / weights.sum()


def by_sender(flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ranks = [np.unique(flows[half], return_inverse=True)[1] for half in ("src_high", "src_low")]
    return by_packets(ranks[0] * len(flows) + ranks[1], flows)


def senders_text(flows: np.ndarray) -> list[str]:
    return [str(to_address(*halves)) for halves in zip(flows["src_high"], flows["src_low"], strict=True)]


def common_prefix(prefixes: Collection[Network]) -> Network:
    """The narrowest prefix that holds them all. They are of one IP version."""
    first, last = min(it[0] for it in prefixes), max(it[-1] for it in prefixes)  # type: ignore[type-var]
    return ip_network((first, first.max_prefixlen - (int(first) ^ int(last)).bit_length()), strict=False)


def narrowest_prefix(flows: np.ndarray, around: Network | None = None) -> Network:
    """Halves the prefix for as long as one half holds nearly all of the flows' targets."""
    targets = [to_address(*halves) for halves in flows[["dst_high", "dst_low"]].tolist()]
    numbers = [int(target) for target in targets if target.version == targets[0].version]
    bits, length = targets[0].max_prefixlen, around.prefixlen if around else 0
    while length < bits:
        upper = [number for number in numbers if number >> (bits - 1 - length) & 1]
        lower = [number for number in numbers if not number >> (bits - 1 - length) & 1]
        if min(len(lower), len(upper)) > STRAY_SHARE * len(numbers):
            break
        numbers, length = max(lower, upper, key=len), length + 1
    return ip_network((type(targets[0])(numbers[0]), length), strict=False)
