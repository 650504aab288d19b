"""The traffic model that ships with the package. `make model` rebuilds it from the simulator."""

from functools import cache
from pathlib import Path

from firstseen.openset.detector import Detector
from firstseen.openset.file import load


def builtin_model_path() -> Path:
    return Path(__file__).with_name("traffic.safetensors")


@cache
def builtin_model() -> Detector:
    return load(builtin_model_path())
