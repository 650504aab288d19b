"""Decision trees as flat arrays, and the compiled walk from their roots to their leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.compiled import kernel
from firstseen.errors import InputError
from firstseen.openset.encoding import Encoded

RARE_CODE = 1e6
"""Codes count from the commonest value, so a rare or never-seen one goes last."""
BLOCK_ROWS = 128
STEPS_PER_ROUND = 4


def tree_columns(encoded: Encoded) -> np.ndarray:
    """What trees split on: the numbers, then one code per categorical column."""
    codes = np.where(encoded.codes > 0, encoded.codes, RARE_CODE)
    return np.concatenate([encoded.numbers, codes], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Trees:
    roots: np.ndarray
    """int32: the first fork of each tree. Here and in `children`, a negative n is a leaf that holds ~n."""
    columns: np.ndarray
    """The column that each fork compares with its threshold."""
    thresholds: np.ndarray
    children: np.ndarray
    """int32, (forks, 2): at or below the threshold, and above it. A child comes after its parent."""

    def __post_init__(self) -> None:
        # The walk checks no bounds, and these arrays may come from anyone's file.
        count = len(self.columns)
        sound = (
            (self.thresholds.shape, self.children.shape) == ((count,), (count, 2))
            and {self.roots.dtype, self.columns.dtype, self.children.dtype} == {np.dtype(np.int32)}
            and self.columns.min(initial=0) >= 0
            and max(self.roots.max(), self.children.max(initial=-1)) < count
            and ((self.children < 0) | (self.children > np.arange(count)[:, None])).all()
        )
        if not sound:
            raise InputError("its trees are damaged")

    @staticmethod
    def concatenate(parts: Sequence["Trees"]) -> "Trees":
        roots, children, forks = [], [], 0
        for part in parts:
            roots.append(np.where(part.roots < 0, part.roots, part.roots + forks))
            children.append(np.where(part.children < 0, part.children, part.children + forks))
            forks += len(part.columns)
        columns = np.concatenate([part.columns for part in parts])
        thresholds = np.concatenate([part.thresholds for part in parts])
        return Trees(np.concatenate(roots), columns, thresholds, np.concatenate(children))

    @cached_property
    def _forks(self) -> np.ndarray:
        """Each fork's two children, column and threshold side by side, so a step reads one cache line."""
        threshold_bits = self.thresholds.astype(np.float32).view(np.int32)
        return np.column_stack([self.children, self.columns, threshold_bits]).astype(np.int32).ravel()

    @cached_property
    def _last_column(self) -> int:
        return int(self.columns.max(initial=-1))

    @cached_property
    def _largest_leaf(self) -> int:
        return int(~min(self.roots.min(), self.children.min(initial=-1)))

    def leaves(self, columns: np.ndarray, leaf_values: int) -> np.ndarray:
        """(trees, rows): what each row's leaf holds, which is below `leaf_values`."""
        if self._last_column >= columns.shape[1] or self._largest_leaf >= leaf_values:
            raise InputError("the model's trees are damaged")
        found = np.empty((len(self.roots), len(columns)), np.int32)
        _walk(self.roots, self._forks, self._forks.view(np.float32), columns.ravel(), columns.shape[1], found)
        return found


@kernel
def _walk(
    roots: np.ndarray, forks: np.ndarray, floats: np.ndarray, cells: np.ndarray, width: int, found: np.ndarray
) -> None:
    # The rows of a block take one step at a time. Their loads then overlap, and no branch depends on data.
    # Unsigned indexes spare the test for a negative one.
    walking, places, index = np.empty(BLOCK_ROWS, np.uint32), np.empty(BLOCK_ROWS, np.int32), np.uint32
    for tree, root in enumerate(roots):
        leaves = found[tree]
        if root < 0:
            leaves[:] = ~root
            continue
        for start in range(0, len(leaves), BLOCK_ROWS):
            count = min(BLOCK_ROWS, len(leaves) - start)
            for turn in range(count):
                walking[turn], places[turn] = start + turn, root
            while count:
                for _ in range(STEPS_PER_ROUND):
                    for turn in range(count):
                        place = places[turn]
                        fork = max(place, 0) * 4
                        value = cells[index(walking[turn] * width + forks[index(fork + 2)])]
                        child = forks[index(fork + (value > floats[index(fork + 3)]))]
                        places[turn] = child if place >= 0 else place
                # The rows that have reached a leaf leave the block.
                kept = 0
                for turn in range(count):
                    row, place = walking[turn], places[turn]
                    leaves[row], walking[index(kept)], places[index(kept)] = ~place, row, place
                    kept += place >= 0
                count = kept
