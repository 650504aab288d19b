"""Lets compiled code look at many bytes of text in one instruction.

These reads run past the position that they are given, so the text must come from `padded`.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from firstseen.compiled import inlined

VECTOR_BYTES = 64
WORD_BYTES = 8

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, VECTOR_BYTES)


def padded(*parts: bytes | memoryview) -> np.ndarray:
    """The parts as one array, which is followed in memory by enough zeros for the widest read."""
    return np.frombuffer(b"".join((*parts, bytes(VECTOR_BYTES))), np.uint8)[:-VECTOR_BYTES]


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:  # The fuzzer turns this on. A read may end in the padding, and no later.
        width = VECTOR_BYTES if kind is _VECTOR else WORD_BYTES
        limit = builder.add(array.nitems, array.nitems.type(VECTOR_BYTES - width + 1))
        cgutils.do_boundscheck(context, builder, arguments[1], limit)
    pointer = builder.gep(array.data, [arguments[1]])
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _load_word(typing_context: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `at`, with the first in the lowest place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, _WORD)

    return numba.int64(data, numba.int64), generate


def _find_byte(typing_context: Any, data: Any, at: Any, byte: Any) -> Any:
    """A mask of 64 bits, in which bit `i` says whether `data[at + i]` equals the byte."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), builder.trunc(arguments[2], _BYTE), _WORD(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR_BYTES)(None))
        text = _load(context, builder, signature, arguments, _VECTOR)
        return builder.bitcast(builder.icmp_unsigned("==", text, repeated), _WORD)

    return numba.uint64(data, numba.int64, numba.int64), generate


load_word: Any = intrinsic(_load_word)
find_byte: Any = intrinsic(_find_byte)


@inlined
def clear_lowest_bit(mask: np.uint64) -> np.uint64:
    return mask & (mask - np.uint64(1))
