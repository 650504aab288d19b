"""Tries each limit of docs/limits.md from both sides, each in a process with capped memory and CPU time."""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from firstseen.errors import FirstseenError

MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 8 << 30, 180


class Limit(NamedTuple):
    name: str
    """The first cell of its row in the manual."""
    within: int
    past: int
    fits: Callable[[int, Path], bool]
    """Whether an input of this size is handled in full. Past the limit it checks the stated outcome."""
    refusal: str | None = None
    """Words of the error, if that is the outcome."""
    slow: bool = False

    def holds(self, size: int, folder: Path) -> bool:
        try:
            return bool(self.fits(size, folder))
        except FirstseenError as error:
            if self.refusal is None or self.refusal not in str(error):
                raise
            return False


def _try(limit: Limit, size: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    with TemporaryDirectory() as folder:
        held = limit.holds(size, Path(folder))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    outcome = "fits" if held else "does not fit"
    print(f"{limit.name}: {size:,} {outcome}; {time.process_time():.1f} s, {megabytes:,} MB", flush=True)
    raise SystemExit(held != (size == limit.within))


def main() -> None:
    from benchmarks.faults.limit_probes import LIMITS

    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("words", nargs="*", default=[""], help="only the limits whose names hold one")
    words, failed = arguments.parse_args().words, []
    for limit in (limit for limit in LIMITS if any(word in limit.name for word in words)):
        for size in limit.within, limit.past:
            process = multiprocessing.get_context("fork").Process(target=_try, args=(limit, size))
            process.start()
            process.join()
            failed += [f"{limit.name} at {size:,}"] if process.exitcode else []
    raise SystemExit(f"not as stated: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
