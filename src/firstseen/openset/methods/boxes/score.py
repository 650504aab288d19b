"""A gate on how far a row lies outside the boxes of wholly random trees."""

from dataclasses import dataclass

import numpy as np

from firstseen.compiled import kernel
from firstseen.errors import InputError
from firstseen.openset.parts import Classified
from firstseen.openset.trees import Trees, tree_columns

LAST_CODE = 63
"""Each box has one bit per code, so the rarest values of a large vocabulary share one."""
DISTANCE_UNIT = 1 / 255 / 64


@dataclass(frozen=True)
class Boxes:
    """The log of a row's mean distance outside the deepest box, in each tree, that held enough rows."""

    trees: Trees
    bounds: np.ndarray
    """uint8, (boxes, 2, numbers): each box's corners, in steps of `step` from `origin`."""
    origin: np.ndarray
    step: np.ndarray
    weights: np.ndarray
    """int32. Per number, how long one step counts, in units of DISTANCE_UNIT."""
    values: np.ndarray
    """uint64, (boxes, categorical columns): a bit for each code that the box holds."""
    code_counts: np.ndarray
    category_distance: float
    least_distance: float

    def __post_init__(self) -> None:
        boxes = len(self.values)
        if (self.bounds.shape, self.values.shape) != (
            (boxes, 2, len(self.weights)),
            (boxes, len(self.code_counts)),
        ):
            raise InputError("its boxes are damaged")

    def score(self, rows: Classified) -> np.ndarray:
        encoded = rows.encoded
        leaves = self.trees.leaves(tree_columns(encoded), len(self.bounds))
        steps = np.rint((encoded.numbers - self.origin) / self.step).clip(-30000, 30000).astype(np.int16)
        bits = code_bits(np.where(encoded.codes < self.code_counts, encoded.codes, 0))
        if (steps.shape[1], bits.shape[1]) != (len(self.weights), len(self.code_counts)):
            raise InputError("the model's boxes are damaged")
        sums = np.zeros((2, len(steps)), np.int64)
        _add_distances(leaves, self.bounds, self.values, self.weights, steps, bits, sums)
        distances = (sums[0] * DISTANCE_UNIT + sums[1] * self.category_distance) / len(leaves)
        return np.log(distances + self.least_distance)


def code_bits(codes: np.ndarray) -> np.ndarray:
    return np.uint64(1) << np.minimum(codes, LAST_CODE).astype(np.uint64)


@kernel
def _add_distances(
    leaves: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    bits: np.ndarray,
    sums: np.ndarray,
) -> None:
    for tree in range(len(leaves)):
        for row in range(len(steps)):
            box, outside = np.uint32(leaves[tree, row]), 0
            for column in range(steps.shape[1]):
                value = steps[row, column]
                outside += weights[column] * max(
                    bounds[box, 0, column] - value, value - bounds[box, 1, column], 0
                )
            sums[0, row] += outside
            for column in range(bits.shape[1]):
                sums[1, row] += (values[box, column] & bits[row, column]) == 0
