"""Makes decoys from pairs of training rows, and grows trees that tell them from the real rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstseen.cores import usable_cores
from firstseen.openset.methods.decoys.growing import grow_tree
from firstseen.openset.methods.decoys.score import Decoys
from firstseen.openset.methods.forest.score import VotingTrees
from firstseen.openset.training.parts import Examples, TrainingRun
from firstseen.openset.training.splits import balanced_sampler
from firstseen.openset.training.trees import MAX_TREE_ROWS
from firstseen.openset.trees import Trees, tree_columns

PARTNER_ROWS = 256
MIN_PAIRS = 200
MAX_PAIRS_PER_ROW = 4
FEATURE_SHARE = 0.3
"""The share of the columns that each fork chooses from."""
SCREEN_TREES = 16
TREES_PER_BATCH = 8
"""This many trees share one batch of decoys."""

DecoyMaker = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""Makes one decoy from each row and its partner, which is a row of another class."""


def blended(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each value lies between those of the pair, or up to half their distance beyond either."""
    return rows + (partners - rows) * (2 * random.random(rows.shape, np.float32) - 0.5)


def interpolated(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A point on the straight line between the pair."""
    return rows + (partners - rows) * random.uniform(0.15, 0.85, (len(rows), 1)).astype(np.float32)


def crossed(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """About a third of the values are the partner's."""
    return np.where(random.random(rows.shape, np.float32) < 0.35, partners, rows)


def nudged(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """About a third of the values move by a tenth of their column's range."""
    return _with_noise(rows, 0.3, 0.1, random)


def displaced(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few of the values move by a quarter of their column's range."""
    return _with_noise(rows, 0.15, 0.25, random)


def _with_noise(rows: np.ndarray, share: float, deviation: float, random: np.random.Generator) -> np.ndarray:
    moved = random.random(rows.shape, np.float32) < share
    return rows + moved * (deviation * random.standard_normal(rows.shape, np.float32))


DECOY_MAKERS = (blended, nudged, crossed, displaced, interpolated)
"""They take turns to make a batch."""


@dataclass(frozen=True)
class DecoyTrainer:
    trees: int = 80
    pairs: int = 30_000
    """How many pairs of rows are drawn for each batch of decoys."""
    doubt_weight: float = 0.7

    def fit(self, examples: Examples, classifier: Any, run: TrainingRun) -> Decoys:
        return self.grow(examples, None, run)

    def extending(self, first: Decoys) -> "_LessonDecoys":
        return _LessonDecoys(self, first)

    def grow(self, examples: Examples, partners: np.ndarray | None, run: TrainingRun) -> Decoys:
        """Without `partners`, each row is paired with one of another class, if there is another."""
        # A row with many duplicates would draw most of its class's decoys to itself.
        columns, labels = _distinct(tree_columns(examples.encoded), examples.labels)
        starts, random = range(0, self.trees, TREES_PER_BATCH), run.random()

        def grow_batch(number: int, random: np.random.Generator) -> list[Trees]:
            make = DECOY_MAKERS[number % len(DECOY_MAKERS)]
            decoys = self._decoys(make, columns, labels, partners, random)
            count = min(TREES_PER_BATCH, self.trees - starts[number])
            return _trees(count, decoys, columns, labels, random)

        trees: list[Trees] = []
        with ThreadPoolExecutor(usable_cores()) as pool:
            for batch in pool.map(grow_batch, range(len(starts)), random.spawn(len(starts))):
                trees += batch
                run.report("Growing trees against decoys", len(trees), self.trees)
        if partners is None:
            partners = columns[balanced_sampler(labels, 0.5, random)(PARTNER_ROWS)]
        one_vote_each = np.eye(1 + len(examples.classes), dtype=np.float32)
        voters = VotingTrees(Trees.concatenate(trees), one_vote_each)
        return Decoys(voters, partners, self.doubt_weight, max(self.trees // SCREEN_TREES, 1))

    def _decoys(
        self,
        make: DecoyMaker,
        columns: np.ndarray,
        labels: np.ndarray,
        partners: np.ndarray | None,
        random: np.random.Generator,
    ) -> np.ndarray:
        one_class = partners is None and labels.min() == labels.max()
        # Many decoys from pairs of one class fall inside that class, where more of them would drown it.
        pairs_per_row = 1 if one_class else MAX_PAIRS_PER_ROW
        count = min(self.pairs, max(pairs_per_row * len(labels), MIN_PAIRS))
        own, other = balanced_sampler(labels, 0.5, random)(2, count)
        if partners is not None:
            return make(columns[own], random.choice(partners, count), random)
        if not one_class:
            differ = labels[own] != labels[other]
            own, other = own[differ], other[differ]
        return make(columns[own], columns[other], random)


@dataclass(frozen=True)
class _LessonDecoys:
    """A lesson has one class, so its partners come from the first training."""

    trainer: DecoyTrainer
    first: Decoys

    def fit(self, examples: Examples, classifier: Any, run: TrainingRun) -> Decoys:
        return self.trainer.grow(examples, self.first.partners, run)


def _distinct(columns: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labelled = np.ascontiguousarray(np.column_stack([columns, labels]), np.float32)
    first = np.unique(labelled.view(f"V{labelled[0].nbytes}"), return_index=True)[1]
    return columns[first], labels[first]


def _trees(
    count: int, decoys: np.ndarray, columns: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> list[Trees]:
    """Their leaves hold 0 for a decoy, or 1 more than a class. A decoy that equals a real row is real."""
    if len(labels) > MAX_TREE_ROWS:
        sample = random.choice(len(labels), MAX_TREE_ROWS, replace=False)
        columns, labels = columns[sample], labels[sample]
    columns, labels = np.vstack([decoys, columns], dtype=np.float32), np.pad(labels + 1, (len(decoys), 0))
    tries = max(int(FEATURE_SHARE * columns.shape[1]), 1)
    # Trees that measure impurity in two ways find more new attacks than those of either way alone.
    return [
        grow_tree(columns, labels, tries, by_entropy=number % 2 == 0, seed=int(random.integers(2**31)))
        for number in range(count)
    ]
