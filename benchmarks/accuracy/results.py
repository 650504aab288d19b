"""Runs the scorecards of detection with the published seed, and prints the tables of docs/results.md."""

import io
import time
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.accuracy import detection_scorecard, flood_scorecard, quiet_scorecard
from benchmarks.accuracy.detectors import PUBLISHED_SEED, scorecard_parser

PARTS = detection_scorecard.PARTS | flood_scorecard.PARTS | quiet_scorecard.PARTS


def tables(name, options):
    began = time.process_time()
    with redirect_stdout(io.StringIO()) as printed:
        PARTS[name](options)
    run = f"--only {name} --seed {options.seed}" + (f" --share {options.share}" if options.share != 1 else "")
    return f"{printed.getvalue()}\nFrom `{run}`, in {time.process_time() - began:.0f} s of CPU.\n"


def replace_tables(page, name, text):
    """A part's tables stand between the comments `<!-- NAME -->` and `<!-- end -->`."""
    before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
    _, closing, after = rest.partition("<!-- end -->")
    if not closing:
        raise SystemExit(f"{page} has no place for the part {name}")
    page.write_text(before + opening + text + closing + after)


if __name__ == "__main__":
    parser = scorecard_parser(__doc__, PARTS)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also replace the tables in this page")
    parser.set_defaults(seed=PUBLISHED_SEED)
    arguments = parser.parse_args()
    for part in arguments.only:
        part_tables = tables(part, arguments)
        print(part_tables, end="", flush=True)
        if arguments.write:
            replace_tables(arguments.write, part, part_tables)
