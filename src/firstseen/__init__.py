"""Finds denial-of-service attacks in network traffic, including kinds it has never seen."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from firstseen.app.estimator import OpenSetClassifier
    from firstseen.app.functions import read_flows, scan
    from firstseen.app.workspace import Workspace

__all__ = ["OpenSetClassifier", "Workspace", "read_flows", "scan"]

_HOMES = {
    "OpenSetClassifier": "estimator",
    "Workspace": "workspace",
    "read_flows": "functions",
    "scan": "functions",
}


def __getattr__(name: str) -> object:
    # Imported on first use: a scan should not wait for scikit-learn.
    if name == "__version__":
        return _import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"firstseen.app.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
