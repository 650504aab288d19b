"""Times training and scoring on NSL-KDD, beside a random forest: `python -m benchmarks.training`.

Each figure comes from a fresh process, so it includes imports and compilation. Training is timed from
the file on disk to the fitted model.
"""

import argparse
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

TRAINING_TARGETS_S = {"default": 60, "stagewise": 60, "density": 60, "cascade": 60, "sgan": 1200}
SCORING_TARGETS_ROWS_PER_S = {"default": 200_000, "stagewise": 1_000_000}
MEMORY_TARGET_MB = 3000
LINEAR_SLACK = 1.3


def measure(method: str, folder: Path, copies: int) -> tuple[float, float, float]:
    """Seconds to train, rows scored a second, and peak megabytes."""
    start = time.perf_counter()
    from firstseen.studies.datasets import kdd_train
    from firstseen.studies.methods import fit

    table = kdd_train(folder)
    scored = table.rows
    if copies > 1:
        table = table[np.tile(np.arange(len(table)), copies)]
        # Exact copies would be grouped as duplicates, which real rows are not.
        numbers = table.rows.numbers
        numbers *= 1 + np.random.default_rng(0).random(numbers.shape, np.float32) / 100
        table = replace(table, rows=replace(table.rows, numbers=numbers))
    model = fit(method, table, seed=0)
    training_s, scoring_s = time.perf_counter() - start, []
    for _ in range(3):
        start = time.perf_counter()
        model.judge(scored)
        scoring_s.append(time.perf_counter() - start)
    return training_s, len(scored) / min(scoring_s), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_alone(method: str, folder: Path, copies: int = 1) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, method, folder, copies).result()


def report(
    name: str, value: float, unit: str, at_most: float | None = None, at_least: float | None = None
) -> bool:
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at most {at_most:,.0f}" if at_most else f"at least {at_least:,.0f}" if at_least else ""
    print(f"{name:<34}{value:>12,.1f} {unit:<7}{target:<20}{'' if met else 'MISSED'}".rstrip(), flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    shared = Path(__file__).parents[2] / "shared" / "data"
    parser.add_argument("--data", type=Path, default=os.environ.get("FIRSTSEEN_DATA", shared))
    parser.add_argument("--methods", default="default,stagewise,density,cascade,forest")
    parser.add_argument("--sgan", action="store_true", help="also train the GANs, which takes minutes")
    parser.add_argument(
        "--tenfold", default="default", help="the recipes to train again on ten times the rows"
    )
    options = parser.parse_args()
    met = []
    for method in options.methods.split(",") + ["sgan"] * options.sgan:
        training_s, rows_per_s, peak_mb = measure_alone(method, options.data)
        met.append(report(f"{method}: train on KDDTrain+", training_s, "s", TRAINING_TARGETS_S.get(method)))
        met.append(
            report(f"{method}: score", rows_per_s, "rows/s", None, SCORING_TARGETS_ROWS_PER_S.get(method))
        )
        met.append(report(f"{method}: memory", peak_mb, "MB", MEMORY_TARGET_MB))
        if method in options.tenfold.split(","):
            longer_s, _, larger_mb = measure_alone(method, options.data, copies=10)
            met.append(report(f"{method}: train on ten times", longer_s, "s", 10 * LINEAR_SLACK * training_s))
            met.append(report(f"{method}: memory at ten times", larger_mb, "MB", 10 * peak_mb))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
