"""Gates on the range of each number, overall or per node of the hierarchy."""

from dataclasses import dataclass

import numpy as np

from firstseen.openset.hierarchy import Hierarchy
from firstseen.openset.parts import Classified


@dataclass(frozen=True)
class Ranges:
    """The log of the longest step outside the range of all training rows.

    Known rows hardly ever take one, so this gate uses almost none of the budget.
    """

    low: np.ndarray
    high: np.ndarray
    least: float

    def score(self, rows: Classified) -> np.ndarray:
        numbers = rows.encoded.numbers
        outside = np.maximum(self.low - numbers, numbers - self.high)
        return np.log(outside.max(axis=1, initial=max(self.least, 1e-6)))


@dataclass(frozen=True)
class NodeRanges:
    """The log of the largest factor by which a number passes its range at the row's node."""

    hierarchy: Hierarchy
    low: np.ndarray
    high: np.ndarray
    """(nodes + 1, numbers). Infinite at a node with few rows, and in the last row, for a class with none."""
    lengths: np.ndarray
    """Per number, one scaled unit as a natural logarithm."""
    least: float

    def score(self, rows: Classified) -> np.ndarray:
        nodes, numbers = self.hierarchy.route(rows.nearest, rows.encoded.path), rows.encoded.numbers
        outside = np.maximum(self.low[nodes] - numbers, numbers - self.high[nodes]) * self.lengths
        return outside.max(axis=1, initial=self.least)
