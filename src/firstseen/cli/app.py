"""The `firstseen` program: turns every way of ending into a line and a status.

It imports little at the top, so that Ctrl-C is handled from the first moment.
"""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from firstseen.errors import FirstseenError

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143


def _fail(message: object) -> int:
    from firstseen.outputs.terminal import note

    note(f"firstseen: {message}", "red")
    return BAD_INPUT


def run(words: Sequence[str]) -> int:
    try:
        from firstseen.cli.commands import dispatch

        status = dispatch(list(words))
        sys.stdout.flush()
    except FirstseenError as error:
        return _fail(error)
    except BrokenPipeError:  # Commands do their work before they print, so the reader has just seen enough.
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except MemoryError:
        return _fail("out of memory: split the input")
    return status


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # `run` has said why. Python flushes again at exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> NoReturn:
    # Collecting while numba and SQLAlchemy are imported, and again at exit, took a third of a small scan.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))  # So that temporary files are removed.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status: int | str | None = run(sys.argv[1:])
    except KeyboardInterrupt:
        print("firstseen: interrupted", file=sys.stderr, flush=True)
        status = INTERRUPTED
    except SystemExit as stop:
        status = stop.code
    _flush()
    if status in (INTERRUPTED, TERMINATED):
        os._exit(int(status))  # JAX may still be compiling on other threads, and would abort an orderly exit.
    gc.freeze()
    sys.exit(status)
