"""Small synthetic inputs for tests of the whole loop."""

import numpy as np
import polars as pl

from firstseen.openset.training.recipes import load_recipe
from firstseen.openset.training.train import train
from firstseen.simulation.capture_file import write_capture
from firstseen.simulation.demo import WS_DISCOVERY, placed, reflection_scene
from firstseen.sources.tables.read import read_tables

_CENTRES = {"normal": (10, 500, 1), "flood": (900, 60, 1), "drip": (10, 500, 4000), "bulk": (10, 9e5, 1)}


def reflection(path, target="203.0.113.7", *, port=WS_DISCOVERY, rate=300, second=0):
    """Eight seconds of a reflection that the built-in model does not know."""
    with path.open("wb") as file:
        write_capture(file, [placed(reflection_scene(second, port, rate, (750, 1300), 1), target, second)])
    return path


def table(path, seed=0, **counts):
    """So many rows of each of normal, flood, drip and bulk, in that order."""
    labels = [name for name, count in counts.items() for _ in range(count)]
    numbers = np.array([_CENTRES[name] for name in labels]) * np.random.default_rng(seed).lognormal(
        0, 0.1, (len(labels), 3)
    )
    pl.DataFrame(numbers, ["packets", "size", "idle"]).with_columns(label=pl.Series(labels)).write_csv(path)
    return path


def table_model(folder):
    """Knows normal and flood."""
    known = read_tables([table(folder / "known.csv", normal=400, flood=400)])
    return train(known.rows, known.labels, load_recipe("default"))
