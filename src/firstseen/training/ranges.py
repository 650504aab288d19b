"""The range gate: the least and the greatest value of each number."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstseen.model.gates import Ranges
from firstseen.training.parts import Examples, Run


@dataclass(frozen=True)
class RangeTrainer:
    least: float = 0.25
    """A smaller step outside the range, in scaled units, is never held against a row."""

    def fit(self, examples: Examples, classifier: Any, run: Run) -> Ranges:
        numbers = examples.encoded.numbers
        return Ranges(numbers.min(axis=0), numbers.max(axis=0), self.least)

    def extending(self, first: Ranges) -> "_LessonRanges":
        return _LessonRanges(first)


@dataclass(frozen=True)
class _LessonRanges:
    """A few rows show little of a range, so a lesson's range includes that of the first training."""

    first: Ranges

    def fit(self, examples: Examples, classifier: Any, run: Run) -> Ranges:
        numbers = np.vstack([examples.encoded.numbers, self.first.low, self.first.high])
        return Ranges(numbers.min(axis=0), numbers.max(axis=0), self.first.least)
