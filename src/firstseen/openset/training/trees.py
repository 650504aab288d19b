"""Flattens scikit-learn's trees, so that scoring needs neither it nor a pickle."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from firstseen.openset.methods.forest.score import Voters
from firstseen.openset.training.parts import Run
from firstseen.openset.trees import Trees

MAX_TREE_ROWS = 200_000
"""In a larger table each tree draws a sample of its own, since a tree costs more than linear time."""


def growing_options(columns: np.ndarray, run: Run) -> dict[str, Any]:
    """The settings that all of scikit-learn's forests get here."""
    sampled = len(columns) > MAX_TREE_ROWS
    most = MAX_TREE_ROWS if sampled else None
    return {"bootstrap": sampled, "max_samples": most, "n_jobs": -1, "random_state": run.seed}


def flatten(trees: Sequence[Any], leaf_values: Sequence[np.ndarray]) -> Trees:
    """Per tree, `leaf_values` has what each node holds if it is a leaf, and -1 if it is a fork to keep."""
    parts, count = [], 0
    for tree, values in zip(trees, leaf_values, strict=True):
        forks = values < 0
        places = np.where(forks, count + np.cumsum(forks) - 1, ~values)
        children = places[np.column_stack([tree.children_left, tree.children_right])[forks]]
        parts.append((places[:1], tree.feature[forks], _rounded_down(tree.threshold[forks]), children))
        count += forks.sum()
    roots, columns, thresholds, children = map(np.concatenate, zip(*parts, strict=True))
    return Trees(roots.astype(np.int32), columns.astype(np.int32), thresholds, children.astype(np.int32))


def voters_of(
    trees: Sequence[Any],
    class_weights: np.ndarray,
    present: np.ndarray,
    merge: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Voters:
    """From classification trees. `merge` turns their leaves' shares into those of the classes `present`."""
    distinct: dict[bytes, int] = {}  # Most leaves are pure, so few of them differ.
    leaf_values = [np.full(tree.node_count, -1) for tree in trees]
    for tree, values in zip(trees, leaf_values, strict=True):
        leaves = tree.children_left < 0
        shares = merge(tree.value[leaves, 0]).astype(np.float32)
        values[leaves] = [distinct.setdefault(share.tobytes(), len(distinct)) for share in shares]
    votes = np.zeros((len(distinct), len(class_weights)), np.float32)
    votes[:, present] = np.frombuffer(b"".join(distinct), np.float32).reshape(len(votes), -1)
    return Voters(flatten(trees, leaf_values), votes * class_weights.astype(np.float32))


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """A threshold that was rounded up could reach the float32 value above it."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
