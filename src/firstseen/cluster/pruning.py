"""Cuts judged windows down to what the tracker will look at."""

import numpy as np

from firstseen.cohorts.schema import prefix_lows
from firstseen.cohorts.windows import Windows, select_cells
from firstseen.incidents.tracker import Judged, in_carpet
from firstseen.rows import BENIGN

_SPREAD = 0x2545F4914F6CDD1D


def _places(records: np.ndarray, whole_prefix: bool) -> np.ndarray:
    return records["target_high"] * _SPREAD ^ (
        prefix_lows(records) if whole_prefix else records["target_low"]
    )


def _beside(cells: np.ndarray, attacks: np.ndarray, whole_prefix: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cells at the attacks' targets, and those that differ from an attack there in protocol or state."""
    attacks = attacks[attacks["whole_prefix"] == whole_prefix]
    targets, which = np.unique(_places(attacks, whole_prefix), return_inverse=True)
    if not len(targets):
        return np.zeros(len(cells), bool), np.zeros(len(cells), bool)
    places = _places(cells, whole_prefix)
    at = np.minimum(np.searchsorted(targets, places), len(targets) - 1)
    differs = np.zeros(len(cells), bool)
    for name in ("protocol", "state"):
        one = np.zeros(len(targets), np.uint8)
        one[which] = attacks[name]
        several = np.bincount(which, one[which] != attacks[name]) > 0
        differs |= several[at] | (one[at] != cells[name])
    near = targets[at] == places
    return near, near & differs


def prune(judged: Judged, kept: np.ndarray) -> Judged:
    """Keeps these windows, which must include all that alert, and the cells at the targets under attack.

    Only cells that an attack or its sample of bystanders may draw on keep their flows.
    """
    windows, history = judged.windows, judged.windows.history
    alerting = judged.names != BENIGN
    attacks = windows.windows[alerting & ~in_carpet(windows.windows, alerting)]
    sampled = np.isin(history.cells["key"], attacks["key"])
    wanted = sampled.copy()
    wanted[windows.ends[kept] - 1] = True
    for whole_prefix in (False, True):
        near, bystanding = _beside(history.cells, attacks, whole_prefix)
        wanted, sampled = wanted | near, sampled | bystanding
    cells = history.cells.compress(wanted)
    cells["sample_size"][~sampled[wanted]], cells["sketch"][~sampled[wanted]] = 0, -1
    before = np.concatenate([[0], np.cumsum(wanted)])
    smaller = select_cells(history._replace(cells=cells), np.arange(len(cells)))
    return Judged(
        Windows(windows.windows[kept], before[windows.begins[kept]], before[windows.ends[kept]], smaller),
        *(column[kept] for column in judged[1:]),
    )
