"""A gate on how many trees take a row for a decoy, or disagree on its class."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from firstseen.openset.methods.forest.score import VotingTrees
from firstseen.openset.parts import Classified
from firstseen.openset.trees import tree_columns


@dataclass(frozen=True)
class Decoys:
    """The share of the trees that take a row for a made-up one, plus a part of those that are outvoted.

    A classifier gives all the empty space to the nearest class. These trees were shown decoys in that
    space, so they close around each class. They miss a new kind that lies within a known one.
    """

    voters: VotingTrees
    """Their first class is the decoys, and the real classes follow."""
    partners: np.ndarray
    """The tree columns of some training rows, for a lesson to make its own decoys with."""
    doubt_weight: float = 0.0
    """How much a vote for any real class but the leading one counts, where a vote for a decoy counts 1."""
    screen_step: int = 1
    """Every so many trees are asked first. If they all name one real class, the row scores 0 at once."""

    @cached_property
    def _screen(self) -> VotingTrees:
        trees = self.voters.trees
        return replace(self.voters, trees=replace(trees, roots=trees.roots[:: self.screen_step].copy()))

    def score(self, rows: Classified) -> np.ndarray:
        columns = tree_columns(rows.encoded)
        scores = self._score_by(self._screen, columns)
        # Nine in ten known rows are unanimous, so the screen saves most of the time that scoring takes.
        disputed = np.flatnonzero(scores)
        scores[disputed] = self._score_by(self.voters, columns[disputed])
        return scores

    def _score_by(self, voters: VotingTrees, columns: np.ndarray) -> np.ndarray:
        shares = voters.shares(columns)
        decoy, real = shares[:, 0], shares[:, 1:]
        return decoy + self.doubt_weight * (real.sum(axis=1) - real.max(axis=1))
