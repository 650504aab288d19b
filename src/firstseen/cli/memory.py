"""Keeps the process's memory close to what its arrays need."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
"""These are the numbers of three parameters of mallopt(3)."""


def give_back_large_arrays() -> None:
    """Makes glibc return each freed array of 7 MiB or more to the system, and share the rest among threads.

    By default it keeps blocks of up to 32 MiB for the thread that freed them, which adds a sixth to the peak
    memory of a scan. A batch of flows is just under the limit, because fresh pages for each one are slow.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 7 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)
