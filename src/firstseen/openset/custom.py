"""A researcher's own gate: any object with `fit(inputs, labels)` and `novelty(inputs)`."""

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
        scores = np.asarray(self.gate.novelty(rows.encoded.inputs[:, : self.width]), np.float64)
        if scores.shape != rows.nearest.shape:
            name = class_path(type(self.gate))
            raise InputError(f"{name}.novelty must return one number per row, not the shape {scores.shape}")
        return scores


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
    if not all(callable(getattr(gate, method, None)) for method in ("fit", "novelty")):
        raise InputError(f"{name} is not a gate: it needs the methods fit and novelty")
