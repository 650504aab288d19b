"""Grows extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), and chooses each fork on a sample.

The decoy gate needs many deep trees. scikit-learn tries each fork on all the rows of its node, which takes
several times as long.
"""

from typing import NamedTuple

import numpy as np

from firstseen.compiled import inlined, kernel
from firstseen.openset.trees import Trees

SAMPLE_ROWS_PER_CLASS = 32


class _Node(NamedTuple):
    """Working arrays for the node that is being split, which all the nodes of a tree reuse."""

    sizes: np.ndarray
    """How many rows of each class the node has."""
    sampled: np.ndarray
    """How many of those are in the sample."""
    sample: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The range of each column in the sample."""
    thresholds: np.ndarray
    below: np.ndarray
    """(classes, columns): how many sampled rows are at or below the column's threshold."""
    candidates: np.ndarray
    """The columns that vary."""


def grow_tree(columns: np.ndarray, labels: np.ndarray, tries: int, by_entropy: bool, seed: int) -> Trees:
    """A tree whose leaves hold labels. Equal rows with different labels get the highest of them.

    `columns` is float32. Each fork is the best of `tries` random columns, each with a random threshold,
    by entropy or else by Gini's index.
    """
    (count, width), classes = columns.shape, int(labels.max()) + 1
    node = _Node(
        sizes=np.empty(classes, np.int32),
        sampled=np.empty(classes, np.int32),
        sample=np.empty(count, np.uint32),
        low=np.empty(width, np.float32),
        high=np.empty(width, np.float32),
        thresholds=np.empty(width, np.float32),
        below=np.empty((classes, width), np.int32),
        candidates=np.empty(width, np.uint32),
    )
    fork_columns, thresholds = np.empty(count, np.int32), np.empty(count, np.float32)
    children = np.empty((count + 1, 2), np.int32)  # The extra row receives the root.
    order = np.random.default_rng(seed).permutation(count).astype(np.uint32)
    table = np.ascontiguousarray(columns), labels.astype(np.uint16), order
    forks = _grow(*table, tries, by_entropy, seed, node, fork_columns, thresholds, children)
    return Trees(
        *map(np.copy, (children[count, :1], fork_columns[:forks], thresholds[:forks], children[:forks]))
    )


@kernel
def _grow(
    columns: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    tries: int,
    by_entropy: bool,
    seed: int,
    node: _Node,
    fork_columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> int:
    """Fills the last three arrays, and counts the forks. The rows of a node stay side by side in `order`."""
    np.random.seed(seed)
    forks, waiting = 0, [(0, len(order), len(order), 0)]
    while waiting:
        start, end, parent, side = waiting.pop()
        rows = order[start:end]
        node.sizes[:] = 0
        for row in rows:
            node.sizes[labels[row]] += 1
        column = -1
        if node.sizes[labels[rows[0]]] < len(rows):
            # If the sampled rows are all equal, the others may still differ.
            for most_per_class in SAMPLE_ROWS_PER_CLASS, len(rows):
                sampled = _draw_sample(rows, labels, most_per_class, node)
                _try_thresholds(columns, labels, node.sample[:sampled], node)
                column = _best_column(tries, by_entropy, node)
                if column >= 0:
                    break
        if column < 0:
            for label, size in enumerate(node.sizes):
                if size:
                    children[parent, side] = ~label
            continue
        middle = start + _partition(rows, columns[:, column], node.thresholds[column])
        fork_columns[forks], thresholds[forks], children[parent, side] = (
            column,
            node.thresholds[column],
            forks,
        )
        waiting.append((middle, end, forks, 1))
        waiting.append((start, middle, forks, 0))
        forks += 1
    return forks


@inlined
def _draw_sample(rows: np.ndarray, labels: np.ndarray, most_per_class: int, node: _Node) -> int:
    """Takes the first rows of each class, which are random since the rows are shuffled, and counts them."""
    node.sampled[:] = 0
    count = 0
    for row in rows:
        if node.sampled[labels[row]] < most_per_class:
            node.sampled[labels[row]] += 1
            node.sample[count] = row
            count += 1
    return count


@inlined
def _try_thresholds(columns: np.ndarray, labels: np.ndarray, sample: np.ndarray, node: _Node) -> None:
    """Draws a threshold for every column, and counts the sampled rows below it."""
    # Whole rows are read in order, which vector instructions do faster than a few scattered columns.
    low, high, thresholds, below = node.low, node.high, node.thresholds, node.below
    low[:], high[:], below[:] = np.inf, -np.inf, 0
    for row in sample:
        for column in range(len(low)):
            value = columns[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    for column in range(len(low)):
        thresholds[column] = low[column] + (high[column] - low[column]) * np.random.random()
        if thresholds[column] >= high[column]:  # Rounding would send every row the same way.
            thresholds[column] = low[column]
    for row in sample:
        label = labels[row]
        for column in range(len(low)):
            below[label, column] += columns[row, column] <= thresholds[column]


@inlined
def _best_column(tries: int, by_entropy: bool, node: _Node) -> int:
    """Of `tries` random columns, the one whose threshold leaves least impurity, or -1 if none varies."""
    varying = 0
    for column in range(len(node.low)):
        node.candidates[varying] = column
        varying += node.high[column] > node.low[column]
    best, least = -1, np.inf
    for untried in range(varying, max(varying - tries, 0), -1):
        place = int(np.random.random() * untried)
        column, node.candidates[place] = node.candidates[place], node.candidates[untried - 1]
        impurity = _impurity(column, by_entropy, node)
        if impurity < least:
            best, least = column, impurity
    return best


@inlined
def _impurity(column: int, by_entropy: bool, node: _Node) -> float:
    """The sum, over both sides of the fork, of the side's size times its entropy or its Gini index."""
    left = right = left_terms = right_terms = 0.0
    for label, size in enumerate(node.sizes):
        if size:
            below = size * (node.below[label, column] / node.sampled[label])
            left, left_terms = left + below, left_terms + _term(below, by_entropy)
            right, right_terms = right + size - below, right_terms + _term(size - below, by_entropy)
    if by_entropy:
        return _term(left, True) - left_terms + _term(right, True) - right_terms
    return left - left_terms / left + right - right_terms / right


@inlined
def _term(size: float, by_entropy: bool) -> float:
    if by_entropy:
        return size * np.log(size) if size > 1 else 0.0
    return size * size


@inlined
def _partition(rows: np.ndarray, values: np.ndarray, threshold: float) -> int:
    """Moves the rows whose value is at most the threshold to the front, and counts them."""
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[count] = rows[count], row
        count += values[row] <= threshold
    return count
