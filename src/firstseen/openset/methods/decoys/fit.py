"""Makes decoys from pairs of training rows, and grows trees that tell them from the real rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from firstseen.openset.methods.decoys.score import Decoys
from firstseen.openset.training.parts import Examples, Run
from firstseen.openset.training.splits import balanced_sampler
from firstseen.openset.training.trees import growing_options, voters_of
from firstseen.openset.trees import tree_columns

PARTNER_ROWS = 256
LEAST_PAIRS = 200
FEATURE_SHARE = 0.3
"""The share of the columns that each fork chooses from."""


def blended(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each value lies between those of the pair, or up to half their distance beyond either."""
    return rows + (partners - rows) * random.uniform(-0.5, 1.5, rows.shape)


def crossed(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """About a third of the values are the partner's."""
    return np.where(random.random(rows.shape) < 0.35, partners, rows)


def nudged(rows: np.ndarray, partners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """About a third of the values move by a tenth of their column's range."""
    return rows + random.normal(0, 0.1, rows.shape) * (random.random(rows.shape) < 0.3)


DECOY_MAKERS = (blended, nudged, blended, crossed)
"""Each makes the decoys for a quarter of the trees."""


@dataclass(frozen=True)
class DecoyTrainer:
    trees: int = 40
    pairs: int = 12_000
    """Drawn for each quarter of the trees, and at most two for each training row."""

    def fit(self, examples: Examples, classifier: Any, run: Run) -> Decoys:
        return self.grow(examples, None, run)

    def extending(self, first: Decoys) -> "_LessonDecoys":
        return _LessonDecoys(self, first)

    def grow(self, examples: Examples, partners: np.ndarray | None, run: Run) -> Decoys:
        """Without `partners`, each row is paired with one of another class, if there is another."""
        random, columns, labels = run.random(), tree_columns(examples.encoded), examples.labels
        sample = balanced_sampler(labels, 0.5, random)
        count = min(self.pairs, max(2 * len(labels), LEAST_PAIRS))
        trees = []
        for done, make in enumerate(DECOY_MAKERS):
            run.report("Growing trees against decoys", done, len(DECOY_MAKERS))
            own, other = sample(2, count)
            if partners is not None:
                decoys = make(columns[own], random.choice(partners, count), random)
            else:
                usable = (labels[own] != labels[other]) | (labels.min() == labels.max())
                decoys = make(columns[own[usable]], columns[other[usable]], random)
            trees += self._trees(decoys, columns, labels, Run(int(random.integers(2**31))))
        run.report("Growing trees against decoys", len(DECOY_MAKERS), len(DECOY_MAKERS))
        voters = voters_of(trees, np.ones(2), np.arange(2), merge=_decoy_or_real)
        return Decoys(voters, columns[sample(PARTNER_ROWS)] if partners is None else partners)

    def _trees(self, decoys: np.ndarray, columns: np.ndarray, labels: np.ndarray, run: Run) -> list[Any]:
        # The real rows keep their classes: trees that must also part those find more new kinds.
        both = np.vstack([decoys, columns], dtype=np.float32)
        count = max(self.trees // len(DECOY_MAKERS), 1)
        forest = ExtraTreesClassifier(count, max_features=FEATURE_SHARE, **growing_options(both, run))
        forest.fit(both, np.pad(labels + 1, (len(decoys), 0)))
        return [member.tree_ for member in forest.estimators_]


@dataclass(frozen=True)
class _LessonDecoys:
    """A lesson has one class, so its partners come from the first training."""

    trainer: DecoyTrainer
    first: Decoys

    def fit(self, examples: Examples, classifier: Any, run: Run) -> Decoys:
        return self.trainer.grow(examples, self.first.partners, run)


def _decoy_or_real(shares: np.ndarray) -> np.ndarray:
    return np.column_stack([shares[:, 0], 1 - shares[:, 0]])
