"""A gate with one Gaussian per node of the hierarchy."""

from dataclasses import dataclass

import numpy as np

from firstseen.openset.hierarchy import Hierarchy
from firstseen.openset.node_errors import mean_square, score_by_node
from firstseen.openset.parts import Classified


@dataclass(frozen=True)
class Gaussians:
    """The log of the squared Mahalanobis distance at the row's node, over that node's usual distance."""

    hierarchy: Hierarchy
    centres: np.ndarray
    whiteners: np.ndarray
    usual_errors: np.ndarray

    def errors(self, node: int, numbers: np.ndarray) -> np.ndarray:
        return mean_square((numbers - self.centres[node]) @ self.whiteners[node])

    def score(self, rows: Classified) -> np.ndarray:
        return score_by_node(self.hierarchy, rows, self.errors, self.usual_errors, self.centres.shape[1])
