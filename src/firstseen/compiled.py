"""Compiles the hot loops with numba, once per version of their source."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_settings: Any = numba.config
_compile: Any = numba.njit

wide: Any = np.int64
"""Widens a field before arithmetic. numba would make a float of mixed signed and unsigned integers."""


@cache
def _cache_folder(source_folder: Path) -> Path:
    # numba notices edits only in a kernel's own file, so the files that it can call name the folder.
    digest = hashlib.sha256(str(_settings.BOUNDSCHECK).encode())
    for path in sorted({*source_folder.glob("*.py"), *(_PACKAGE / "flows").glob("*.py")}):
        source = path.read_bytes()
        if b"firstseen.compiled" in source:
            digest.update(source)
    return user_cache_path("firstseen") / digest.hexdigest()[:16]


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is cached on disk, releases the GIL and checks no bounds."""
    source_folder = Path(str(sys.modules[function.__module__].__file__)).parent
    previous, _settings.CACHE_DIR = _settings.CACHE_DIR, str(_cache_folder(source_folder))
    try:
        return cast(Function, _compile(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # No folder is writable, so every run compiles.
        return cast(Function, _compile(nogil=True, error_model="numpy")(function))
    finally:
        _settings.CACHE_DIR = previous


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
