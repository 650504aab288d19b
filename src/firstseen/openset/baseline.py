"""One network's own benign rows, which take the place of those that a table's model was trained on."""

from dataclasses import dataclass

import numpy as np

from firstseen.openset.calibration import Tail
from firstseen.openset.encoding import Encoder
from firstseen.openset.neighbours import nearest_rows
from firstseen.rows import Rows

LEAST_DISTANCE = 0.01


@dataclass(frozen=True)
class Baseline:
    """A row is benign if it is as close to one of these rows as they are to each other.

    Blind to an attack that was among them.
    """

    rows: Rows
    encoder: Encoder
    """Fitted on these rows, since another network may fill its columns differently."""
    inputs: np.ndarray
    """The distinct rows, encoded."""
    tail: Tail

    @staticmethod
    def of(rows: Rows, encoder: Encoder) -> "Baseline":
        """At least two of the rows must differ."""
        inputs, copies = np.unique(encoder.encode(rows).inputs, axis=0, return_counts=True)
        # A row's duplicates say nothing of how close a fresh row will be.
        _, distances = nearest_rows(inputs, inputs, skip_equal=True)
        tail = Tail.of(np.repeat(np.log(distances + LEAST_DISTANCE), copies))
        return Baseline(rows, encoder, inputs, tail)

    def novelty(self, rows: Rows) -> np.ndarray:
        """-log10 of the chance that a benign row of this network is as far from the others."""
        _, distances = nearest_rows(self.encoder.encode(rows).inputs, self.inputs)
        return self.tail.surprise(np.log(distances + LEAST_DISTANCE)) / np.log(10)
