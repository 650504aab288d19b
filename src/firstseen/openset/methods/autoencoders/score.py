"""A gate with one small autoencoder per node of the hierarchy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.openset.hierarchy import Hierarchy
from firstseen.openset.networks import Layers, forward
from firstseen.openset.node_errors import mean_square, score_by_node
from firstseen.openset.parts import Classified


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
        return mean_square(forward(self._networks[node], centred) - centred)

    def score(self, rows: Classified) -> np.ndarray:
        return score_by_node(self.hierarchy, rows, self.errors, self.usual_errors, self.centres.shape[1])
