"""What is commonest in a sample of flows."""

import numpy as np

from firstseen.flows.addresses import to_address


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
