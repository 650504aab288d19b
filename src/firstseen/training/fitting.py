"""Fits a classifier with its gates, and scores rows that they have not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from firstseen.errors import InputError
from firstseen.model.binding import Binding
from firstseen.model.calibration import Calibration
from firstseen.model.detector import CHUNK_ROWS, Panel, classify, gate_scores
from firstseen.model.parts import Classifier, Gate
from firstseen.rows import BENIGN
from firstseen.training.parts import Examples, GateTrainer, Run
from firstseen.training.recipes import Recipe
from firstseen.training.splits import assign_folds

CALIBRATION_FOLDS = 5
LARGE_ROWS, FOLDS_WHEN_LARGE = 50_000, 3
"""More folds bring their models closer to the final one. With many rows that costs much and gains little."""


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    gates: tuple[Gate, ...]
    scores: np.ndarray
    """(gates, held-out rows)."""
    nearest: np.ndarray
    held_out: np.ndarray
    """The indexes of those rows."""

    def panel(self, examples: Examples, recipe: Recipe) -> Panel:
        """The gates, calibrated for all the classes."""
        benign = np.array(examples.classes) == BENIGN
        apart = benign[self.nearest] & recipe.benign_apart
        calibration = Calibration.of(
            self.scores, benign[examples.labels[self.held_out]], apart, recipe.shares
        )
        return Panel(tuple(range(len(benign))), self.gates, calibration)


@dataclass(frozen=True)
class Fitting:
    fit_classifier: Callable[[Examples, Run], Classifier]
    gates: tuple[GateTrainer, ...]
    binding: Binding | None
    folds: int

    def fit(self, examples: Examples, run: Run) -> Fitted:
        count = self.folds if self.folds > 1 else CALIBRATION_FOLDS
        if self.folds > FOLDS_WHEN_LARGE and len(examples) > LARGE_ROWS:
            count = FOLDS_WHEN_LARGE
        folds = assign_folds(examples.labels, examples.groups, count, run.random())
        if folds.max() == 0:
            raise InputError("every row has a label of its own, so none is left to calibrate on")
        if self.folds == 1:
            return self._fit_without(examples, folds == 1, run)
        opinions = []
        for fold in np.unique(folds):
            stage = f" (fold {fold + 1} of {count})"
            fitted = self._fit_without(examples, folds == fold, replace(run, stage=stage))
            opinions.append((fitted.scores, fitted.nearest, fitted.held_out))
        return Fitted(*self._fit_parts(examples, run), *map(np.hstack, zip(*opinions, strict=True)))

    def _fit_parts(self, examples: Examples, run: Run) -> tuple[Classifier, tuple[Gate, ...]]:
        classifier = self.fit_classifier(examples, run)
        return classifier, tuple(gate.fit(examples, classifier, run) for gate in self.gates)

    def _fit_without(self, examples: Examples, held_out: np.ndarray, run: Run) -> Fitted:
        classifier, gates = self._fit_parts(examples[~held_out], run)
        indexes, scores, nearest = np.flatnonzero(held_out), [], []
        for start in range(0, len(indexes), CHUNK_ROWS):
            chunk = examples[indexes[start : start + CHUNK_ROWS]]
            classified, _ = classify(classifier, self.binding, chunk.classes, chunk.rows, chunk.encoded)
            scores.append(gate_scores(gates, classified))
            nearest.append(classified.nearest)
        return Fitted(classifier, gates, np.hstack(scores), np.hstack(nearest), indexes)
