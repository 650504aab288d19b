"""The nearest-row gate only keeps its rows."""

from typing import Any

import numpy as np

from firstseen.openset.methods.nearest.score import NearestRow
from firstseen.openset.training.parts import Examples, Run


class NearestRowTrainer:
    def fit(self, examples: Examples, classifier: Any, run: Run) -> NearestRow:
        return NearestRow(np.unique(examples.encoded.inputs, axis=0))
