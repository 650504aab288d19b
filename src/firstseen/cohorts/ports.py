"""Splits one second's flows of a target, protocol and state by the port that they share."""

import numpy as np

from firstseen.cohorts.numbering import number
from firstseen.cohorts.schema import ANY_PORT, SOURCE_PORT
from firstseen.compiled import kernel

MIN_FLOWS = 4
MIN_SHARE = 0.05
MIN_SENDERS = 3

MEMBER = np.dtype(
    [("sender", "i8"), ("packets", "f4"), ("source_port", "i4"), ("port", "i4"), ("piece", "i4")], align=True
)
"""What the split needs of a flow. `source_port` is ANY_PORT where a shared one would mean nothing."""

_TALLY = np.dtype([("flows", "i4"), ("senders", "i4"), ("packets", "f8"), ("one", "i8"), ("other", "i8")])


@kernel
def _tally(members: np.ndarray, numbers: np.ndarray, tallies: np.ndarray) -> None:
    """Counts flows, packets, and distinct senders up to three."""
    for index in range(len(members)):
        tally, sender = tallies[numbers[index]], members[index]["sender"]
        tally["flows"] += 1
        tally["packets"] += members[index]["packets"]
        if tally["senders"] < MIN_SENDERS and sender != tally["one"] and sender != tally["other"]:
            tally["one"], tally["other"] = sender, tally["one"]
            tally["senders"] += 1


def _tallied(members: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    tallies = np.zeros(count, _TALLY)
    _tally(members, numbers, tallies)
    return tallies


def shared_ports(members: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Each member's cohort port: its source port if reflectors share it, its own port, or ANY_PORT."""
    totals = _tallied(members, groups, group_count)

    def common(ports: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        numbers, firsts = number(groups.astype(np.int64) << 20 | ports + 1)
        tallies, total = _tallied(members, numbers, len(firsts)), totals[groups[firsts]]
        many = tallies["flows"] >= np.maximum(MIN_FLOWS, MIN_SHARE * total["flows"])
        heavy = tallies["packets"] > np.maximum(MIN_FLOWS, total["packets"] / 2)
        return numbers, ports[firsts], many | heavy | (tallies["flows"] == total["flows"]), tallies["senders"]

    numbers, ports, shared, _ = common(members["port"])
    chosen = np.where(shared, ports, ANY_PORT).take(numbers)
    if members["source_port"].max() != ANY_PORT:
        numbers, ports, shared, senders = common(members["source_port"])
        reflected = (shared & (senders >= MIN_SENDERS) & (ports != ANY_PORT)).take(numbers)
        chosen = np.where(reflected, members["source_port"] + SOURCE_PORT, chosen)
    return chosen
