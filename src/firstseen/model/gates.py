"""Gates that need no trees: doubt, ranges, and one small model per node of the hierarchy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.model.hierarchy import Hierarchy, members
from firstseen.model.networks import Layers, forward
from firstseen.model.parts import Classified

NO_NODE_SCORE = 30.0
"""For a row whose nearest class had no training rows, as can happen in a calibration fold."""


@dataclass(frozen=True)
class Doubt:
    """The probability that the classifier gives to the other classes. Blind when it is sure and wrong."""

    least: float

    def score(self, rows: Classified) -> np.ndarray:
        return np.maximum(1 - rows.probabilities.max(axis=1), self.least)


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


@dataclass(frozen=True)
class Autoencoders:
    """The log of the reconstruction error at the row's node, over that node's usual error."""

    hierarchy: Hierarchy
    layers: Layers
    """float16, with a leading axis of nodes."""
    centres: np.ndarray
    usual_errors: np.ndarray

    @cached_property
    def _networks(self) -> list[Layers]:
        layers = [(weights.astype(np.float32), biases.astype(np.float32)) for weights, biases in self.layers]
        return [tuple((w[node], b[node]) for w, b in layers) for node in range(len(self.centres))]

    def errors(self, node: int, numbers: np.ndarray) -> np.ndarray:
        centred = numbers - self.centres[node]
        return _mean_square(forward(self._networks[node], centred) - centred)

    def score(self, rows: Classified) -> np.ndarray:
        return _score_by_node(self.hierarchy, rows, self.errors, self.usual_errors)


@dataclass(frozen=True)
class Gaussians:
    """The log of the squared Mahalanobis distance at the row's node, over that node's usual distance."""

    hierarchy: Hierarchy
    centres: np.ndarray
    whiteners: np.ndarray
    usual_errors: np.ndarray

    def errors(self, node: int, numbers: np.ndarray) -> np.ndarray:
        return _mean_square((numbers - self.centres[node]) @ self.whiteners[node])

    def score(self, rows: Classified) -> np.ndarray:
        return _score_by_node(self.hierarchy, rows, self.errors, self.usual_errors)


def _mean_square(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values) / max(values.shape[1], 1)


def _score_by_node(
    hierarchy: Hierarchy, rows: Classified, errors: Callable[[int, np.ndarray], np.ndarray], usual: np.ndarray
) -> np.ndarray:
    nodes = hierarchy.route(rows.nearest, rows.encoded.path)
    ratios, numbers = np.ones(len(nodes), np.float32), rows.encoded.numbers
    for node, indexes in members(nodes):
        if node >= 0:
            ratios[indexes] = errors(node, numbers[indexes]) / usual[node]
    return np.where(nodes >= 0, np.log(ratios + 0.01), NO_NODE_SCORE)
