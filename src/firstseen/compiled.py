"""Compiles the hot loops with numba, once per version of their source."""

import hashlib
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import IO, Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_LINE_BYTES = 64
_PACKAGE = Path(__file__).parent
_settings: Any = numba.config
_compile: Any = numba.njit
_register: Any = register_jitable

int64: Any = np.int64
"""Widens a field before arithmetic. numba would make a float of mixed signed and unsigned integers."""


_CACHE_FAULTS = (OSError, EOFError, UnpicklingError)
"""numba raises these when the disk is full, or when a power cut has left one of its files empty."""


class _Saving(threading.local):
    lock: IO[bytes] | None = None


_saving, _making = _Saving(), threading.Lock()


class _Compiling(event.Listener):
    """Explains the wait once, and lets one process at a time save what it has compiled."""

    explained = False
    outlook = "Later runs of this command start at once."

    def on_start(self, started: Any) -> None:
        if not self.explained and started.data["dispatcher"].__module__.startswith(_PACKAGE.name):
            self.explained = True
            logging.getLogger(_PACKAGE.name).warning(f"Compiling for this machine. {self.outlook}")

    def on_end(self, ended: Any) -> None:
        # Processes that saved code for different types at the same moment could swap their files.
        dispatcher = ended.data["dispatcher"]
        if (
            dispatcher.__module__.startswith(_PACKAGE.name)
            and dispatcher.stats.cache_path
            and not _saving.lock
        ):
            with suppress(OSError, ImportError):  # Windows has no such locks.
                import fcntl

                _saving.lock = Path(dispatcher.stats.cache_path, "lock").open("wb")  # noqa: SIM115
                fcntl.flock(_saving.lock, fcntl.LOCK_EX)


event.register("numba:compile", _Compiling())


def _skip_blas_check() -> None:
    """Before its first call, numba imports all of `scipy.linalg`, only to see whether there is a BLAS.

    That takes a fifth of a small scan, and no kernel here uses BLAS, so the import is made to fail.
    """
    blas = "scipy.linalg.cython_blas"
    if "scipy.linalg" in sys.modules or threading.active_count() > 1:  # Another thread might need it.
        return
    sys.modules[blas] = None  # type: ignore[assignment]
    try:
        with suppress(ImportError):
            import_module("numba.np.arraymath")
    finally:
        del sys.modules[blas]


_skip_blas_check()


@cache
def _cache_folder(layer: str) -> Path:
    # numba notices edits only in a kernel's own file, so all that a kernel can call or read names the folder.
    digest = hashlib.sha256(str(_settings.BOUNDSCHECK).encode())
    for path in sorted(
        {Path(__file__), *(_PACKAGE / layer).rglob("*.py"), *(_PACKAGE / "flows").glob("*.py")}
    ):
        digest.update(path.read_bytes())
    return user_cache_path("firstseen") / digest.hexdigest()[:16]


def _dispatcher(function: Callable[..., Any]) -> Any:
    folder = _cache_folder(function.__module__.split(".")[1])
    previous, _settings.CACHE_DIR = _settings.CACHE_DIR, str(folder)
    try:
        return _compile(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # No folder is writable.
        _Compiling.outlook = "Every run will, until XDG_CACHE_HOME names a writable folder."
        return _compile(nogil=True, error_model="numpy")(function)
    finally:
        _settings.CACHE_DIR = previous


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is cached on disk, releases the GIL and checks no bounds."""
    made: list[Any] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not made:  # Setting up a cache takes a millisecond, and a run calls only some of the kernels.
            with _making:
                made[:] = made or [_dispatcher(function)]
        [dispatcher] = made
        # One try may fail to load a damaged file, and the next to save a new one. Neither has run the loop.
        for _ in range(2):
            try:
                return dispatcher(*arguments)
            except _CACHE_FAULTS:
                with suppress(OSError):
                    for path in Path(dispatcher.stats.cache_path).glob(f"*.{function.__name__}-*"):
                        path.unlink()
            finally:
                if _saving.lock:
                    _saving.lock.close()
                    _saving.lock = None
        return dispatcher(*arguments)

    return cast(Function, call)


def inlined(function: Function) -> Function:
    """A function that is compiled into the kernels that call it. It may not allocate arrays.

    `_nrt=False`, which `register_jitable` documents, spares it numba's reference counting.
    """
    return cast(Function, _register(_nrt=False, forceinline=True, error_model="numpy")(function))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Asks the processor to fetch an element that will soon be needed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, keep_close, is_data = (cgutils.int32_t(value) for value in (1, 3, 1))
        # A record may lie across several cache lines.
        size = getattr(array.dtype, "size", 1)
        for offset in sorted({*range(0, size, _CACHE_LINE_BYTES), size - 1}):
            address = builder.gep(pointer, [cgutils.intp_t(offset)])
            builder.call(function, [address, for_writing, keep_close, is_data])

    return numba.void(array, numba.int64), generate


def _lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set, or 64 if none is."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return numba.int64(numba.uint64), generate


prefetch: Any = intrinsic(_prefetch)
lowest_bit: Any = intrinsic(_lowest_bit)
