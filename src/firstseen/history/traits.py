"""A flow in a few small numbers: enough to say how new traffic differs from old."""

import numpy as np

from firstseen.cohorts.windows import Windows
from firstseen.compiled import kernel, step, wide
from firstseen.flows.hashing import address_hash
from firstseen.flows.schema import ANSWERED, SECOND, FlowRecord

TRAITS = ("state", "sender", "src_port", "dst_port", "flags", "packet_size", "packet_rate", "reply_percent")
STATE, SENDER, SRC_PORT, DST_PORT, FLAGS, PACKET_SIZE, PACKET_RATE, REPLY_PERCENT = range(len(TRAITS))
"""`sender` is a short hash. `reply_percent` is the bytes answered for 100 sent, and at least 1 if any
were."""
LARGEST = 0xFFFF
FLOWS_PER_WINDOW = 4


@step
def _describe(flow: FlowRecord, traits: np.ndarray, row: int) -> None:
    seconds = max(flow["end"] - flow["start"], SECOND) / SECOND
    traits[row, STATE], traits[row, FLAGS] = flow["state"], flow["src_flags"]
    traits[row, SENDER] = address_hash(1, flow["src_high"], flow["src_low"]) & LARGEST
    traits[row, SRC_PORT], traits[row, DST_PORT] = flow["src_port"], flow["dst_port"]
    traits[row, PACKET_SIZE] = min(flow["src_bytes"] // max(wide(flow["src_packets"]), 1), LARGEST)
    traits[row, PACKET_RATE] = min(np.ceil(flow["src_packets"] / seconds), LARGEST)
    least = 1 if flow["marks"] & ANSWERED else 0
    traits[row, REPLY_PERCENT] = min(
        max(100.0 * flow["dst_bytes"] / max(flow["src_bytes"], 40), least), LARGEST
    )


@kernel
def traits_of(flows: np.ndarray) -> np.ndarray:
    """uint16, (flows, TRAITS)."""
    traits = np.empty((len(flows), len(TRAITS)), np.uint16)
    for row in range(len(flows)):
        _describe(flows[row], traits, row)
    return traits


@kernel
def _pick(cells: np.ndarray, flows: np.ndarray, ends: np.ndarray, traits: np.ndarray) -> np.ndarray:
    counts = np.empty(len(ends), np.uint8)
    for row in range(len(ends)):
        cell = cells[ends[row] - 1]
        size = wide(cell["sample_size"])
        counts[row] = min(size, FLOWS_PER_WINDOW)
        for place in range(counts[row]):
            # Long flows stay in a cohort's sample, so each second takes the next few of them.
            member = (cell["second"] * FLOWS_PER_WINDOW + place) % size
            _describe(flows[cell["sample_at"] + member], traits, row * FLOWS_PER_WINDOW + place)
    return counts


def pick_traits(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The traits of a few flows in each window's newest second, and how many of those rows are filled."""
    traits = np.zeros((len(windows) * FLOWS_PER_WINDOW, len(TRAITS)), np.uint16)
    counts = _pick(windows.cells.cells, windows.cells.samples, windows.ends, traits)
    return traits.reshape(len(windows), FLOWS_PER_WINDOW, len(TRAITS)), counts
