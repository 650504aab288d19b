"""Splits that keep every group of rows, such as duplicates, on one side, and samples by class."""

from collections.abc import Callable

import numpy as np

from firstseen.errors import InputError
from firstseen.openset.fingerprints import fingerprints
from firstseen.rows import Rows


def group_numbers(rows: Rows, groups: np.ndarray | None) -> np.ndarray:
    """The caller's groups, counted from zero, or else the groups of duplicates."""
    if groups is None:
        groups = fingerprints(rows)
    if len(groups) != len(rows):
        raise InputError(f"there are {len(rows)} rows but {len(groups)} group ids")
    return np.unique(groups, return_inverse=True)[1]


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Deals the groups of each class out in turn, so fold 0 has every class.

    A group of mixed labels counts as its rarest. With too few groups to fill two folds, rows are dealt.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    kinds = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(kinds, groups, rarity[labels])
    order = np.lexsort((random.random(len(kinds)), kinds))
    folds = np.empty(len(kinds), int)
    folds[order] = (np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])) % count
    if folds.max() == 0 and len(kinds) < len(labels):
        return assign_folds(labels, np.arange(len(labels)), count, random)
    return folds[groups]


def balanced_sampler(
    labels: np.ndarray, balance: float, random: np.random.Generator
) -> Callable[..., np.ndarray]:
    """Draws row indexes in a given shape. Balance 0 keeps the classes' shares, and 1 makes them equal."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts = np.cumsum(counts) - counts
    shares = np.where(counts > 0, np.maximum(counts, 1) ** (1.0 - balance), 0)

    def sample(*shape: int) -> np.ndarray:
        classes = random.choice(len(counts), shape, p=shares / shares.sum())
        return order[starts[classes] + random.integers(counts[classes])]

    return sample
