"""Compiles the hot loops with numba, once per version of their source."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_settings: Any = numba.config
_compile: Any = numba.njit

wide: Any = np.int64
"""Widens a field before arithmetic. numba would make a float of mixed signed and unsigned integers."""


class _Notice(event.Listener):
    """Explains the wait, once."""

    given = False
    outlook = "This is needed only once."

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith(_PACKAGE.name):
            self.given = True
            logging.getLogger(_PACKAGE.name).warning(f"Compiling for this machine. {self.outlook}")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())


class _Cache(caching.FunctionCache):
    """numba's own stops the program when the disk is full, or when a power cut has left a file empty."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all that a compiler needs, SciPy too. Compiled code needs only the runtime.
        rtsys.initialize(target_context)
        try:
            loaded = self._load_overload(sig, target_context)
        except Exception:  # Damage can make unpickling raise anything.
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile for different types at the same moment can swap their files.
        return loaded if loaded and loaded.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


@cache
def _cache_folder(layer: str) -> Path:
    # numba notices edits only in a kernel's own file, so all that a kernel can call or read names the folder.
    digest = hashlib.sha256(str(_settings.BOUNDSCHECK).encode())
    for path in sorted(
        {Path(__file__), *(_PACKAGE / layer).rglob("*.py"), *(_PACKAGE / "flows").glob("*.py")}
    ):
        digest.update(path.read_bytes())
    return user_cache_path("firstseen") / digest.hexdigest()[:16]


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is cached on disk, releases the GIL and checks no bounds."""
    layer = function.__module__.split(".")[1]
    compiled = _compile(nogil=True, error_model="numpy")(function)
    previous, _settings.CACHE_DIR = _settings.CACHE_DIR, str(_cache_folder(layer))
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # No folder is writable.
        _Notice.outlook = "Every run will, until XDG_CACHE_HOME names a writable folder."
    finally:
        _settings.CACHE_DIR = previous
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, so it runs without reference counting."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, _compile(forceinline=True, error_model="numpy", **options)(function))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Asks the processor to fetch an element that will soon be needed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, keep_close, is_data = (cgutils.int32_t(value) for value in (1, 3, 1))
        builder.call(function, [pointer, for_writing, keep_close, is_data])

    return numba.void(array, numba.int64), generate


prefetch: Any = intrinsic(_prefetch)
