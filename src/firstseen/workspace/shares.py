"""Divides room fairly, so that what is plentiful cannot push out what is rare."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def _level(wanted: np.ndarray, room: int) -> np.ndarray:
    """One cap for all, as high as fits. What is left over goes to the earliest."""
    low, high = 0, int(wanted.max())
    while low < high:
        cap = (low + high + 1) // 2
        low, high = (cap, high) if np.minimum(wanted, cap).sum() <= room else (low, cap - 1)
    shares = np.minimum(wanted, low)
    shares[np.flatnonzero(wanted > low)[: room - shares.sum()]] += 1
    return shares


def fair_shares(
    wanted: Sequence[int] | np.ndarray, paths: Sequence[tuple[str, ...]], room: int
) -> np.ndarray:
    """What each claim gets. Room is divided by the paths' first names, then their second, and so on."""
    wanted = np.asarray(wanted, np.int64)
    if wanted.sum() <= room:
        return wanted
    if not paths[0] or len(paths) == 1 or not room:
        return _level(wanted, room)
    groups = defaultdict(list)
    for index, path in enumerate(paths):
        groups[path[0]].append(index)
    shares = np.zeros_like(wanted)
    totals = np.array([wanted[members].sum() for members in groups.values()])
    for members, share in zip(groups.values(), _level(totals, room), strict=True):
        shares[members] = fair_shares(wanted[members], [paths[index][1:] for index in members], share)
    return shares
