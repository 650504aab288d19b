"""Routes a row to the finest node of class, protocol, service and state that had enough training rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Hierarchy:
    """A tree of forks. Each fork names a node; a fork with the same rows as its parent shares its node."""

    roots: np.ndarray
    """Per class, its first fork, or -1 if it had no rows."""
    children: np.ndarray
    """(forks, branches): the next fork, or -1 to back off."""
    nodes: np.ndarray
    """Per fork, its node."""
    branch_counts: np.ndarray
    """Per level. A branch added later counts as rare here, as it did when this tree was built."""

    def route(self, classes: np.ndarray, path: np.ndarray) -> np.ndarray:
        """Each row's node, or -1 if its class has none."""
        fork = np.append(self.roots, -1)[np.minimum(classes, len(self.roots))]
        known = descending = fork >= 0
        for branches, count in zip(path.T, self.branch_counts, strict=True):
            child = self.children[fork, np.where(branches < count, branches, 0)]
            descending = descending & (child >= 0)
            fork = np.where(descending, child, fork)
        return np.where(known, self.nodes[fork], -1)


def members(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct integer, in order, with the indexes that hold it."""
    order = np.argsort(keys, kind="stable")
    for indexes in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[indexes[0]]), indexes
