"""Times whole scans with firstseen's own tokenizers, and with polars in their place.

A tokenizer of our own is worth keeping only while it makes a scan 1.5 times as fast.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import FIRSTSEEN, apart, print_table, run
from benchmarks.speed.log_inputs import write_eve, write_zeek
from benchmarks.speed.logs import REAL_ZEEK, repeat_real_zeek

WITH_POLARS = [sys.executable, "-m", "benchmarks.speed.polars_scan"]


def compare(name, write, rows, repeats):
    with TemporaryDirectory() as folder:
        apart(write, path := Path(folder, "log"), rows)
        words = ["scan", path, "--format", "json", "--no-record"]
        # The two take turns, so that a change in the machine's speed reaches both.
        pairs = [(run([FIRSTSEEN, *words]), run([*WITH_POLARS, *words])) for _ in range(repeats)]
    ours, polars = (sorted(runs)[repeats // 2] for runs in zip(*pairs, strict=True))
    if ours.output != polars.output:
        raise SystemExit(f"{name}: the two scans print different incidents")
    ratio = polars.seconds / ours.seconds
    return [name, f"{rows:,}", f"{ours.seconds:.1f}", f"{polars.seconds:.1f}", f"{ratio:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the median run counts")
    parser.add_argument("--data", type=Path, help="the public data, for a real server's rows")
    options = parser.parse_args()
    cases = [("Zeek TSV", write_zeek, options.rows), ("EVE", write_eve, options.rows // 3)]
    if options.data:
        write = partial(repeat_real_zeek, options.data / "logs" / "zeek" / "server-24h")
        cases.append((REAL_ZEEK, write, options.rows))
    headers = ["Log", "Rows", "Own tokenizer, s", "polars, s", "Times as fast"]
    print_table("Tokenizers in a whole scan", headers, (compare(*case, options.repeats) for case in cases))


if __name__ == "__main__":
    main()
