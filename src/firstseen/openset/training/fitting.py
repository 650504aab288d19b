"""Fits a classifier with its gates, and scores rows that they have not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeGuard

import numpy as np

from firstseen.errors import InputError
from firstseen.openset.binding import Binding
from firstseen.openset.calibration import Calibration
from firstseen.openset.detector import CHUNK_ROWS, Panel, classify, gate_scores
from firstseen.openset.methods.forest.rivals import Rivals
from firstseen.openset.parts import Classified, Classifier, Gate
from firstseen.openset.training.parts import Examples, GateTrainer, Run
from firstseen.openset.training.recipes import Recipe
from firstseen.openset.training.splits import assign_folds
from firstseen.rows import BENIGN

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
        is_benign = benign[examples.labels[self.held_out]]
        if recipe.benign_apart:
            # A benign row that is taken for an attack is a false alarm at any threshold, so it sets none.
            is_benign &= apart
        calibration = Calibration.of(self.scores, is_benign, apart, recipe.shares, recipe.pooled)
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
        held_out, opinions = [], []
        for fold in np.unique(folds) if self.folds > 1 else [1]:
            stage = f" (fold {fold + 1} of {count})" if self.folds > 1 else run.stage
            classifier, gates = self._fit_parts(examples[folds != fold], replace(run, stage=stage))
            held_out.append(indexes := np.flatnonzero(folds == fold))
            for start in range(0, len(indexes), CHUNK_ROWS):
                chunk = examples[indexes[start : start + CHUNK_ROWS]]
                rows, _ = classify(classifier, self.binding, chunk.classes, chunk.rows, chunk.encoded)
                opinions.append((rows.nearest, rows.looks_benign, *(_opinion(gate, rows) for gate in gates)))
        if self.folds > 1:
            classifier, gates = self._fit_parts(examples, run)
        nearest, looks_benign, *evidence = map(np.concatenate, zip(*opinions, strict=True))
        gates, scores = zip(*map(partial(_informed, looks_benign), gates, evidence), strict=True)
        return Fitted(classifier, gates, np.array(scores), nearest, np.concatenate(held_out))

    def _fit_parts(self, examples: Examples, run: Run) -> tuple[Classifier, tuple[Gate, ...]]:
        classifier = self.fit_classifier(examples, run)
        return classifier, tuple(gate.fit(examples, classifier, run) for gate in self.gates)


def _is_waiting(gate: Gate) -> TypeGuard[Rivals]:
    """Whether the gate needs the votes on all the held-out rows before it can score one."""
    return isinstance(gate, Rivals) and gate.surprises is None


def _opinion(gate: Gate, rows: Classified) -> np.ndarray:
    return gate.levels(rows) if _is_waiting(gate) else gate_scores((gate,), rows)[0]


def _informed(looks_benign: np.ndarray, gate: Gate, opinions: np.ndarray) -> tuple[Gate, np.ndarray]:
    return gate.informed(opinions, looks_benign) if _is_waiting(gate) else (gate, opinions)
