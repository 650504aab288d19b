"""Windows to verdicts. The model gives the names, but for three malformed packets that need no volume."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from firstseen.cohorts.features import to_rows
from firstseen.cohorts.floors import floor_multiple
from firstseen.cohorts.schema import split_port
from firstseen.cohorts.windows import Windows
from firstseen.detection.limits import Limits
from firstseen.flows.addresses import network_text, protocol_name, to_network
from firstseen.flows.schema import SECOND
from firstseen.flows.state import MALFORMED, STATE_NAMES
from firstseen.incidents.incident import to_datetime
from firstseen.incidents.tracker import Judged
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN

MAX_BENIGN_CHANCE = 0.25
"""A cohort that may well be healthy raises nothing, even if an attack is the likelier."""
STRANGE_BENIGN_MARGIN = 2.0
"""A cohort that is nearest to benign is unknown only this many powers of ten beyond the budget."""
DECISIVE_FLOOR_MULTIPLE = 5
DECISIVE_BENIGN_CHANCE = 0.04
_ROWS_AT_ONCE = 2048
_thread_pools = cache(ThreadpoolController)


def _ask(detector: Detector, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each window's name, nearest class, novelty, and chance of being benign."""
    # The idle threads of BLAS would spin on the reader's core.
    with _thread_pools().limit(limits=1, user_api="blas"):
        verdicts = detector.judge(to_rows(windows.windows, windows.samples(), detector.schema))
    benign = verdicts.probabilities[:, detector.classes.index(BENIGN)]
    strange = verdicts.novelty > detector.threshold + STRANGE_BENIGN_MARGIN
    alerting = strange | (benign <= MAX_BENIGN_CHANCE)
    return np.where(alerting, verdicts.verdict, BENIGN), verdicts.nearest, verdicts.novelty, benign


def judge(windows: Windows, detector: Detector, limits: Limits) -> Judged:
    multiple, usual_pps = floor_multiple(windows.windows), limits.surges(windows.windows)
    malformed = np.isin(windows.windows["state"], list(MALFORMED)) & (windows.windows["whole_prefix"] == 0)
    chosen = np.flatnonzero((multiple >= 1) | malformed | np.isfinite(usual_pps))
    windows = windows[chosen]
    multiple, usual_pps, malformed = multiple[chosen], usual_pps[chosen], malformed[chosen]

    names, nearest = np.full((2, len(chosen)), BENIGN, object)
    novelty, benign = np.zeros((2, len(chosen)))
    states = windows.windows["state"]
    asked = np.flatnonzero(~malformed)
    for at in range(0, len(asked), _ROWS_AT_ONCE):
        rows = asked[at : at + _ROWS_AT_ONCE]
        names[rows], nearest[rows], novelty[rows], benign[rows] = _ask(detector, windows[rows])
    names[malformed] = nearest[malformed] = [MALFORMED[state] for state in states[malformed]]
    surging = np.isfinite(usual_pps)
    names[surging & (names == BENIGN)] = UNKNOWN
    names[limits.excused(windows.windows)] = BENIGN
    sure = (multiple >= DECISIVE_FLOOR_MULTIPLE) & (benign <= DECISIVE_BENIGN_CHANCE)
    decisive = (sure | malformed) & (names != BENIGN)
    return Judged(windows, names, nearest, novelty, decisive, usual_pps)


def verdict_columns(judged: Judged) -> dict[str, np.ndarray]:
    """The table of `scan --verdicts`."""
    order = np.argsort(judged.windows.windows["second"], kind="stable")
    windows = judged.windows.windows[order]
    targets = windows[["target_high", "target_low", "whole_prefix"]].tolist()
    ports = [split_port(port) for port in windows["port"].tolist()]
    columns = {
        "time": [to_datetime((second + 1) * SECOND).isoformat() for second in windows["second"].tolist()],
        "target": [network_text(to_network(*target)) for target in targets],
        "protocol": [protocol_name(protocol) for protocol in windows["protocol"].tolist()],
        "state": [STATE_NAMES[state] for state in windows["state"].tolist()],
        "port": ["any" if port is None else f"{'from ' * is_source}{port}" for port, is_source in ports],
        "verdict": judged.names[order],
        "nearest": judged.nearest[order],
    }
    return {name: np.array(column, str) for name, column in columns.items()} | {
        "novelty": judged.novelty[order]
    }
