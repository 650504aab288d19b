"""Times whole scans of flow logs beside pandas merely loading them."""

import argparse
import gzip
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.processes import FIRSTSEEN, Run, apart, median, print_table
from benchmarks.speed.log_inputs import write_eve, write_netflow, write_zeek


def scan(path: Path, repeats: int, has_flood: bool) -> Run:
    result = median([FIRSTSEEN, "scan", path, "--format", "json", "--no-record"], repeats)
    if has_flood and not any(
        json.loads(line)["attack"] == "syn-flood" for line in result.output.splitlines()
    ):
        raise SystemExit(f"the scan of {path.name} missed its flood")
    return result


def repeat_real_zeek(folder: Path, path: Path, rows: int) -> None:
    """A real server's day, followed by as many copies as are needed, each one day later."""
    lines = [
        line
        for log in sorted(folder.glob("conn*"))
        for line in gzip.decompress(log.read_bytes()).splitlines(True)
    ]
    header = list(takewhile(lambda line: line.startswith(b"#"), lines))
    day = [re.split(rb"(\d{10})(?=\.)", line, maxsplit=1) for line in lines if not line.startswith(b"#")]
    with path.open("wb") as file:
        file.writelines(line for line in header if line.startswith((b"#separator", b"#path", b"#fields")))
        for number in range(rows):
            days, (before, second, after) = number // len(day), day[number % len(day)]
            file.write(b"%s%d%s" % (before, int(second) + 86_400 * days, after))


class Case(NamedTuple):
    name: str
    write: Callable[[Path, int], None]
    pandas: str | None
    has_flood: bool = True


REAL_ZEEK = "A real server's Zeek rows, repeated"
CASES = (
    Case("Zeek TSV", write_zeek, "pandas.read_csv(sys.argv[1], sep='\\t', skiprows=3, header=None)"),
    Case("EVE", write_eve, "sum(map(len, pandas.read_json(sys.argv[1], lines=True, chunksize=100_000)))"),
    Case("NetFlow v9", write_netflow, None),
)


def measure(case: Case, rows: int, repeats: int) -> list[str]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "log")
        apart(case.write, path, rows // 2)
        halved = scan(path, 1, case.has_flood)
        apart(case.write, path, rows)
        ours, peer = scan(path, repeats, case.has_flood), ["", ""]
        if case.pandas:
            command = [sys.executable, "-c", f"import sys, pandas; {case.pandas}", path]
            loaded = median(command, repeats if "Zeek" in case.name else 1)
            peer = [f"{loaded.seconds:.1f}", f"{loaded.seconds / ours.seconds:.1f}"]
    times = f"{ours.seconds:.1f}", f"{ours.cpu_seconds:.1f}", f"{rows / ours.seconds:,.0f}"
    return [case.name, *times, f"{ours.megabytes:.0f}", f"{halved.megabytes:.0f}", *peer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the median run counts")
    parser.add_argument("--only", choices=[*(case.name for case in CASES), REAL_ZEEK])
    parser.add_argument("--data", type=Path, help="the public data, for a real server's rows")
    arguments = parser.parse_args()
    cases = list(CASES)
    if arguments.data:
        write = partial(repeat_real_zeek, arguments.data / "logs" / "zeek" / "server-24h")
        cases.append(Case(REAL_ZEEK, write, CASES[0].pandas, has_flood=False))
    cases = [case for case in cases if arguments.only in (None, case.name)]
    print_table(
        f"Scanning flow logs of {arguments.rows:,} rows",
        [
            "Log",
            "Scan, s",
            "CPU, s",
            "Rows/s",
            "MB",
            "MB at half the rows",
            "pandas, s",
            "Times as fast",
        ],
        (measure(case, arguments.rows, arguments.repeats) for case in cases),
    )


if __name__ == "__main__":
    main()
