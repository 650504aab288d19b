"""A 64-bit hash of each row, the same in every process and release."""

import zlib

import numpy as np

from firstseen.openset.encoding import as_text
from firstseen.rows import Rows


def fingerprints(rows: Rows) -> np.ndarray:
    """uint64, (rows,). Equal rows get equal hashes."""
    digest = np.zeros(len(rows), np.uint64)
    for column in (*map(_number_bits, rows.numbers.T), *map(_text_bits, rows.categories.T)):
        digest = (digest ^ column) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        digest ^= digest >> np.uint64(32)
    return digest


def _number_bits(column: np.ndarray) -> np.ndarray:
    # Adding zero makes -0.0 into 0.0, and every NaN is given the same bits.
    return np.where(np.isnan(column), np.nan, column + 0.0).astype(np.float32).view(np.uint32)


def _text_bits(column: np.ndarray) -> np.ndarray:
    values, places = np.unique(as_text(column), return_inverse=True)
    return np.array([zlib.crc32(value.encode(errors="replace")) for value in values], np.uint32)[places]
