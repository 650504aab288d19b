"""SIGHUP, for `watch` and `serve`."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STANDARD_ERROR = 2


@contextmanager
def handling_hangup(reload: Callable[[], None], stop: Callable[[], None]) -> Iterator[None]:
    """It asks for a reload, unless it means that the terminal was closed."""
    had_terminal = os.isatty(_STANDARD_ERROR)
    previous = signal.signal(
        signal.SIGHUP, lambda *_: stop() if had_terminal and not os.isatty(_STANDARD_ERROR) else reload()
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, previous)
