"""Decision trees as flat arrays, and the compiled walk from their roots to their leaves."""

from dataclasses import dataclass

import numpy as np

from firstseen.compiled import kernel
from firstseen.errors import InputError
from firstseen.model.encoding import Encoded

RARE_CODE = 1e6
"""Codes count from the commonest value, so a rare or never-seen one goes last."""


def tree_columns(encoded: Encoded) -> np.ndarray:
    """What trees split on: the numbers, then one code per categorical column."""
    codes = np.where(encoded.codes > 0, encoded.codes, RARE_CODE)
    return np.concatenate([encoded.numbers, codes], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Trees:
    roots: np.ndarray
    """int32. Here and in `children`, a negative number n is a leaf that holds ~n."""
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    """int32, (forks, 2): at or below the threshold, and above it. A child comes after its parent."""

    def __post_init__(self) -> None:
        # The walk checks no bounds, and these arrays may come from anyone's file.
        count = len(self.columns)
        sound = (
            (self.thresholds.shape, self.children.shape) == ((count,), (count, 2))
            and self.columns.min(initial=0) >= 0
            and max(self.roots.max(), self.children.max(initial=-1)) < count
            and ((self.children < 0) | (self.children > np.arange(count)[:, None])).all()
        )
        if not sound:
            raise InputError("its trees are damaged")

    def leaves(self, columns: np.ndarray, leaf_values: int) -> np.ndarray:
        """(trees, rows): what each row's leaf holds, which is below `leaf_values`."""
        found = np.empty((len(self.roots), len(columns)), np.int32)
        sound = _walk(self.roots, self.columns, self.thresholds, self.children, columns, found)
        if not sound or found.max(initial=0) >= leaf_values:
            raise InputError("the model's trees are damaged")
        return found


@kernel
def _walk(
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
) -> bool:
    # All the rows take one step at a time. Their loads then overlap, and no branch depends on the data.
    walking = np.empty(len(rows), np.uint32)
    for tree in range(len(roots)):
        places = found[tree]
        for row in range(len(rows)):
            places[row], walking[row] = roots[tree], row
        count = len(rows) if roots[tree] >= 0 else 0
        while count:
            kept = np.uint64(0)
            for turn in range(count):
                row = walking[turn]
                fork = np.uint32(places[row])
                column = np.uint32(columns[fork])
                if column >= rows.shape[1]:
                    return False
                child = children[fork, np.uint8(rows[row, column] > thresholds[fork])]
                places[row], walking[kept] = child, row
                kept += np.uint64(child >= 0)
            count = np.int64(kept)
        for row in range(len(rows)):
            places[row] = ~places[row]
    return True
