"""The forest classifier. A lesson adds a small forest of its own, and the first one never changes."""

from dataclasses import dataclass

import numpy as np

from firstseen.compiled import kernel
from firstseen.model.encoding import Encoded
from firstseen.model.networks import padded
from firstseen.model.parts import Classified
from firstseen.model.trees import Trees, tree_columns

MOST_CLAIM = 1 - 1e-6
"""Leaves the old classes in order, for rows on which a binding rules the lesson's class out."""


@dataclass(frozen=True)
class Voters:
    trees: Trees
    votes: np.ndarray
    """float32, (distinct leaves, classes)."""

    def shares(self, columns: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(columns), self.votes.shape[1]), np.float32)
        _add_votes(self.trees.leaves(columns, len(self.votes)), self.votes, sums)
        return sums / sums.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Forest:
    first: Voters
    lessons: tuple[tuple[int, Voters], ...] = ()
    """A class, and the voters on whether a row is of that lesson. Their share is taken from all before."""

    def probabilities(self, encoded: Encoded) -> np.ndarray:
        columns = tree_columns(encoded)
        shares = self.first.shares(columns)
        for label, voters in self.lessons:
            claim = voters.shares(columns)[:, 1:] * MOST_CLAIM
            shares = shares * (1 - claim)
            if label == shares.shape[1]:
                shares = padded(shares, len(shares), label + 1)
            shares[:, label] += claim[:, 0]
        return shares


@dataclass(frozen=True)
class TreeDoubt:
    """The mean of two doubts about the nearest class: the classifier's, and that of wholly random trees.

    A good classifier reads only the features that tell known classes apart. Random trees read them all.
    """

    voters: Voters
    least: float

    def score(self, rows: Classified) -> np.ndarray:
        nearest = np.arange(len(rows.nearest)), rows.nearest
        second_opinion = self.voters.shares(tree_columns(rows.encoded))[nearest]
        return np.maximum(1 - (rows.probabilities[nearest] + second_opinion) / 2, self.least)


@kernel
def _add_votes(leaves: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    for row in range(leaves.shape[1]):
        for tree in range(len(leaves)):
            leaf = np.uint32(leaves[tree, row])
            for label in range(votes.shape[1]):
                sums[row, label] += votes[leaf, label]
