"""The `firstseen` program. However a command ends, the user gets a clear message and an exit status.

This module imports almost nothing at the top, so that Ctrl-C is handled from the first moment.
"""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from firstseen.errors import FirstseenError

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def _fail(message: object) -> int:
    from firstseen.outputs.terminal import note

    note(f"firstseen: {message}", "red")
    return BAD_INPUT


def run(words: Sequence[str]) -> int:
    """Runs one command line in this process, and returns its exit status."""
    try:
        from firstseen.cli.commands import dispatch

        status = dispatch(list(words))
        sys.stdout.flush()
    except FirstseenError as error:
        return _fail(error)
    except BrokenPipeError:
        # Commands finish their work before they print, so nothing is lost when their reader leaves early.
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except MemoryError:
        return _fail("out of memory: split the input")
    return status


def _import_without_collecting(words: Sequence[str]) -> None:
    """Imports create many objects and little garbage. Collecting among them took a tenth of a small scan."""
    gc.disable()
    from firstseen.cli.commands import import_command

    import_command(list(words))
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()


def _exit_now(status: int) -> NoReturn:
    """Skips the interpreter's teardown of every module, which is slow and which nothing depends on."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # `run` has already reported a failure to write.
            stream.flush()
    os._exit(status)


def _repeat_lost_signal(failure: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that a signal raises inside a finaliser or a callback from compiled code."""
    number = {KeyboardInterrupt: signal.SIGINT, SystemExit: signal.SIGTERM}.get(failure.exc_type)
    if number:
        threading.Timer(0.05, os.kill, (os.getpid(), number)).start()
    else:
        sys.__unraisablehook__(failure)


def main() -> NoReturn:
    status = 1  # This is Python's own status after an unexpected exception.
    # Exit handlers run in reverse order, so this one runs after those of all libraries.
    atexit.register(lambda: _exit_now(status))
    # By default, a thread that returns from a compiled loop waits up to 5 ms for the GIL, on every return.
    sys.setswitchinterval(0.001)
    # By default, OpenBLAS's idle threads spin for about a tenth of a second, which takes a core from a scan.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # Raising SystemExit unwinds the stack, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    sys.unraisablehook = _repeat_lost_signal
    if sys.stdout is None:  # The caller closed it.
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _import_without_collecting(sys.argv[1:])
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        print("firstseen: interrupted", file=sys.stderr, flush=True)
        status = INTERRUPTED
    except SystemExit as stop:
        if isinstance(stop.code, str):
            raise
        status = stop.code or 0
    if status in (INTERRUPTED, TERMINATED):
        _exit_now(status)  # JAX may still be compiling on other threads, and would abort an orderly exit.
    sys.exit(status)
