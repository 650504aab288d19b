"""A researcher's own gate: any object with `fit` and `novelty`, or an outlier detector."""

import pkgutil
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstseen.errors import InputError
from firstseen.openset.parts import Classified


@dataclass(frozen=True)
class CustomGate:
    gate: Any
    width: int
    """The inputs that it was fitted on. Later lessons may add more."""

    def score(self, rows: Classified) -> np.ndarray:
        scores = np.asarray(self._strangeness(rows.encoded.inputs[:, : self.width]), np.float64)
        if scores.shape != rows.nearest.shape:
            name = class_path(type(self.gate))
            raise InputError(f"{name}.novelty must return one number per row, not the shape {scores.shape}")
        return scores

    def _strangeness(self, inputs: np.ndarray) -> Any:
        if has_method(self.gate, "novelty"):
            return self.gate.novelty(inputs)
        # PyOD's scores rise for outliers, and scikit-learn's fall.
        if hasattr(self.gate, "decision_scores_"):
            return self.gate.decision_function(inputs)
        return -self.gate.score_samples(inputs)


def has_method(gate: object, name: str) -> bool:
    return callable(getattr(gate, name, None))


def class_path(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def import_gate(path: str) -> type:
    """Imports `module:Class`. The name must come from the user, never from a model file."""
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the gate {path}: {error}. Is its folder on PYTHONPATH?") from error
    require_gate(kind, path)
    return kind


def require_gate(gate: object, name: str) -> None:
    kind = gate if isinstance(gate, type) else type(gate)
    of_pyod = any(base.__module__.startswith("pyod.") for base in kind.__mro__)
    scores = of_pyod or has_method(gate, "novelty") or has_method(kind, "score_samples")
    if not (scores and has_method(gate, "fit")):
        raise InputError(
            f"{name} is not a gate: it needs the methods fit and novelty, "
            "or to be an outlier detector of PyOD or scikit-learn"
        )
