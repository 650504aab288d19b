"""How many of the machine's cores to use."""

import os

from firstseen.errors import InputError

VARIABLE = "FIRSTSEEN_THREADS"


def usable_cores() -> int:
    """Those that this process may run on, or fewer if FIRSTSEEN_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get(VARIABLE, "").strip()
    if given and not (given.isdecimal() and int(given) > 0):
        raise InputError(f"{VARIABLE} must be a whole number from 1 up, not {given!r}")
    return min(cores, int(given or cores))
