"""Times `discover` and `learn` on full stores, as whole processes: `python -m benchmarks.speed.loop`.

The traffic and one table are simulated. With --data, NSL-KDD is a third case.
Beside a table's `learn` stands training from scratch on the old rows and the new.
"""

import argparse
import json
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.processes import FIRSTSEEN, Run, apart, print_table, run
from firstseen import Workspace, scan
from tests.samples import reflection

FULL = 50_000
REFLECTORS = (3702, 1434, 5683, 3283, 5353, 10001, 32414, 427)


def command(folder: Path, *words: str | Path) -> Run:
    return run([FIRSTSEEN, *words, "--workspace", folder / "workspace"])


def fill_with_incidents(windows: int, folder: Path, rows: int = FULL) -> None:
    """Eight reflections, each seen again and again at other targets."""
    kinds = [
        scan(reflection(folder / "capture", port=port, rate=rate, second=rate))[0]
        for rate in (100, 300, 1000)
        for port in REFLECTORS
    ]
    incidents = []
    for number in range(rows // windows):
        kind, later = kinds[number % len(kinds)], timedelta(hours=number)
        vectors = [replace(vector, windows=np.resize(vector.windows, windows)) for vector in kind.vectors]
        place = {
            "target": f"10.0.{number >> 8}.{number & 255}",
            "start": kind.start + later,
            "end": kind.end + later,
        }
        incidents.append(replace(kind, id=f"{number:08x}", vectors=vectors, **place))
    Workspace(folder / "workspace").incidents.record(incidents)


def fill_with_rows(folder: Path, known: pl.DataFrame, new: pl.DataFrame, header: bool = True) -> None:
    known.write_csv(folder / "known.csv", include_header=header)
    new.write_csv(folder / "new.csv", include_header=header)
    command(folder, "train", folder / "known.csv")
    command(folder, "scan", folder / "new.csv")


def simulated_table(folder: Path) -> None:
    """76 columns, as CICFlowMeter has. Five kinds are known, and twelve of very different sizes are not."""
    random = np.random.default_rng(0)

    def kind(label: str, rows: int) -> pl.DataFrame:
        numbers = random.lognormal(random.uniform(0, 8, 76), 0.3, (rows, 76)).round(2)
        return pl.DataFrame(numbers, [f"x{n}" for n in range(76)]).with_columns(label=pl.lit(label))

    known = [kind(label, 10_000) for label in ("benign", "a", "b", "c", "d")]
    fill_with_rows(
        folder, pl.concat(known), pl.concat(kind(f"new{n}", 40 + (30_000 >> n)) for n in range(12))
    )


def nsl_kdd(data: Path, folder: Path) -> None:
    """Knows normal rows alone, and meets every attack in both files."""
    files = sorted((data / "nsl-kdd").glob("KDDT*"))
    rows = pl.concat(pl.read_csv(file, has_header=False, infer_schema=False) for file in files)
    known = rows[:, 41].is_in(["normal"])
    fill_with_rows(folder, rows.filter(known), rows.filter(~known), header=False)


def stored_rows(folder: Path) -> int:
    return Workspace(folder / "workspace").unknown.count()


def measure(name, fill):
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        apart(fill, folder)
        discovery = command(folder, "discover", "--format", "json")
        candidates = [json.loads(line) for line in discovery.output.splitlines()]
        runs = [discovery, command(folder, "learn", candidates[0]["id"], "--name", "new-kind")]
        figures = [
            f"{figure:.{digits}f}" for it in runs for figure, digits in zip(it, (1, 1, 0), strict=False)
        ]
        tables = sorted(folder.glob("*.csv"))
        scratch = f"{command(folder, 'train', *tables).seconds:.1f}" if tables else ""
        return [name, f"{apart(stored_rows, folder):,}", len(candidates), *figures, scratch]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument(
        "--incidents", type=int, default=5000, help="that fill the store; 50000 is the worst case"
    )
    arguments = parser.parse_args()
    traffic = partial(fill_with_incidents, FULL // arguments.incidents)
    cases = {f"{arguments.incidents:,} incidents": traffic, "A simulated table": simulated_table}
    cases |= {"NSL-KDD": partial(nsl_kdd, arguments.data)} if arguments.data else {}
    print_table(
        "Discovering and learning on a full store",
        [
            "Store",
            "Rows",
            "Candidates",
            "discover, s",
            "CPU, s",
            "MB",
            "learn, s",
            "CPU, s",
            "MB",
            "Retraining, s",
        ],
        (measure(name, fill) for name, fill in cases.items()),
    )


if __name__ == "__main__":
    main()
