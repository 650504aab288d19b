"""Builds the built-in traffic model from the simulator alone: `python -m firstseen.training.traffic`."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.features import to_rows
from firstseen.model.detector import Detector
from firstseen.model.file import save
from firstseen.pipeline.builtin import builtin_model_path
from firstseen.rows import Rows
from firstseen.simulation.examples import examples, plan
from firstseen.simulation.scenarios import ATTACKS, HEALTHY
from firstseen.training.recipes import load_recipe
from firstseen.training.train import train

SCENARIOS_PER_KIND = 600
_LIKE_HEALTHY_TRAFFIC = ("syn-flood", "ack-flood", "udp-flood", "port-scan")
"""Attacks with many forms and many healthy neighbours. They get more scenarios, and the others fewer."""
FALSE_ALARMS = 0.001
SEED = 0


class Simulated(NamedTuple):
    rows: Rows
    labels: np.ndarray
    scenarios: np.ndarray
    kinds: np.ndarray

    def without(self, kinds: list[str]) -> "Simulated":
        kept = ~np.isin(self.kinds, kinds) & ~np.isin(self.labels, kinds)
        return Simulated(self.rows[kept], self.labels[kept], self.scenarios[kept], self.kinds[kept])


def _rows_of(kind: str, view: str, seed: tuple[int, ...]) -> list[tuple[Rows, np.ndarray]]:
    return [(to_rows(found.windows, found.samples), found.labels) for found in examples(kind, view, seed)]


def simulate_rows(each: int = SCENARIOS_PER_KIND) -> Simulated:
    planned = plan(list(HEALTHY), each, SEED)
    for kind in ATTACKS:
        planned += plan([kind], 3 * each if kind in _LIKE_HEALTHY_TRAFFIC else 3 * each // 4, SEED)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        made = list(pool.map(_rows_of, *zip(*planned, strict=True), chunksize=100))
    parts = [part for parts in made for part in parts]
    sizes = [sum(len(labels) for _, labels in parts) for parts in made]
    return Simulated(
        Rows.concatenate([rows for rows, _ in parts]),
        np.concatenate([labels for _, labels in parts]).astype(str),
        np.repeat(np.arange(len(planned)), sizes),
        np.repeat([kind for kind, _, _ in planned], sizes),
    )


def train_traffic_model(simulated: Simulated) -> Detector:
    recipe = load_recipe(Path(__file__).with_suffix(".toml"))
    rows, labels, scenarios, _ = simulated
    return train(rows, labels, recipe, false_alarms=FALSE_ALARMS, seed=SEED, groups=scenarios)


if __name__ == "__main__":
    save(train_traffic_model(simulate_rows()), builtin_model_path())
    print(f"Wrote {builtin_model_path().name}: {builtin_model_path().stat().st_size:,} bytes")
