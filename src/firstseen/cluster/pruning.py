"""Cuts a step's cells down to what history and the policy need, so that a worker sends back little."""

import numpy as np

from firstseen.cohorts.schema import CELL, Cells
from firstseen.cohorts.scopes import Scope, prefix_keys
from firstseen.cohorts.windows import Windows, select_cells
from firstseen.detection.thresholds import QUIET_SECONDS
from firstseen.flows.schema import join_records


class Pruner:
    """History needs every window, but a cell's flows matter only near a window that might alert."""

    def __init__(self) -> None:
        self._suspect_until: dict[int, int] = {}
        """For each address block with a window that might alert, the last second whose flows are kept."""

    def prune(self, windows: Windows, may_alert: np.ndarray) -> Cells:
        suspects, cells = windows.windows[may_alert], join_records([windows.cells.cells], CELL)
        blocks = prefix_keys(suspects["target_high"], suspects["target_low"], Scope.BLOCK)
        first = cells["second"].min(initial=1 << 60)
        self._suspect_until = {block: last for block, last in self._suspect_until.items() if last >= first}
        last = int(suspects["second"].max(initial=0)) + QUIET_SECONDS
        self._suspect_until |= dict.fromkeys(np.unique(blocks).tolist(), last)
        near = np.isin(
            prefix_keys(cells["target_high"], cells["target_low"], Scope.BLOCK), [*self._suspect_until]
        )
        cells["sample_size"][~near], cells["sketch"][~near] = 0, -1
        return select_cells(windows.cells._replace(cells=cells), np.arange(len(cells)))
