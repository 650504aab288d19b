"""What is commonest in a sample of flows."""

from bisect import bisect_left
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
    first, last = min(it[0] for it in prefixes), max(it[-1] for it in prefixes)
    return ip_network((first, first.max_prefixlen - (int(first) ^ int(last)).bit_length()), strict=False)


def narrowest_prefix(flows: np.ndarray, around: Network | None = None) -> Network:
    """Halves the prefix for as long as one half holds nearly all of the flows' targets."""
    first = to_address(flows["dst_high"][0], flows["dst_low"][0])
    halves = flows[["dst_high", "dst_low"]].tolist()
    numbers = sorted((high % 2**64) << 64 | low % 2**64 for high, low in halves)
    host_bits = first.max_prefixlen - (around.prefixlen if around else 0)
    numbers = [number for number in numbers if (number >> 32 == 0xFFFF) == (first.version == 4)]
    while (host_bits := min(host_bits, (numbers[0] ^ numbers[-1]).bit_length())) > 0:
        middle = bisect_left(numbers, numbers[-1] >> (host_bits - 1) << (host_bits - 1))
        if min(middle, len(numbers) - middle) > STRAY_SHARE * len(numbers):
            break
        numbers = max(numbers[:middle], numbers[middle:], key=len)
    address = to_address(numbers[0] >> 64, numbers[0])
    return ip_network((address, address.max_prefixlen - host_bits), strict=False)
